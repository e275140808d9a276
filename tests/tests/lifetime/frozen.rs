//! What earlier releases wrote, in tests/fixtures, opens whole in this one.

use std::fmt::Debug;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ptykeep_migration::migrations::Format;
use ptykeep_migration::record::{
    AppRecord, HostRecord, PendingRecord, Receipt, Record, SendRecord, SessionRecord, WorkspaceRecord,
};
use ptykeep_migration::store::Contents;
use ptykeep_migration::{backup, checkpoint, journal, note};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::{self, Launch, Ring};
use serde_json::{Value, json};

use crate::bad_backup::members_of;
use crate::daemons::{files_under, names_in};
use crate::support::Sandbox;

/// What depends on a running process, on the clock, or on where the records are now.
const PASSING: [&str; 10] =
    ["liveness", "reason", "owner", "pid", "orphan_pid", "foreground", "lost", "reap_in_ms", "retention", "held"];

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn fixtures() -> Vec<PathBuf> {
    let names = names_in(&folder()).into_iter().filter(|name| name.starts_with("format-"));
    let fixtures: Vec<PathBuf> = names.map(|name| folder().join(name)).collect();
    assert!(fixtures.contains(&folder().join("format-1")));
    fixtures
}

fn unpacked(fixture: &Path) -> Sandbox {
    let (sandbox, file) = (Sandbox::new(), File::open(fixture.join("state.tar.gz")).unwrap());
    tar::Archive::new(flate2::read::GzDecoder::new(file)).unpack(&sandbox.dir).unwrap();
    sandbox
}

/// Each command's arguments, and the values that it printed then.
fn printed(fixture: &Path) -> Vec<(Vec<String>, Vec<Value>)> {
    let command = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        serde_json::from_value(json!([line["args"], line["printed"]])).unwrap()
    };
    fs::read_to_string(fixture.join("printed.jsonl")).unwrap().lines().map(command).collect()
}

/// A later release may print more fields.
pub fn says_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(name, then)| PASSING.contains(&name.as_str()) || says_all_of(&now[name], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| says_all_of(now, then))
        }
        _ => now == then,
    }
}

fn assert_prints_the_same(sandbox: &Sandbox, fixture: &Path, is_loaded: bool) {
    for (args, mut then) in printed(fixture) {
        let args: Vec<&str> = ["--json"].into_iter().chain(args.iter().map(String::as_str)).collect();
        let mut now: Vec<Value> = sandbox.text(&args).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        if args[1] == "events" {
            // An installation's first event is its own.
            (now, then) = (now[1..then.len()].into(), then[1..].into());
        } else if is_loaded && args[2] == "lost" {
            for it in then.iter_mut() {
                drop(it.as_object_mut().unwrap().remove("exit"));
            }
        }
        let (now, then) = (json!(now), json!(then));
        assert!(says_all_of(&now, &then), "{fixture:?} {args:?}:\n{now}\nwas\n{then}");
    }
    assert!(!sandbox.warnings().contains("damaged"), "{}", sandbox.warnings());
    assert!(!fs::read_to_string(sandbox.dir.join("control.log")).unwrap().contains("damaged"));
}

#[test]
fn each_frozen_store_opens_with_its_journals_and_checkpoints() {
    for fixture in fixtures() {
        let sandbox = unpacked(&fixture);
        assert_prints_the_same(&sandbox, &fixture, false);
        assert!(sandbox.sessions().iter().any(|session| session["name"] == "starting"));
    }
}

#[test]
fn each_frozen_backup_loads() {
    for fixture in fixtures() {
        let (sandbox, path) = (Sandbox::new(), fixture.join("backup.tar.gz"));
        assert_eq!(sandbox.json(&["backup", "--load", path.to_str().unwrap()])["warnings"], json!([]));
        assert_prints_the_same(&sandbox, &fixture, true);
    }
}

/// A field that had been renamed would pass for a later release's, and be kept but not used.
#[track_caller]
fn assert_all_known(record: &impl Debug) {
    let record = format!("{record:?}");
    assert!(record.contains("unknown: {}") && !record.contains("unknown: {\""), "{record}");
}

fn assert_table_known<R: Record + Debug>(contents: &Contents) {
    let rows: Vec<R> = contents.table().unwrap();
    assert!(!rows.is_empty(), "{}", R::TABLE);
    rows.iter().for_each(assert_all_known);
}

#[test]
fn each_field_of_each_frozen_record_is_understood() {
    for fixture in fixtures() {
        let backup = fs::read(unpacked(&fixture).dir.join("store.backup")).unwrap();
        let contents = &Contents::from_backup(&backup).and_then(Contents::migrated).unwrap();
        assert_table_known::<SessionRecord>(contents);
        assert_table_known::<HostRecord>(contents);
        assert_table_known::<WorkspaceRecord>(contents);
        assert_table_known::<AppRecord>(contents);
        assert_table_known::<PendingRecord>(contents);
        assert_table_known::<SendRecord>(contents);
        assert_table_known::<Receipt>(contents);
    }
}

#[test]
#[cfg(target_endian = "little")]
fn each_frozen_ring_opens_with_its_note() {
    for fixture in fixtures() {
        let (sandbox, printed) = (unpacked(&fixture), printed(&fixture));
        let [session, output] =
            ["show", "output"].map(|verb| &printed.iter().find(|(args, _)| *args == [verb, "ring"]).unwrap().1[0]);
        let file = File::options().read(true).write(true).open(sandbox.dir.join("ring")).unwrap();
        let (ring, mut bytes) = (Ring::open(file.into()).unwrap(), Vec::new());
        ring.copy(Offset(0), ring.head().since(Offset(0)), &mut bytes).unwrap();
        assert_eq!(String::from_utf8(bytes).unwrap(), output["bytes"]);
        assert_eq!(json!([ring.incarnation(), ring.leader().pid]), json!([session["incarnation"], session["pid"]]));
        let sizes = [ring.mark_at(Offset(0)).1, ring.state()].map(|mark| (mark.size.cols(), mark.size.rows()));
        assert_eq!((sizes, ring.launch(), ring.status()), ([(80, 24), (100, 30)], Launch::Executing, None));
        // All but the first line is the input, with a line feed added.
        assert_eq!(ring.slots()[0].taken(), ring.head().0 - "ready\r\n\n".len() as u64);
        assert_eq!(ring.journaled(), ring.head());
        let record = note::decode(&ring.note().unwrap()).unwrap();
        assert_eq!(json!([record.id, record.name]), json!([session["id"], "ring"]));
        assert_all_known(&record);
    }
}

#[test]
fn the_versions_that_this_build_writes_are_frozen() {
    let fixture = folder().join(format!("format-{}", Format::current().format));
    assert!(fixture.exists(), "run tests/fixtures/freeze.sh");
    let (sandbox, remedy) =
        (unpacked(&fixture), "a new version needs a new format of the store: see docs/maintainers/releasing.md");
    for file in files_under(&sandbox.dir.join("history")) {
        let tag = if file.ends_with(checkpoint::NAME) { checkpoint::TAG } else { journal::TAG };
        assert!(fs::read(file).unwrap().starts_with(&tag.bytes()), "{remedy}");
    }
    let header = backup::Header::parse(&members_of(fixture.join("backup.tar.gz").to_str().unwrap())[0].2).unwrap();
    assert_eq!((header.backup, header.format), (backup::VERSION, Format::current()), "{remedy}");
    assert_eq!(fs::read(sandbox.dir.join("ring")).unwrap()[8..12], ring::VERSION.to_le_bytes(), "{remedy}");
}
