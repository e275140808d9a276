//! What a later release has written is refused by name, and is neither replaced nor deleted as if it were damaged.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ptykeep_shared::ring::Ring;
use ptykeep_shared::version::Range;
use serde_json::json;

use crate::build::{Build, HOST, write_script};
use crate::daemons::{assert_says, files_under, names_in};
use crate::store::edit;
use crate::support::{Sandbox, until};
use crate::witness::Counter;

fn contents(sandbox: &Sandbox) -> Vec<(Vec<u8>, PathBuf)> {
    files_under(&sandbox.dir.join("history")).into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect()
}

/// Stops control, and gives the files of history with this ending the version 9.
fn make_newer(sandbox: &Sandbox, ending: &str) -> Vec<(Vec<u8>, PathBuf)> {
    let files =
        || contents(sandbox).into_iter().map(|(_, file)| file).filter(|it| it.to_str().unwrap().ends_with(ending));
    until("the file is written", || files().count() > 0);
    sandbox.text(&["control", "stop"]);
    files().for_each(|file| edit(&file, |bytes| bytes[4..8].copy_from_slice(&[9, 0, !9, !0])));
    contents(sandbox)
}

/// The ring of a sandbox's only session.
fn ring_file(sandbox: &Sandbox) -> File {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", sandbox.host_pid())).unwrap().flatten();
    let is_ring = |path: &PathBuf| path.read_link().is_ok_and(|it| it.to_string_lossy().contains("ptykeep-ring"));
    File::options().read(true).write(true).open(descriptors.map(|it| it.path()).find(is_ring).unwrap()).unwrap()
}

#[test]
fn a_newer_journal_or_checkpoint_outlasts_its_session() {
    for (ending, format) in [(".blocks", "journal format 9"), ("screen", "checkpoint format 9")] {
        let sandbox = Sandbox::with_config("undo_window = \"1ms\"\nreap_grace = \"1ms\"");
        sandbox.script("over", "seq 100");
        sandbox.wait_for_exit("over");
        let before = make_newer(&sandbox, ending);
        for command in ["output", "read"] {
            assert_says(&sandbox.fails(1, &[command, "over"]), &["newer ptykeep", format, ending]);
        }
        sandbox.text(&["close", "over"]);
        until("the record is deleted", || sandbox.sessions().is_empty());
        sandbox.text(&["control", "restart"]);
        assert!(contents(&sandbox) == before, "{format}");
    }
}

#[test]
fn a_session_with_a_newer_history_runs_on_and_its_ring_keeps_the_output() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    sandbox.wait_for("busy", "400");
    let before = make_newer(&sandbox, ".blocks");
    counter.assert_running();
    until("status warns", || sandbox.warnings().contains("journal format 9"));
    assert!(contents(&sandbox) == before);
    sandbox.text(&["control", "stop"]);
    for (_, file) in before.iter().filter(|(bytes, _)| bytes.starts_with(b"ptyb")) {
        edit(file, |bytes| bytes[4..8].copy_from_slice(&[1, 0, !1, !0]));
    }
    counter.finish();
}

#[test]
fn a_newer_note_is_not_replaced_and_its_session_is_kept() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    let (ring, note) = (Ring::open(ring_file(&sandbox).into()).unwrap(), br#"{"format": 9, "all": "else"}"#);
    sandbox.text(&["control", "stop"]);
    ring.set_note(note);
    sandbox.text(&["label", "busy", "a=b"]);
    assert_says(&sandbox.warnings(), &["newer ptykeep", "note format 9"]);
    sandbox.text(&["control", "stop"]);
    fs::remove_dir_all(sandbox.dir.join("store")).unwrap();
    fs::remove_file(sandbox.dir.join("store.backup")).unwrap();
    sandbox.text(&["rename", "recovered", "busy"]);
    assert_eq!(ring.note().unwrap(), note);
    assert_eq!(sandbox.json(&["show", "busy"])["pid"], counter.session["pid"]);
    counter.end();
}

#[test]
fn a_newer_ring_is_not_read_and_its_session_is_unverifiable() {
    let sandbox = Sandbox::new();
    let (counter, mut version) = (Counter::start(&sandbox, "busy"), [0; 4]);
    let ring = ring_file(&sandbox);
    sandbox.text(&["control", "stop"]);
    ring.read_exact_at(&mut version, 8).and_then(|()| ring.write_all_at(&9u32.to_ne_bytes(), 8)).unwrap();
    assert_eq!(sandbox.json(&["show", "busy"])["liveness"], "unverifiable");
    assert_says(&sandbox.warnings(), &["newer ptykeep", "ring format 9"]);
    sandbox.text(&["control", "stop"]);
    ring.write_all_at(&version, 8).unwrap();
    counter.finish();
}

#[test]
fn an_upgrade_to_or_from_a_host_with_newer_rings_is_refused_before_anything_stops() {
    let sandbox = Sandbox::new();
    let (counter, newer, pids) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox), sandbox.pids());
    // Either control could not read the new host's rings, or that host could not read those that there are.
    for ring in [9, 0] {
        let probe = json!({"version": "77.0.0", "protocol": Range::HOST, "ring": ring});
        write_script(&newer.folder.join(HOST), &format!("echo '{probe}'"));
        assert_says(&newer.fails(4, &["upgrade"]), &["77.0.0", &format!("format {ring}"), "Nothing was changed"]);
    }
    assert_eq!(sandbox.pids(), pids);
    counter.finish();
}

#[test]
fn a_newer_backup_of_the_store_is_not_replaced() {
    let sandbox = Sandbox::new();
    sandbox.text(&["ls"]);
    sandbox.text(&["control", "stop"]);
    let (path, newer) = (sandbox.dir.join("store.backup"), "{\"format\": 9}\nelse");
    fs::write(&path, newer).unwrap();
    assert_says(&sandbox.fails(1, &["ls"]), &["store.backup", "newer ptykeep", "store format 9"]);
    assert_eq!(fs::read_to_string(path).unwrap(), newer);
    assert!(!names_in(&sandbox.dir).iter().any(|name| name.contains("damaged")));
}
