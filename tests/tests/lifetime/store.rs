//! Whatever happens to the store, live sessions go on, the damaged files are kept, and nothing is ended.

use std::fs;
use std::path::{Path, PathBuf};

use ptykeep_drill::rig::Random;
use serde_json::Value;

use crate::daemons::{assert_says, assert_tidy, files_under, names_in};
use crate::support::Sandbox;
use crate::witness::Counter;

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn set_aside(sandbox: &Sandbox) -> Vec<PathBuf> {
    let names = names_in(&sandbox.dir).into_iter().filter(|name| name.starts_with("store.damaged-"));
    names.map(|name| sandbox.dir.join(name)).collect()
}

/// What must outlast any damage.
fn records(sandbox: &Sandbox) -> Vec<Vec<Value>> {
    let kept = ["name", "id", "incarnation", "liveness", "pid", "exit", "labels", "workspace", "closed", "reap_in_ms"];
    sandbox.sessions().iter().map(|session| kept.map(|field| session[field].clone()).into()).collect()
}

fn last_seq(sandbox: &Sandbox) -> u64 {
    sandbox.events().last().unwrap()["seq"].as_u64().unwrap()
}

/// Two live sessions and one that has exited.
fn populate(sandbox: &Sandbox) -> Counter<'_> {
    sandbox.script("over", "exit 3");
    sandbox.wait_for_exit("over");
    sandbox.json(&["new", "idle", "--label", "a=b", "--workspace", "w", "--", "cat"]);
    Counter::start(sandbox, "busy")
}

#[test]
fn a_store_that_is_empty_truncated_or_gone_is_set_aside_and_rebuilt() {
    let sandbox = Sandbox::new();
    let (counter, host) = (populate(&sandbox), sandbox.host_pid());
    let before = records(&sandbox);
    let damages: [fn(&Path); 5] = [
        |store| files_under(store).iter().for_each(|file| edit(file, Vec::clear)),
        |store| files_under(store).iter().for_each(|file| edit(file, |bytes| bytes.truncate(bytes.len() / 2))),
        |store| files_under(store).iter().for_each(|file| edit(file, |bytes| bytes.fill(0xa5))),
        |store| edit(&store.join("db/db"), |bytes| bytes.truncate(100)),
        |store| fs::remove_dir_all(store.join("db")).unwrap(),
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let seq = last_seq(&sandbox);
        sandbox.text(&["control", "stop"]);
        damage(&sandbox.store());
        let first = sandbox.run(&["ls"]);
        assert!(first.status.success(), "{index}: {first:?}");
        assert_says(&String::from_utf8_lossy(&first.stderr), &["the store was damaged", "kept as"]);
        assert_says(&sandbox.warnings(), &["the store was damaged"]);
        assert_eq!((records(&sandbox), set_aside(&sandbox).len()), (before.clone(), index + 1));
        let recovery = sandbox.events().into_iter().rfind(|event| event["type"] == "store-recovered").unwrap();
        assert!(recovery["seq"].as_u64().unwrap() > seq, "no seq may be used twice");
    }
    sandbox.text(&["control", "restart"]);
    assert_eq!((sandbox.warnings(), sandbox.host_pid()), ("[]".to_owned(), host));
    counter.finish();
}

#[test]
fn a_garbled_store_never_changes_a_record() {
    let sandbox = Sandbox::new();
    let counter = populate(&sandbox);
    let (before, seeds) = (records(&sandbox), std::env::var("PTYKEEP_TEST_SEEDS").map_or(60, |n| n.parse().unwrap()));
    for seed in 0..seeds {
        sandbox.text(&["control", "stop"]);
        let mut random = Random(seed);
        let mut files = files_under(&sandbox.store().join("db"));
        files.retain(|file| file.metadata().unwrap().len() > 0);
        // Most of the data is in one of them.
        files.extend(vec![sandbox.store().join("db/db"); files.len()]);
        edit(&files[random.index(files.len())], |bytes| {
            let used = bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0) + 1;
            let at = random.index(used);
            match seed % 4 {
                0 => bytes[at] ^= 1 << random.index(8),
                1 => bytes[at..used].iter_mut().take(64).for_each(|byte| *byte = random.index(256) as u8),
                2 => (0..30).for_each(|_| bytes[random.index(used)] = 0xff),
                _ => bytes.truncate(at),
            }
        });
        assert_eq!(records(&sandbox), before, "seed {seed}");
    }
    assert!(set_aside(&sandbox).len() as u64 > seeds / 2, "most of the damage must have mattered");
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn without_store_and_backup_live_sessions_are_adopted_from_their_hosts() {
    let sandbox = Sandbox::new();
    let (counter, host) = (populate(&sandbox), sandbox.host_pid());
    sandbox.text(&["label", "idle", "set=later"]);
    let live = records(&sandbox).split_off(1);
    sandbox.text(&["control", "stop"]);
    fs::remove_dir_all(sandbox.dir.join("store")).unwrap();
    fs::write(sandbox.dir.join("store.backup"), "garbled").unwrap();
    assert_eq!((records(&sandbox), sandbox.host_pid()), (live, host));
    assert_says(&sandbox.warnings(), &["the store was damaged"]);
    counter.finish();
}

#[test]
fn a_backup_that_is_older_than_the_sessions_neither_loses_nor_revives_one() {
    let sandbox = Sandbox::new();
    sandbox.script("ended-since", "read line");
    sandbox.json(&["new", "idle", "--", "cat"]);
    sandbox.text(&["control", "stop"]);
    let backup = fs::read(sandbox.dir.join("store.backup")).unwrap();
    sandbox.text(&["send", "ended-since", "--enter"]);
    sandbox.wait_for_exit("ended-since");
    let counter = Counter::start(&sandbox, "made-since");
    sandbox.text(&["control", "stop"]);
    fs::write(sandbox.dir.join("store.backup"), backup).unwrap();
    edit(&sandbox.store().join("db/db"), Vec::clear);
    let sessions = sandbox.sessions();
    assert_eq!(sessions.iter().map(|session| &session["liveness"]).collect::<Vec<_>>(), ["exited", "live", "live"]);
    counter.finish();
}

#[test]
fn damage_right_after_a_kill_loses_no_change_that_was_acknowledged() {
    let sandbox = Sandbox::new();
    sandbox.text(&["ls"]);
    sandbox.text(&["control", "restart"]);
    let backup = fs::read(sandbox.dir.join("store.backup")).unwrap();
    // It keeps the backup from being replaced.
    fs::remove_file(sandbox.dir.join("store.backup")).unwrap();
    fs::create_dir_all(sandbox.dir.join("store.backup/in-the-way")).unwrap();
    sandbox.script("ended", "exit 3");
    sandbox.wait_for_exit("ended");
    // The copy of the events lacks some, as after a rollback.
    edit(&sandbox.store().join("events"), |bytes| bytes.truncate(bytes.len() / 2));
    sandbox.script("later", "read line");
    sandbox.text(&["label", "ended", "k=v"]);
    let events = sandbox.events();
    sandbox.kill_all_daemons();
    fs::remove_dir_all(sandbox.dir.join("store.backup")).unwrap();
    fs::write(sandbox.dir.join("store.backup"), backup).unwrap();
    edit(&sandbox.store().join("db/db"), Vec::clear);
    let session = sandbox.show("ended");
    assert!(session["exit"]["code"] == 3 && session["labels"]["k"] == "v", "{session}");
    assert!(sandbox.events().starts_with(&events), "{events:?} became {:?}", sandbox.events());
    assert!(sandbox.warnings().contains("damaged"));
}

#[test]
fn after_damage_a_silent_host_may_hold_any_name() {
    let sandbox = Sandbox::new();
    let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
    sandbox.text(&["control", "stop"]);
    sandbox.stop(host);
    fs::remove_dir_all(sandbox.dir.join("store")).unwrap();
    fs::remove_file(sandbox.dir.join("store.backup")).unwrap();
    sandbox.fails(5, &["open", "busy"]);
    sandbox.signal(host, libc::SIGCONT);
    sandbox.settled();
    counter.finish();
}

#[test]
fn a_store_that_is_deleted_under_control_is_written_again() {
    let sandbox = Sandbox::new();
    let counter = populate(&sandbox);
    fs::rename(sandbox.dir.join("store"), sandbox.root().join("moved")).unwrap();
    sandbox.text(&["label", "over", "set=afterwards"]);
    sandbox.await_backup("afterwards");
    let before = records(&sandbox);
    sandbox.kill(sandbox.control_pid());
    assert_eq!((records(&sandbox), sandbox.warnings()), (before, "[]".to_owned()));
    counter.finish();
}

#[test]
fn an_upgrade_recovers_a_damaged_store_too() {
    let sandbox = Sandbox::new();
    let counter = populate(&sandbox);
    let before = records(&sandbox);
    sandbox.text(&["control", "stop"]);
    edit(&sandbox.store().join("db/db"), Vec::clear);
    let upgrade = sandbox.run(&["upgrade"]);
    assert!(upgrade.status.success(), "{upgrade:?}");
    assert_says(&String::from_utf8_lossy(&upgrade.stderr), &["the store was damaged"]);
    assert_eq!((records(&sandbox), set_aside(&sandbox).len()), (before, 1));
    counter.finish();
}

#[test]
fn a_newer_store_is_refused_by_name_and_left_untouched() {
    let sandbox = Sandbox::new();
    let counter = populate(&sandbox);
    sandbox.json(&["upgrade"]);
    sandbox.text(&["control", "stop"]);
    let stamp = sandbox.store().join("stamp");
    let sound = fs::read(&stamp).unwrap();
    fs::write(&stamp, r#"{"format": 999}"#).unwrap();
    let contents = || files_under(&sandbox.dir.join("store")).into_iter().map(|file| (fs::read(&file).unwrap(), file));
    let before: Vec<_> = contents().collect();
    assert_says(&sandbox.fails(1, &["ls"]), &["newer ptykeep", "format 999", sandbox.store().to_str().unwrap()]);
    assert_says(&sandbox.warnings(), &["format 999"]);
    for command in [&["upgrade"][..], &["upgrade", "--rollback"]] {
        assert_says(&sandbox.fails(4, command), &["format 999"]);
    }
    assert!(contents().eq(before) && set_aside(&sandbox).is_empty());
    fs::write(stamp, sound).unwrap();
    counter.finish();
}
