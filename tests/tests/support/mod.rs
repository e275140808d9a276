//! A private installation for one test, with real daemons.
#![allow(dead_code, reason = "each test executable uses a part of this")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use ptykeep_shared::sys::{ProcessInfo, open_process};
use serde_json::Value;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The folder with the executables that `cargo test --workspace` has built.
pub fn built() -> PathBuf {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    assert!(folder.join("ptykeep").exists(), "run `cargo test --workspace`, which builds the executables");
    folder
}

/// Waits for a fact, and gives what `look` found.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn is_running(pid: u32) -> bool {
    ProcessInfo::of(pid).is_some_and(|info| !info.ended)
}

pub fn pid_of(value: &Value) -> u32 {
    value["pid"].as_u64().unwrap_or_else(|| panic!("no pid in {value}")) as u32
}

pub struct Sandbox {
    root: tempfile::TempDir,
    /// `PTYKEEP_DIR`.
    pub dir: PathBuf,
    pub home: PathBuf,
    /// The `ptykeep` that commands run.
    pub executable: PathBuf,
    /// Where commands run: at first the home.
    pub cwd: PathBuf,
    /// Further variables for commands.
    pub env: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let root = tempfile::tempdir().unwrap();
        let (dir, home) = (root.path().join("state"), root.path().join("home"));
        fs::create_dir(&dir).and_then(|()| fs::create_dir(&home)).unwrap();
        Sandbox { root, dir, cwd: home.clone(), home, executable: built().join("ptykeep"), env: Vec::new() }
    }

    pub fn with_config(config: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        fs::write(sandbox.dir.join("config.toml"), config).unwrap();
        sandbox
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Any program, in the sandbox's directory and with its environment alone.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.cwd).stdin(Stdio::null());
        command.env("PTYKEEP_DIR", &self.dir).env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("SHELL", "/bin/sh").env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.executable);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn text(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "ptykeep {args:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Likewise, with `--json`.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[&["--json"], args].concat())).unwrap()
    }

    /// The message of a command that must end with this status.
    #[track_caller]
    pub fn fails(&self, status: i32, args: &[&str]) -> String {
        let output = self.run(args);
        assert_eq!(output.status.code(), Some(status), "ptykeep {args:?}: {output:?}");
        String::from_utf8_lossy(&output.stderr).into_owned()
    }

    /// Starts a session that runs a shell script.
    #[track_caller]
    pub fn script(&self, name: &str, script: &str) -> Value {
        self.json(&["new", name, "--", "sh", "-c", script])
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str, text: &str) -> Value {
        self.json(&["wait", name, "--text", text, "--since", "0", "--timeout", "60s"])
    }

    #[track_caller]
    pub fn wait_for_exit(&self, name: &str) -> Value {
        self.json(&["wait", name, "--exit", "--timeout", "60s"])
    }

    pub fn events(&self) -> Vec<Value> {
        self.text(&["events", "--json"]).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for a control that answers.
    #[track_caller]
    pub fn control_pid(&self) -> u32 {
        eventually("control answers", || {
            let control = self.json(&["status"])["control"].take();
            (control["answering"] == true).then(|| pid_of(&control))
        })
    }

    /// The oldest host.
    #[track_caller]
    pub fn host_pid(&self) -> u32 {
        pid_of(&self.json(&["status"])["hosts"][0])
    }

    /// Makes a process `crash` or `hang` at a crash point: once, unless `always` is added.
    pub fn fault(&self, step: &str, order: &str) {
        assert!(ptykeep_shared::fault::CRASH_POINTS.contains(&step), "there is no crash point {step}");
        fs::create_dir_all(self.dir.join("faults")).unwrap();
        fs::write(self.dir.join("faults").join(step), order).unwrap();
    }

    /// Whether a process was started from this sandbox, as its environment shows.
    fn owns(&self, pid: u32) -> bool {
        let ours = |variable: &[u8]| {
            let value = variable.strip_prefix(b"PTYKEEP_DIR=").or(variable.strip_prefix(b"HOME="));
            value.is_some_and(|value| Path::new(&*String::from_utf8_lossy(value)).starts_with(self.root()))
        };
        fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| all.split(|&byte| byte == 0).any(ours))
    }

    /// All running processes of this sandbox.
    pub fn processes(&self) -> Vec<u32> {
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| self.owns(pid)).collect()
    }

    /// Signals a process, if it is this sandbox's, and says whether it was.
    pub fn signal(&self, pid: u32, signal: i32) -> bool {
        let handle = ProcessInfo::of(pid).and_then(|info| open_process(info.id)).filter(|_| self.owns(pid));
        handle.is_some_and(|handle| handle.signal(signal).is_ok())
    }

    /// SIGKILLs a process of this sandbox, and waits until it is gone.
    #[track_caller]
    pub fn kill(&self, pid: u32) {
        assert!(self.signal(pid, libc::SIGKILL), "{pid} is not a process of this test");
        until("the process ends", || !is_running(pid));
    }

    /// SIGSTOPs a process of this sandbox, and waits until it stands.
    #[track_caller]
    pub fn stop(&self, pid: u32) {
        assert!(self.signal(pid, libc::SIGSTOP), "{pid} is not a process of this test");
        until("the process stops", || fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("State:\tT"));
    }

    /// Kills control and the host so that neither sees the other go.
    pub fn kill_both_daemons(&self) {
        let (control, host) = (self.control_pid(), self.host_pid());
        self.stop(control);
        self.kill(host);
        self.kill(control);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in ["control.log", "host.log"] {
                let text = fs::read_to_string(self.dir.join(log)).unwrap_or_default();
                let lines: Vec<&str> = text.lines().collect();
                eprintln!("{log}:\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
            }
        }
        // Stopped first, or each daemon would bring the other back. One in the middle of an exec shows only later.
        let mut clean_looks = 0;
        while clean_looks < 2 {
            let processes = self.processes();
            for signal in [libc::SIGSTOP, libc::SIGKILL] {
                for &pid in &processes {
                    self.signal(pid, signal);
                }
            }
            clean_looks = if processes.is_empty() { clean_looks + 1 } else { 0 };
        }
    }
}
