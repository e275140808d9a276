//! Sleeping agents, and restarts.

use std::fs;

use serde_json::json;

use crate::stand_in::*;
use crate::support::{Sandbox, is_running, pid_of, until};

#[track_caller]
fn tell(sandbox: &Sandbox, name: &str, line: &str) {
    sandbox.text(&["send", name, line, "--enter", "--now"]);
}

#[track_caller]
fn set_state(sandbox: &Sandbox, name: &str, state: &str) {
    tell(sandbox, name, &format!("state {state}"));
    until("the state is known", || sandbox.show(name)["activity"]["state"] == state);
}

/// An agent that has had a turn. Gives its conversation.
fn agent(sandbox: &Sandbox, name: &str, state: &str) -> String {
    let id = conversation(sandbox, name);
    sandbox.json(&["open", name, "--agent", "mine", "--conversation", &id]);
    sandbox.wait_for(name, "ready");
    set_state(sandbox, name, "working");
    set_state(sandbox, name, state);
    id
}

#[test]
fn a_sleeping_agent_keeps_all_but_its_process_and_wakes_once() {
    let sandbox = sandbox("keep_exited = '1ms'");
    let id = agent(&sandbox, "a", "done");
    let before = sandbox.show("a");
    sandbox.json(&["new", "kid", "--parent", "a", "--", "cat"]);
    sandbox.text(&["send", "a", "later", "--enter", "--when-idle", "1h"]);
    assert_eq!(sandbox.json(&["sleep", "a"])["asleep"], true);
    assert!(!is_running(pid_of(&before)));
    sandbox.text(&["upgrade", "--host"]);
    sandbox.kill(sandbox.control_pid());
    sandbox.text(&["restore"]);
    let asleep = sandbox.show("a");
    assert_eq!([&asleep["asleep"], &asleep["lost"], &asleep["queued"]], [&json!(true), &json!(false), &json!(1)]);
    assert!(sandbox.text(&["ls"]).contains("asleep") && sandbox.text(&["read", "a"]).contains("ready"));
    assert_eq!(
        (sandbox.show("kid")["parent"].take(), sandbox.show("kid")["liveness"].take()),
        (before["id"].clone(), json!("live"))
    );

    let wakers =
        [vec!["open", "a"], vec!["open", "a"], vec!["send", "a", "x", "--enter"], vec!["send", "a", "y", "--enter"]];
    for answer in race(&sandbox, &wakers, || {}) {
        assert!(answer["error"].is_null(), "{answer}");
    }
    sandbox.wait_for("a", "ready");
    assert_eq!(launches(&sandbox)[1..], [format!("--resume {id}")]);
    assert_eq!(
        (sandbox.show("a")["id"].take(), sandbox.show("a")["views"].take()),
        (before["id"].clone(), before["views"].clone())
    );
    assert_eq!(sandbox.json(&["pending", "a"])[0]["needs_requeue"], false);
}

#[test]
fn only_an_agent_at_rest_is_put_to_sleep() {
    let sandbox = sandbox("");
    sandbox.json(&["new", "shell"]);
    for name in ["shell", "working", "blocked"] {
        if name != "shell" {
            agent(&sandbox, name, name);
        }
        assert!(sandbox.fails(4, &["sleep", name]).contains("stays awake"));
        assert_eq!(sandbox.show(name)["liveness"], "live");
    }
}

#[test]
fn a_wake_that_fails_leaves_it_asleep_with_its_queue() {
    let sandbox = sandbox("");
    agent(&sandbox, "a", "done");
    sandbox.text(&["send", "a", "later", "--enter", "--when-idle", "1h"]);
    sandbox.text(&["sleep", "a"]);
    fs::rename(sandbox.home.join("mine"), sandbox.home.join("away")).unwrap();
    let failed = sandbox.run(&["send", "a", "hello", "--enter"]);
    let complaint = String::from_utf8_lossy(&failed.stderr);
    assert!(!failed.status.success() && complaint.contains("stays asleep") && complaint.contains("mine"), "{failed:?}");
    assert_eq!((sandbox.show("a")["asleep"].take(), sandbox.show("a")["queued"].take()), (json!(true), json!(1)));
    fs::rename(sandbox.home.join("away"), sandbox.home.join("mine")).unwrap();
    assert_eq!(sandbox.json(&["open", "a"])["liveness"], "live");
}

#[test]
fn an_agent_that_ends_as_it_wakes_is_asleep_again_with_its_queue() {
    for name in ["gone", "crash"] {
        let sandbox = sandbox("");
        agent(&sandbox, name, "done");
        sandbox.text(&["send", name, "later", "--enter", "--when-idle", "1h"]);
        sandbox.text(&["sleep", name]);
        touch(&sandbox, "gone");
        assert!(sandbox.fails(1, &["send", name, "hello", "--enter", "--wait", "--timeout", "60s"]).contains("sleep"));
        assert_eq!(sandbox.show(name)["asleep"], true);
        let first = sandbox.json(&["pending", name])[0].take();
        assert_eq!((&first["text"], &first["needs_requeue"]), (&json!("later"), &json!(false)));
        assert!(sandbox.text(&["read", name]).contains("No conversation found"));
    }
}

#[test]
fn sleep_after_takes_only_an_agent_that_is_left_alone() {
    let sandbox = sandbox("sleep_after = '2s'");
    for name in ["working", "blocked"] {
        agent(&sandbox, name, name);
    }
    // Each gets its reason before it is at rest.
    for name in ["draft", "job", "attached", "child"] {
        agent(&sandbox, name, "working");
    }
    tell(&sandbox, "job", "job");
    tell(&sandbox, "child", "child");
    sandbox.text(&["wait", "child", "--state", "done"]);
    let mut watcher = sandbox.spawn(&["attach", "attached", "--read-only"]);
    sandbox.await_clients("attached", 1);
    sandbox.text(&["send", "draft", "state done\rhalf a line"]);
    for name in ["job", "attached"] {
        set_state(&sandbox, name, "done");
    }
    sandbox.script("plain", r"printf '\033]7501;state=done\007'; exec cat");
    agent(&sandbox, "rested", "done");
    until("it sleeps", || sandbox.show("rested")["asleep"] == true);
    let ended = |sandbox: &Sandbox| {
        column(&sandbox.list(&[]).into_iter().filter(|it| it["liveness"] != "live").collect(), "name")
    };
    assert_eq!(ended(&sandbox), ["rested"]);
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    until("the next sleeps", || sandbox.show("attached")["asleep"] == true);
    assert_eq!(ended(&sandbox), ["attached", "rested"]);
}

#[test]
fn a_restart_starts_the_program_once_under_its_scrollback() {
    let sandbox = sandbox("");
    let id = agent(&sandbox, "a", "working");
    let before = sandbox.show("a");
    sandbox.fault("spawn-asked", "crash");
    let after = sandbox.json(&["restart", "a"]);
    assert!(after["id"] == before["id"] && !is_running(pid_of(&before)));
    sandbox.wait_for("a", "ready");
    assert_eq!(launches(&sandbox)[1..], [format!("--resume {id}")]);
    assert_eq!(sandbox.text(&["read", "a", "--scrollback"]).matches("ready").count(), 2);
    sandbox.script("once", "echo ran >> ran");
    sandbox.wait_for_exit("once");
    sandbox.text(&["restart", "once"]);
    sandbox.wait_for_exit("once");
    assert_eq!(sandbox.file("ran"), b"ran\nran\n");
}
