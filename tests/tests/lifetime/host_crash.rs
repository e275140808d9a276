//! A host's death hangs up nobody while control is there, and is told truthfully when it is not.

use std::fs;
use std::time::{Duration, Instant};

use ptykeep_client::{Client, Event, Terminal};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::ClientId;
use serde_json::json;

use crate::build::{HOST, passing_the_probe, write_script};
use crate::daemons::{assert_says, assert_tidy};
use crate::support::{Sandbox, is_running, pid_of, until};
use crate::witness::{Counter, assert_orphan_code, finish_all, recorded, start_recorder};

#[test]
fn busy_sessions_outlive_ten_hosts() {
    let sandbox = Sandbox::new();
    let (counters, control) = (["a", "b", "c"].map(|name| Counter::start(&sandbox, name)), sandbox.control_pid());
    for _ in 0..10 {
        sandbox.kill(sandbox.pids()[1]);
    }
    assert_tidy(&sandbox);
    assert_eq!(sandbox.control_pid(), control);
    finish_all(counters);
}

#[test]
fn orphans_keep_their_exit_statuses_even_if_they_end_while_there_is_no_host() {
    let sandbox = Sandbox::new();
    let meanwhile = sandbox.script("meanwhile", "until [ -e go ]; do sleep 0.02; done; echo last words; exit 3");
    sandbox.script("later", "read line; exit 0");
    let signalled = sandbox.script("signalled", "exec sleep 600");
    let [control, host] = sandbox.pids();
    sandbox.stop(control);
    sandbox.kill(host);
    fs::write(sandbox.home.join("go"), "").unwrap();
    until("the program ends", || !is_running(pid_of(&meanwhile)));
    sandbox.signal(control, libc::SIGCONT);
    assert_orphan_code(&sandbox.wait_for_exit("meanwhile"), 3);
    assert_eq!(sandbox.text(&["output", "meanwhile"]), "last words\r\n");
    sandbox.text(&["send", "later", "--enter"]);
    assert_orphan_code(&sandbox.wait_for_exit("later"), 0);
    sandbox.signal(pid_of(&signalled), libc::SIGTERM);
    let exit = sandbox.wait_for_exit("signalled")["exit"].take();
    assert!(exit["code"].is_null() && [json!("SIGTERM"), json!(null)].contains(&exit["signal"]), "{exit}");
}

#[test]
fn an_attached_client_notices_no_crash_or_upgrade_and_types_each_byte_once() {
    let sandbox = Sandbox::new();
    sandbox.script("echo", "stty raw -echo; echo ready; exec cat");
    sandbox.wait_for("echo", "ready");
    let client = Client::new(Dir::at(&sandbox.dir).unwrap(), &sandbox.executable);
    let request = serde_json::from_value(json!({"session": "echo", "client": ClientId::random()})).unwrap();
    let mut terminal = Terminal::attach(client, &request, true).unwrap();
    let (mut typed, mut echoed, mut snapshots) = (Vec::new(), Vec::new(), 0);
    for round in 0..12 {
        let line = format!("line {round};");
        terminal.write(line.as_bytes(), true);
        typed.extend(line.bytes());
        until("the line comes back", || {
            let each = |event: Event<'_>| match event {
                Event::Output { bytes, .. } => echoed.extend(&*bytes),
                Event::Snapshot(_) => snapshots += 1,
                Event::Size(_) => {}
                other => panic!("the client noticed: {other:?}"),
            };
            terminal.turn(Some(Instant::now() + Duration::from_millis(50)), each).unwrap();
            echoed.len() >= typed.len()
        });
        let [control, host] = sandbox.pids();
        match round % 3 {
            0 => sandbox.kill(host),
            1 => sandbox.kill(control),
            _ => drop(sandbox.json(&["upgrade", "--host"])),
        }
    }
    assert_eq!((String::from_utf8(echoed), snapshots), (String::from_utf8(typed), 1));
}

#[test]
fn input_that_waits_in_a_host_that_is_killed_arrives_once() {
    let sandbox = Sandbox::new();
    sandbox.script("slow", "stty raw -echo; echo ready; until [ -e go ]; do sleep 0.02; done; cat > slow.input");
    sandbox.wait_for("slow", "ready");
    // More than a terminal takes while nobody reads.
    let text: String = (0..20_000).map(|number| format!("{number},")).collect();
    sandbox.fails(124, &["send", "slow", &text, "--id", "long", "--timeout", "1s"]);
    sandbox.kill(sandbox.host_pid());
    fs::write(sandbox.home.join("go"), "").unwrap();
    sandbox.text(&["send", "slow", &text, "--id", "long"]);
    assert!(recorded(&sandbox, "slow") == text);
}

#[test]
fn input_that_is_sent_right_after_a_crash_arrives_once() {
    let sandbox = Sandbox::new();
    start_recorder(&sandbox, "recorder");
    for word in ["one ", "two ", "three"] {
        sandbox.kill(sandbox.pids()[1]);
        sandbox.text(&["send", "recorder", word]);
    }
    assert_eq!(recorded(&sandbox, "recorder"), "one two three");
}

#[test]
fn protected_is_true_only_while_a_crash_would_be_survived() {
    let sandbox = Sandbox::new();
    let protected = || sandbox.json(&["status"])["protected"].as_bool().unwrap();
    assert!(!protected() && sandbox.processes().is_empty());
    let counter = Counter::start(&sandbox, "busy");
    assert!(protected());
    sandbox.text(&["control", "stop"]);
    assert!(!protected());
    sandbox.text(&["control", "start"]);
    assert!(protected());
    let control = sandbox.control_pid();
    sandbox.stop(control);
    assert!(!protected());
    sandbox.signal(control, libc::SIGCONT);
    fs::remove_file(sandbox.current().join(HOST)).unwrap();
    assert!(!protected());
    assert_says(&sandbox.warnings(), &["would not be survived", "upgrade --host"]);
    sandbox.json(&["upgrade", "--host"]);
    assert!(protected());
    sandbox.kill(sandbox.host_pid());
    counter.finish();
}

#[test]
fn control_refuses_to_stop_while_it_alone_holds_the_terminals() {
    let sandbox = Sandbox::new();
    let (counter, [control, host]) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    sandbox.fault("host-starting", "crash always");
    sandbox.kill_host_and_standby(host);
    for command in [&["control", "stop"][..], &["control", "restart"], &["upgrade"]] {
        assert_says(&sandbox.fails(4, command), &["left running"]);
    }
    assert!(is_running(control) && !sandbox.dir.join("control.stopped").exists());
    assert_eq!(sandbox.json(&["status"])["protected"], false);
    assert_eq!(sandbox.json(&["show", "busy"])["liveness"], "unverifiable");
    fs::remove_file(sandbox.dir.join("faults/host-starting")).unwrap();
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn an_upgrade_rescues_terminals_for_which_no_host_starts() {
    for script in ["exit 1".to_owned(), passing_the_probe(HOST, "exit 1")] {
        let sandbox = Sandbox::new();
        let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
        write_script(&sandbox.current().join(HOST), &script);
        sandbox.kill(host);
        sandbox.json(&["upgrade", "--host"]);
        assert_tidy(&sandbox);
        counter.finish();
    }
}

#[test]
fn a_successor_that_hangs_at_its_start_is_ended_and_another_adopts() {
    let sandbox = Sandbox::new();
    let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
    sandbox.fault("host-starting", "hang");
    sandbox.kill(host);
    assert_tidy(&sandbox);
    assert!(!sandbox.dir.join("faults/host-starting").exists());
    counter.finish();
}

#[test]
fn restarting_a_frozen_control_whose_host_has_died_loses_nothing() {
    let sandbox = Sandbox::new();
    let (counter, [control, host]) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    sandbox.stop(control);
    sandbox.kill(host);
    sandbox.text(&["control", "restart"]);
    assert_ne!(sandbox.control_pid(), control);
    counter.finish();
}

#[test]
fn when_both_daemons_die_sessions_are_lost_and_a_survivor_is_named() {
    let sandbox = Sandbox::new();
    let plain = sandbox.script("plain", "echo history; exec sleep 600");
    let deaf = sandbox.script("deaf", "trap '' HUP; echo history; exec sleep 600");
    sandbox.wait_for("plain", "history");
    sandbox.wait_for("deaf", "history");
    sandbox.kill_all_daemons();
    until("the hang-up ends the program", || !is_running(pid_of(&plain)));
    for (name, orphan) in [("plain", json!(null)), ("deaf", deaf["pid"].clone())] {
        let session = sandbox.json(&["show", name]);
        assert_eq!(session["exit"], json!({"cause": "host-lost", "code": null, "signal": null}));
        assert_eq!((&session["liveness"], &session["orphan_pid"]), (&json!("exited"), &orphan));
        assert_eq!(sandbox.text(&["output", name]), "history\r\n");
    }
    sandbox.kill(pid_of(&deaf));
    assert!(sandbox.json(&["show", "deaf"])["orphan_pid"].is_null());
    assert_tidy(&sandbox);
}
