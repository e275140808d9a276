//! A real `systemd --user` for one test. It has its own mounts, `/run` and password file, and sees only a cgroup that the
//! test makes and removes. That takes root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use crate::build::write_script;
use crate::support::{Sandbox, built, until};

const SYSTEMD: &str = "/lib/systemd/systemd";

const MOUNTS: &str = r#"set -e
for folder in /run /sys/fs/cgroup /var/lib/systemd /etc/systemd; do mount -n -t tmpfs none "$folder"; done
mount -n -t cgroup2 none /sys/fs/cgroup
mkdir -p /run/systemd/system /run/user/0 /var/lib/systemd/linger
echo "root:x:0:0::$HOME:/bin/sh" > /run/passwd
mount -n --bind /run/passwd /etc/passwd
: > "$HOME/console"
[ ! -e /dev/console ] || mount -n --bind "$HOME/console" /dev/console
echo $$ > /sys/fs/cgroup/session-1.scope/cgroup.procs
: > "$HOME/mounted"
exec sleep infinity"#;

struct Cgroup(PathBuf);

impl Cgroup {
    fn make(name: &str) -> Cgroup {
        let (mounts, own) =
            (fs::read_to_string("/proc/mounts").unwrap(), fs::read_to_string("/proc/self/cgroup").unwrap());
        let mount = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>()).find(|words| words[2] == "cgroup2");
        let (mount, own) =
            mount.zip(own.lines().find_map(|line| line.strip_prefix("0::"))).expect("there is no cgroup2");
        let path = PathBuf::from(format!("{}{own}/ptykeep-test{name}", mount[1]));
        fs::create_dir(&path).expect("no cgroup can be made");
        for name in ["user@0.service", "session-1.scope"] {
            fs::create_dir(path.join(name)).unwrap();
        }
        Cgroup(path)
    }

    fn remove(path: &Path) -> bool {
        let below = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        below.filter(|path| path.is_dir()).all(|path| Cgroup::remove(&path)) && fs::remove_dir(path).is_ok()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        until("the test's cgroup can be removed", || Cgroup::remove(&self.0));
    }
}

/// A user who is logged in, and lingers. The sandbox's commands run in the login's scope, beside the manager.
pub struct User {
    pub sandbox: Sandbox,
    cgroup: Cgroup,
    /// Keeps the mounts.
    holder: Child,
    manager: Option<Child>,
}

impl User {
    pub fn log_in() -> User {
        let sandbox = Sandbox::new();
        assert!(Path::new(SYSTEMD).exists(), "systemd is not installed");
        let cgroup = Cgroup::make(sandbox.root().file_name().unwrap().to_str().unwrap());
        let mut holder = sandbox.program("sh");
        holder.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec unshare --mount --cgroup sh -c "$1""#]);
        let holder = holder.arg(&cgroup.0).arg(MOUNTS).spawn().unwrap();
        let mut user = User { sandbox, cgroup, holder, manager: None };
        until("the mounts are made", || {
            assert!(user.holder.try_wait().unwrap().is_none(), "the mounts cannot be made");
            user.sandbox.home.join("mounted").exists()
        });
        let (enter, cli) = (user.sandbox.root().join("enter"), user.sandbox.root().join("cli"));
        let (top, pid) = (user.cgroup.0.display(), user.holder.id());
        write_script(
            &enter,
            &format!(
                "echo $$ > \"{top}/$1/cgroup.procs\" || exit; shift\n\
                 XDG_RUNTIME_DIR=/run/user/0 exec nsenter --target {pid} --mount --cgroup --wd \"$@\""
            ),
        );
        write_script(&cli, &format!("exec {enter:?} session-1.scope {:?} \"$@\"", built().join("ptykeep")));
        user.sandbox.executable = cli;
        user.linger(true);
        user.start_manager();
        user
    }

    fn inside(&self, cgroup: &str, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.sandbox.program(self.sandbox.root().join("enter"));
        command.arg(cgroup).arg(program);
        command
    }

    /// A program in the login.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        self.inside("session-1.scope", program)
    }

    pub fn linger(&self, lingers: bool) {
        let mut command = self.program(if lingers { "touch" } else { "rm" });
        assert!(command.arg("/var/lib/systemd/linger/root").status().unwrap().success());
    }

    pub fn start_manager(&mut self) {
        let mut manager = self.inside("user@0.service", SYSTEMD);
        manager.env_remove("PTYKEEP_DIR").args(["--user", "--log-target=console", "--log-level=info"]);
        self.manager = Some(manager.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until("the manager runs", || self.try_systemctl(&["is-active", "default.target"]).status.success());
    }

    /// As at the last logout, or the machine's shutdown.
    pub fn stop_manager(&mut self) {
        self.systemctl(&["exit"]);
        until("the manager ends", || self.manager.as_mut().unwrap().try_wait().unwrap().is_some());
    }

    pub fn manager_pid(&self) -> u32 {
        self.manager.as_ref().unwrap().id()
    }

    pub fn try_systemctl(&self, args: &[&str]) -> Output {
        self.program("systemctl").arg("--user").args(args).output().unwrap()
    }

    #[track_caller]
    pub fn systemctl(&self, args: &[&str]) -> String {
        let output = self.try_systemctl(args);
        assert!(output.status.success(), "systemctl {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn property(&self, unit: &str, name: &str) -> String {
        self.systemctl(&["show", "--value", "--property", name, unit])
    }

    /// Starts `app.service`: an app that opens the session `app` at each launch, and dies with all of its cgroup.
    pub fn launch_app(&self) {
        let folder = self.sandbox.home.join(".config/systemd/user");
        let (cli, dir) = (built().join("ptykeep"), &self.sandbox.dir);
        let unit = format!(
            "[Service]\nEnvironment=PTYKEEP_DIR={}\nType=oneshot\nRemainAfterExit=yes\nKillSignal=SIGKILL\n\
             ExecStart={cli:?} open app -- cat\n",
            dir.display()
        );
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("app.service"), unit)).unwrap();
        self.systemctl(&["daemon-reload"]);
        self.systemctl(&["start", "app"]);
    }
}

/// The unit whose cgroup a process is in.
pub fn unit_of(pid: u32) -> String {
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    cgroups.lines().find(|line| line.starts_with("0::")).unwrap().rsplit('/').next().unwrap().to_owned()
}

impl Drop for User {
    fn drop(&mut self) {
        for child in self.manager.iter_mut().chain([&mut self.holder]) {
            let _ = (child.kill(), child.wait());
        }
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.sandbox.home.join("console")).unwrap_or_default());
        }
    }
}
