use serde_json::{Value, json};

use crate::caller::{Caller, script};
use crate::support::{Sandbox, until};

/// Adds output to `text` until that has `wanted`, and gives the offset to go on from.
#[track_caller]
fn read_until(caller: &mut Caller, text: &mut String, wanted: &str) -> Value {
    loop {
        let (name, mut params) = caller.notification();
        if name != "terminal.size" {
            assert_eq!(name, "terminal.output", "{params}");
            let seen = text.len().saturating_sub(wanted.len());
            text.push_str(params["bytes"].as_str().expect("no character is cut"));
            if text.as_bytes()[seen..].windows(wanted.len()).any(|part| part == wanted.as_bytes()) {
                return params["next"].take();
            }
        }
    }
}

fn attach(caller: &mut Caller, params: Value) -> Value {
    let attached = caller.call("terminal.attach", params);
    assert_eq!(caller.notification().0, "terminal.snapshot");
    attached
}

fn ending(caller: &mut Caller) -> Value {
    std::iter::repeat_with(|| caller.notification()).find(|(name, _)| name == "terminal.ended").unwrap().1
}

#[test]
fn bytes_flow_once_both_ways_through_crashes_and_a_new_caller_resumes_by_offset() {
    let sandbox = Sandbox::new();
    let (mut caller, mut text, mut expected) = (Caller::new(&sandbox), String::new(), "ready\r\n".to_owned());
    let open = script("", "stty -echo; echo ready; while read n && [ $n != end ]; do echo \"é$n.\"; done; exit 7");
    let session = attach(&mut caller, json!({"session": "a", "open": open}))["session"].take();
    let mut next = read_until(&mut caller, &mut text, "ready\r\n");
    for round in 0..6 {
        match round % 3 {
            0 => sandbox.kill(sandbox.control_pid()),
            1 => sandbox.kill(sandbox.host_pid()),
            _ => drop(sandbox.text(&["upgrade", "--host"])),
        }
        caller.call("terminal.write", json!({"terminal": 1, "bytes": format!("{round}\r")}));
        expected += &format!("é{round}.\r\n");
        next = read_until(&mut caller, &mut text, &format!("{round}.\r\n"));
        until("a host's crash would be survived", || sandbox.json(&["status"])["protected"] == true);
    }
    caller.child.kill().and_then(|()| caller.child.wait()).unwrap();
    sandbox.text(&["send", "a", "away\nend\n"]);
    sandbox.wait_for_exit("a");
    let mut caller = Caller::new(&sandbox);
    caller.call("terminal.attach", json!({"session": "a", "incarnation": session["incarnation"], "offset": next}));
    read_until(&mut caller, &mut text, "away.\r\n");
    assert_eq!(text, expected + "éaway.\r\n");
    assert_eq!(ending(&mut caller)["exit"]["code"], 7);
    assert_eq!(caller.refused("terminal.write", json!({"terminal": 1, "bytes": "x"}))["data"]["code"], "not-found");
}

#[test]
fn a_cut_character_or_sequence_waits_for_its_rest_and_so_does_the_offset() {
    let sandbox = Sandbox::new();
    let (mut caller, mut text) = (Caller::new(&sandbox), String::new());
    let open =
        script("", r"stty -echo; printf 'a\342\202'; read _; printf '\254b\033[3'; read _; printf '1mc\377'; read _");
    let session = attach(&mut caller, json!({"session": "a", "open": open}))["session"].take();
    assert_eq!(read_until(&mut caller, &mut text, "a"), 1);
    caller.call("terminal.write", json!({"terminal": 1, "bytes": "\r"}));
    assert_eq!((read_until(&mut caller, &mut text, "b"), text.as_str()), (json!(5), "a€b"));
    let mut raw = Caller::new(&sandbox);
    raw.call(
        "terminal.attach",
        json!({"session": "a", "incarnation": session["incarnation"], "offset": 5, "raw": true, "read_only": true}),
    );
    assert_eq!(read_until(&mut raw, &mut String::new(), "\x1b[3"), 8);
    assert_eq!(raw.refused("terminal.write", json!({"terminal": 1, "bytes": "x"}))["data"]["code"], "conflict");
    caller.call("terminal.write", json!({"terminal": 1, "bytes": {"base64": "DQ=="}}));
    assert_eq!(caller.notification().1, json!({"terminal": 1, "bytes": {"base64": "G1szMW1j/w=="}, "next": 12}));
}

#[test]
fn only_the_driver_sees_a_query_and_sets_the_size() {
    let sandbox = Sandbox::new();
    let program = r"stty raw -echo; printf go; head -c1 >/dev/null; printf '\033[6n?'; head -c6 | tr '\033' E; stty size; exec sleep 600";
    let (mut driver, mut viewer) = (Caller::new(&sandbox), Caller::new(&sandbox));
    attach(&mut driver, json!({"session": "a", "open": script("", program)}));
    read_until(&mut driver, &mut String::new(), "go");
    attach(&mut viewer, json!({"session": "a", "read_only": true, "size": {"cols": 20, "rows": 5}}));
    driver.call("terminal.resize", json!({"terminal": 1, "size": {"cols": 90, "rows": 30}}));
    driver.call("terminal.write", json!({"terminal": 1, "bytes": "x"}));
    read_until(&mut driver, &mut String::new(), "\x1b[6n?");
    driver.call("terminal.write", json!({"terminal": 1, "bytes": "\x1b[4;2R"}));
    let mut seen = String::new();
    read_until(&mut viewer, &mut seen, "\n");
    assert_eq!(seen, "?E[4;2R30 90\n");
    driver.call("terminal.detach", json!({"terminal": 1}));
    until("the driver has left", || sandbox.json(&["show", "a"])["clients"] == 1);
    sandbox.text(&["detach", "a"]);
    assert_eq!(ending(&mut viewer), json!({"terminal": 1, "exit": null, "error": null}));
}

#[test]
fn a_paused_reader_misses_nothing_and_holds_up_no_other_terminal() {
    let sandbox = Sandbox::with_config("ring_size = \"1MiB\"");
    let (mut caller, mut text) = (Caller::new(&sandbox), String::new());
    sandbox.script("flood", "stty -echo; echo ready; read _; seq 500000");
    sandbox.wait_for("flood", "ready");
    attach(&mut caller, json!({"session": "flood", "read_only": true}));
    caller.call("terminal.pause", json!({"terminal": 1, "paused": true}));
    sandbox.text(&["keys", "flood", "Enter"]);
    sandbox.wait_for_exit("flood");
    caller.call("terminal.attach", json!({"session": "other", "open": script("", "exit 0")}));
    assert_eq!(ending(&mut caller)["terminal"], 2);
    caller.call("terminal.pause", json!({"terminal": 1, "paused": false}));
    read_until(&mut caller, &mut text, "\n500000\r\n");
    assert!(text == (1..=500_000).map(|number| format!("{number}\r\n")).collect::<String>());
    assert_eq!(ending(&mut caller)["exit"]["code"], 0);
}

#[test]
fn a_resume_runs_nothing_again_and_gets_the_last_unfinished_sequence() {
    let sandbox = Sandbox::new();
    let program = r"printf '0123\033]0;cut'";
    let (session, mut caller, mut text) = (sandbox.script("a", program), Caller::new(&sandbox), String::new());
    sandbox.wait_for_exit("a");
    let resume =
        json!({"session": "a", "incarnation": session["incarnation"], "offset": 2, "open": script("", program)});
    assert_eq!(caller.call("terminal.attach", resume)["session"]["incarnation"], session["incarnation"]);
    read_until(&mut caller, &mut text, "cut");
    assert_eq!(text, "23\x1b]0;cut");
}

#[test]
fn input_is_taken_while_output_is_paused() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    attach(&mut caller, json!({"session": "a", "open": script("", "stty raw -echo; printf go; exec cat")}));
    read_until(&mut caller, &mut String::new(), "go");
    caller.call("terminal.pause", json!({"terminal": 1, "paused": true}));
    for _ in 0..3000 {
        caller.say(br#"{"method": "terminal.write", "params": {"terminal": 1, "bytes": "x"}}"#);
    }
    caller.call("terminal.write", json!({"terminal": 1, "bytes": "y".repeat(200_000) + "z"}));
    caller.call("terminal.pause", json!({"terminal": 1, "paused": false}));
    let mut text = String::new();
    read_until(&mut caller, &mut text, "z");
    assert!(text == "x".repeat(3000) + &"y".repeat(200_000) + "z");
}
