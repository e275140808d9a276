//! What is kept of a program's output.

use std::fs;

use ptykeep_api::limits;
use serde_json::json;

use crate::rig::{Rig, USUAL, capped, noise, text};
use crate::support::{is_running, pid_of, until};

/// The oldest offset that is kept.
fn start(rig: &mut Rig<'_>, name: &str) -> usize {
    rig.control.ok("session.output", json!({"session": name}))["offset"].as_u64().unwrap() as usize
}

fn zeros(count: usize) -> String {
    format!("head -c {count} /dev/zero")
}

#[test]
pub fn a_journal() {
    capped(USUAL, |rig| {
        let most = limits::HISTORY_SIZE.most;
        // Its frames' headers count too.
        rig.sandbox.script("long", &format!("{}; read -r line; {}", noise(most / 100 * 97), noise(most / 100 * 4)));
        until("it has printed", || rig.sandbox.json(&["show", "long"])["offset"] == most / 100 * 97);
        rig.sandbox.text(&["wait", "long", "--idle", "2500ms"]);
        assert_eq!(start(rig, "long"), 0);
        rig.sandbox.text(&["send", "long", "--enter"]);
        rig.sandbox.wait_for_exit("long");
        until("the oldest output goes", || start(rig, "long") > 0);
        assert!(start(rig, "long") < most / 4);
        assert!(rig.sandbox.fails(1, &["output", "long", "--since", "0"]).contains("gap"));
    });
}

#[test]
pub fn a_ring_while_control_is_away() {
    capped(USUAL, |rig| {
        // The host keeps up to 16 KiB of it free to read into, and the terminal itself holds a little.
        let sizes = [("below", limits::RING_SIZE.most - (32 << 10)), ("past", limits::RING_SIZE.most + (256 << 10))];
        let wait = "until [ -e go ]; do sleep 0.05; done";
        let pids = sizes.map(|(name, size)| pid_of(&rig.sandbox.script(name, &format!("{wait}; {}", zeros(size)))));
        rig.without_control(|rig| {
            fs::write(rig.sandbox.home.join("go"), "").unwrap();
            until("both have printed it all", || !pids.into_iter().any(is_running));
            rig.type_into_bystander();
        });
        assert_eq!(rig.sandbox.text(&["output", "below", "--since", "0"]).len(), sizes[0].1);
        assert!(rig.sandbox.fails(1, &["output", "past", "--since", "0"]).contains("gap"));
    });
}

#[test]
pub fn scrollback() {
    capped(USUAL, |rig| {
        // The screen has 23 lines and the cursor.
        let most = limits::SCROLLBACK_LINES.most + 23;
        for (count, first) in [(most, "1"), (most + 1, "2")] {
            rig.finished(first, &format!("seq {count}"));
            assert_eq!(rig.sandbox.text(&["read", first, "--scrollback"]).lines().next(), Some(first));
        }
    });
}

#[test]
pub fn a_title_a_notification_and_any_escape_sequence() {
    capped(USUAL, |rig| {
        let osc =
            |number: u8, length: usize| rig.finished("osc", &format!(r"printf '\033]{number};{}\a'", text(length)));
        let (title, whole) = (limits::TITLE.most, limits::ESCAPE_SEQUENCE.most - 5);
        for (length, kept) in [(title, title), (title + 1, title), (whole, title), (whole + 1, 0)] {
            assert_eq!(osc(2, length)["title"], text(kept), "{length}");
        }
        for length in [limits::NOTIFICATION.most, limits::NOTIFICATION.most + 1] {
            let id = osc(9, length)["id"].take();
            let events = rig.sandbox.events();
            let event = events.iter().find(|event| event["type"] == "attention" && event["session"] == id).unwrap();
            assert_eq!(event["body"], text(limits::NOTIFICATION.most));
        }
    });
}

#[test]
pub fn status_reports() {
    capped(USUAL, |rig| {
        let state = |pairs: String| rig.finished("osc", &format!(r"printf '\033]7501;{pairs}\a'"))["activity"].take();
        let padding = limits::STATUS_REPORT.most - "e]7501;state=done:x=a".len();
        assert_eq!(state(format!("state=done:x={}", text(padding)))["state"], "done");
        assert_eq!(state(format!("state=done:x={}", text(padding + 1)))["state"], "unknown");
        // The record that goes is one that says least. Here it is the first, and the only one with progress.
        for (records, progress) in [(limits::STATUS_RECORDS.most, Some(1)), (limits::STATUS_RECORDS.most + 1, None)] {
            let more = (1..records).map(|number| format!(r"\a\033]7501;state=done:id=b/{number}"));
            let pairs = format!(r"state=done:id=a:progress=1{}\a\033]7501;state=clear:id=b", String::from_iter(more));
            assert_eq!(state(pairs)["progress"].as_u64(), progress);
        }
    });
}

#[test]
fn plain_output_says_so_when_nothing_is_kept() {
    capped(USUAL, |rig| {
        let session = rig.finished("lost", "echo words");
        rig.finished("silent", "true");
        let folder = rig.sandbox.dir.join("history").join(session["incarnation"].as_str().unwrap());
        until("its ring is let go", || folder.join(ptykeep_migration::checkpoint::NAME).exists());
        rig.without_control(|_| fs::remove_dir_all(folder).unwrap());
        assert!(rig.sandbox.fails(1, &["output", "lost"]).contains("gap: the 7 bytes from offset 0 to 7"));
        assert_eq!(rig.sandbox.text(&["output", "silent"]), "");
    });
}

#[test]
pub fn output_as_text() {
    let sandbox = crate::support::Sandbox::with_config("history_size = '64MiB'");
    let most = limits::TEXT_SIZE.most;
    for (size, omitted) in [(most, 0), (most + 10, 10)] {
        let ran = sandbox.json(&["run", "a", &format!("head -c {} /dev/zero; printf end", size - 3)]);
        assert_eq!((&ran["output"], &ran["omitted"]), (&"end".into(), &omitted.into()));
    }
}
