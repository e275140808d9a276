use std::fs;

use serde_json::{Value, json};

use crate::stand_in::*;
use crate::support::{Sandbox, is_running, pid_of, until};

fn keys(list: &Value) -> Vec<&str> {
    let mut keys: Vec<&str> = list.as_array().unwrap().iter().map(|key| key.as_str().unwrap()).collect();
    keys.sort();
    keys
}

#[test]
fn twenty_views_of_fifteen_terminals_become_the_right_fifteen_and_stay_so() {
    let sandbox = Sandbox::new();
    let script = "for signal in HUP INT TERM CONT; do trap 'echo x >> signalled' $signal; done; echo up; cat";
    let pids: Vec<u32> = (10..25)
        .map(|n| pid_of(&sandbox.json(&["new", &format!("t{n}"), "--app", "ide", "--", "sh", "-c", script])))
        .collect();
    let right = |n: u32| json!({"key": format!("t{n}"), "session": format!("t{n}"), "project": "api", "agent_name": format!("a{n}")});
    let inventory = json!({"app": "ide", "complete": true, "as_of": as_of(&sandbox), "later": 1, "workspaces": [
        {"name": "web", "project": "web", "views": [
            // Joined to t10 only through the next one.
            {"key": "x1", "project": "api", "agent_name": "renamed"},
            {"key": "x2", "session": "t10", "project": "api", "agent_name": "renamed"},
            {"key": "t11", "project": "api"},
            {"key": "x3", "project": "api", "agent_name": "a12"},
        ]},
        {"name": "api", "project": "api", "views": std::iter::once(json!({"key": "x4", "session": "t13", "project": "api"})).chain((10..25).map(right)).collect::<Vec<_>>()},
    ]});
    let before = sandbox.events().len();
    let planned = String::from_utf8(apply_text(&sandbox, &inventory.to_string(), &["--dry-run"]).stdout).unwrap();
    assert!(planned.contains("duplicate x1 in web: it is the same terminal as \"t10\" in \"api\""), "{planned}");
    assert_eq!(sandbox.events().len(), before);
    let expected: Vec<String> = (10..25).map(|n| format!("t{n}")).collect();
    let applied = apply(&sandbox, &inventory);
    assert_eq!(
        (keys(&applied["kept"]), keys(&applied["duplicates"])),
        (expected.iter().map(String::as_str).collect(), vec!["t11", "x1", "x2", "x3", "x4"])
    );
    for _ in 0..2 {
        sandbox.text(&["control", "restart"]);
        let (exported, events) = (sandbox.json(&["workspace", "export", "--app", "ide"]), sandbox.events().len());
        assert_eq!(
            (&exported["workspaces"][0]["views"], column(&exported["workspaces"][1]["views"], "key")),
            (&json!([]), expected.clone())
        );
        assert_eq!(keys(&apply(&sandbox, &exported)["kept"]), expected);
        assert_eq!(keys(&apply(&sandbox, &inventory)["kept"]), expected);
        assert_eq!(sandbox.events().len(), events);
    }
    assert!(pids.into_iter().all(is_running) && !sandbox.home.join("signalled").exists());
}

#[test]
fn an_unreadable_inventory_is_refused_by_line_and_column_and_withholds_reaping() {
    let sandbox = Sandbox::with_config("undo_window = \"100ms\"\nreap_grace = \"0s\"");
    let pid = pid_of(&sandbox.json(&["new", "a", "--app", "ide", "--", "cat"]));
    for (text, place) in [
        ("{\"app\": \"ide\",\n \"workspaces\": [,", "line 2 column 17"),
        ("{\"app\": \"ide\",\n\"workspaces\": 3}", "line 2 column 15"),
    ] {
        let refused = apply_text(&sandbox, text, &[]);
        assert!(
            refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains(place),
            "{refused:?}"
        );
    }
    assert_eq!(column(&sandbox.json(&["show", "a"])["views"], "key"), ["a"]);
    sandbox.text(&["close", "a"]);
    until("the deadline passes", || {
        sandbox.json(&["show", "a"])["retention"].as_str().unwrap().starts_with("kept past")
    });
    assert!(is_running(pid));
    let complete = format!("\u{feff}{}\r\n", sandbox.json(&["workspace", "export", "--app", "ide"]));
    assert!(apply_text(&sandbox, &complete, &[]).status.success());
    until("it is reaped", || !is_running(pid));
}

#[test]
fn an_old_layout_is_told_of_the_reap_and_starts_nothing() {
    let sandbox = Sandbox::with_config("undo_window = \"50ms\"\nreap_grace = \"0s\"");
    sandbox.text(&["new", "a", "--app", "ide", "--", "cat"]);
    let layout = sandbox.json(&["workspace", "export", "--app", "ide"]);
    sandbox.text(&["close", "a"]);
    until("it is deleted", || sandbox.json(&["ls", "--all"]) == json!([]));
    assert_eq!(apply(&sandbox, &layout)["unknown"], json!(["a"]));
    assert_eq!(sandbox.json(&["ls", "--all"]), json!([]));
}

#[test]
fn an_app_that_lost_its_state_drops_nothing_and_can_claim_everything() {
    let sandbox = Sandbox::new();
    (0..8).for_each(|number| _ = sandbox.text(&["new", &format!("ide/{number}"), "--app", "ide", "--", "cat"]));
    let empty = |as_of: Value| json!({"app": "ide", "complete": true, "as_of": as_of, "workspaces": []});
    assert_eq!(apply(&sandbox, &empty(json!(0)))["dropped"], json!([]));
    assert_eq!(apply_text(&sandbox, &empty(as_of(&sandbox)).to_string(), &[]).status.code(), Some(4));
    assert_eq!(column(&sandbox.json(&["ls", "--app", "ide"]), "liveness"), ["live"; 8]);
    assert!(apply_text(&sandbox, &empty(as_of(&sandbox)).to_string(), &["--force"]).status.success());
    let views: Vec<Value> = (0..8).map(|number| json!({"key": number.to_string()})).collect();
    apply(
        &sandbox,
        &json!({"app": "ide", "complete": true, "as_of": as_of(&sandbox), "workspaces": [{"name": "w", "views": views}]}),
    );
    assert_eq!(column(&sandbox.json(&["ls", "--workspace", "w"]), "liveness"), ["live"; 8]);
}

#[test]
fn an_agent_that_starts_while_its_app_restores_gets_one_view() {
    let sandbox = sandbox("");
    sandbox.text(&["barrier", "begin", "--app", "ide"]);
    for name in ["known", "late"] {
        sandbox.text(&["open", name, "--app", "ide", "--agent", "mine", "--project", "p"]);
    }
    let workspaces = json!([{"name": "w", "project": "p", "root": null, "views": [{"key": "n1", "session": "known"}]}]);
    apply(&sandbox, &json!({"app": "ide", "complete": true, "as_of": as_of(&sandbox), "workspaces": workspaces}));
    sandbox.kill(sandbox.control_pid());
    let views = || column(&sandbox.json(&["workspace", "show", "w"])["windows"][0]["views"], "key");
    assert_eq!(views(), ["n1"]);
    sandbox.text(&["barrier", "end", "--app", "ide"]);
    assert_eq!(views(), ["n1", "late"]);
    let stamp = || fs::read(sandbox.dir.join("store/1/stamp")).unwrap();
    let before = stamp();
    assert_eq!(sandbox.json(&["agent", "sync", "--app", "ide"])["views"], json!([]));
    assert_eq!(stamp(), before);
}

#[test]
fn two_apps_with_the_same_keys_never_see_restore_or_undo_each_others_terminals() {
    let sandbox = Sandbox::new();
    for (name, app, key) in [("one/a", "one", "a"), ("two/a", "two", "a"), ("one/b", "one", "b"), ("two/b", "two", "b")]
    {
        sandbox.text(&["open", name, "--app", app, "--view-key", key]);
    }
    assert_eq!(column(&sandbox.json(&["ls", "--app", "two"]), "name"), ["two/a", "two/b"]);
    assert!(!sandbox.text(&["events", "--app", "two"]).contains("one/"));
    sandbox.text(&["close", "one/b", "--app", "one"]);
    sandbox.text(&["close", "two/b", "--app", "two"]);
    sandbox.fails(3, &["undo", "two/b", "--app", "one"]);
    assert_eq!(sandbox.json(&["undo", "--app", "one"])["name"], "one/b");
    sandbox.fails(3, &["undo", "--app", "one"]);
    sandbox.kill_all_daemons();
    assert_eq!(sandbox.json(&["restore"]), json!([]));
    assert_eq!(column(&sandbox.json(&["restore", "--app", "two"]), "name"), ["two/a"]);
    assert_eq!(column(&sandbox.json(&["ls", "--app", "one"]), "lost"), ["true", "true"]);
}

#[test]
fn the_event_log_keeps_its_last_ten_thousand_and_reports_the_gap() {
    let sandbox = Sandbox::new();
    (0..40).for_each(|number| _ = sandbox.text(&["new", &format!("s{number}"), "--", "true"]));
    for round in 0..260 {
        let views: Vec<Value> =
            (0..40).map(|number| json!({"key": format!("s{number}"), "session": format!("s{number}")})).collect();
        apply(&sandbox, &json!({"app": "ide", "workspaces": [{"name": format!("w{}", round % 2), "views": views}]}));
    }
    let seqs: Vec<u64> = sandbox.events().iter().map(|event| event["seq"].as_u64().unwrap()).collect();
    assert!(seqs.len() == 10_000 && seqs[0] > 400 && seqs[9999] == seqs[0] + 9999);
    assert!(String::from_utf8_lossy(&sandbox.run(&["events", "--since", "1"]).stderr).contains("gap"));
}
