//! Under a real systemd, without the service: each daemon leaves its starter's cgroup.

use std::fs;

use crate::daemons::assert_says;
use crate::support::{built, is_running, pid_of, until};
use crate::user_manager::{User, unit_of};
use crate::witness::Counter;

#[track_caller]
fn assert_in_scopes(user: &User) {
    let status = user.sandbox.settled();
    let (control, host) = (pid_of(&status["control"]), &status["hosts"][0]);
    until("control has a scope", || unit_of(control).starts_with(&format!("ptykeep-control-{control}-")));
    assert_eq!(unit_of(pid_of(host)), format!("ptykeep-host-{}.scope", host["incarnation"].as_str().unwrap()));
}

#[test]
#[ignore = "needs root and systemd"]
fn a_restart_of_the_app_that_launched_ptykeep_ends_nothing() {
    let user = User::log_in();
    let sandbox = &user.sandbox;
    user.linger(false);
    user.launch_app();
    let (pids, first, counter) = (sandbox.pids(), sandbox.json(&["show", "app"]), Counter::start(sandbox, "count"));
    assert_in_scopes(&user);
    let own = format!("ptykeep-session-{}.scope", first["incarnation"].as_str().unwrap());
    until("the session has a scope", || unit_of(pid_of(&first)) == own);
    // What a program has started by then follows it.
    let parent = pid_of(&sandbox.script("parent", "sleep 601 & sleep 601 & wait"));
    until("its children are with it", || {
        let units = Vec::from_iter(sandbox.processes_with(&["601"]).into_iter().map(unit_of));
        unit_of(parent).starts_with("ptykeep-session-") && units == [unit_of(parent), unit_of(parent)]
    });
    user.systemctl(&["restart", "app"]);
    assert_eq!(sandbox.pids(), pids);
    assert!(is_running(pid_of(&first)));

    // What the daemons start for each other gets a scope too, and a dead host's scope keeps its terminals.
    for daemon in pids {
        sandbox.kill(daemon);
        assert_in_scopes(&user);
    }
    user.systemctl(&["stop", "app"]);
    assert!(is_running(pid_of(&first)));
    counter.finish();
    sandbox.text(&["shutdown", "--kill"]);
    until("no scope is left", || user.systemctl(&["list-units", "--no-legend", "ptykeep*.scope"]).is_empty());
}

#[test]
#[ignore = "needs root and systemd"]
fn a_login_keeps_its_daemons_unless_the_manager_outlasts_it() {
    let mut user = User::log_in();
    user.linger(false);
    let session = user.sandbox.json(&["new", "--", "cat"]);
    assert_eq!(user.sandbox.pids().map(unit_of), ["session-1.scope"; 2]);
    user.stop_manager();
    assert!(is_running(pid_of(&session)));

    user.sandbox.text(&["shutdown", "--kill"]);
    user.linger(true);
    user.start_manager();
    user.sandbox.text(&["ls"]);
    assert_in_scopes(&user);
}

#[test]
#[ignore = "needs root and systemd"]
fn another_home_never_reaches_the_manager() {
    let user = User::log_in();
    let other = user.sandbox.root().join("other-home");
    fs::create_dir(&other).unwrap();
    let run = |args: &[&str]| user.sandbox.command(args).env("HOME", &other).output().unwrap();
    assert!(run(&["new", "--", "cat"]).status.success());
    assert_eq!(user.sandbox.pids().map(unit_of), ["session-1.scope"; 2]);
    assert_says(&String::from_utf8_lossy(&run(&["service", "install"]).stderr), &["no systemd user manager"]);
    assert_eq!(user.systemctl(&["list-units", "--all", "--no-legend", "ptykeep*"]), "");
}

#[test]
#[ignore = "needs root and systemd"]
fn a_manager_that_hangs_keeps_nothing_from_starting() {
    let user = User::log_in();
    user.sandbox.stop(user.manager_pid());
    let counter = Counter::start(&user.sandbox, "count");
    assert_says(&user.sandbox.text(&["logs"]), &["cannot make ptykeep-control-", "cannot make ptykeep-host-"]);
    user.sandbox.signal(user.manager_pid(), libc::SIGCONT);
    counter.finish();
}

#[test]
#[ignore = "needs root and systemd"]
fn pids_of_another_namespace_are_never_given_to_the_manager() {
    let user = User::log_in();
    let mut command = user.program("unshare");
    command.args(["--pid", "--fork", "--mount-proc", "sh", "-c", r#""$0" new -- cat && "$0" logs"#]);
    let output = command.arg(built().join("ptykeep")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).matches("outside this pid namespace").count(), 2, "{output:?}");
    assert_eq!(user.systemctl(&["list-units", "--all", "--no-legend", "ptykeep*"]), "");
}
