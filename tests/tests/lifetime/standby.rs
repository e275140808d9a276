//! Any two processes may die, and no signal that people send ends a terminal.

use std::fs;

use ptykeep_drill::rig::process::number_after;
use ptykeep_shared::sys::parent_of;
use serde_json::{Value, json};

use crate::build::Build;
use crate::daemons::{assert_reached, assert_says, assert_tidy};
use crate::support::{Sandbox, eventually, is_running, pid_of, until};
use crate::witness::{Counter, recorded, start_recorder};

/// Control, the host and its standby.
fn all_three(sandbox: &Sandbox) -> [u32; 3] {
    let status = sandbox.settled();
    [&status["control"], &status["hosts"][0], &status["hosts"][0]["standby"]].map(pid_of)
}

/// Kills them so that none sees another go.
fn kill_together(sandbox: &Sandbox, pids: &[u32]) {
    pids.iter().for_each(|&pid| sandbox.stop(pid));
    pids.iter().for_each(|&pid| sandbox.kill(pid));
}

fn finding(sandbox: &Sandbox, id: &str) -> Value {
    eventually(&format!("doctor finds {id}"), || {
        let report: Value = serde_json::from_slice(&sandbox.run(&["doctor", "--json"]).stdout).unwrap();
        report["findings"].as_array()?.iter().find(|finding| finding["id"] == id).cloned()
    })
}

#[test]
fn every_pair_may_die_together() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    for [one, other] in [[0, 1], [0, 2], [1, 2], [1, 0], [2, 0], [2, 1]] {
        let pids = all_three(&sandbox);
        kill_together(&sandbox, &[pids[one], pids[other]]);
        assert_tidy(&sandbox);
    }
    counter.finish();
}

#[test]
fn after_control_has_stopped_every_pair_may_still_die() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    for [one, other] in [[0, 1], [0, 2], [1, 2]] {
        let [_, host, standby] = all_three(&sandbox);
        sandbox.text(&["control", "stop"]);
        let pids = [host, standby, eventually("there is a spare", || sandbox.processes_with(&["spare"]).pop())];
        kill_together(&sandbox, &[pids[one], pids[other]]);
        until("a host answers", || sandbox.json(&["status"])["hosts"][0]["answering"] == true);
        assert!(sandbox.json(&["status"])["control"].is_null());
        sandbox.text(&["control", "start"]);
        assert_tidy(&sandbox);
    }
    counter.finish();
}

#[test]
fn a_dead_hosts_programs_are_the_standbys_children_and_keep_their_statuses() {
    let sandbox = Sandbox::new();
    let [later, meanwhile] = [("later", 4), ("meanwhile", 3)].map(|(name, code)| {
        pid_of(&sandbox.script(name, &format!("until [ -e {name} ]; do sleep 0.02; done; exit {code}")))
    });
    // The host takes the standby's place, so that their parent stays.
    sandbox.kill(all_three(&sandbox)[2]);
    for _ in 0..2 {
        sandbox.kill(all_three(&sandbox)[1]);
    }
    let [_, host, standby] = all_three(&sandbox);
    assert_eq!(parent_of(later), Some(standby));
    sandbox.stop(host);
    sandbox.release("meanwhile");
    until("it is reaped", || parent_of(meanwhile).is_none());
    sandbox.kill(host);
    sandbox.release("later");
    assert_eq!(["meanwhile", "later"].map(|name| sandbox.wait_for_exit(name)["exit"]["code"].take()), [3, 4]);
    assert_eq!(sandbox.events().iter().filter(|event| event["type"] == "host-died").count(), 3);
}

#[test]
fn signals_to_all_processes_in_any_order_end_no_terminal() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
            let pids = all_three(&sandbox);
            order.iter().for_each(|&index| assert!(sandbox.signal(pids[index], signal)));
            until("control stops", || signal == libc::SIGHUP || !is_running(pids[0]));
            sandbox.daemons().iter().for_each(|&pid| _ = sandbox.signal(pid, signal));
            sandbox.text(&["control", "start"]);
            assert_eq!(all_three(&sandbox)[1..], pids[1..]);
        }
    }
    counter.finish();
    sandbox.text(&["shutdown"]);
    until("all have gone", || sandbox.processes().is_empty());
}

#[test]
fn a_terminal_that_a_stopped_standby_never_got_comes_back_from_control() {
    let sandbox = Sandbox::new();
    start_recorder(&sandbox, "first");
    let [_, host, standby] = all_three(&sandbox);
    sandbox.stop(standby);
    assert_eq!(sandbox.json(&["status"])["protected"], false);
    assert_says(finding(&sandbox, "no-standby")["remedy"].as_str().unwrap(), &[&format!("kill -CONT {standby}")]);
    // More than its socket takes.
    let client = &mut sandbox.client();
    for _ in 0..400 {
        client.call(&serde_json::from_value::<ptykeep_client::api::New>(json!({"command": ["cat"]})).unwrap()).unwrap();
    }
    start_recorder(&sandbox, "last");
    sandbox.kill(host);
    sandbox.signal(standby, libc::SIGCONT);
    assert_tidy(&sandbox);
    assert!(sandbox.sessions().iter().all(|session| session["liveness"] == "live"));
    assert_eq!(["first", "last"].map(|name| recorded(&sandbox, name)), ["", ""]);
}

#[test]
fn a_standby_that_dies_at_each_start_is_given_up() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    let standby = all_three(&sandbox)[2];
    sandbox.fault("standby-starting", "crash always");
    sandbox.kill(standby);
    until("no more is started", || sandbox.text(&["logs"]).contains("no more is started"));
    assert_says(finding(&sandbox, "no-standby")["remedy"].as_str().unwrap(), &["ptykeep upgrade --host"]);
    let status = sandbox.json(&["status"]);
    assert_eq!([&status["protected"], &status["hosts"][0]["standby"]], [&json!(false), &Value::Null]);
    counter.assert_running();
    fs::remove_file(sandbox.dir.join("faults/standby-starting")).unwrap();
    sandbox.text(&["upgrade", "--host"]);
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn a_standby_whose_host_dies_at_each_start_keeps_the_terminals() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    let [control, host, standby] = all_three(&sandbox);
    sandbox.fault("host-starting", "crash always");
    kill_together(&sandbox, &[control, host]);
    until("it gives up", || sandbox.text(&["logs"]).contains("no host is started"));
    assert_eq!(sandbox.show("busy")["liveness"], "unverifiable");
    assert_says(
        finding(&sandbox, "host-cannot-start")["remedy"].as_str().unwrap(),
        &[&format!("kill -USR1 {standby}")],
    );
    fs::remove_file(sandbox.dir.join("faults/host-starting")).unwrap();
    sandbox.signal(standby, libc::SIGUSR1);
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn a_standby_that_has_given_up_is_asked_to_try_once_more_if_control_lacks_its_terminals() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    let host = all_three(&sandbox)[1];
    sandbox.text(&["control", "stop"]);
    sandbox.fault("host-starting", "crash always");
    sandbox.kill(host);
    until("it gives up", || sandbox.text(&["logs"]).contains("no host is started"));
    fs::remove_file(sandbox.dir.join("faults/host-starting")).unwrap();
    until("it is live again", || sandbox.show("busy")["liveness"] == "live");
    counter.finish();
}

#[test]
fn an_upgrade_replaces_the_standby_in_place() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox));
    let [_, host, standby] = all_three(&sandbox);
    newer.json(&["upgrade", "--host"]);
    let executable = |pid: u32| fs::read_link(format!("/proc/{pid}/exe")).unwrap();
    until("it runs the host's build", || executable(standby) == executable(host));
    assert_eq!(all_three(&sandbox)[1..], [host, standby]);
    sandbox.fault("standby-starting", "crash");
    newer.json(&["upgrade", "--rollback"]);
    assert_reached(&sandbox, "standby-starting");
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn a_session_shows_the_memory_of_its_processes() {
    let sandbox = Sandbox::new();
    sandbox.script("small", "exec sleep 600");
    sandbox
        .script("large", "(text=$(head -c 30000000 /dev/zero | tr '\\0' x); echo full; sleep 600; echo $text) & wait");
    sandbox.wait_for("large", "full");
    let [small, large] = ["small", "large"].map(|name| sandbox.show(name)["memory"].as_u64().unwrap());
    assert!(small < 1 << 20 && large > 30_000_000, "{small} {large}");
    assert_eq!(sandbox.list(&[])[0]["memory"], small);
    let status = fs::read_to_string(format!("/proc/{}/status", pid_of(&sandbox.show("small")))).unwrap();
    assert_eq!(number_after(&status, "RssAnon:"), Some(small >> 10));
    assert!(sandbox.json(&["kill", "large"])["memory"].is_null());
}

#[test]
fn a_host_that_dies_at_each_start_after_the_standbys_death_is_given_up_too() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    let standby = all_three(&sandbox)[2];
    sandbox.fault("host-starting", "crash always");
    sandbox.kill(standby);
    until("control alone holds it", || sandbox.warnings().contains("no host has taken over"));
    fs::remove_file(sandbox.dir.join("faults/host-starting")).unwrap();
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn a_spare_that_takes_over_is_followed_by_another() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    sandbox.text(&["control", "stop"]);
    for _ in 0..4 {
        let pids = eventually("there are three holders", || {
            let host = sandbox.json(&["status"])["hosts"][0].take();
            let is_whole = host["answering"] == true && sandbox.processes_with(&["spare"]).len() == 1;
            is_whole.then(|| [pid_of(&host), pid_of(&host["standby"])])
        });
        kill_together(&sandbox, &pids);
    }
    counter.finish();
}

#[test]
fn a_socket_that_was_made_again_does_not_refuse_after_the_hosts_death() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    let [_, host, standby] = all_three(&sandbox);
    let id = sandbox.json(&["status"])["hosts"][0]["incarnation"].take();
    let socket = sandbox.dir.join(format!("{}.sock", id.as_str().unwrap()));
    let listener = |pid: u32| fs::read_link(format!("/proc/{pid}/fd/0")).unwrap();
    let first = listener(host);
    fs::remove_file(&socket).unwrap();
    until("both have the new one", || listener(host) != first && listener(standby) == listener(host));
    sandbox.stop(standby);
    sandbox.kill(host);
    ptykeep_shared::socket::connect(&socket).unwrap();
    sandbox.signal(standby, libc::SIGCONT);
    counter.finish();
}
