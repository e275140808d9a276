//! A torn journal or checkpoint costs at most what was torn, and never gives wrong output.

use std::path::PathBuf;

use ptykeep_drill::rig::Random;
use serde_json::Value;

use crate::daemons::{assert_reached, assert_says, files_under, names_in};
use crate::store::edit;
use crate::support::{Sandbox, until};
use crate::witness::{Counter, numbered_lines};

fn history(sandbox: &Sandbox, ending: &str) -> Vec<PathBuf> {
    let mut files = files_under(&sandbox.dir.join("history"));
    files.retain(|file| file.to_str().unwrap().ends_with(ending));
    files
}

/// The bytes that `output` gives are those printed at their offsets. Gives how many there are, and its status.
#[track_caller]
fn check_output(sandbox: &Sandbox, name: &str, printed: &str) -> (usize, Option<i32>) {
    let output = sandbox.run(&["output", name, "--since", "0", "--json"]);
    let mut count = 0;
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        let piece: ptykeep_client::api::Output = serde_json::from_str(line).unwrap();
        assert!(printed.as_bytes()[piece.offset.0 as usize..].starts_with(&piece.bytes.0), "at {}", piece.offset);
        count += piece.bytes.0.len();
    }
    if count < printed.len() {
        assert_says(&String::from_utf8_lossy(&output.stderr), &["gap"]);
    }
    (count, output.status.code())
}

fn ended(sandbox: &Sandbox) -> Value {
    sandbox.script("ended", r"printf '\033]2;the title\a'; seq 20000; exit 7");
    sandbox.wait_for_exit("ended")
}

#[test]
fn a_torn_journal_gives_a_reported_gap_and_keeps_the_screen() {
    let sandbox = Sandbox::with_config("history_size = \"256KiB\"");
    let (session, printed) = (ended(&sandbox), format!("\x1b]2;the title\x07{}", numbered_lines(20_000)));
    assert_eq!(check_output(&sandbox, "ended", &printed), (printed.len(), Some(0)));
    let screen = sandbox.text(&["read", "ended"]);
    for seed in 0..12 {
        sandbox.text(&["control", "stop"]);
        let (mut random, segments) = (Random(seed), history(&sandbox, ".blocks"));
        let segment = &segments[seed as usize % segments.len()];
        let sound = std::fs::read(segment).unwrap();
        let at = random.index(sound.len());
        edit(segment, |bytes| if seed % 3 == 0 { bytes[at] ^= 0x40 } else { bytes.truncate(at) });
        let (count, status) = check_output(&sandbox, "ended", &printed);
        assert!(count < printed.len() && count > printed.len() / 4 && status == Some(1), "seed {seed}: {count}");
        assert_eq!(sandbox.text(&["read", "ended"]), screen);
        assert_eq!(sandbox.json(&["show", "ended"])["offset"], session["offset"]);
        std::fs::write(segment, sound).unwrap();
    }
}

#[test]
fn a_torn_checkpoint_is_made_again_from_the_journal() {
    let sandbox = Sandbox::new();
    ended(&sandbox);
    let state =
        || (sandbox.text(&["read", "ended", "--scrollback"]), sandbox.json(&["show", "ended"])["title"].clone());
    let (before, checkpoint) = (state(), history(&sandbox, "screen").remove(0));
    let sound = std::fs::read(&checkpoint).unwrap();
    let title = sound.windows(9).position(|bytes| bytes == b"the title").unwrap();
    for (seed, at) in [0, 5, title, sound.len() / 2, sound.len() - 1].into_iter().flat_map(|at| [(0, at), (1, at)]) {
        sandbox.text(&["control", "stop"]);
        std::fs::write(&checkpoint, &sound).unwrap();
        edit(&checkpoint, |bytes| if seed == 0 { bytes.truncate(at) } else { bytes[at] ^= 1 });
        assert!(state() == before, "damage {seed} at {at}");
    }
}

#[test]
fn a_live_session_goes_on_after_its_history_is_torn() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    sandbox.wait_for("busy", "1000");
    sandbox.text(&["control", "stop"]);
    for file in history(&sandbox, "").iter() {
        edit(file, |bytes| bytes.truncate(bytes.len() - 7));
    }
    counter.assert_running();
    let (session, printed) = counter.end();
    let (count, status) = check_output(&sandbox, "busy", &printed);
    assert_eq!(status, Some((count < printed.len()).into()));
    assert_eq!(session["last_line"], printed.lines().last().unwrap());
}

#[test]
fn what_a_crash_leaves_of_a_deleted_session_goes_at_the_next_start() {
    let sandbox = Sandbox::with_config("undo_window = \"1ms\"\nreap_grace = \"1ms\"");
    let (counter, kept) = (Counter::start(&sandbox, "busy"), ended(&sandbox));
    let mut new = sandbox.command(&["new", "deleted", "--", "echo", "words"]);
    assert!(new.env("SSH_AUTH_SOCK", sandbox.home.join("agent")).output().unwrap().status.success());
    sandbox.wait_for_exit("deleted");
    let names = |folder: &str| names_in(&sandbox.dir.join(folder));
    until("all three have a history", || names("history").len() == 3);
    assert_eq!(names("ssh").len(), 1);
    sandbox.fault("history-before-delete", "crash");
    sandbox.text(&["close", "deleted"]);
    assert_reached(&sandbox, "history-before-delete");
    until("its files are gone", || [names("history").len(), names("scratch").len(), names("ssh").len()] == [2, 0, 0]);
    assert_eq!(Some(sandbox.text(&["output", "ended"]).len() as u64), kept["offset"].as_u64());
    counter.finish();
}

#[test]
fn a_history_without_a_record_stays_as_long_as_a_damaged_store_does() {
    let sandbox = Sandbox::new();
    ended(&sandbox);
    sandbox.text(&["shutdown"]);
    for file in [sandbox.store().join("db/db"), sandbox.dir.join("store.backup")] {
        edit(&file, Vec::clear);
    }
    assert!(sandbox.sessions().is_empty());
    sandbox.text(&["control", "restart"]);
    assert_eq!(history(&sandbox, ".blocks").len(), 1);
    let aside = names_in(&sandbox.dir).into_iter().find(|name| name.starts_with("store.damaged-")).unwrap();
    std::fs::remove_dir_all(sandbox.dir.join(aside)).unwrap();
    sandbox.text(&["control", "restart"]);
    assert_eq!(history(&sandbox, "").len(), 0);
}
