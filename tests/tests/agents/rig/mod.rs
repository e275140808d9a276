//! A private installation in which all four agent CLIs are set up, inside namespaces of its own.
#![allow(dead_code, reason = "it offers more than each test uses")]

mod home;

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;

use crate::mock::{Mock, Request};
use crate::support::{Sandbox, built, eventually, until};

pub const KINDS: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

const PACKAGES: &str = "PTYKEEP_AGENT_PACKAGES";
/// Set for the copy of a test that runs inside the namespaces. It names `node`.
const INSIDE: &str = "PTYKEEP_RIG_NODE";

const SETTLE: Duration = Duration::from_millis(400);

/// Has all that a [`Sandbox`] has. Commands run in `project`.
pub struct Rig {
    sandbox: Sandbox,
    pub mock: Mock,
    /// A folder that all four CLIs trust.
    pub project: PathBuf,
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub fn web_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("control").join("clients/web")
}

/// Runs the calling test again in new network, pid and mount namespaces, and there calls `test`.
pub fn enter(test: impl FnOnce(&Rig)) {
    let packages = env::var_os(PACKAGES).map_or(Path::new(env!("CARGO_MANIFEST_DIR")).join("agents"), PathBuf::from);
    let Some(node) = env::var_os(INSIDE) else { return run_in_namespaces(&packages) };
    let interfaces = fs::read_to_string("/proc/net/route").unwrap();
    assert!(interfaces.lines().count() <= 1, "an agent CLI must not run where it has a network:\n{interfaces}");
    let (mut sandbox, mock) = (Sandbox::new(), Mock::start());
    let project = sandbox.home.join("project");
    fs::create_dir(&project).unwrap();
    sandbox.env = home::set_up(&sandbox, &packages, Path::new(&node), &project, &mock.url());
    sandbox.cwd = project.clone();
    test(&Rig { sandbox, mock, project });
}

fn run_in_namespaces(packages: &Path) {
    assert!(packages.join("node_modules").is_dir(), "install the agent CLIs first: see tests/tests/agents/main.rs");
    let packages = packages.canonicalize().unwrap();
    let node = env::split_paths(&env::var_os("PATH").unwrap()).find_map(|it| it.join("node").canonicalize().ok());
    let (node, thread) = (node.expect("node is not on the PATH"), std::thread::current());
    let output = Command::new("unshare")
        .args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"])
        .args(["bash", "-c", include_str!("enter.sh"), "enter.sh"])
        .args([&built(), &packages, node.parent().unwrap(), &web_folder(), &env::current_exe().unwrap()])
        .args([thread.name().unwrap(), "--exact", "--ignored", "--nocapture"])
        .env_clear()
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        // The sandbox is made there, and not in /tmp, which codex's sandbox lets a command write to.
        .env("TMPDIR", "/home")
        .env(PACKAGES, &packages)
        .env(INSIDE, &node)
        .envs(env::vars_os().filter(|(name, _)| name == "PTYKEEP_TEST_TRIES"))
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    println!("{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && printed.contains("1 passed"), "it failed in its namespaces");
}

impl Rig {
    /// A new folder that no CLI has been told to trust.
    pub fn untrusted_folder(&self) -> PathBuf {
        tempfile::Builder::new().prefix("untrusted").tempdir_in(&self.home).unwrap().keep()
    }

    /// All that a session's present program has printed.
    pub fn output(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.run(&["output", name]).stdout).into_owned()
    }

    pub fn screen(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.run(&["read", name]).stdout).into_owned()
    }

    #[track_caller]
    pub fn wait_for_screen(&self, name: &str, text: &str) {
        until(&format!("{name} shows {text:?}"), || self.screen(name).contains(text));
    }

    /// Waits until an agent shows its input line. A restored session's screen may still be that of the lost one.
    #[track_caller]
    pub fn wait_until_ready(&self, name: &str, kind: &str) {
        let sign = match kind {
            "claude" => "shortcuts",
            "codex" => "default",
            "gemini" => "Type your message",
            _ => "ctrl+p",
        };
        until(&format!("{name} is ready"), || self.output(name).contains(sign));
        self.wait_for_screen(name, sign);
    }

    /// Starts a shell, types a command line that runs an agent, and waits until that shows its input line.
    #[track_caller]
    pub fn type_into_shell(&self, name: &str, kind: &str, line: &str) {
        self.text(&["new", name]);
        self.wait_for_screen(name, "shell>");
        self.text(&["send", name, &format!("{line}\r")]);
        self.wait_until_ready(name, kind);
    }

    /// Has the model call the shell tool, and approves that.
    #[track_caller]
    pub fn run_tool(&self, name: &str, kind: &str, command: &str) {
        self.type_line(name, &format!("RUN<{command}>"));
        self.approve(name, kind);
    }

    /// Waits for an approval dialog, and answers it with a yes for this once.
    #[track_caller]
    pub fn approve(&self, name: &str, kind: &str) {
        let sign = match kind {
            "claude" => "Do you want to proceed?",
            "codex" => "Yes, proceed",
            _ => "Allow once",
        };
        self.wait_for_screen(name, sign);
        // A dialog ignores the keys of its first moments.
        until("the dialog closes", || {
            std::thread::sleep(SETTLE);
            !self.screen(name).contains(sign) || !self.run(&["keys", name, "Enter"]).status.success()
        });
    }

    /// Kills both daemons and restores, and gives each session's action.
    #[track_caller]
    pub fn lose_and_restore(&self) -> Vec<String> {
        self.kill_all_daemons();
        let lines: Value = serde_json::from_slice(&self.run(&["--json", "restore"]).stdout).unwrap();
        println!("{lines:#}");
        lines.as_array().unwrap().iter().map(|line| line["action"].as_str().unwrap().to_owned()).collect()
    }

    /// Opens an agent, and waits until it shows its input line.
    #[track_caller]
    pub fn open(&self, name: &str, kind: &str) -> Value {
        let session = self.json(&["open", name, "--agent", kind]);
        self.wait_until_ready(name, kind);
        session
    }

    /// Pastes a short line and presses Enter, as a person would, whatever the agent is doing.
    #[track_caller]
    pub fn type_line(&self, name: &str, line: &str) {
        let before = self.screen(name).matches(line).count();
        self.text(&["send", name, line, "--paste"]);
        until(&format!("{name} shows {line:?}"), || self.screen(name).matches(line).count() > before);
        // An Enter that closely follows a paste is taken for a part of it, and nothing shows when that time is over.
        std::thread::sleep(SETTLE);
        self.text(&["keys", name, "Enter"]);
    }

    /// Sends a message that no other in the test equals, and waits until the model's answer is on the screen.
    #[track_caller]
    pub fn converse(&self, name: &str, message: &str) -> Request {
        self.text(&["send", name, message, "--enter"]);
        let request = self.mock.wait_for(message);
        self.wait_for_screen(name, &request.reply());
        request
    }

    /// Waits until a session's conversation is known.
    #[track_caller]
    pub fn conversation(&self, name: &str) -> String {
        eventually(&format!("{name}'s conversation is known"), || {
            self.json(&["show", name])["agent"]["conversation"].as_str().map(str::to_owned)
        })
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let sessions: Value = serde_json::from_slice(&self.run(&["--json", "ls"]).stdout).unwrap_or_default();
        for session in sessions.as_array().into_iter().flatten() {
            eprintln!("{session}\n{}", self.screen(session["id"].as_str().unwrap_or_default()));
        }
        for request in self.mock.requests() {
            eprintln!("{:.600}", format!("{request:?}"));
        }
    }
}
