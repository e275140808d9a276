//! While a host does not answer, a second one takes the new sessions, and neither speaks for the other.

use serde_json::Value;

use crate::build::{Build, built_versions};
use crate::daemons::{assert_says, assert_tidy};
use crate::support::{Sandbox, is_running, pid_of, until};
use crate::witness::{Counter, finish_all};

/// A session on a stopped host, and one on the host that took its place; and the pids of these hosts.
fn two_hosts(sandbox: &Sandbox) -> ([Counter<'_>; 2], [u32; 2]) {
    let (old, first) = (Counter::start(sandbox, "old"), sandbox.host_pid());
    sandbox.stop(first);
    let new = Counter::start(sandbox, "new");
    assert_ne!(old.session["owner"], new.session["owner"]);
    let hosts = sandbox.json(&["status"])["hosts"].take();
    assert_eq!((hosts.as_array().unwrap().len(), pid_of(&hosts[0])), (2, first), "{hosts}");
    assert!(hosts[0]["answering"] == false && hosts[0]["sessions"] == 1 && hosts[1]["sessions"] == 1, "{hosts}");
    ([old, new], [first, pid_of(&hosts[1])])
}

#[track_caller]
fn assert_unverifiable(sandbox: &Sandbox, counter: &Counter<'_>) {
    let now: Value = sandbox.json(&["show", "old"]);
    assert!(now["liveness"] == "unverifiable" && now["reason"].is_string() && now["exit"].is_null(), "{now}");
    assert!(now["owner"] == counter.session["owner"] && is_running(pid_of(&counter.session)), "{now}");
}

#[test]
fn a_silent_host_keeps_its_sessions_takes_no_more_and_retires_when_empty() {
    let sandbox = Sandbox::new();
    let ([old, new], [first, second]) = two_hosts(&sandbox);
    for command in [&["open", "old"][..], &["kill", "old"], &["send", "old", "x"], &["shutdown", "--kill"]] {
        sandbox.fails(5, command);
    }
    sandbox.fails(4, &["new", "old"]);
    sandbox.text(&["control", "restart"]);
    assert_unverifiable(&sandbox, &old);
    new.assert_running();
    sandbox.signal(first, libc::SIGCONT);
    old.assert_running();
    assert_eq!(Counter::start(&sandbox, "later").finish()["owner"], new.session["owner"]);
    assert_eq!(old.finish()["exit"]["code"], 7);
    until("the old host retires", || !is_running(first));
    assert_tidy(&sandbox);
    assert_eq!(sandbox.host_pid(), second);
    new.finish();
}

#[test]
fn the_death_of_the_second_host_says_nothing_about_the_sessions_of_the_first() {
    let sandbox = Sandbox::new();
    let ([old, new], [first, second]) = two_hosts(&sandbox);
    sandbox.kill(second);
    new.assert_running();
    assert_unverifiable(&sandbox, &old);
    sandbox.signal(first, libc::SIGCONT);
    finish_all([old, new]);
    assert_tidy(&sandbox);
}

#[test]
fn the_second_host_adopts_the_sessions_of_the_first_once_that_is_dead() {
    let sandbox = Sandbox::new();
    let ([old, new], [first, second]) = two_hosts(&sandbox);
    sandbox.kill_host_and_standby(first);
    assert_eq!(old.finish()["owner"], new.session["owner"]);
    assert_tidy(&sandbox);
    assert_eq!(sandbox.host_pid(), second);
    new.finish();
}

#[test]
fn a_control_that_has_never_heard_from_a_host_is_not_protected_against_its_death() {
    let sandbox = Sandbox::new();
    let ([_, new], [first, _]) = two_hosts(&sandbox);
    assert_eq!(sandbox.json(&["status"])["protected"], true);
    sandbox.text(&["control", "restart"]);
    assert_eq!(sandbox.json(&["status"])["protected"], false);
    sandbox.kill_host_and_standby(first);
    assert_eq!(sandbox.wait_for_exit("old")["exit"]["cause"], "host-lost");
    new.finish();
}

#[test]
fn an_upgrade_says_that_a_silent_host_keeps_its_build_and_a_later_one_replaces_it() {
    let sandbox = Sandbox::new();
    let (counter, newer, host) = (Counter::start(&sandbox, "old"), Build::newer(&sandbox), sandbox.host_pid());
    sandbox.stop(host);
    let report = newer.json(&["upgrade"]);
    assert!(report["control"]["replaced"] == true && report["host"]["replaced"] == false, "{report}");
    assert_says(report["host"]["reason"].as_str().unwrap(), &["does not answer"]);
    assert_unverifiable(&sandbox, &counter);
    sandbox.signal(host, libc::SIGCONT);
    assert_eq!(sandbox.versions()[1], built_versions()[1]);
    newer.json(&["upgrade"]);
    assert_eq!((sandbox.versions(), sandbox.host_pid()), (newer.versions(), host));
    counter.finish();
}

#[test]
fn an_upgrade_beside_a_silent_host_replaces_what_answers() {
    let sandbox = Sandbox::new();
    let (([old, new], [first, second]), newer) = (two_hosts(&sandbox), Build::newer(&sandbox));
    let report = newer.json(&["upgrade"]);
    assert_eq!(report["host"]["replaced"], true, "{report}");
    sandbox.signal(first, libc::SIGCONT);
    old.finish();
    assert_eq!((sandbox.versions(), sandbox.host_pid()), (newer.versions(), second));
    new.finish();
}
