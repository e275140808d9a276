use std::fs;
use std::process::Stdio;

use crate::stand_in::*;
use crate::support::{Sandbox, eventually, is_running, pid_of, until};

const SHORT: &str = "undo_window = \"200ms\"\nreap_grace = \"100ms\"\nkeep_exited = \"300ms\"";
const FULL_WINDOW: u64 = 65 * 60_000;

fn left(sandbox: &Sandbox) -> u64 {
    sandbox.json(&["show", "a"])["reap_in_ms"].as_u64().unwrap()
}

fn await_deletion(sandbox: &Sandbox, name: &str) {
    until("the record is deleted", || sandbox.run(&["show", name]).status.code() == Some(3));
}

#[test]
fn close_undo_close_gets_a_full_window_across_a_crash() {
    let sandbox = Sandbox::new();
    let pid = pid_of(&sandbox.script("a", "cat"));
    sandbox.fault("close-recorded", "crash");
    sandbox.text(&["close", "a"]);
    assert!(sandbox.text(&["ls", "--all"]).contains("live, closed, 6") && sandbox.json(&["ls"])[0].is_null());
    let worn = eventually("the window wears", || Some(left(&sandbox)).filter(|&left| left < FULL_WINDOW - 3000));
    sandbox.text(&["close", "a"]);
    sandbox.kill(sandbox.control_pid());
    assert!(left(&sandbox) <= worn);
    assert_eq!(pid_of(&sandbox.json(&["undo"])), pid);
    sandbox.kill(sandbox.control_pid());
    assert!(sandbox.json(&["close", "a"])["reap_in_ms"].as_u64().unwrap() > worn);
}

#[test]
fn a_reap_that_a_crash_interrupts_ends_the_processes_and_then_deletes_the_record() {
    let sandbox = Sandbox::with_config(SHORT);
    let pid = pid_of(&sandbox.script("a", "echo up; cat"));
    sandbox.wait_for("a", "up");
    sandbox.fault("reap-recorded", "crash");
    sandbox.text(&["close", "a"]);
    await_deletion(&sandbox, "a");
    assert!(!is_running(pid) && !sandbox.dir.join("faults/reap-recorded").exists());
    until("the history is deleted", || fs::read_dir(sandbox.dir.join("history")).unwrap().count() == 0);
    let events = sandbox.events();
    let killed: Vec<_> = events.iter().filter(|event| event["type"] == "killed").collect();
    assert!(killed.len() == 1 && killed[0]["reason"].as_str().unwrap().contains("undo window"), "{killed:?}");
}

#[test]
fn an_undo_that_races_the_reap_gets_the_same_process_or_a_refusal() {
    let sandbox = Sandbox::with_config("undo_window = \"20ms\"\nreap_grace = \"5ms\"");
    let mut refused = 0;
    for round in 0..30 {
        let name = format!("s{round}");
        let pid = pid_of(&sandbox.script(&name, "exec cat"));
        sandbox.text(&["close", &name]);
        // Sweeps the undo across the deadline.
        std::thread::sleep(std::time::Duration::from_millis(round * 2));
        let undone = sandbox.run(&["--json", "undo", &name]);
        match undone.status.code() {
            Some(0) => assert!(pid_of(&sandbox.json(&["show", &name])) == pid && is_running(pid)),
            Some(3 | 4) => refused += 1,
            _ => panic!("{undone:?}"),
        }
    }
    assert!(refused > 0);
    assert_eq!(sandbox.events().iter().filter(|event| event["type"] == "started").count(), 30);
}

#[test]
fn a_client_keeps_a_session_without_a_view_and_close_detaches_it() {
    let sandbox = Sandbox::with_config(SHORT);
    sandbox.text(&["new", "a", "--app", "ide", "--", "cat"]);
    let mut client = sandbox.command(&["attach", "a"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    until("the client is attached", || sandbox.json(&["show", "a"])["clients"] == 1);
    let kept = sandbox.json(&["close", "a", "--app", "ide"]);
    assert!(kept["closed"] == false && kept["retention"] == "kept while a client is attached", "{kept}");
    sandbox.text(&["close", "a"]);
    assert!(client.wait().unwrap().success());
    await_deletion(&sandbox, "a");
}

#[test]
fn open_undoes_a_close_and_kill_forbids_it() {
    let sandbox = Sandbox::new();
    let pid = pid_of(&sandbox.script("a", "cat"));
    sandbox.text(&["close", "a"]);
    assert_eq!(pid_of(&sandbox.json(&["open", "a"])), pid);
    sandbox.text(&["kill", "a"]);
    assert!(sandbox.fails(4, &["undo", "a"]).contains("killed"));
    sandbox.fails(3, &["undo", "--app", "ide"]);
}

#[test]
fn an_exited_session_expires() {
    let sandbox = Sandbox::with_config(SHORT);
    sandbox.script("a", "exit 3");
    await_deletion(&sandbox, "a");
    assert!(sandbox.events().iter().any(|event| event["type"] == "deleted" && event["reason"].is_string()));
}

#[test]
fn nothing_is_reaped_while_its_host_is_silent() {
    let sandbox = Sandbox::with_config("undo_window = \"3s\"\nreap_grace = \"0s\"");
    let (pid, host) = (pid_of(&sandbox.script("a", "cat")), sandbox.host_pid());
    sandbox.stop(host);
    sandbox.text(&["close", "a"]);
    until("the deadline passes", || {
        sandbox.json(&["show", "a"])["retention"].as_str().unwrap().starts_with("kept past")
    });
    assert_eq!(sandbox.json(&["undo"])["closed"], false);
    sandbox.signal(host, libc::SIGCONT);
    until("it is live", || sandbox.json(&["show", "a"])["liveness"] == "live");
    assert!(is_running(pid));
}

#[test]
fn after_damage_to_the_store_a_closed_session_gets_a_view_and_loses_its_deadline() {
    let sandbox = Sandbox::new();
    sandbox.text(&["new", "a", "--app", "ide", "--", "cat"]);
    sandbox.text(&["close", "a"]);
    sandbox.text(&["control", "stop"]);
    fs::remove_dir_all(sandbox.dir.join("store")).unwrap();
    let session = sandbox.json(&["show", "a"]);
    assert!(session["closed"] == false && session["reap_in_ms"].is_null(), "{session}");
    assert_eq!(column(&session["views"], "app"), ["cli"]);
}
