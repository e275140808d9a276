//! Somebody deletes files under the running daemons.

use std::fs;

use crate::build::{Build, CONTROL, HOST};
use crate::daemons::{assert_tidy, names_in};
use crate::support::{Sandbox, is_running, pid_of, until};
use crate::witness::Counter;

fn delete(sandbox: &Sandbox, endings: &[&str]) -> Vec<String> {
    let mut names = names_in(&sandbox.dir);
    names.retain(|name| name != "start.lock" && endings.iter().any(|ending| name.ends_with(ending)));
    // The standby has a lock and no socket.
    assert_eq!(names.len(), 2 * endings.len() + usize::from(endings.contains(&".lock")), "{names:?}");
    for name in names.iter() {
        fs::remove_file(sandbox.dir.join(name)).unwrap();
    }
    names
}

#[test]
fn deleted_sockets_and_locks_are_made_again_by_the_same_daemons() {
    let sandbox = Sandbox::new();
    let (counter, pids) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    for endings in [&[".sock"][..], &[".lock"], &[".sock", ".lock"]] {
        for a_client_comes_at_once in [false, true] {
            let deleted = delete(&sandbox, endings);
            if a_client_comes_at_once {
                counter.assert_running();
            }
            until("the files are back", || deleted.iter().all(|name| sandbox.dir.join(name).exists()));
            assert_eq!(sandbox.pids(), pids, "{endings:?}");
        }
    }
    // A new control needs the host's socket.
    sandbox.text(&["control", "restart"]);
    assert_tidy(&sandbox);
    assert_eq!(sandbox.host_pid(), pids[1]);
    counter.finish();
}

#[test]
fn a_host_whose_files_are_deleted_while_control_is_down_is_found_again() {
    let sandbox = Sandbox::new();
    let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
    sandbox.text(&["control", "stop"]);
    for name in names_in(&sandbox.dir).iter().filter(|name| name.ends_with(".sock") || name.ends_with(".lock")) {
        fs::remove_file(sandbox.dir.join(name)).unwrap();
    }
    assert_eq!(sandbox.json(&["show", "busy"])["liveness"], "live");
    assert_tidy(&sandbox);
    assert_eq!(sandbox.host_pid(), host);
    counter.finish();
}

#[test]
fn a_stop_finds_a_control_whose_files_have_just_been_deleted() {
    let sandbox = Sandbox::new();
    let (counter, control) = (Counter::start(&sandbox, "busy"), sandbox.control_pid());
    delete(&sandbox, &[".sock", ".lock"]);
    sandbox.text(&["control", "stop"]);
    until("control ends", || !is_running(control));
    counter.finish();
}

#[test]
fn deleted_private_copies_are_taken_from_the_running_daemons_and_not_from_an_older_client() {
    for deleted in ["bin/current/ptykeep", "bin/current/ptykeep-host", "bin/current", "bin"] {
        let sandbox = Sandbox::new();
        let newer = Build::newer(&sandbox);
        newer.json(&["control", "start"]);
        let (counter, path) = (Counter::start(&sandbox, "busy"), sandbox.dir.join(deleted));
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        sandbox.text(&["control", "restart"]);
        sandbox.kill(sandbox.host_pid());
        assert_eq!(sandbox.versions(), newer.versions(), "{deleted}");
        counter.finish();
    }
}

#[test]
fn a_control_that_crashes_without_its_private_copy_comes_back_with_the_next_command() {
    let sandbox = Sandbox::new();
    let (counter, [control, host]) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    fs::remove_file(sandbox.current().join(CONTROL)).unwrap();
    sandbox.kill(control);
    counter.assert_running();
    assert_tidy(&sandbox);
    assert_eq!(sandbox.host_pid(), host);
    counter.finish();
}

#[test]
fn terminals_wait_in_control_until_a_deleted_host_executable_is_back() {
    let sandbox = Sandbox::new();
    let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
    fs::remove_file(sandbox.current().join(HOST)).unwrap();
    sandbox.kill_host_and_standby(host);
    assert_eq!(sandbox.json(&["show", "busy"])["liveness"], "unverifiable");
    sandbox.json(&["upgrade", "--host"]);
    assert_tidy(&sandbox);
    counter.finish();
}

/// At once, as `rm -r` would while the daemons write nothing.
fn remove_directory(sandbox: &Sandbox) {
    let moved = sandbox.root().join("removed");
    fs::rename(&sandbox.dir, &moved).unwrap();
    until("it is gone", || fs::remove_dir_all(&moved).is_ok());
}

#[test]
fn daemons_whose_directory_is_removed_stay_only_while_a_program_runs() {
    let sandbox = Sandbox::new();
    let session = sandbox.script("last", "until [ -e go ]; do sleep 0.05; done; echo > finished");
    remove_directory(&sandbox);
    assert!(sandbox.json(&["status"])["control"].is_null() && is_running(pid_of(&session)));
    fs::write(sandbox.home.join("go"), "").unwrap();
    until("nothing is left", || sandbox.processes().is_empty());
    assert!(sandbox.home.join("finished").exists() && !sandbox.dir.exists());
}

#[test]
fn sessions_come_back_when_a_removed_directory_is_used_again() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    remove_directory(&sandbox);
    until("the session is listed", || sandbox.sessions().len() == 1);
    counter.assert_running();
    counter.end();
    assert_tidy(&sandbox);
}
