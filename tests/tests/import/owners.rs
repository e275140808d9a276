//! Sessions whose owner is a tool that cannot be asked.

use serde_json::json;

use crate::sources::{cmux, pane_line, panel, write};
use crate::stand_in::{self, column, conversation, launches};
use crate::support::{Sandbox, is_running, until};

#[test]
fn nothing_is_done_to_it_until_a_restore_takes_it_over() {
    let sandbox = Sandbox::new();
    write(&sandbox, "cmux.json", cmux(&[panel(&sandbox, "a", None)]));
    sandbox.json(&["import", "cmux.json"]);
    for command in [
        &["open", "a"][..],
        &["attach", "a"],
        &["attach", "a", "--no-create"],
        &["send", "a", "x"],
        &["send", "a", "x", "--when-idle", "1s"],
        &["read", "a"],
        &["output", "a", "--follow"],
        &["wait", "a", "--idle", "1s"],
        &["resize", "a", "90x30"],
        &["kill", "a"],
    ] {
        assert!(sandbox.fails(5, command).contains("its owner is cmux"), "{command:?}");
    }
    let status = sandbox.json(&["status"]);
    assert_eq!((&status["protected"], &status["warnings"]), (&json!(true), &json!([])));
    sandbox.text(&["shutdown"]);
    let session = sandbox.json(&["show", "a"]);
    assert_eq!((&session["liveness"], &session["owner"]["kind"]), (&json!("unverifiable"), &json!("tool")));
    assert_eq!(sandbox.json(&["status"])["hosts"].as_array().unwrap().len(), 1);

    sandbox.json(&["restore", "--assume-stopped"]);
    sandbox.text(&["send", "a", "echo in $PWD", "--enter"]);
    assert_eq!(sandbox.wait_for("a", &format!("in {}", sandbox.home.display()))["id"], session["id"]);
}

#[test]
fn a_conversation_that_the_old_tool_still_runs_is_not_resumed() {
    let sandbox = stand_in::sandbox("");
    let id = conversation(&sandbox, "hung");
    write(&sandbox, "cmux.json", cmux(&[panel(&sandbox, "a", Some(&id))]));
    sandbox.json(&["import", "cmux.json"]);
    assert!(sandbox.fails(5, &["open", "b", "--agent", "mine", "--conversation", &id]).contains("a may run that"));

    let id = conversation(&sandbox, "held");
    write(&sandbox, "cmux.json", cmux(&[panel(&sandbox, "c", Some(&id))]));
    sandbox.json(&["import", "cmux.json"]);
    let mut theirs = sandbox.program(sandbox.home.join("mine"));
    let mut theirs = theirs
        .args(["--resume", &id])
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    until("the old tool's agent runs", || launches(&sandbox).len() == 1);
    let restored = sandbox.json(&["restore", "c", "--assume-stopped"]);
    assert_eq!(column(&restored, "action"), ["skipped"]);
    assert!(restored[0]["reason"].as_str().unwrap().contains(&format!("the process {}", theirs.id())));
    sandbox.text(&["kill", "c"]);
    assert!(is_running(theirs.id()) && launches(&sandbox).len() == 1);
    drop(theirs.stdin.take());
    theirs.wait().unwrap();
}

#[test]
fn a_saved_command_runs_only_when_it_is_named() {
    let sandbox = Sandbox::new();
    write(&sandbox, "profile", "touch from-profile");
    let commands = ["", "touch plain", "echo 'a b' > piped", "bash --rcfile profile"];
    let lines = ["shell", "plain", "piped", "disguised"].into_iter().zip(commands);
    write(&sandbox, "last", String::from_iter(lines.map(|(name, line)| pane_line(name, 0, &sandbox.home, line))));
    sandbox.json(&["import", "last"]);
    let restored = sandbox.json(&["restore", "--assume-stopped"]);
    assert_eq!(column(&restored, "action"), ["started", "skipped", "skipped", "started"]);
    assert_eq!(sandbox.json(&["show", "disguised"])["command"], json!(["/bin/sh"]));
    assert!(["plain", "piped", "from-profile"].iter().all(|file| !sandbox.home.join(file).exists()));
    sandbox.json(&["restore", "piped"]);
    sandbox.wait_for_exit("piped");
    assert_eq!(std::fs::read_to_string(sandbox.home.join("piped")).unwrap(), "a b\n");
    assert!(!sandbox.home.join("plain").exists());
}

#[test]
fn a_close_can_be_undone_and_then_only_forgets() {
    let sandbox = Sandbox::new();
    write(&sandbox, "cmux.json", cmux(&[panel(&sandbox, "a", None)]));
    sandbox.json(&["import", "cmux.json"]);
    assert!(sandbox.text(&["close", "a"]).contains("closed, and deleted in"));
    assert_eq!(sandbox.json(&["import", "cmux.json"])["imported"], 0);
    assert_eq!(sandbox.json(&["undo"])["closed"], false);

    std::fs::write(sandbox.dir.join("config.toml"), "undo_window = '50ms'\nreap_grace = '50ms'").unwrap();
    sandbox.text(&["control", "restart"]);
    sandbox.text(&["close", "a"]);
    until("its record goes", || sandbox.json(&["ls", "--all"]) == json!([]));
    assert!(sandbox.events().iter().all(|event| event["type"] != "killed"));
}
