//! How the daemons start, what they leave on disk, and what a silent host means.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use crate::rig::{Puppet, Window, count};
use crate::support::{Sandbox, is_running, is_stopped, pid_of, until};

fn files(folder: &Path) -> BTreeMap<PathBuf, (u64, SystemTime)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(about) = entry.metadata() else { continue };
        found.insert(entry.path(), (about.len(), about.modified().unwrap()));
        if about.is_dir() {
            found.extend(files(&entry.path()));
        }
    }
    found
}

#[test]
fn a_stopped_host_makes_its_sessions_unverifiable_and_nothing_else() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let (first, host) = (&puppet.session, sandbox.host_pid());
    sandbox.stop(host);
    let listed = sandbox.list(&[]);
    assert!(is_stopped(host), "ls must answer while the host is still stopped");
    assert_eq!((&listed[0]["liveness"], &listed[0]["exit"]), (&json!("unverifiable"), &Value::Null));
    assert!(listed[0]["reason"].is_string());
    for restart in [false, true] {
        if restart {
            sandbox.text(&["control", "restart"]);
        }
        assert!(sandbox.text(&["ls"]).contains("unverifiable"));
        sandbox.fails(5, &["open", "a"]);
        sandbox.fails(5, &["attach", "a"]);
        sandbox.fails(5, &["send", "a", "lost"]);
        assert!(!sandbox.run(&["new", "a"]).status.success());
    }
    assert_ne!(sandbox.script("b", "sleep 600")["owner"], first["owner"]);
    assert!(is_running(pid_of(first)) && is_running(host));
    sandbox.signal(host, libc::SIGCONT);
    until("all is live", || sandbox.list(&["--all"]).iter().all(|session| session["liveness"] == "live"));
    let now = sandbox.json(&["open", "a"]);
    assert!(["id", "incarnation", "pid", "owner"].iter().all(|&field| now[field] == first[field]), "{now}");
    assert_eq!((sandbox.list(&["--all"]).len(), puppet.input().as_str()), (2, ""));
}

#[test]
fn racing_first_commands_yield_one_control_one_host_and_one_session() {
    let sandbox = Sandbox::new();
    let racers: Vec<Child> = (0..20).map(|_| sandbox.spawn(&["open", "a", "--json", "--", "sleep", "600"])).collect();
    let pid = |racer: Child| {
        let output = racer.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        pid_of(&serde_json::from_slice(&output.stdout).unwrap())
    };
    let mut pids: Vec<u32> = racers.into_iter().map(pid).collect();
    pids.dedup();
    pids.extend([sandbox.control_pid(), sandbox.host_pid(), pid_of(&sandbox.settled()["hosts"][0]["standby"])]);
    pids.sort();
    let mut running = sandbox.processes();
    running.sort();
    assert_eq!(running, pids);
}

#[test]
fn status_starts_nothing_and_shutdown_leaves_nothing() {
    let sandbox = Sandbox::new();
    let status = sandbox.json(&["status"]);
    assert_eq!((&status["control"], &status["hosts"], sandbox.processes().len()), (&Value::Null, &json!([]), 0));
    let session = sandbox.script("a", "sleep 600");
    let status = sandbox.json(&["status"]);
    assert_eq!((&status["protected"], &status["hosts"][0]["sessions"]), (&json!(true), &json!(1)));
    sandbox.fails(4, &["shutdown"]);
    assert!(is_running(pid_of(&session)));
    sandbox.text(&["shutdown", "--kill"]);
    until("all has ended", || sandbox.processes().is_empty());
}

#[test]
fn the_directory_may_be_long_and_odd_and_is_private() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = sandbox.root().join("with space, 日本/".repeat(20));
    let mut window = Window::open(&sandbox, &["attach", "a", "--", "sh", "-c", "\"$PTYKEEP_BIN\" ls; exec cat"]);
    window.expect("live");
    sandbox.kill(sandbox.control_pid());
    window.press("still here");
    sandbox.wait_for("a", "still here");
    window.detach();
    assert_eq!(fs::metadata(&sandbox.dir).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn two_directories_are_two_installations() {
    let (one, other) = (Sandbox::new(), Sandbox::new());
    assert_ne!(one.script("a", "sleep 600")["pid"], other.script("a", "sleep 600")["pid"]);
    one.text(&["shutdown", "--kill"]);
    assert_eq!(other.show("a")["liveness"], "live");
}

#[test]
fn logs_hold_no_terminal_content_and_no_file_holds_the_environment() {
    let sandbox = Sandbox::new();
    let mut new = sandbox.command(&["new", "a", "--env", "STORED=stored-secret", "--", "cat"]);
    assert!(new.env("TOKEN", "inherited-secret").output().unwrap().status.success());
    let mut missing = sandbox.command(&["new", "b", "--env", "STORED=stored-secret", "--", "/missing"]);
    let refusal = missing.env("TOKEN", "inherited-secret").output().unwrap();
    assert!(!refusal.status.success() && count(&refusal.stderr, "secret") == 0);
    sandbox.text(&["send", "a", "typed-words \x1b]0;title-words\x07", "--enter"]);
    until("the title is set", || sandbox.show("a")["title"] == "title-words");
    sandbox.kill(sandbox.host_pid());
    until("a new host has it", || sandbox.show("a")["liveness"] == "live");
    sandbox.text(&["control", "restart"]);
    let printed =
        [&["ls", "--json"][..], &["show", "a"], &["events", "--json"], &["status"]].map(|args| sandbox.text(args));
    assert!(!printed.concat().contains("secret"));
    sandbox.text(&["kill", "a"]);
    let logs = sandbox.text(&["logs"]);
    assert!(logs.contains("control") && !logs.contains("secret") && !logs.contains("-words"), "{logs}");
    for path in files(&sandbox.dir).keys().filter(|path| !path.starts_with(sandbox.dir.join("bin"))) {
        assert_eq!(count(&fs::read(path).unwrap_or_default(), "inherited-secret"), 0, "{path:?}");
    }
}

#[test]
fn a_quiet_installation_neither_writes_nor_wakes() {
    let sandbox = Sandbox::new();
    let (attached, detached) = (Puppet::start(&sandbox, "a"), Puppet::start(&sandbox, "b"));
    let window = Window::open(&sandbox, &["attach", "a"]).ready();
    attached.print("some output");
    detached.print("some output");
    let pids = [sandbox.control_pid(), sandbox.host_pid(), window.pid()];
    let wakes = |pid: u32| -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let statuses = threads.filter_map(|task| fs::read_to_string(task.path().join("status")).ok());
        // sled's idle workers wake once a second, and no setting stops them.
        let statuses: Vec<String> = statuses.filter(|status| !status.starts_with("Name:\tsled-io")).collect();
        statuses.concat().lines().filter(|line| line.contains("ctxt_switches")).map(str::to_owned).collect()
    };
    let look = || (files(&sandbox.dir), pids.map(wakes));
    // Longer than any of the daemons' own intervals.
    let (quiet, mut last, mut since) = (Duration::from_secs(11), look(), Instant::now());
    until("nothing happens", || {
        let now = look();
        if now != last {
            (last, since) = (now, Instant::now());
        }
        since.elapsed() > quiet
    });
}
