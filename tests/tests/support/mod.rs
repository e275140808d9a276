//! The rig's installation as a test uses it: with real daemons, and with a panic for each failure.
#![allow(dead_code, reason = "each test executable uses a part of this")]

use std::fs;
use std::io::Write;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use ptykeep_client::{Client, Dir};
pub use ptykeep_drill::rig::process::{is_running, is_stopped};
use ptykeep_drill::rig::{Installation, wait};
use ptykeep_shared::sys::arguments;
use serde_json::Value;

/// How long a test waits for a fact or an answer. Only a failing test waits this long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// The folder with the executables that `cargo test --workspace` has built.
pub fn built() -> PathBuf {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    assert!(folder.join("ptykeep").exists(), "run `cargo test --workspace`, which builds the executables");
    folder
}

/// Waits for a fact, and gives what `look` found.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    wait_or_explain(|| look().ok_or_else(|| format!("never happened: {what}")))
}

/// Waits until `look` succeeds. At the timeout the test fails with the last reason that it gave.
#[track_caller]
pub fn wait_or_explain<T>(look: impl FnMut() -> Result<T, String>) -> T {
    match wait::until(WAIT_TIMEOUT, look) {
        Ok(found) => found,
        Err(why) => panic!("{why}"),
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

pub fn pid_of(value: &Value) -> u32 {
    value["pid"].as_u64().unwrap_or_else(|| panic!("no pid in {value}")) as u32
}

/// One test's installation, which is removed when this is dropped.
pub struct Sandbox {
    installation: Installation,
    /// The `ptykeep` that commands run.
    pub executable: PathBuf,
}

impl Deref for Sandbox {
    type Target = Installation;

    fn deref(&self) -> &Installation {
        &self.installation
    }
}

impl DerefMut for Sandbox {
    fn deref_mut(&mut self) -> &mut Installation {
        &mut self.installation
    }
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let executable = built().join("ptykeep");
        Sandbox { installation: Installation::create(&std::env::temp_dir(), "").unwrap(), executable }
    }

    pub fn with_config(config: &str) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.configure(config).unwrap();
        sandbox
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.executable);
        command.args(args);
        command
    }

    /// Reads from pipes, as a script would, so a daemon that kept one open would hang the test.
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

    /// The output of a command that must succeed, run with `--json` and parsed.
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
        self.set_fault(step, order).unwrap();
    }

    /// Signals a process, if it is this sandbox's, and says whether it was.
    pub fn signal(&self, pid: u32, signal: i32) -> bool {
        self.installation.signal(pid, signal).is_some()
    }

    /// SIGKILLs a process of this sandbox, and waits until it is gone.
    #[track_caller]
    pub fn kill(&self, pid: u32) {
        assert!(self.signal(pid, libc::SIGKILL), "{pid} is not a process of this test");
        until("the process ends", || !is_running(pid));
    }

    /// SIGSTOPs a process of this sandbox, and waits until it has stopped.
    #[track_caller]
    pub fn stop(&self, pid: u32) {
        assert!(self.signal(pid, libc::SIGSTOP), "{pid} is not a process of this test");
        until("the process stops", || is_stopped(pid));
    }

    /// Kills a host and its standby, so that it is control that has to find its terminals a host.
    #[track_caller]
    pub fn kill_host_and_standby(&self, host: u32) {
        let standby = ptykeep_shared::sys::parent_of(host).filter(|&parent| self.daemons().contains(&parent));
        if let Some(standby) = standby {
            self.stop(standby);
        }
        self.kill(host);
        if let Some(standby) = standby {
            self.kill(standby);
        }
    }

    /// Kills control, the hosts and their standbys so that none sees another go.
    pub fn kill_all_daemons(&self) {
        let control = self.control_pid();
        let hosts = self.json(&["status"])["hosts"].take();
        self.stop(control);
        for host in hosts.as_array().unwrap() {
            self.kill_host_and_standby(pid_of(host));
        }
        self.kill(control);
    }

    pub fn client(&self) -> Client {
        Client::new(Dir::at(&self.dir).unwrap(), &self.executable)
    }

    pub fn show(&self, name: &str) -> Value {
        self.json(&["show", name])
    }

    pub fn list(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.json(&[&["ls"], args].concat())).unwrap()
    }

    pub fn release(&self, gate: &str) {
        fs::write(self.home.join(gate), "").unwrap();
    }

    /// A file in the home directory, empty while it is missing.
    pub fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.home.join(name)).unwrap_or_default()
    }

    pub fn spawn(&self, args: &[&str]) -> Child {
        self.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command that fails need not read it all.
        let _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn await_clients(&self, name: &str, clients: u64) {
        until("the clients are counted", || self.show(name)["clients"] == clients);
    }

    /// The processes whose command line has these words in a row.
    pub fn processes_with(&self, words: &[&str]) -> Vec<u32> {
        let has_words = |pid: &u32| {
            let line: Vec<String> = arguments(*pid).iter().skip(1).map(|word| word.lossy()).collect();
            line.windows(words.len()).any(|window| window == words)
        };
        self.processes().into_iter().filter(has_words).collect()
    }

    /// The processes that run a private copy: daemons, and commands that are starting one.
    pub fn daemons(&self) -> Vec<u32> {
        let copies = self.dir.join("bin");
        let is_copy = |pid: &u32| arguments(*pid).iter().any(|word| word.lossy().contains(copies.to_str().unwrap()));
        let mut daemons: Vec<u32> = self.processes().into_iter().filter(is_copy).collect();
        daemons.sort();
        daemons
    }

    /// A status in which control and exactly one host answer. It starts nothing.
    #[track_caller]
    pub fn settled(&self) -> Value {
        eventually("control and one host answer", || {
            let status = self.json(&["status"]);
            let hosts = status["hosts"].as_array().unwrap();
            let answer = status["control"]["answering"] == true && hosts.len() == 1 && hosts[0]["answering"] == true;
            (answer && status["protected"] == true).then_some(status)
        })
    }

    /// The pids of control and the host.
    #[track_caller]
    pub fn pids(&self) -> [u32; 2] {
        let status = self.settled();
        [pid_of(&status["control"]), pid_of(&status["hosts"][0])]
    }

    /// The versions of control and the host.
    #[track_caller]
    pub fn versions(&self) -> [String; 2] {
        let status = self.settled();
        [&status["control"], &status["hosts"][0]].map(|daemon| daemon["version"].as_str().unwrap().to_owned())
    }

    pub fn warnings(&self) -> String {
        self.json(&["status"])["warnings"].to_string()
    }

    pub fn sessions(&self) -> Vec<Value> {
        serde_json::from_value(self.json(&["ls", "--all"])).unwrap()
    }

    /// The folder of the private copies in use.
    pub fn current(&self) -> PathBuf {
        self.dir.join("bin/current").canonicalize().unwrap()
    }

    /// The folder of the store in use.
    pub fn store(&self) -> PathBuf {
        self.dir.join("store").join(self.current().file_name().unwrap())
    }

    /// Waits until the backup has this text.
    pub fn await_backup(&self, text: &str) {
        let has_it = |name| fs::read_to_string(self.dir.join(name)).is_ok_and(|it| it.replace('\\', "").contains(text));
        until("the store is backed up", || has_it("store.backup") || has_it("store.backup.log"));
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
        self.installation.remove();
    }
}

/// If the test is not in a mount namespace of its own, it is run again in one, and has passed when this returns.
pub fn is_in_mount_namespace(test: &str) -> bool {
    const INSIDE: &str = "PTYKEEP_TEST_IN_NAMESPACE";
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let mut again = std::process::Command::new("unshare");
    again.args(["--user", "--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
    let output = again.args(["--exact", "--ignored", test]).env(INSIDE, "").output().unwrap();
    let (said, complaint) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(said.contains("1 passed"), "{said}{complaint}");
    false
}
