use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::caller::{Caller, script};
use crate::support::{Sandbox, is_running, pid_of, until};

#[test]
fn a_script_is_answered_in_full_after_its_input_has_ended() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    let got = sandbox.home.join("got");
    caller.ask("session.new", script("a", &format!("head -n 50 > '{}'", got.display())));
    for line in 1..=50 {
        caller.ask("session.send", json!({"session": "a", "text": format!("{line}\n")}));
    }
    caller.ask("session.wait", json!({"session": "a", "until": "exit"}));
    let responses = caller.finish();
    assert_eq!(responses.iter().filter(|response| response["result"].is_object()).count(), 52, "{responses:?}");
    let expected: String = (1..=50).map(|line| format!("{line}\n")).collect();
    assert_eq!(std::fs::read_to_string(got).unwrap(), expected);
}

#[test]
fn bad_input_gets_its_code_and_the_connection_goes_on() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    let long = vec![b' '; 40 << 20];
    for (line, code) in [(&b"{oops"[..], -32700), (b"\xff", -32700), (b"7", -32600), (b"[]", -32600), (&long, -32600)] {
        caller.say(line);
        let response = caller.response();
        assert_eq!((&response["id"], &response["error"]["code"]), (&Value::Null, &json!(code)));
    }
    assert_eq!(caller.refused("session.\"nope\"\n", json!({}))["code"], -32601);
    for (method, params, field) in [
        ("session.get", json!({}), "session"),
        ("session.new", json!({"command": "ls -l"}), "command"),
        ("session.kill", json!({"session": "a", "idempotency_key": 5}), "idempotency_key"),
        ("session.wait", json!({"session": "a", "until": "ever"}), "until"),
        ("terminal.attach", json!({"session": "a", "offset": 0}), "incarnation"),
        ("terminal.resize", json!({"terminal": 1, "size": {"cols": 0, "rows": 0}}), "size"),
    ] {
        let error = caller.refused(method, params);
        assert_eq!((&error["code"], &error["data"]["field"]), (&json!(-32602), &json!(field)), "{error}");
        assert!(error["message"].as_str().unwrap().contains(field));
    }
    assert_eq!(caller.refused("session.get", json!({"session": "a"}))["data"]["code"], "not-found");
    caller.say(
        "\u{feff}\r\n{\"method\": \"session.list\"}\r\n[5, {\"id\": \"x\", \"method\": \"session.list\"}]\r".as_bytes(),
    );
    let batch = caller.response();
    assert_eq!(
        (&batch[0]["error"]["code"], &batch[1]["id"], &batch[1]["result"]),
        (&json!(-32600), &json!("x"), &json!([]))
    );
    assert_eq!(caller.finish(), [] as [Value; 0]);
}

#[test]
fn a_late_repeat_of_a_change_does_nothing_even_after_a_restart() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    caller.call("session.new", script("a", "exec sleep 600"));
    let views = json!([{"key": "v", "session": "a"}]);
    let size = |cols: u16| json!({"cols": cols, "rows": 40});
    let changes = [
        ("session.resize", json!({"session": "a", "size": size(100)})),
        ("session.label", json!({"session": "a", "labels": {"k": "first"}})),
        ("workspace.resize", json!({"workspace": "w", "size": size(100)})),
        ("workspace.apply", json!({"inventory": {"app": "x", "workspaces": [{"name": "w", "views": views}]}})),
        ("barrier.begin", json!({"app": "x"})),
        ("control.shutdown", json!({"kill": true})),
    ]
    .map(|(method, mut params)| {
        // One key for all: it counts for one method.
        params["idempotency_key"] = json!("k");
        (method, params)
    });
    let first = changes.clone().map(|(method, params)| caller.call(method, params));
    until("control has stopped", || sandbox.json(&["status"])["control"].is_null());
    sandbox.script("a", "exec sleep 600");
    caller.call("workspace.resize", json!({"workspace": "w", "size": size(200)}));
    caller.call("barrier.end", json!({"app": "x"}));
    let state = || (sandbox.events(), sandbox.json(&["workspace", "ls"]), sandbox.json(&["show", "a"])["cols"].take());
    let before = state();
    let again = changes.map(|(method, params)| caller.call(method, params));
    assert_eq!(state(), before);
    assert_eq!((&again[0]["id"], &again[2..]), (&first[0]["id"], &first[2..]));
}

#[test]
fn two_callers_with_one_key_get_their_own_sessions() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    let mut new = |name: &str| caller.call("session.new", json!({"name": name, "idempotency_key": "1"}))["id"].take();
    let ids = [new("a"), new("b"), new("a")];
    assert!(ids[0] != ids[1] && ids[0] == ids[2]);
}

#[test]
fn a_start_happens_once_though_control_dies_in_it_and_a_wait_goes_on() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    sandbox.fault("spawn-asked", "crash");
    caller.call("session.new", script("a", "read line; echo got $line; exec sleep 600"));
    assert_eq!(caller.call("session.list", json!({})).as_array().unwrap().len(), 1);
    let wait = caller.ask("session.wait", json!({"session": "a", "until": {"text": "got it"}}));
    caller.call("control.restart", json!({}));
    sandbox.text(&["send", "a", "it", "--enter"]);
    let response = caller.response();
    assert_eq!((&response["id"], &response["result"]["happened"]), (&json!(wait), &json!(true)));
}

#[test]
fn keep_exited_returns_an_ended_session_and_runs_nothing() {
    let sandbox = Sandbox::new();
    let (ended, mut caller) = (sandbox.script("a", "exit 3"), Caller::new(&sandbox));
    sandbox.wait_for_exit("a");
    let kept = caller.call("session.open", json!({"session": "a", "keep_exited": true}));
    assert_eq!((&kept["incarnation"], &kept["exit"]["code"]), (&ended["incarnation"], &json!(3)));
    assert_ne!(caller.call("session.open", json!({"session": "a"}))["incarnation"], ended["incarnation"]);
}

#[test]
fn an_attach_says_whether_it_started_the_program_and_so_does_its_repeat() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    let mut started = |key: &str| {
        let open = json!({"command": ["sleep", "600"]});
        let params = json!({"session": "a", "open": open, "client": "c_0000000000000001", "idempotency_key": key});
        caller.call("session.attach", params)["started"].clone()
    };
    assert_eq!([started("first"), started("first"), started("second")], [true, true, false]);
}

#[test]
fn the_daemons_are_operated_without_ending_a_session() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    caller.call("control.stop", json!({}));
    assert_eq!(caller.call("control.status", json!({}))["control"], Value::Null);
    caller.call("control.start", json!({}));
    let pid = pid_of(&caller.call("session.new", script("a", "exec sleep 600")));
    assert_eq!(caller.call("installation.upgrade", json!({"host": true}))["host"]["replaced"], true);
    assert_eq!(caller.call("installation.logs", json!({"lines": 1})).as_array().unwrap().len(), 1);
    assert_eq!(caller.refused("control.shutdown", json!({}))["data"]["code"], "conflict");
    caller.call("control.stop", json!({}));
    until("control has stopped", || sandbox.json(&["status"])["control"].is_null());
    assert_eq!(pid_of(&caller.call("session.get", json!({"session": "a"}))), pid);
    assert!(is_running(pid));
}

#[test]
fn it_exits_when_its_caller_is_gone_though_a_wait_is_outstanding() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "exec sleep 600");
    let piped = std::process::Stdio::piped;
    let mut child = sandbox.command(&["api"]).stdin(piped()).stdout(piped()).spawn().unwrap();
    let wait = "{\"id\": 1, \"method\": \"session.wait\", \"params\": {\"session\": \"a\", \"until\": \"exit\"}}\n";
    std::io::Write::write_all(child.stdin.as_mut().unwrap(), wait.as_bytes()).unwrap();
    drop((child.stdin.take(), child.stdout.take()));
    until("it exits", || child.try_wait().unwrap().is_some());
}

#[test]
fn focus_brings_a_view_into_main_and_runs_nothing() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    caller.call("workspace.resize", json!({"workspace": "default", "size": {"cols": 10, "rows": 5}}));
    sandbox.script("first", "exec sleep 600");
    assert_eq!(sandbox.script("ended", "exit 3")["views"][0]["window"], "stash");
    sandbox.wait_for_exit("ended");
    let focused = caller.call("session.focus", json!({"session": "ended"}));
    assert_eq!((&focused["views"][0]["window"], &focused["exit"]["code"]), (&json!("main"), &json!(3)));
    assert_eq!(
        caller.refused("session.focus", json!({"session": "first", "app": "other"}))["data"]["code"],
        "not-found"
    );
}

#[test]
fn a_late_repeat_of_an_open_or_an_attach_neither_undoes_a_close_nor_starts_again() {
    let sandbox = Sandbox::new();
    let (session, mut caller) = (sandbox.script("a", "exec sleep 600"), Caller::new(&sandbox));
    let open = json!({"session": "a", "idempotency_key": "k"});
    let attach = json!({"session": "a", "client": "c_0000000000000001", "open": {}, "idempotency_key": "k"});
    for change in ["show", "close", "kill"] {
        sandbox.text(&[change, "a"]);
        sandbox.text(&["control", "restart"]);
        let again = [
            caller.call("session.open", open.clone()),
            caller.call("session.attach", attach.clone())["session"].take(),
        ];
        for found in again {
            let expected = [&session["incarnation"], &json!(change != "show"), &json!(change == "kill")];
            assert_eq!([&found["incarnation"], &found["closed"], &found["killed"]], expected);
        }
    }
}

#[test]
fn two_apps_with_one_key_each_have_their_inventory_applied() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "exec sleep 600");
    let mut caller = Caller::new(&sandbox);
    for (app, as_text) in [("w", false), ("x", false), ("y", true), ("z", true)] {
        let inventory = json!({"app": app, "workspaces": [{"name": "w", "views": [{"key": app, "session": "a"}]}]});
        let inventory = if as_text { json!(inventory.to_string()) } else { inventory };
        assert_eq!(
            caller.call("workspace.apply", json!({"inventory": inventory, "idempotency_key": "1"}))["kept"],
            json!([app])
        );
    }
}

#[test]
fn a_batch_holds_up_nothing_that_it_waits_for_and_its_answer_is_bounded() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "seq 200000; exec sleep 600");
    sandbox.wait_for("a", "200000");
    let mut caller = Caller::new(&sandbox);
    let request = |method: &str, params: Value| json!({"id": 0, "method": method, "params": params});
    caller.say(json!(vec![request("session.output", json!({"session": "a"})); 100]).to_string().as_bytes());
    let answers = caller.response();
    assert!(answers[0]["result"].is_object() && answers[99]["error"]["data"]["code"] == "conflict");
    let batch = json!([
        request("session.wait", json!({"session": "a", "until": "exit"})),
        request("terminal.attach", json!({"session": "a"})),
        request("terminal.write", json!({"terminal": 1, "bytes": "x"})),
    ]);
    caller.say(batch.to_string().as_bytes());
    caller.ask("session.kill", json!({"session": "a"}));
    let answers = caller.finish().into_iter().find(Value::is_array).unwrap();
    assert_eq!(
        (&answers[0]["result"]["happened"], &answers[2]["error"]["data"]["code"]),
        (&json!(true), &json!("not-found"))
    );
}

#[test]
fn a_misspelled_parameter_is_refused_and_a_later_releases_gets_a_warning() {
    let sandbox = Sandbox::new();
    let mut caller = Caller::new(&sandbox);
    let error = caller.refused("session.new", json!({"name": "a", "cmd": ["true"]}));
    assert_eq!((&error["data"]["field"], sandbox.json(&["ls"])), (&json!("cmd"), json!([])));
    caller.call("session.new", script("a", "exec sleep 600"));
    let error = caller.refused("session.wait", json!({"session": "a", "until": "exit", "timeout": 5}));
    assert!(error["code"] == -32602 && error["message"].as_str().unwrap().contains("`timeout_ms`"), "{error}");

    let params = json!({"session": "a", "weather": "fine"});
    caller.ask("session.get", params.clone());
    let mut socket = UnixStream::connect(sandbox.dir.join("control.sock")).unwrap();
    writeln!(socket, "{}", json!({"id": 1, "method": "session.get", "params": params})).unwrap();
    let direct: Value = serde_json::from_str(&BufReader::new(socket).lines().next().unwrap().unwrap()).unwrap();
    for response in [caller.response(), direct] {
        assert_eq!(response["result"]["liveness"], "live");
        assert!(response["warnings"][0].as_str().unwrap().contains("`weather`"), "{response}");
    }
}
