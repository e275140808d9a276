//! Connections to control, and what they carry.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use ptykeep_api::limits::{self, Limit};
use serde_json::{Value, json};

use crate::rig::{Caller, MIB, Rig, Setup, USUAL, answer_in, assert_edge, assert_names, assert_refused};
use crate::rig::{capped, connect, request, text};
use crate::support::{eventually, until};

fn first_line(stream: &UnixStream) -> Value {
    serde_json::from_str(&BufReader::new(stream).lines().next().unwrap().unwrap()).unwrap()
}

/// With the rig's own, and the bystander's.
fn assert_connections_end_at(limit: Limit, rig: &mut Rig<'_>) {
    let ask = || {
        let mut stream = connect(&rig.dir.control_socket());
        writeln!(stream, "{}", request(1, "workspace.get", json!({"workspace": "default"}))).unwrap();
        answer_in(first_line(&stream)).map(|_| stream)
    };
    let crowd: Vec<_> = (2..limit.most).map(|_| eventually("it is served", || ask().ok())).collect();
    assert_refused(limit, "failed", ask().map(|_| Value::Null));
    assert_names(limit, &rig.sandbox.fails(1, &["ls"]));
    rig.type_into_bystander();
    rig.control.ok("session.label", json!({"session": "bystander", "labels": {"still": "served"}}));
    drop(crowd);
    until("they are gone", || rig.control_sockets() < 20);
}

#[test]
#[ignore = "needs a hard limit of 18,432 open files"]
pub fn connections() {
    assert!(ptykeep_shared::sys::raise_descriptor_limit() >= limits::CONNECTIONS.most + 2048);
    capped(Setup { memory: 384 * MIB, ..USUAL }, |rig| assert_connections_end_at(limits::CONNECTIONS, rig));
}

#[test]
fn connections_leave_control_the_descriptors_that_it_needs() {
    capped(Setup { descriptors: Some(256), ..USUAL }, |rig| {
        assert_connections_end_at(limits::CONNECTIONS.at(256 - 40 - 3), rig);
    });
}

fn padded(length: usize) -> String {
    let line = request(1, "session.list", json!({})).to_string();
    " ".repeat(length - line.len()) + &line
}

fn with_api(rig: &mut Rig<'_>, test: impl FnOnce(&mut Rig<'_>, &mut Caller)) {
    let mut child = rig.sandbox.command(&["api"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    test(rig, &mut Caller::over(child.stdout.take().unwrap(), child.stdin.take().unwrap()));
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
pub fn a_line_and_a_batch() {
    let test = |_: &mut Rig<'_>, caller: &mut Caller| {
        assert_edge(limits::REQUEST_SIZE, |length| {
            caller.say(padded(length));
            answer_in(caller.hear())
        });
        assert_edge(limits::BATCH, |count| {
            caller.say(json!(vec![request(1, "workspace.list", json!({})); count]));
            match caller.hear() {
                Value::Array(all) if all.len() == count => all.into_iter().map(answer_in).collect(),
                refusal => answer_in(refusal),
            }
        });
    };
    capped(USUAL, |rig| {
        let mut caller = rig.caller();
        test(rig, &mut caller);
        with_api(rig, test);
    });
}

/// One more than the limit is not refused, but waits its turn.
fn assert_under_way_end_at(limit: Limit, rig: &mut Rig<'_>, caller: &mut Caller) {
    let wait = |id, name: &str| request(id, "session.wait", json!({"session": name, "until": "exit"}));
    for name in ["many", "last"] {
        drop(rig.sleeper(name).unwrap());
    }
    (1..limit.most).for_each(|_| caller.say(wait(2, "many")));
    caller.ok("workspace.list", json!({}));
    caller.say(wait(3, "last"));
    caller.say(request(4, "workspace.list", json!({})));
    rig.type_into_bystander();
    rig.sandbox.text(&["kill", "last"]);
    assert_eq!([caller.hear()["id"].take(), caller.hear()["id"].take()], [3, 4]);
}

#[test]
pub fn requests_under_way_on_a_connection() {
    capped(USUAL, |rig| {
        let mut caller = rig.caller();
        assert_under_way_end_at(limits::REQUESTS, rig, &mut caller);
    });
}

#[test]
#[ignore = "needs a hard limit of 8,192 open files"]
pub fn requests_under_way_in_ptykeep_api() {
    capped(USUAL, |rig| with_api(rig, |rig, api| assert_under_way_end_at(limits::API_REQUESTS, rig, api)));
}

#[test]
pub fn the_streams_of_ptykeep_api() {
    capped(USUAL, |rig| {
        with_api(rig, |_, api| {
            api.all("events.subscribe", (0..limits::API_STREAMS.most).map(|_| json!({})));
            assert_refused(limits::API_STREAMS, "conflict", api.call("events.subscribe", json!({})));
            api.ok("events.unsubscribe", json!({"subscription": 1}));
            until("there is room again", || api.call("events.subscribe", json!({})).is_ok());
        });
    });
}

#[test]
pub fn the_memory_of_all_requests() {
    let limit = limits::REQUEST_MEMORY;
    capped(Setup { memory: limit.most + 128 * MIB, ..USUAL }, |rig| {
        let line = padded(limits::REQUEST_SIZE.most);
        let begin = || {
            let mut stream = connect(&rig.dir.control_socket());
            stream.write_all(&line.as_bytes()[..line.len() - 1]).map(|()| stream).unwrap()
        };
        let unfinished: Vec<_> = (0..limit.most / line.len()).map(|_| begin()).collect();
        // Together these would be far past the cap.
        (0..16).map(|_| begin()).collect::<Vec<_>>().iter().for_each(|stream| {
            assert_refused(limit, "failed", answer_in(first_line(stream)));
        });
        let costly = json!({"session": "bystander", "until": {"regex": r"\w{100}"}, "timeout_ms": 0});
        assert_refused(limit, "failed", rig.control.call("session.wait", costly.clone()));
        rig.sandbox.script("a small request", "exec sleep 600");
        for mut stream in unfinished {
            stream.write_all(b"}\n").unwrap();
            answer_in(first_line(&stream)).unwrap();
        }
        rig.control.ok("session.wait", costly);
    });
}

#[test]
pub fn the_length_of_a_key_and_how_many_are_remembered() {
    capped(USUAL, |rig| {
        rig.sleeper("a").unwrap();
        let label = |key: &str, value: &str| json!({"session": "a", "labels": {"k": value}, "idempotency_key": key});
        assert_edge(limits::KEY, |length| rig.control.call("session.label", label(&text(length), "v")));
        rig.control.ok("session.label", label("first", "first"));
        rig.control.all("session.label", (1..limits::KEYS_KEPT.most).map(|key| label(&key.to_string(), "later")));
        assert_eq!(rig.control.ok("session.label", label("first", "first"))["labels"]["k"], "later");
        rig.control.ok("session.label", label("one more", "later"));
        assert_eq!(rig.control.ok("session.label", label("first", "first"))["labels"]["k"], "first");
    });
}

#[test]
pub fn the_answers_that_are_remembered() {
    capped(USUAL, |rig| {
        let mut apply = |key: &str, count: usize| {
            let views: Value = (0..count).map(|number| json!({"key": format!("{number:0>1000}")})).collect();
            let inventory = json!({"app": "app", "complete": false, "workspaces": [{"name": "w", "views": views}]});
            rig.control.ok("workspace.apply", json!({"inventory": inventory, "idempotency_key": key}))
        };
        let first = apply("first", 1);
        // An answer has each unknown view twice.
        let below = apply("large", limits::ANSWERS_KEPT.most / 2140).to_string().len();
        assert!((limits::ANSWERS_KEPT.most * 98 / 100..limits::ANSWERS_KEPT.most - 3000).contains(&below), "{below}");
        apply("small", 0);
        assert_eq!(apply("first", 2), first);
        apply("the rest", 20);
        apply("past it", 0);
        assert_eq!(apply("first", 2)["unknown"].as_array().unwrap().len(), 2);
    });
}

#[test]
fn a_caller_that_does_not_read_is_hung_up_on_when_the_memory_is_needed() {
    capped(Setup { memory: limits::REQUEST_MEMORY.most + 192 * MIB, ..USUAL }, |rig| {
        rig.sleeper("later").unwrap();
        let labels: Value = (0..limits::LABELS.most).map(|key| (key.to_string(), text(1024))).collect();
        rig.control.ok("session.label", json!({"session": "later", "labels": labels}));
        // Each answer has the session with its 64 KiB of labels, and all are due at once.
        let waiting = |_| {
            let mut stream = connect(&rig.dir.control_socket());
            let wait = json!({"session": "later", "until": "exit"});
            (0..4000).for_each(|id| writeln!(stream, "{}", request(id, "session.wait", wait.clone())).unwrap());
            writeln!(stream, "{}", request(4000, "workspace.list", json!({}))).unwrap();
            assert_eq!(first_line(&stream)["id"], 4000);
            stream
        };
        let _deaf: Vec<_> = (0..2).map(waiting).collect();
        rig.sandbox.text(&["kill", "later"]);
        until("one is hung up on", || rig.sandbox.text(&["logs"]).contains("does not read its answers"));
        rig.sleeper("more").unwrap();
    });
}
