//! A private tmux, ours or the real one, that is called from a shell.

use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use regex::Regex;

use crate::support::{Sandbox, built};

/// `await PATTERN ARGS...` repeats a command of tmux's until it prints that.
const PRELUDE: &str = r#"await() {
    pattern=$1; shift
    for try in $(seq 3000); do tmux "$@" 2>&1 | grep -q -e "$pattern" && return; sleep 0.02; done
    echo "never printed by $0: $pattern"; return 1
}
"#;

pub struct Tmux(Sandbox);

#[derive(Debug, PartialEq)]
pub struct Said {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Deref for Tmux {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

pub fn tool(path: &str) -> PathBuf {
    let path = built().with_file_name("tools").join(path);
    assert!(path.exists(), "run tests/tools.sh, which installs {}", path.display());
    path
}

impl Tmux {
    fn linked_to(executable: PathBuf) -> Tmux {
        let mut sandbox = Sandbox::new();
        let folder = sandbox.home.join("bin");
        std::fs::create_dir(&folder).unwrap();
        symlink(executable, folder.join("tmux")).unwrap();
        sandbox.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", folder.display())));
        Tmux(sandbox)
    }

    pub fn ours() -> Tmux {
        Tmux::linked_to(built().join("ptykeep"))
    }

    /// Its socket is there already, as it is after any earlier server.
    pub fn real() -> Tmux {
        let mut tmux = Tmux::linked_to(tool("tmux/bin/tmux"));
        let folder = tmux.home.display().to_string();
        tmux.0.env.push(("TMUX_TMPDIR".into(), folder));
        assert_eq!(tmux.ok("tmux -V"), "tmux 3.6a\n");
        tmux.ok("for name in default one two; do tmux -L $name start-server; await 'no server' -L $name ls; done");
        tmux
    }

    pub fn sh(&self, line: &str) -> Said {
        let output = self.program("sh").args(["-c", &format!("{PRELUDE}{line}")]).arg(&self.home).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Said { status: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let said = self.sh(line);
        assert_eq!(said.status, 0, "{line}: {said:?}");
        said.stdout
    }

    /// Without what differs between any two runs: paths, times, and the bytes of history.
    fn normalised(&self, line: &str) -> Said {
        static VARYING: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
            Regex::new(r"\b[12]\d{9}\b|\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}|, \d+ bytes\]|running on /\S+").unwrap()
        });
        let Said { status, stdout, stderr } = self.sh(line);
        let home = self.home.to_str().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|text| VARYING.replace_all(&text, "…").replace(home, "~"));
        Said { status, stdout, stderr }
    }
}

/// Runs each line on both, and gives those for which they differ.
pub fn differences<'a>(lines: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = (usize, String)> {
    let (real, ours) = (Tmux::real(), Tmux::ours());
    lines.into_iter().enumerate().filter_map(move |(number, line)| {
        let (wanted, got) = (real.normalised(line), ours.normalised(line));
        assert!(!wanted.stdout.contains("never printed"), "{line}: {wanted:?}");
        (wanted != got).then(|| (number, format!("{line}\n  tmux: {wanted:?}\n  ours: {got:?}\n")))
    })
}
