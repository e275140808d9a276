//! Input, its queue, and waits.

use std::fs;

use ptykeep_api::limits;
use serde_json::{Value, json};

use crate::rig::{MIB, Setup, USUAL, assert_edge, assert_names, assert_refused, capped, text};

fn queued(session: &str, length: usize) -> Value {
    json!({"session": session, "text": text(length), "idle_ms": 600_000})
}

#[test]
pub fn the_count_of_a_queue() {
    capped(USUAL, |rig| {
        for name in ["full", "other"] {
            drop(rig.sleeper(name).unwrap());
        }
        rig.control.all("session.queue", (0..limits::QUEUED_INPUTS.most).map(|_| queued("full", 1)));
        assert_refused(limits::QUEUED_INPUTS, "conflict", rig.control.call("session.queue", queued("full", 1)));
        assert_eq!(rig.sandbox.json(&["pending", "full"]).as_array().unwrap().len(), limits::QUEUED_INPUTS.most);
        rig.control.ok("session.queue", queued("other", 1));
    });
}

#[test]
pub fn the_size_of_a_queue() {
    capped(Setup { memory: 384 * MIB, ..USUAL }, |rig| {
        rig.sleeper("full").unwrap();
        let send = |length: usize| {
            let file = rig.sandbox.home.join("input");
            fs::write(&file, text(length)).unwrap();
            let mut command = rig.sandbox.command(&["send", "full", "--when-idle", "10m"]);
            let output = command.stdin(fs::File::open(file).unwrap()).output().unwrap();
            (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
        };
        let (status, message) = send(limits::SEND_PIECE.most + 1);
        assert_names(limits::SEND_PIECE, &message);
        assert_eq!((status, send(limits::SEND_PIECE.most).0), (2, 0));
        rig.control.ok("session.queue", queued("full", limits::QUEUED_SIZE.most - limits::SEND_PIECE.most));
        for input in [queued("full", 1), json!({"session": "full", "keys": ["Enter"], "idle_ms": 600_000})] {
            assert_refused(limits::QUEUED_SIZE, "conflict", rig.control.call("session.queue", input));
        }
    });
}

#[test]
pub fn the_length_of_an_id_and_how_many_are_remembered() {
    capped(USUAL, |rig| {
        rig.sandbox.script("typed", "stty -echo; echo ready; exec cat");
        rig.sandbox.wait_for("typed", "ready");
        rig.sleeper("other").unwrap();
        let empty = |id: String| json!({"session": "other", "id": id});
        assert_edge(limits::INPUT_ID, |length| rig.control.call("session.send", empty(text(length))));
        assert_names(limits::INPUT_ID, &rig.sandbox.fails(2, &["send", "other", "", "--id", &text(256)]));
        let send = |id: &str, line: &str| rig.sandbox.text(&["send", "typed", line, "--enter", "--id", id]);
        send("first", "one");
        send("second", "two");
        rig.control.all("session.send", (2..limits::INPUT_IDS_KEPT.most).map(|id| empty(id.to_string())));
        send("first", "remembered");
        rig.control.all("session.send", ["one more", "two more"].map(|id| empty(id.to_owned())).into_iter());
        // The id of a session's latest input stays until there is other input.
        send("second", "remembered");
        send("first", "three");
        send("second", "four");
        rig.sandbox.wait_for("typed", "four\n");
        assert_eq!(rig.sandbox.text(&["output", "typed"]), "ready\r\none\r\ntwo\r\nthree\r\nfour\r\n");
    });
}

#[test]
pub fn what_is_waited_for() {
    capped(USUAL, |rig| {
        rig.finished("zeros", &format!("printf %0{}d 0", limits::PATTERN.most));
        let mut wait =
            |until: Value| rig.control.call("session.wait", json!({"session": "zeros", "since": 0, "until": until}));
        for kind in ["text", "regex"] {
            assert_edge(limits::PATTERN, |length| wait(json!({kind: "0".repeat(length)})));
        }
        // Each `\w` is all of Unicode's letters, which is about 50 KiB.
        assert_eq!(wait(json!({"regex": r"\w{180}"})).unwrap()["happened"], true);
        assert_refused(limits::COMPILED_PATTERN, "bad-input", wait(json!({"regex": r"\w{240}"})));
    });
}
