//! Another machine for one test: a mount namespace of its own, and cgroups that it makes and removes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::report::Report;
use crate::support::{Sandbox, until};

pub struct Mounts<'a> {
    sandbox: &'a Sandbox,
    holder: Child,
}

impl<'a> Mounts<'a> {
    /// With an empty /run, so without systemd.
    pub fn new(sandbox: &'a Sandbox) -> Mounts<'a> {
        let mut command = sandbox.program("unshare");
        command.args(["--mount", "--propagation=private", "sh", "-c", "mount -t tmpfs none /run && echo && read end"]);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let is_ready = BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some();
        let mounts = Mounts { sandbox, holder };
        assert!(is_ready, "no mount namespace can be made");
        mounts
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.sandbox.program("nsenter");
        command.arg(format!("--mount=/proc/{}/ns/mnt", self.holder.id())).arg(program);
        command
    }

    /// The script has the sandbox's variables, and the executable as `$0`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.program("sh").args(["-ec", script]).arg(&self.sandbox.executable).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn doctor(&self) -> Report {
        Report::of(self.program(&self.sandbox.executable))
    }
}

impl Drop for Mounts<'_> {
    fn drop(&mut self) {
        let _ = self.holder.wait();
    }
}

/// A subtree of the unified hierarchy. Whatever is in it has been put there by this test.
pub struct Cgroups(PathBuf);

fn remove(group: &Path) -> bool {
    let below = fs::read_dir(group).into_iter().flatten().flatten().map(|entry| entry.path());
    below.filter(|path| path.is_dir()).all(|path| remove(&path)) && fs::remove_dir(group).is_ok()
}

impl Cgroups {
    pub fn new(sandbox: &Sandbox) -> Cgroups {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        let root = mounts.lines().find(|line| line.contains(" cgroup2 ")).and_then(|line| line.split(' ').nth(1));
        let name = format!("test-of-doctor{}", sandbox.root().file_name().unwrap().to_str().unwrap().replace('.', "-"));
        let path = Path::new(root.expect("there is no cgroup2")).join(name);
        fs::create_dir(&path).expect("no cgroup can be made");
        Cgroups(path)
    }

    /// The file that takes the processes of a group.
    pub fn door(&self, group: &str) -> PathBuf {
        fs::create_dir_all(self.0.join(group)).unwrap();
        self.0.join(group).join("cgroup.procs")
    }

    pub fn put(&self, group: &str, pids: &[u32]) {
        for pid in pids.iter() {
            fs::write(self.door(group), pid.to_string()).unwrap();
        }
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        until("the cgroups are removed", || {
            let _ = fs::write(self.0.join("cgroup.kill"), "1");
            remove(&self.0)
        });
    }
}
