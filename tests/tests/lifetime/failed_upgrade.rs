//! Upgrades to executables that do not work hang up nobody, and say why they failed.

use std::fs;

use serde_json::Value;

use crate::build::{Build, CONTROL, HOST, built_versions, passing_the_probe, write_executable, write_script};
use crate::daemons::{assert_says, assert_tidy};
use crate::support::{Sandbox, is_running, pid_of, until};
use crate::witness::Counter;

const CRASH: &str = "kill -KILL $$";
const HANG: &str = "exec sleep 600";

/// 300 sessions: one busy, and the others such that a hang-up would end them.
struct Crowd<'a> {
    sandbox: &'a Sandbox,
    busy: Counter<'a>,
    pids: Vec<u32>,
    versions: [String; 2],
}

impl<'a> Crowd<'a> {
    fn gather(sandbox: &'a Sandbox) -> Crowd<'a> {
        let mut pids: Vec<u32> = (1..300).map(|_| pid_of(&sandbox.json(&["new", "--", "cat"]))).collect();
        let busy = Counter::start(sandbox, "busy");
        pids.push(pid_of(&busy.session));
        Crowd { sandbox, busy, pids, versions: sandbox.versions() }
    }

    /// The same builds serve the same processes, and nothing of the attempt is left.
    #[track_caller]
    fn assert_untouched(&self) {
        assert!(self.pids.iter().all(|&pid| is_running(pid)));
        assert_eq!(self.sandbox.versions(), self.versions);
        let sessions = self.sandbox.sessions();
        assert!(sessions.iter().all(|session| session["liveness"] == "live"));
        assert_eq!(sessions.iter().map(pid_of).collect::<Vec<u32>>(), self.pids);
        assert_tidy(self.sandbox);
        let hangs = |pid: &u32| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words == b"sleep\x00600\0");
        until("no stand-in is left", || !self.sandbox.processes().iter().any(hangs));
    }
}

#[test]
fn a_host_that_is_missing_crashes_or_hangs_hangs_up_none_of_300() {
    let sandbox = Sandbox::new();
    let (crowd, newer) = (Crowd::gather(&sandbox), Build::newer(&sandbox));
    let (host, pids) = (newer.folder.join(HOST), sandbox.pids());
    let fails_with = |phrases: &[&str]| {
        assert_says(&newer.fails(1, &["upgrade", "--host"]), phrases);
        crowd.assert_untouched();
    };
    fs::remove_file(&host).unwrap();
    fails_with(&[HOST, "No such file"]);
    write_executable(&host, b"\x7fELF, cut short");
    fails_with(&["ptykeep-host does not work"]);
    write_script(&host, CRASH);
    fails_with(&["ptykeep-host does not work", "SIGKILL"]);
    write_script(&host, HANG);
    fails_with(&["ptykeep-host does not work", "hangs"]);
    assert_eq!(sandbox.pids(), pids, "what fails the probe stops nothing");
    write_script(&host, &passing_the_probe(HOST, CRASH));
    fails_with(&["the new host failed", "crashed"]);
    write_script(&host, &passing_the_probe(HOST, HANG));
    fails_with(&["the new host failed", "hangs"]);
    crowd.busy.finish();
}

/// `upgrade` offers the executable that runs it, so a control that is a script can only be gone back to.
#[test]
fn a_control_that_is_missing_crashes_or_hangs_hangs_up_none_of_300() {
    let sandbox = Sandbox::new();
    let crowd = Crowd::gather(&sandbox);
    let (control, host) = (sandbox.current().join(CONTROL), sandbox.host_pid());
    sandbox.json(&["upgrade"]);
    let fails_with = |status: i32, phrases: &[&str]| {
        assert_says(&sandbox.fails(status, &["upgrade", "--rollback"]), phrases);
        crowd.assert_untouched();
    };
    fs::remove_file(&control).unwrap();
    fails_with(3, &["no previous release"]);
    write_script(&control, CRASH);
    fails_with(1, &["ptykeep does not work", "SIGKILL"]);
    write_script(&control, HANG);
    fails_with(1, &["ptykeep does not work", "hangs"]);
    write_script(&control, &passing_the_probe(CONTROL, CRASH));
    fails_with(1, &["the new control failed", "SIGKILL", "The old one serves"]);
    write_script(&control, &passing_the_probe(CONTROL, "echo no room for a window; exit 1"));
    fails_with(1, &["the new control failed", "no room for a window"]);
    // A real one, which hangs with every terminal in its hands.
    sandbox.fault("store-before-switch", "hang");
    assert_says(&Build::newer(&sandbox).fails(1, &["upgrade"]), &["the new control failed", "hangs"]);
    crowd.assert_untouched();
    assert_eq!(sandbox.host_pid(), host);
    crowd.busy.finish();
}

fn kill_five_times(sandbox: &Sandbox, daemon: usize, version: &str) {
    for _ in 0..5 {
        assert_eq!(sandbox.versions()[daemon], version);
        sandbox.kill(sandbox.pids()[daemon]);
    }
}

#[test]
fn a_control_that_starts_well_and_keeps_crashing_is_rolled_back() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox));
    newer.json(&["upgrade"]);
    kill_five_times(&sandbox, 0, &newer.versions()[0]);
    assert_eq!(sandbox.versions()[0], built_versions()[0]);
    assert_says(&sandbox.warnings(), &["rolled back", "kept crashing"]);
    // There is no going back and forth.
    kill_five_times(&sandbox, 0, &built_versions()[0]);
    assert_eq!(sandbox.versions()[0], built_versions()[0]);
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn a_host_that_starts_well_and_keeps_crashing_is_rolled_back() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox));
    newer.json(&["upgrade"]);
    kill_five_times(&sandbox, 1, &newer.versions()[1]);
    crate::support::until("the previous build is back", || sandbox.versions()[1] == built_versions()[1]);
    assert_says(&sandbox.warnings(), &["kept crashing"]);
    assert!(sandbox.events().iter().any(|event: &Value| event["type"] == "rolled-back"));
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn crashes_before_an_upgrade_do_not_count_against_the_new_release() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox));
    for daemon in [0, 1] {
        kill_five_times(&sandbox, daemon, &built_versions()[daemon]);
    }
    newer.json(&["upgrade"]);
    for daemon in [0, 1] {
        sandbox.kill(sandbox.pids()[daemon]);
    }
    for _ in 0..5 {
        sandbox.settled();
        sandbox.text(&["control", "restart"]);
    }
    assert_eq!(sandbox.versions(), newer.versions());
    counter.finish();
}
