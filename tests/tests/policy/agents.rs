use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::stand_in::*;
use crate::support::{Sandbox, is_running, pid_of, until};

#[test]
fn twenty_two_resumes_launch_one_process_wherever_control_is_killed() {
    for step in [None, Some("spawn-recorded"), Some("spawn-asked"), Some("spawn-held"), Some("spawn-launched")] {
        let sandbox = sandbox("");
        let (id, names) = (conversation(&sandbox, "c"), (0..22).map(|number| format!("n{number}")).collect::<Vec<_>>());
        if let Some(step) = step {
            sandbox.fault(step, "crash");
        }
        let opens: Vec<Vec<&str>> =
            names.iter().map(|name| vec!["open", name, "--agent", "mine", "--conversation", &id]).collect();
        let opened = race(&sandbox, &opens, || {});
        assert!(opened.iter().all(|session| pid_of(session) == pid_of(&opened[0])), "{step:?}");
        sandbox.wait_for(opened[0]["id"].as_str().unwrap(), "ready");
        assert_eq!(launches(&sandbox), [format!("--resume {id}")], "{step:?}");
        assert_eq!(sandbox.json(&["ls", "--all"])[0]["views"].as_array().unwrap().len(), 1);
        assert!(step.is_none_or(|step| !sandbox.dir.join("faults").join(step).exists()));
    }
}

#[test]
fn a_holder_outside_blocks_the_launch_and_a_dead_one_does_not() {
    let sandbox = sandbox("");
    let id = conversation(&sandbox, "c");
    let mut holder = sandbox.program(sandbox.home.join("mine"));
    let mut holder = holder.args(["--resume", &id]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    until("the holder runs", || launches(&sandbox).len() == 1);
    let open = ["open", "a", "--agent", "mine", "--conversation", &id];
    assert!(sandbox.fails(4, &open).contains(&holder.id().to_string()));
    assert_eq!(sandbox.json(&["ls", "--all"]), json!([]));
    // It stays a zombie.
    sandbox.kill(holder.id());
    assert_eq!(sandbox.json(&open)["liveness"], "live");
    holder.wait().unwrap();
}

#[test]
fn the_hooks_conversation_wins_over_the_command_line() {
    let sandbox = sandbox("");
    let (old, new) = (conversation(&sandbox, "old"), conversation(&sandbox, "new"));
    let first = sandbox.json(&["open", "a", "--agent", "mine", "--conversation", &old]);
    sandbox.text(&["send", "a", &format!("clear {new}"), "--enter"]);
    sandbox.wait_for("a", "cleared");
    assert_eq!(sandbox.json(&["open", "b", "--agent", "mine", "--conversation", &new])["id"], first["id"]);
    assert_eq!(sandbox.json(&["open", "c", "--agent", "mine", "--conversation", &old])["name"], "c");
}

#[test]
fn a_report_from_outside_the_session_is_not_taken() {
    let sandbox = sandbox("");
    let session = sandbox.json(&["open", "a", "--agent", "mine"]);
    let report = ["agent", "report", r#"{"thread-id": "other"}"#];
    assert_eq!(sandbox.text(&report), "");
    let claimed = sandbox.command(&report).env("PTYKEEP_SESSION", session["id"].as_str().unwrap()).output().unwrap();
    assert_eq!((claimed.status.code(), claimed.stdout.len()), (Some(4), 0));
    assert_eq!(sandbox.json(&["show", "a"])["agent"], session["agent"]);
}

#[test]
fn a_typed_agent_is_resumed_in_its_shell_and_one_that_was_quit_is_not() {
    let sandbox = sandbox("");
    touch(&sandbox, "hooks");
    fs::create_dir(sandbox.home.join("work")).unwrap();
    let (kept, quit) = (conversation(&sandbox, "it's kept"), conversation(&sandbox, "quit"));
    for (name, id) in [("kept", &kept), ("quit", &quit)] {
        sandbox.text(&["new", name]);
        sandbox.text(&["send", name, &format!("cd work; ../mine --session-id \"{id}\""), "--enter"]);
        assert_eq!(sandbox.wait_for(name, "ready ")["agent"], json!({"kind": "mine", "conversation": id}));
    }
    assert_eq!(sandbox.json(&["open", "x", "--agent", "mine", "--conversation", &kept])["name"], "kept");
    sandbox.text(&["send", "quit", "quit", "--enter"]);
    until("the binding ends", || sandbox.json(&["show", "quit"])["agent"].is_null());
    sandbox.kill_all_daemons();
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["resumed", "started"]);
    sandbox.wait_for("kept", &format!("ready {kept}"));
    let log = fs::read_to_string(sandbox.home.join("launches")).unwrap();
    assert_eq!(log.lines().skip(2).collect::<Vec<_>>(), [format!("{}/work|--resume {kept}", sandbox.home.display())]);
    // The shell is still there under it.
    sandbox.text(&["send", "kept", "quit\necho shell-$((6*7))", "--enter"]);
    sandbox.wait_for("kept", "shell-42");
    until("the binding ends", || sandbox.json(&["show", "kept"])["agent"].is_null());
}

#[test]
fn a_session_opened_from_inside_takes_its_app_workspace_and_project_and_an_agent_its_parent() {
    let sandbox = sandbox("");
    let script = r#""$PTYKEEP_BIN" new plain -- cat; "$PTYKEEP_BIN" new child --agent mine; echo done; cat"#;
    let lead =
        sandbox.json(&["new", "lead", "--app", "ide", "--workspace", "w", "--project", "p", "--", "sh", "-c", script]);
    sandbox.wait_for("lead", "done");
    let listed = sandbox.json(&["ls"]);
    assert_eq!(["app", "workspace", "project"].map(|field| column(&listed, field)), [["ide"; 3], ["w"; 3], ["p"; 3]]);
    assert_eq!(column(&listed, "parent"), ["null", "null", lead["id"].as_str().unwrap()]);
    sandbox.text(&["reparent", "plain", "--parent", "child"]);
    assert_eq!(sandbox.json(&["tree"])[0]["children"][0]["children"][0]["name"], "plain");
    assert!(sandbox.fails(2, &["reparent", "lead", "--parent", "plain"]).contains("lead -> plain -> child -> lead"));
    sandbox.text(&["reparent", "child", "--root"]);
    assert_eq!(column(&sandbox.json(&["tree"]), "name"), ["lead", "child"]);
}

#[test]
fn an_agent_that_has_outlived_its_terminal_is_not_doubled() {
    let sandbox = Sandbox::with_config(
        "[agents.deaf]\nstart = ['sh']\nresume = ['sh', '-c', 'trap \"\" HUP; echo up; exec sleep 1000', '{conversation}']",
    );
    let id = conversation(&sandbox, "c");
    let pid = pid_of(&sandbox.json(&["open", "a", "--agent", "deaf", "--conversation", &id]));
    sandbox.wait_for("a", "up");
    sandbox.kill_all_daemons();
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["skipped"]);
    sandbox.fails(4, &["open", "b", "--agent", "deaf", "--conversation", &id]);
    assert!(is_running(pid));
    sandbox.kill(pid);
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["resumed"]);
}

#[test]
fn bad_agents_conversations_and_templates_are_refused_by_name() {
    let sandbox = sandbox("");
    assert!(
        sandbox
            .fails(2, &["open", "a", "--agent", "mine", "--conversation", "--help-me"])
            .contains("\"--help-me\": it looks like a flag")
    );
    assert!(sandbox.fails(2, &["open", "a", "--agent", "nobody"]).contains("\"nobody\""));
    assert!(sandbox.fails(2, &["open", "a", "--prompt", "hi"]).contains("--agent"));
    fs::write(sandbox.dir.join("config.toml"), "[agents.x]\nstart = ['x']\nresume = ['x', '{session}']").unwrap();
    let refusal = sandbox.fails(2, &["control", "restart"]);
    assert!(refusal.contains("line 3") && refusal.contains("unknown placeholder {session}"), "{refusal}");
}

#[test]
fn a_second_agent_in_a_shell_or_an_argument_named_ptykeep_hides_no_holder() {
    let sandbox = sandbox("");
    touch(&sandbox, "hooks");
    let (first, second) = (conversation(&sandbox, "first"), conversation(&sandbox, "second"));
    sandbox.text(&["new", "a"]);
    sandbox.text(&["send", "a", &format!("sleep 1000 | ./mine --resume {first} /src/ptykeep &"), "--enter"]);
    sandbox.wait_for("a", &format!("ready {first}"));
    sandbox.text(&["send", "a", &format!("./mine --resume {second}"), "--enter"]);
    sandbox.wait_for("a", &format!("ready {second}"));
    assert_eq!(sandbox.json(&["open", "b", "--agent", "mine", "--conversation", &first])["name"], "a");
}

#[test]
fn input_that_was_queued_for_a_typed_agent_is_held_when_that_ends() {
    let sandbox = sandbox("");
    touch(&sandbox, "hooks");
    sandbox.text(&["new", "a"]);
    sandbox.text(&["send", "a", "./mine --resume c", "--enter"]);
    sandbox.wait_for("a", "ready c");
    sandbox.text(&["send", "a", "a prompt", "--enter", "--when-idle", "1h"]);
    sandbox.text(&["send", "a", "quit", "--enter"]);
    until("it is held", || sandbox.json(&["pending", "a"])[0]["held"].is_string());
}

#[test]
fn a_restore_neither_forgets_a_typed_agent_that_is_held_elsewhere_nor_drops_flags_unasked() {
    let sandbox = sandbox("");
    touch(&sandbox, "hooks");
    let (typed, flagged) = (conversation(&sandbox, "typed"), conversation(&sandbox, "flagged"));
    sandbox.text(&["new", "a"]);
    sandbox.text(&["send", "a", &format!("./mine --resume {typed}"), "--enter"]);
    sandbox.text(&["new", "b", "--", "./mine", "--resume", &flagged, "--safe-mode"]);
    for name in ["a", "b"] {
        _ = sandbox.wait_for(name, "ready ");
    }
    sandbox.kill_all_daemons();
    let mut holder = sandbox.program(sandbox.home.join("mine"));
    let mut holder = holder
        .args(["--resume", &typed])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until("the holder runs", || launches(&sandbox).len() == 3);
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["skipped", "skipped"]);
    holder.wait().unwrap();
    assert_eq!(column(&sandbox.json(&["restore", "a", "b"]), "action"), ["resumed", "resumed"]);
}

#[test]
fn opening_an_agent_under_a_shells_name_is_refused() {
    let sandbox = Sandbox::new();
    let shell = sandbox.json(&["open", "api"]);
    assert!(sandbox.fails(4, &["open", "api", "--agent", "claude"]).contains("is not claude"));
    assert_eq!(sandbox.show("api")["pid"], shell["pid"]);
}
