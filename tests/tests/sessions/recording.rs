//! The journal's compression, and `output --asciicast`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Sandbox, built, until};

/// A character in two writes, a pause that the test ends, a resize, and a byte that is no text.
fn recorded(sandbox: &Sandbox) -> String {
    let script = r"stty -echo; printf 'one \303'; read x; printf '\251 two'; read x; printf ' \377 three'";
    sandbox.json(&["new", "a", "--size", "90x20", "--", "sh", "-c", script]);
    sandbox.wait_for("a", "one");
    sandbox.json(&["wait", "a", "--idle", "300ms"]);
    sandbox.json(&["keys", "a", "Enter"]);
    sandbox.wait_for("a", "two");
    sandbox.json(&["resize", "a", "120x40"]);
    sandbox.text(&["control", "restart"]);
    sandbox.json(&["keys", "a", "Enter"]);
    sandbox.wait_for_exit("a");
    sandbox.text(&["output", "a", "--asciicast"])
}

#[test]
fn a_recording_has_whole_characters_its_pauses_and_its_resizes() {
    let lines =
        Vec::from_iter(recorded(&Sandbox::new()).lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!([&lines[0]["version"], &lines[0]["width"], &lines[0]["height"]], [2, 90, 20]);
    let events = Value::from_iter(lines[1..].iter().map(|event| json!([event[1], event[2]])));
    assert_eq!(events, json!([["o", "one "], ["o", "é two"], ["r", "120x40"], ["o", " \u{fffd} three"]]));
    let times = Vec::from_iter(lines[1..].iter().map(|event| event[0].as_f64().unwrap()));
    assert!(times.is_sorted() && times[1] - times[0] >= 0.25, "{times:?}");
}

#[test]
#[ignore = "needs asciinema, which tests/tools.sh installs"]
fn asciinema_plays_it() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.home.join("a.cast"), recorded(&sandbox)).unwrap();
    let player = built().join("../tools/python/bin/asciinema");
    sandbox.json(&["new", "player", "--", player.to_str().unwrap(), "play", "--speed", "10", "a.cast"]);
    assert_eq!(sandbox.wait_for_exit("player")["exit"]["code"], 0);
    assert!(sandbox.text(&["read", "player"]).contains("one é two \u{fffd} three"));
}

#[test]
fn a_journal_holds_ten_times_its_size_of_repaints_byte_for_byte() {
    let sandbox = Sandbox::with_config("history_size = '256KiB'");
    let mut random = fastrand::Rng::with_seed(1);
    let screen: String = (0..4000).map(|_| random.alphanumeric()).collect();
    let frames: String = (0..1000).map(|frame| format!("\x1b[H{screen} {frame}")).collect();
    fs::write(sandbox.home.join("frames"), &frames).unwrap();
    sandbox.script("a", "cat frames");
    sandbox.wait_for_exit("a");
    until("its ring has gone", || sandbox.json(&["status"])["hosts"][0]["sessions"] == 0);
    sandbox.text(&["control", "restart"]);
    assert!(sandbox.text(&["output", "a", "--since", "0"]) == frames && frames.len() > 10 * (256 << 10));
}
