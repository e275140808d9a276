//! Other releases to upgrade to: copies of this build with another version, and scripts that stand in for broken ones.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::support::{Sandbox, built};

pub const CONTROL: &str = "ptykeep";
pub const HOST: &str = "ptykeep-host";

/// A folder with both executables, as an app would install it.
pub struct Build<'a> {
    sandbox: &'a Sandbox,
    pub folder: PathBuf,
}

/// Another process writes it: a file that this one had open could be busy in any child that another test forks.
pub fn write_executable(path: &Path, content: &[u8]) {
    let mut writer = Command::new("sh");
    writer.args(["-c", r#"cat > "$0.new" && chmod 755 "$0.new" && mv "$0.new" "$0""#]).arg(path);
    let mut writer = writer.stdin(Stdio::piped()).spawn().unwrap();
    writer.stdin.take().unwrap().write_all(content).unwrap();
    assert!(writer.wait().unwrap().success());
}

pub fn write_script(path: &Path, script: &str) {
    write_executable(path, format!("#!/bin/sh\n{script}\n").as_bytes());
}

/// A script that answers the probe as the real executable does, and otherwise runs `script`.
pub fn passing_the_probe(name: &str, script: &str) -> String {
    format!(r#"case "$*" in *probe) exec '{}' "$@";; esac; {script}"#, built().join(name).display())
}

fn version_of(executable: &Path) -> String {
    let output = Command::new(executable).arg("--version").output().unwrap();
    String::from_utf8(output.stdout).unwrap().split_whitespace().nth(1).unwrap().to_owned()
}

/// The versions of the control and the host that were built.
pub fn built_versions() -> [String; 2] {
    [CONTROL, HOST].map(|name| version_of(&built().join(name)))
}

impl<'a> Build<'a> {
    /// Copies of this build that are stamped as a later release, which has so many migrations more.
    fn stamped(sandbox: &'a Sandbox, major: u8, migrations: u8) -> Build<'a> {
        let build = Build { sandbox, folder: sandbox.root().join(format!("release-{major}")) };
        fs::create_dir(&build.folder).unwrap();
        for name in [CONTROL, HOST] {
            let mut bytes = fs::read(built().join(name)).unwrap();
            writeln!(bytes, "stamped-release {major}.0.0 {migrations}").unwrap();
            write_executable(&build.folder.join(name), &bytes);
        }
        assert!(
            build.versions().iter().all(|version| *version == format!("{major}.0.0")),
            "it lacks the feature `faults`"
        );
        build
    }

    pub fn with_major(sandbox: &'a Sandbox, major: u8) -> Build<'a> {
        Build::stamped(sandbox, major, 0)
    }

    /// With one or two migrations more than this build.
    pub fn with_migrations(sandbox: &'a Sandbox, count: u8) -> Build<'a> {
        Build::stamped(sandbox, 6 + count, count)
    }

    pub fn newer(sandbox: &'a Sandbox) -> Build<'a> {
        Build::with_major(sandbox, 5)
    }

    /// Of its control and its host.
    pub fn versions(&self) -> [String; 2] {
        [CONTROL, HOST].map(|name| version_of(&self.folder.join(name)))
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.sandbox.program(self.folder.join(CONTROL)).args(args).output().unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let output = self.run(&[&["--json"], args].concat());
        assert!(output.status.success(), "ptykeep {args:?}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The message of a command that must end with this status.
    #[track_caller]
    pub fn fails(&self, status: i32, args: &[&str]) -> String {
        let output = self.run(args);
        assert_eq!(output.status.code(), Some(status), "ptykeep {args:?}: {output:?}");
        String::from_utf8_lossy(&output.stderr).into_owned()
    }
}
