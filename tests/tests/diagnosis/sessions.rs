//! Sessions that nobody vouches for, and duplicates.

use std::process::Stdio;

use serde_json::json;

use crate::report::Report;
use crate::stand_in::{self, conversation};
use crate::support::{Sandbox, pid_of, until};

#[test]
pub fn sessions_that_were_loaded_from_another_installation() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    old.json(&["new", "shell"]);
    let file = old.home.join("all.tar.gz");
    old.text(&["backup", file.to_str().unwrap()]);
    old.text(&["shutdown", "--kill"]);
    new.text(&["backup", "--load", file.to_str().unwrap()]);
    let remedy = new.doctor().finds("owner-unverifiable", "warning", &["whether shell", "another installation"]);
    new.follow(&remedy.replace("NAME", "shell"), "ptykeep restore");
    new.doctor().is_clean();
}

#[test]
pub fn a_process_that_has_outlived_its_terminal() {
    let sandbox = Sandbox::new();
    let pid = pid_of(&sandbox.script("deaf", "trap '' HUP; echo ready; exec sleep 600"));
    sandbox.wait_for("deaf", "ready");
    sandbox.kill_all_daemons();
    sandbox.text(&["control", "start"]);
    sandbox.follow(&sandbox.doctor().finds("orphaned-process", "warning", &[&pid.to_string(), "deaf"]), "kill");
    let report = sandbox.doctor_until(|report| report.own_ids().is_empty());
    assert!(report.0["notes"].to_string().contains("`ptykeep restore -- deaf`"), "{report:?}");
}

#[test]
pub fn a_conversation_that_runs_twice() {
    let sandbox = stand_in::sandbox("");
    let (first, second) = (conversation(&sandbox, "first"), conversation(&sandbox, "second"));
    for (name, id) in [("a", &first), ("b", &second)] {
        sandbox.json(&["open", name, "--agent", "mine", "--conversation", id]);
    }
    sandbox.doctor().is_clean();

    let mut outside = sandbox.program(sandbox.home.join("mine"));
    let mut outside = outside.args(["--resume", &first]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    until("it runs", || stand_in::launches(&sandbox).len() == 3);
    let process = format!("the session a, the process {}", outside.id());
    sandbox.doctor().finds("duplicate-conversation", "warning", &[&first, &process]);
    outside.wait().unwrap();
    sandbox.doctor().is_clean();

    sandbox.text(&["send", "b", &format!("clear {first}"), "--enter"]);
    sandbox.wait_for("b", "cleared");
    sandbox.doctor().finds("duplicate-conversation", "warning", &["the session a", "the session b"]);
    sandbox.text(&["kill", "a"]);
    sandbox.doctor().is_clean();
}

#[test]
pub fn an_agent_that_an_app_has_twice() {
    let sandbox = Sandbox::new();
    for name in ["one", "two"] {
        sandbox.json(&["new", name, "--app", "ide", "--", "sleep", "600"]);
    }
    let views = ["one", "two"].map(|name| json!({"key": name, "session": name, "agent_name": "worker"}));
    let inventory = json!({"app": "ide", "workspaces": [{"name": "api", "project": "api", "views": views}]});
    assert_eq!(stand_in::apply(&sandbox, &inventory)["conflicts"], json!(["two"]));
    sandbox.doctor().finds("duplicate-agent-name", "warning", &["worker of api", "one", "two"]);
    sandbox.text(&["close", "two"]);
    sandbox.doctor().is_clean();
}

#[test]
pub fn a_second_installation_from_when_the_machine_had_another_id() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = sandbox.home.join(".local/state/ptykeep/m_0000000000000001");
    sandbox.script("a", "exec sleep 600");
    let by_default = || {
        let mut command = sandbox.command(&[]);
        command.env_remove("PTYKEEP_DIR");
        Report::of(command)
    };
    sandbox.follow(&by_default().finds("duplicate-installation", "warning", &["m_0000000000000001"]), "PTYKEEP_DIR=");
    sandbox.text(&["shutdown", "--kill"]);
    by_default().is_clean();
}

#[test]
fn sessions_that_were_lost_under_another_machine_id_are_named() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = sandbox.home.join(".local/state/ptykeep/m_0000000000000001");
    sandbox.json(&["new", "shell"]);
    sandbox.script("editor", "exec sleep 600");
    // It returns once the store's backup has the records.
    sandbox.doctor().is_clean();
    sandbox.kill_all_daemons();
    let by_default = |args: &[&str]| {
        let output = sandbox.command(args).env_remove("PTYKEEP_DIR").output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    for command in ["doctor", "restore"] {
        let said = by_default(&[command]);
        assert!(said.contains(&format!("export PTYKEEP_DIR={}; ptykeep restore", sandbox.dir.display())), "{said}");
    }
    by_default(&["shutdown"]);
    sandbox.text(&["restore", "--all-apps", "--assume-stopped"]);
    assert!(sandbox.text(&["doctor"]).contains("`ptykeep restore -- editor`"));
    sandbox.text(&["restore", "--", "editor"]);
    assert!(sandbox.json(&["ls"]).as_array().unwrap().iter().all(|session| session["liveness"] == "live"));
}

#[test]
fn a_lost_shell_whose_directory_is_gone_has_a_remedy_that_works() {
    let sandbox = Sandbox::new();
    let gone = sandbox.home.join("kept/gone");
    std::fs::create_dir_all(&gone).unwrap();
    sandbox.json(&["new", "shell", "--cwd", "kept/gone"]);
    sandbox.doctor().is_clean();
    sandbox.kill_all_daemons();
    std::fs::remove_dir(gone).unwrap();
    assert!(String::from_utf8(sandbox.run(&["restore"]).stdout).unwrap().contains("`open` the shell"));
    assert!(sandbox.text(&["doctor"]).contains("`ptykeep open shell`"));
    assert_eq!(sandbox.json(&["open", "shell"])["cwd"], sandbox.home.join("kept").to_str().unwrap());
}
