//! A crash at each crash point ends as if there had been none.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

use ptykeep_shared::fault::CRASH_POINTS;

use crate::backup::{LOADING, SAVING};
use crate::build::{Build, built_versions};
use crate::daemons::{assert_reached, assert_says, assert_tidy, names_in};
use crate::migrations::REWRITING;
use crate::support::{Sandbox, is_running, pid_of, until};
use crate::witness::{Counter, finish_all, recorded, start_recorder};

const FIRST_START: &[&str] =
    &["control-locked", "host-recorded", "store-before-stamp", "host-starting", "control-listed", "control-ready"];
const SPAWN: &[&str] = &[
    "store-before-stamp",
    "spawn-recorded",
    "spawn-asked",
    "host-spawn-forked",
    "host-spawn-before-gate",
    "host-spawn-after-gate",
    "spawn-held",
    "spawn-launched",
];
const RESTART: &[&str] = &["control-locked", "spawn-held", "control-listed", "control-ready"];
const ADOPTION: &[&str] = &[
    "host-starting",
    "adopt-offered",
    "host-adopt-received",
    "host-adopt-recovered",
    "host-spawn-before-gate",
    "spawn-held",
];
const UPGRADE_COMMAND: &[&str] = &["upgrade-staged", "upgrade-stopped", "upgrade-switched"];
const NEW_CONTROL: &[&str] = &["control-locked", "store-copied", "spawn-held", "control-listed", "store-before-switch"];
const NEW_HOST: &[&str] =
    &["host-upgrade-before-exec", "host-upgrade-after-exec", "host-starting", "host-adopt-recovered"];
const SWITCHED: &[&str] = &["store-switched", "control-ready", "host-upgrade-asked", "host-upgrade-served"];
const SEND: &[&str] = &["store-before-stamp", "send-recorded", "send-written"];
const KILL: &[&str] = &["store-before-stamp", "kill-recorded", "host-exit-recorded", "exit-journaled"];
const EXIT: &[&str] = &["journal-appended", "host-exit-recorded", "exit-journaled"];

/// The crash points that other files use, each beside the behaviour that it interrupts.
const ELSEWHERE: &[&str] = &[
    // standby.rs
    "standby-starting",
    // history.rs
    "history-before-delete",
    // ../import/files.rs
    "import-recorded",
    // ../policy/restore.rs
    "restore-midway",
    // ../policy/retention.rs
    "close-recorded",
    "reap-recorded",
    // ../sessions/activity.rs
    "signs-taken",
    // ../sessions/messages.rs
    "message-allowed",
    "message-pasted",
    "send-unaddressed",
];

#[test]
fn every_crash_point_has_a_test() {
    let here =
        [FIRST_START, SPAWN, RESTART, ADOPTION, UPGRADE_COMMAND, NEW_CONTROL, NEW_HOST, SWITCHED, SEND, KILL, EXIT];
    let tested: BTreeSet<&str> =
        here.concat().into_iter().chain([REWRITING, SAVING, LOADING, ELSEWHERE].concat()).collect();
    assert_eq!(tested, CRASH_POINTS.iter().copied().collect());
}

/// Runs a case for each step, in a sandbox of its own, and checks what the case leaves behind.
fn at_each(steps: &[&str], case: impl Fn(&Sandbox, &str)) {
    for step in steps {
        eprintln!("crashing at {step}");
        let sandbox = Sandbox::new();
        case(&sandbox, step);
        assert_reached(&sandbox, step);
        assert_tidy(&sandbox);
        assert_eq!(sandbox.warnings(), "[]");
        let (sessions, events) = (sandbox.sessions(), sandbox.events());
        let count = |kind: &str| events.iter().filter(|event| event["type"] == kind).count();
        assert_eq!([count("started"), count("exited"), count("recovered")], [sessions.len(), sessions.len(), 0]);
        assert!(names_in(&sandbox.dir.join("history")).len() <= sessions.len());
        until("no program is left", || sandbox.processes().len() == 3);
    }
}

#[test]
fn a_crash_in_the_first_start_runs_the_program_once() {
    at_each(FIRST_START, |sandbox, step| {
        sandbox.fault(step, "crash");
        Counter::start(sandbox, "first").finish();
    });
}

#[test]
fn a_crash_in_a_spawn_runs_the_program_once() {
    at_each(SPAWN, |sandbox, step| {
        let bystander = Counter::start(sandbox, "bystander");
        sandbox.fault(step, "crash");
        let counter = Counter::start(sandbox, "new");
        assert_reached(sandbox, step);
        assert_eq!(sandbox.sessions().len(), 2);
        counter.finish();
        bystander.finish();
    });
}

#[test]
fn a_crash_in_the_restart_of_control_changes_nothing() {
    at_each(RESTART, |sandbox, step| {
        let (counter, [control, host]) = (Counter::start(sandbox, "busy"), sandbox.pids());
        sandbox.fault(step, "crash");
        sandbox.kill(control);
        assert_reached(sandbox, step);
        assert_eq!(sandbox.pids()[1], host);
        counter.finish();
    });
}

#[test]
fn a_crash_in_an_adoption_loses_nothing() {
    at_each(ADOPTION, |sandbox, step| {
        let (counters, host) = (["a", "b", "c"].map(|name| Counter::start(sandbox, name)), sandbox.host_pid());
        sandbox.fault(step, "crash");
        sandbox.kill_host_and_standby(host);
        assert_reached(sandbox, step);
        sandbox.settled();
        finish_all(counters);
    });
}

#[test]
fn an_upgrade_whose_command_is_killed_leaves_daemons_serving_and_can_be_repeated() {
    at_each(UPGRADE_COMMAND, |sandbox, step| {
        let (counter, newer, host) = (Counter::start(sandbox, "busy"), Build::newer(sandbox), sandbox.host_pid());
        sandbox.fault(step, "crash");
        assert_eq!(newer.run(&["upgrade"]).status.signal(), Some(libc::SIGKILL));
        sandbox.settled();
        counter.assert_running();
        newer.json(&["upgrade"]);
        assert_eq!((sandbox.versions(), sandbox.host_pid()), (newer.versions(), host));
        sandbox.json(&["upgrade", "--rollback"]);
        assert_eq!(sandbox.versions(), built_versions());
        counter.finish();
    });
}

#[test]
fn a_new_build_that_crashes_leaves_the_old_one_serving_and_a_repeat_succeeds() {
    at_each(&[NEW_CONTROL, NEW_HOST].concat(), |sandbox, step| {
        let (counter, newer) = (Counter::start(sandbox, "busy"), Build::newer(sandbox));
        sandbox.fault(step, "crash");
        let culprit = if NEW_HOST.contains(&step) { "the new host failed" } else { "the new control failed" };
        assert_says(&newer.fails(1, &["upgrade"]), &[culprit, "before it was ready"]);
        assert_eq!(sandbox.versions(), built_versions());
        assert_tidy(sandbox);
        counter.assert_running();
        newer.json(&["upgrade"]);
        assert_eq!(sandbox.versions(), newer.versions());
        counter.finish();
    });
}

#[test]
fn an_upgrade_goes_on_if_control_crashes_after_the_switch() {
    at_each(SWITCHED, |sandbox, step| {
        let (counter, newer, host) = (Counter::start(sandbox, "busy"), Build::newer(sandbox), sandbox.host_pid());
        sandbox.fault(step, "crash");
        newer.json(&["upgrade"]);
        assert_reached(sandbox, step);
        assert_eq!((sandbox.versions(), sandbox.host_pid()), (newer.versions(), host));
        assert_eq!(counter.finish()["exit"]["code"], 7);
    });
}

#[test]
fn a_crash_in_a_send_delivers_it_once() {
    at_each(SEND, |sandbox, step| {
        start_recorder(sandbox, "recorder");
        sandbox.fault(step, "crash");
        sandbox.text(&["send", "recorder", "once"]);
        assert_reached(sandbox, step);
        assert_eq!(recorded(sandbox, "recorder"), "once");
        sandbox.text(&["kill", "recorder"]);
    });
}

#[test]
fn a_crash_in_a_kill_still_ends_that_session_alone() {
    at_each(KILL, |sandbox, step| {
        let (bystander, victim) = (Counter::start(sandbox, "bystander"), sandbox.script("victim", "exec sleep 600"));
        sandbox.fault(step, "crash");
        sandbox.text(&["kill", "victim"]);
        assert_reached(sandbox, step);
        let killed = sandbox.json(&["show", victim["id"].as_str().unwrap()]);
        assert!(!is_running(pid_of(&victim)) && killed["closed"] == true, "{killed}");
        assert_eq!(killed["exit"]["signal"], "SIGHUP");
        bystander.finish();
    });
}

#[test]
fn a_crash_at_the_last_output_or_the_exit_keeps_both() {
    at_each(EXIT, |sandbox, step| {
        let counter = Counter::start(sandbox, "ending");
        sandbox.fault(step, "crash");
        assert_eq!(counter.finish()["exit"]["code"], 7);
    });
}
