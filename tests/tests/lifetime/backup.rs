//! A backup moves records and history to another installation, whatever happens while it is saved or loaded.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use ptykeep_client::api::Output;
use serde_json::{Value, json};

use crate::build::Build;
use crate::daemons::{assert_reached, assert_says, names_in};
use crate::disk::limit_files;
use crate::support::{Sandbox, until};
use crate::witness::{Counter, numbered_lines};

pub const SAVING: &[&str] = &["backup-begun", "backup-written", "backup-named"];
pub const LOADING: &[&str] = &["load-unpacked", "load-moved", "store-before-stamp", "load-stored"];

/// What a session takes with it.
pub fn records(sandbox: &Sandbox) -> Vec<Value> {
    let kept =
        "id name incarnation app workspace project command cwd cols exit closed views agent parent labels created_at";
    let record = |session: &Value| kept.split(' ').map(|field| (field, session[field].clone())).collect();
    sandbox.sessions().iter().map(record).collect()
}

/// Saves a backup in the home, and gives its path.
pub fn save(sandbox: &Sandbox) -> String {
    sandbox.json(&["backup", "saved.tar.gz"])["path"].as_str().unwrap().to_owned()
}

/// Two sessions that have exited, the second with this much output that does not compress.
pub fn populate(sandbox: &Sandbox, noise: usize) {
    sandbox.json(&["new", "over", "--label", "old=1", "--", "sh", "-c", "seq 3000; exit 3"]);
    sandbox.script("noisy", &format!("head -c {noise} /dev/urandom | base64"));
    for name in ["over", "noisy"] {
        drop(sandbox.wait_for_exit(name));
    }
}

#[track_caller]
pub fn assert_same(one: &Sandbox, other: &Sandbox) {
    assert_eq!(records(one), records(other));
    for args in [&["output", "over"][..], &["output", "noisy"], &["read", "over", "--scrollback"]] {
        assert!(one.text(args) == other.text(args), "{args:?}");
    }
}

#[track_caller]
pub fn assert_empty(sandbox: &Sandbox) {
    let folders = ["history", "scratch"].map(|folder| names_in(&sandbox.dir.join(folder))).concat();
    assert_eq!((sandbox.sessions(), folders), (vec![], vec![]));
    assert!(sandbox.events().iter().all(|event| event["type"] == "host-started"));
}

/// The offset of the oldest output that is kept, and all from there on, which must have no gap.
fn kept_output(sandbox: &Sandbox, name: &str) -> (usize, Vec<u8>) {
    let text = sandbox.text(&["output", name, "--json"]);
    let pieces: Vec<Output> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    (pieces[0].offset.0 as usize, pieces.into_iter().flat_map(|piece| piece.bytes.0).collect())
}

#[test]
fn a_backup_taken_under_load_restores_in_another_directory() {
    let config = "history_size = \"1MiB\"\nundo_window = \"1ms\"\nreap_grace = \"1ms\"";
    let (old, new) = (Sandbox::with_config(config), Sandbox::new());
    populate(&old, 2_000_000);
    old.json(&[
        "new",
        "shell",
        "--workspace",
        "w",
        "--parent",
        "over",
        "--env",
        "KEPT=this",
        "--app",
        "ide",
        "--",
        "sh",
    ]);
    old.text(&["send", "shell", "cd /; echo be''fore", "--enter"]);
    old.wait_for("shell", "before");
    old.text(&["resize", "shell", "50x10"]);
    old.text(&["send", "shell", "never", "--when-idle", "1h"]);
    let counters = ["a", "b"].map(|name| Counter::start(&old, name));
    old.script("flood", "exec seq 1000000000");
    let offset = |sandbox: &Sandbox, name: &str| sandbox.json(&["show", name])["offset"].as_u64().unwrap() as usize;
    until("its journal is being pruned", || offset(&old, "flood") > 4 << 20);
    let (before, events, done, made) = (records(&old), old.events(), AtomicBool::new(false), AtomicUsize::new(0));
    let (reached, path) = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) && made.fetch_add(1, Relaxed) < 1000 {
                old.script("brief", "seq 100");
                old.run(&["kill", "brief"]);
            }
        });
        until("sessions come and go", || made.load(Relaxed) > 2);
        let found = (["a", "b", "flood"].map(|name| (name, offset(&old, name))), save(&old));
        done.store(true, Relaxed);
        found
    });
    old.run(&["kill", "flood"]);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    assert_eq!(new.json(&["backup", "--load", &path])["warnings"], json!([]));
    new.kill(new.control_pid());
    assert_eq!(records(&new).into_iter().filter(|it| it["name"] != "brief").collect::<Vec<_>>(), before);
    assert_eq!(new.events()[1..events.len()], events[1..]);
    for (name, reached) in reached {
        let (start, kept) = kept_output(&new, name);
        let printed = numbered_lines(((start + kept.len()) / 6 + 1000) as u64);
        assert!(start + kept.len() >= reached && printed.as_bytes()[start..].starts_with(&kept), "{name}");
        assert!(if name == "flood" { kept.len() > 512 << 10 } else { start == 0 }, "{name}");
        assert_eq!(new.json(&["show", name])["liveness"], "unverifiable");
    }
    for args in [&["output", "noisy"][..], &["read", "over", "--scrollback"], &["read", "shell", "--ansi"]] {
        assert!(old.text(args) == new.text(args), "{args:?}");
    }
    assert_says(&new.json(&["pending", "shell"]).to_string(), &["never", "another installation"]);

    // Nothing here starts or ends what runs there.
    assert_says(&new.text(&["restore", "shell"]), &["skipped", "unverifiable"]);
    assert_says(&new.text(&["restore", "shell", "--assume-stopped"]), &["skipped", "has not stopped"]);
    new.fails(5, &["kill", "a"]);
    new.text(&["close", "b"]);
    crate::witness::finish_all(counters);
    old.text(&["shutdown", "--kill"]);
    assert_eq!(new.json(&["restore", "--app", "ide", "--assume-stopped"])[0]["action"], "started");
    new.text(&["send", "shell", "echo $KEPT-after", "--enter"]);
    assert_eq!(new.wait_for("shell", "this-after")["liveness"], "live");
    assert_says(&new.text(&["read", "shell", "--scrollback"]), &["before\n", "this-after"]);
}

#[test]
fn a_history_that_is_deleted_during_a_save_is_still_in_it() {
    let (old, new) = (Sandbox::with_config("undo_window = \"1ms\"\nreap_grace = \"1ms\""), Sandbox::new());
    let names = ["a", "b", "c"];
    for name in names.iter() {
        drop(old.script(name, "head -c 1000000 /dev/urandom | base64"));
    }
    let printed = names.map(|name| old.text(&["output", name, "--follow"]));
    let (control, path) = (old.control_pid(), old.home.join("saved"));
    old.fault("backup-begun", "hang");
    let mut saving = old.command(&["backup", "saved"]).stdout(Stdio::null()).spawn().unwrap();
    assert_reached(&old, "backup-begun");
    let mut socket = UnixStream::connect(old.dir.join("control.sock")).unwrap();
    for name in names {
        writeln!(socket, "{}", json!({"id": name, "method": "session.close", "params": {"session": name}})).unwrap();
    }
    until("it is saved", || old.signal(control, libc::SIGCONT) && path.exists());
    assert!(saving.wait().unwrap().success());
    until("the histories go afterwards", || names_in(&old.dir.join("history")).is_empty());
    new.text(&["backup", "--load", path.to_str().unwrap()]);
    assert!(names.map(|name| new.text(&["output", name])) == printed);
}

#[test]
fn a_lost_session_is_unverifiable_elsewhere_and_deadlines_start_again() {
    let (old, new) = (Sandbox::with_config("undo_window = \"10m\""), Sandbox::with_config("undo_window = \"10h\""));
    old.json(&["new", "lost", "--", "sh"]);
    old.script("closed", "exit 3");
    old.wait_for_exit("closed");
    old.text(&["close", "closed"]);
    old.kill_all_daemons();
    assert_eq!(old.json(&["show", "lost"])["lost"], true);
    new.text(&["backup", "--load", &save(&old)]);
    assert_says(&new.fails(5, &["open", "lost"]), &["another installation", old.dir.to_str().unwrap()]);
    assert!(new.json(&["show", "closed"])["reap_in_ms"].as_u64() > Some(9 * 3_600_000));
    assert_eq!(new.json(&["undo", "closed"])["exit"]["code"], 3);
}

#[test]
fn a_crash_at_any_step_of_saving_gives_one_whole_file() {
    let old = Sandbox::new();
    populate(&old, 100);
    for step in SAVING {
        old.fault(step, "crash");
        let (path, new) = (save(&old), Sandbox::new());
        assert_reached(&old, step);
        assert_eq!(names_in(&old.home), ["saved.tar.gz"]);
        new.text(&["backup", "--load", &path]);
        assert_same(&old, &new);
        fs::remove_file(path).unwrap();
    }
}

/// Kills the command and control while that stands at a step, so that nobody repeats the request.
fn abandon_at(sandbox: &Sandbox, step: &str, args: &[&str]) {
    sandbox.text(&["ls"]);
    let control = sandbox.control_pid();
    sandbox.fault(step, "hang");
    let mut command = sandbox.command(args).spawn().unwrap();
    assert_reached(sandbox, step);
    command.kill().and_then(|()| command.wait()).unwrap();
    sandbox.kill(control);
}

#[test]
fn a_save_that_is_abandoned_leaves_the_file_that_was_there() {
    let old = Sandbox::new();
    populate(&old, 100);
    let path = save(&old);
    let before = fs::read(&path).unwrap();
    old.text(&["label", "over", "later=1"]);
    for step in &SAVING[..2] {
        abandon_at(&old, step, &["backup", "--force", &path]);
        assert!(fs::read(&path).unwrap() == before, "{step}");
    }
    old.text(&["backup", "--force", &path]);
    assert!(fs::read(&path).unwrap() != before);
    assert_eq!(names_in(&old.home), ["saved.tar.gz"]);
}

#[test]
fn a_crash_at_any_step_of_loading_loads_all_once_or_else_nothing() {
    let old = Sandbox::new();
    populate(&old, 100);
    let path = save(&old);
    for step in LOADING {
        let new = Sandbox::new();
        if LOADING[..2].contains(step) {
            abandon_at(&new, step, &["backup", "--load", &path]);
            new.text(&["ls"]);
            until("its files are removed", || names_in(&new.dir.join("scratch")).is_empty());
            assert_empty(&new);
        }
        new.text(&["ls"]);
        new.fault(step, "crash");
        assert_eq!(new.json(&["backup", "--load", &path])["sessions"], 2);
        assert_reached(&new, step);
        assert_same(&old, &new);
        assert_eq!(new.events().iter().filter(|event| event["type"] == "backup-loaded").count(), 1);
    }
}

#[test]
fn a_full_disk_fails_a_save_or_a_load_and_changes_nothing() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    populate(&old, 3_000_000);
    let path = save(&old);
    let before = fs::read(&path).unwrap();
    new.text(&["ls"]);
    for (sandbox, flag) in [(&old, "--force"), (&new, "--load")] {
        limit_files(sandbox.control_pid(), Some(900 << 10));
        assert_says(&sandbox.fails(1, &["backup", flag, &path]), &["File too large", "Nothing was changed"]);
        limit_files(sandbox.control_pid(), None);
    }
    assert!(fs::read(&path).unwrap() == before && names_in(&old.home) == ["saved.tar.gz"]);
    assert_empty(&new);
    new.text(&["backup", "--load", &path]);
    assert_same(&old, &new);
}

#[test]
fn neither_a_file_nor_a_session_that_is_there_is_replaced() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    populate(&old, 100);
    let path = save(&old);
    let (before, counter) = (fs::read(&path).unwrap(), Counter::start(&new, "busy"));
    assert_says(&new.fails(4, &["backup", &path]), &["it exists", "--force", "--load"]);
    assert_says(&new.fails(4, &["backup", "--load", &path]), &["not empty", "Nothing was changed"]);
    assert_says(&new.fails(2, &["backup", "--force", "."]), &["not a file"]);
    assert_says(&new.fails(2, &["backup", "-"]), &["the name of a file"]);
    assert_says(&new.fails(1, &["backup", "missing/file"]), &["No such file"]);
    assert!(fs::read(&path).unwrap() == before && new.sessions().len() == 1);
    counter.finish();
}

#[test]
fn an_older_backup_is_migrated_and_a_newer_one_loads_if_its_format_allows() {
    let [first, second, third, fourth] = [(); 4].map(|()| Sandbox::new());
    populate(&first, 100);
    let (path, labels) = (save(&first), |sandbox: &Sandbox| sandbox.json(&["show", "over"])["labels"].take());
    Build::with_migrations(&second, 1).json(&["backup", "--load", &path]);
    Build::with_migrations(&third, 2).json(&["backup", "--load", &path]);
    assert_eq!([&second, &third].map(labels), [json!({"old": "1", "new": "1"}), json!({"new": "1"})]);
    assert_says(&fourth.fails(1, &["backup", "--load", &save(&third)]), &["newer ptykeep", "store format"]);
    fourth.text(&["backup", "--load", &save(&second)]);
    assert_same(&second, &fourth);
}
