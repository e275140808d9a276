//! Each command on sessions does what the contract says.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::rig::{Puppet, gate};
use crate::support::Sandbox;

fn names(sandbox: &Sandbox, args: &[&str]) -> Vec<String> {
    sandbox.list(args).iter().map(|session| session["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn open_returns_a_live_session_and_starts_an_exited_one() {
    let sandbox = Sandbox::new();
    let first = sandbox.json(&["open", "a", "--", "sh", "-c", &gate("end")]);
    assert_eq!(sandbox.json(&["open", "a", "--", "false"])["pid"], first["pid"]);
    sandbox.release("end");
    sandbox.wait_for_exit("a");
    let second = sandbox.json(&["open", "a", "--", "cat"]);
    assert!(second["liveness"] == "live" && second["incarnation"] != first["incarnation"]);
    assert_eq!(names(&sandbox, &[]), ["a"]);
}

#[test]
fn ls_filters_and_follows_renames_labels_and_kills() {
    let sandbox = Sandbox::new();
    sandbox.text(&["new", "a", "--workspace", "w", "--label", "team=web", "--label", "draft=1"]);
    sandbox.text(&["new", "b"]);
    sandbox.text(&["new", "c"]);
    sandbox.text(&["rename", "a", "d"]);
    sandbox.text(&["label", "b", "team=web"]);
    sandbox.text(&["label", "d", "draft="]);
    sandbox.text(&["kill", "c"]);
    sandbox.kill(sandbox.control_pid());
    assert_eq!(names(&sandbox, &[]), ["d", "b"]);
    assert_eq!(names(&sandbox, &["--all"]), ["d", "b", "c"]);
    assert_eq!(names(&sandbox, &["--workspace", "w"]), ["d"]);
    assert_eq!(names(&sandbox, &["--label", "team=web"]), ["d", "b"]);
    assert_eq!(names(&sandbox, &["--label", "team=web", "--label", "draft=1"]), [""; 0]);
    let table = sandbox.text(&["ls"]);
    let first_words: Vec<&str> = table.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(first_words, ["NAME", "d", "b"]);
    assert_eq!(sandbox.json(&["new", "c"])["liveness"], "live");
}

#[test]
fn read_gives_the_screen_and_output_the_bytes() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let text = (1..=30).map(|number| format!("{number}\r\n")).collect::<String>() + "wrong\r\x1b[31mright";
    puppet.print(&text);
    let lines = |from: u32| (from..=30).map(|number| format!("{number}\n")).collect::<String>() + "right\n";
    assert_eq!(sandbox.text(&["read", "a"]), lines(8));
    assert_eq!(sandbox.text(&["read", "a", "--scrollback"]), lines(1));
    assert!(sandbox.text(&["read", "a", "--ansi"]).contains("31mright"));
    assert_eq!(sandbox.text(&["output", "a"]), text);
    assert_eq!(sandbox.text(&["output", "a", "--since", "7"]), text[7..]);
    assert_eq!(sandbox.text(&["output", "a", "--since", &text.len().to_string()]), "");
}

#[test]
fn a_resize_reaches_the_program() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "trap 'stty size' WINCH; echo ready; while :; do sleep 0.02; done");
    sandbox.wait_for("a", "ready");
    sandbox.text(&["resize", "a", "132x50"]);
    assert_eq!(sandbox.wait_for("a", "50 132")["cols"], 132);
}

#[test]
fn wait_knows_patterns_quiet_and_signals() {
    let sandbox = Sandbox::new();
    sandbox
        .script("a", &format!("until [ -e calm ]; do echo port 80; sleep 0.02; done; {}; kill -TERM $$", gate("end")));
    sandbox.text(&["wait", "a", "--regex", r"^port \d+$"]);
    sandbox.fails(124, &["wait", "a", "--idle", "1s", "--timeout", "1500ms"]);
    sandbox.release("calm");
    assert_eq!(sandbox.json(&["wait", "a", "--idle", "100ms"])["liveness"], "live");
    sandbox.release("end");
    assert_eq!(sandbox.wait_for_exit("a")["exit"], json!({"cause": "reported", "code": null, "signal": "SIGTERM"}));
}

#[test]
fn events_are_followed_through_a_restart_without_a_repeat() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "sleep 600");
    let mut follower = sandbox.spawn(&["events", "--follow", "--json"]);
    sandbox.text(&["rename", "a", "b"]);
    sandbox.text(&["control", "restart"]);
    sandbox.text(&["kill", "b"]);
    let events = sandbox.events();
    let lines = BufReader::new(follower.stdout.take().unwrap()).lines().take(events.len());
    let followed: Vec<Value> = lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert_eq!(followed, events);
    assert!(events.is_sorted_by(|one, next| one["seq"].as_u64() < next["seq"].as_u64() && one["time"].is_string()));
    for kind in ["started", "renamed", "killed", "exited"] {
        assert_eq!(events.iter().filter(|event| event["type"] == kind).count(), 1, "{kind}");
    }
    assert_eq!(sandbox.text(&["events", "--since", &events[1]["seq"].to_string()]).lines().count(), events.len() - 2);
}

#[test]
fn a_list_follows_a_silent_change_of_directory_and_of_program() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "stty -echo; echo ready; read _; cd /usr; read _; exec sleep 600");
    sandbox.wait_for("a", "ready");
    let home = sandbox.home.to_str().unwrap();
    for (cwd, foreground) in [(home, "sh"), ("/usr", "sh"), ("/usr", "sleep")] {
        for _ in 0..2 {
            crate::support::until("the list is right", || {
                let listed = sandbox.json(&["ls"])[0].take();
                listed["cwd"] == cwd && listed["foreground"] == foreground
            });
        }
        sandbox.text(&["keys", "a", "Enter"]);
    }
}
