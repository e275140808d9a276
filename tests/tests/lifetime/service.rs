//! Under a real systemd, with the service installed.

use std::fs;

use serde_json::Value;

use crate::build::{Build, CONTROL, built_versions, passing_the_probe, write_script};
use crate::daemons::{assert_says, assert_tidy, names_in, only_holders_are_left};
use crate::support::{is_running, is_stopped, pid_of, until};
use crate::user_manager::{User, unit_of};
use crate::witness::Counter;

impl User {
    /// Gives the name of control's unit.
    #[track_caller]
    fn install(&self, options: &[&str]) -> String {
        self.sandbox.json(&[&["service", "install"], options].concat())["unit"].as_str().unwrap().to_owned()
    }

    /// Waits until control is the unit's main process, with the host elsewhere, and gives both.
    #[track_caller]
    fn served_by(&self, unit: &str) -> [u32; 2] {
        until("control is the unit's", || {
            self.property(unit, "MainPID") == self.sandbox.pids()[0].to_string()
                && self.property(unit, "ActiveState") == "active"
        });
        let pids = self.sandbox.pids();
        assert_eq!(unit_of(pids[0]), unit);
        assert!(unit_of(pids[1]).starts_with("ptykeep-host-"));
        pids
    }

    #[track_caller]
    fn assert_stopped(&self, unit: &str) {
        until("the unit is inactive", || self.property(unit, "ActiveState") == "inactive");
        assert_eq!(self.sandbox.json(&["status"])["control"], Value::Null);
    }

    #[track_caller]
    fn upgrade(&self, build: &Build<'_>, options: &[&str], status: i32) -> String {
        let output = self.program(build.folder.join(CONTROL)).arg("upgrade").args(options).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        String::from_utf8_lossy(&output.stderr).into_owned()
    }
}

#[test]
#[ignore = "needs root and systemd"]
fn no_restart_stop_or_uninstall_ends_a_terminal() {
    let user = User::log_in();
    let sandbox = &user.sandbox;
    let (counter, [_, host]) = (Counter::start(sandbox, "count"), sandbox.pids());
    let unit = &user.install(&[]);
    let mut controls = vec![user.served_by(unit)[0]];
    let mut assert_new_control = || {
        // Whatever has returned has waited for readiness, so `status` finds it at once.
        let control = pid_of(&sandbox.json(&["status"])["control"]);
        assert_eq!(user.served_by(unit), [control, host]);
        assert!(!controls.contains(&control));
        controls.push(control);
    };
    // More than systemd's usual limit on starts.
    for _ in 0..6 {
        user.systemctl(&["restart", unit]);
        assert_new_control();
    }
    sandbox.text(&["control", "restart"]);
    assert_new_control();
    user.systemctl(&["stop", unit]);
    user.assert_stopped(unit);
    sandbox.text(&["control", "start", "--unless-stopped"]);
    user.assert_stopped(unit);
    sandbox.text(&["ls"]);
    assert_new_control();
    sandbox.text(&["control", "stop"]);
    user.assert_stopped(unit);
    user.systemctl(&["start", unit]);
    assert_new_control();

    sandbox.text(&["service", "uninstall"]);
    assert!(unit_of(sandbox.pids()[0]).starts_with("ptykeep-control-"));
    assert_eq!(user.property(unit, "LoadState"), "not-found");
    assert_eq!(crate::daemons::files_under(&sandbox.home.join(".config")), Vec::<std::path::PathBuf>::new());
    assert_eq!(sandbox.pids()[1], host);
    counter.finish();
}

#[test]
#[ignore = "needs root and systemd"]
fn an_app_starts_control_through_the_unit_and_its_restart_ends_nothing() {
    let user = User::log_in();
    let unit = &user.install(&[]);
    user.sandbox.text(&["shutdown"]);
    user.assert_stopped(unit);
    until("no daemon is left", || user.sandbox.daemons().is_empty());
    user.launch_app();
    let (pids, session) = (user.served_by(unit), user.sandbox.json(&["show", "app"]));
    user.systemctl(&["restart", "app"]);
    assert_eq!(user.served_by(unit), pids);
    assert!(is_running(pid_of(&session)));
}

#[test]
#[ignore = "needs root and systemd"]
fn the_unit_is_not_ready_before_control_is() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    sandbox.fault("control-listed", "hang");
    user.systemctl(&["restart", "--no-block", unit]);
    until("control reaches the step", || !sandbox.dir.join("faults/control-listed").exists());
    let control: u32 = user.property(unit, "MainPID").parse().unwrap();
    until("it stands", || is_stopped(control));
    assert_eq!(user.property(unit, "ActiveState"), "activating");
    sandbox.signal(control, libc::SIGCONT);
    assert_eq!(user.served_by(unit)[0], control);
}

#[test]
#[ignore = "needs root and systemd"]
fn commands_that_race_with_restarts_get_one_control() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    let counter = Counter::start(sandbox, "count");
    std::thread::scope(|threads| {
        let restarts = threads.spawn(|| (0..10).for_each(|_| drop(user.try_systemctl(&["restart", unit]))));
        while !restarts.is_finished() {
            assert_eq!(sandbox.json(&["show", "count"])["pid"], counter.session["pid"]);
        }
    });
    user.served_by(unit);
    assert_tidy(sandbox);
    counter.finish();
}

#[test]
#[ignore = "needs root and systemd"]
fn crashes_bring_control_back_in_the_unit() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    let counter = Counter::start(sandbox, "count");
    let [control, host] = user.served_by(unit);
    sandbox.kill(control);
    let [control, _] = user.served_by(unit);
    sandbox.kill(host);
    assert_eq!(user.served_by(unit)[0], control);
    counter.finish();
    // No host is left to ask for it.
    sandbox.kill_all_daemons();
    user.served_by(unit);
}

#[test]
#[ignore = "needs root and systemd"]
fn a_restart_waits_for_a_host_whose_death_control_has_yet_to_see() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    let counter = Counter::start(sandbox, "count");
    for _ in 0..3 {
        let [control, host] = user.served_by(unit);
        sandbox.stop(control);
        sandbox.kill(host);
        // Its SIGCONT has control wake to the death and to SIGTERM at once.
        user.systemctl(&["restart", unit]);
        counter.assert_running();
    }
    counter.finish();
}

#[test]
#[ignore = "needs root and systemd"]
fn upgrades_and_rollbacks_go_through_the_unit() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    let (counter, newer, host) = (Counter::start(sandbox, "count"), Build::newer(sandbox), sandbox.pids()[1]);
    user.upgrade(&newer, &["--host"], 0);
    assert_eq!((user.served_by(unit)[1], sandbox.versions()), (host, newer.versions()));
    user.systemctl(&["restart", unit]);
    assert_eq!(sandbox.versions(), newer.versions());
    sandbox.text(&["upgrade", "--rollback"]);
    assert_eq!((user.served_by(unit)[1], sandbox.versions()), (host, built_versions()));

    sandbox.fault("store-before-switch", "crash");
    assert_says(&user.upgrade(&newer, &[], 1), &["ended before it was ready", "The old one serves"]);
    assert_eq!((user.served_by(unit)[1], sandbox.versions()), (host, built_versions()));
    assert_tidy(sandbox);
    counter.finish();
}

#[test]
#[ignore = "needs root and systemd"]
fn a_release_that_cannot_start_gives_way_to_the_previous_in_the_unit() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    let (counter, newer) = (Counter::start(sandbox, "count"), Build::newer(sandbox));
    user.upgrade(&newer, &[], 0);
    write_script(&sandbox.current().join(CONTROL), &passing_the_probe(CONTROL, "kill -KILL $$"));
    sandbox.kill(sandbox.control_pid());
    user.served_by(unit);
    assert_eq!(sandbox.versions()[0], built_versions()[0]);
    assert_says(&sandbox.warnings(), &["rolled back"]);
    counter.finish();
}

#[test]
#[ignore = "needs root and systemd"]
fn the_previous_release_comes_back_with_no_host_to_ask_for_it() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    user.upgrade(&Build::newer(sandbox), &[], 0);
    write_script(&sandbox.current().join(CONTROL), "kill -KILL $$");
    sandbox.kill_all_daemons();
    user.served_by(unit);
    assert_says(&sandbox.warnings(), &["rolled back"]);
}

#[test]
#[ignore = "needs root and systemd"]
fn five_failed_starts_end_the_attempts() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    let counter = Counter::start(sandbox, "count");
    sandbox.fault("control-locked", "crash always");
    assert!(!user.try_systemctl(&["restart", unit]).status.success());
    until("status gives the reason", || sandbox.warnings().contains("could not be started"));
    until("nothing more is tried", || {
        only_holders_are_left(sandbox) && user.systemctl(&["list-jobs", "--no-legend"]).is_empty()
    });
    assert_eq!(user.property(unit, "ActiveState"), "failed");
    fs::remove_file(sandbox.dir.join("faults/control-locked")).unwrap();
    counter.finish();
    user.served_by(unit);
}

#[test]
#[ignore = "needs root and systemd"]
fn without_its_unit_control_starts_all_the_same_and_the_unit_takes_over_later() {
    let user = User::log_in();
    let (sandbox, unit) = (&user.sandbox, &user.install(&[]));
    let counter = Counter::start(sandbox, "count");
    let changes = sandbox.home.join(format!(".config/systemd/user/{unit}.d"));
    fs::create_dir(&changes).unwrap();
    fs::write(changes.join("broken.conf"), "[Service]\nExecStartPre=/bin/false\n").unwrap();
    user.systemctl(&["daemon-reload"]);
    // No command asks for control here: `status` starts nothing.
    assert!(!user.try_systemctl(&["restart", unit]).status.success());
    assert!(unit_of(sandbox.pids()[0]).starts_with("ptykeep-control-"));
    assert_says(&sandbox.text(&["logs"]), &["does not start, so control is started outside"]);
    sandbox.text(&["control", "restart"]);
    assert!(unit_of(sandbox.pids()[0]).starts_with("ptykeep-control-"));
    assert_says(&sandbox.fails(1, &["service", "install"]), &["control runs outside", unit]);

    fs::remove_dir_all(changes).unwrap();
    user.systemctl(&["daemon-reload"]);
    user.systemctl(&["start", unit]);
    user.served_by(unit);
    counter.finish();
}

#[test]
#[ignore = "needs root and systemd"]
fn shells_come_back_when_the_manager_starts_only_if_that_was_asked_for() {
    let mut user = User::log_in();
    let unit = &user.install(&["--restore-at-boot"]);
    let before = user.sandbox.json(&["new", "shell", "--app", "ide"]);
    user.stop_manager();
    assert!(!is_running(pid_of(&before)));
    user.start_manager();
    let after = user.sandbox.json(&["show", "shell"]);
    assert!(after["liveness"] == "live" && after["id"] == before["id"] && after["pid"] != before["pid"], "{after}");
    user.served_by(unit);
    until("it has a scope of its own", || unit_of(pid_of(&after)).starts_with("ptykeep-session-"));

    user.install(&[]);
    assert!(is_running(pid_of(&after)));
    user.stop_manager();
    user.start_manager();
    user.served_by(unit);
    assert_eq!(user.sandbox.json(&["show", "shell"])["lost"], true);
}

#[test]
#[ignore = "needs root and systemd"]
fn installations_at_odd_paths_and_at_the_default_one_have_a_unit_each() {
    let mut user = User::log_in();
    let default = user.sandbox.command(&["service", "install"]).env_remove("PTYKEEP_DIR").output().unwrap();
    assert_says(&String::from_utf8_lossy(&default.stdout), &["Control runs as ptykeep.service"]);
    let mut units = vec![("ptykeep.service".to_owned(), user.property("ptykeep", "MainPID"))];
    for name in [r#"a b %h $HOME ${X} 'c' "d" \n e=f;é\"#.to_owned(), "long".repeat(40) + " "] {
        user.sandbox.dir = user.sandbox.root().join(name);
        let unit = user.install(&[]);
        user.systemctl(&["restart", &unit]);
        units.push((unit.clone(), user.served_by(&unit)[0].to_string()));
    }
    // After its directory has gone, too.
    user.sandbox.text(&["shutdown"]);
    fs::remove_dir_all(&user.sandbox.dir).unwrap();
    assert_eq!(user.sandbox.json(&["service", "uninstall"])["unit"], units.pop().unwrap().0);
    assert!(units.iter().all(|(unit, pid)| user.property(unit, "MainPID") == *pid && pid != "0"));
    assert_eq!(names_in(&user.sandbox.home.join(".config/systemd/user/default.target.wants")).len(), 2);
}

#[test]
#[ignore = "needs root and systemd"]
fn install_warns_of_what_the_service_cannot_keep() {
    let user = User::log_in();
    user.linger(false);
    let counter = Counter::start(&user.sandbox, "count");
    let warnings = || user.sandbox.json(&["service", "install"])["warnings"].to_string();
    assert_says(&warnings(), &["loginctl enable-linger", "stay in the cgroup", "unprotected"]);
    counter.finish();
    user.sandbox.text(&["shutdown"]);
    user.linger(true);
    assert_eq!(warnings(), "[]");
}
