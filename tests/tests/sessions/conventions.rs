//! What holds for every command: names, ids, incarnations, exit statuses and JSON.

use serde_json::{Value, json};

use crate::rig::{Window, count};
use crate::support::Sandbox;

/// Every command that takes a session, with the arguments that follow its name.
const ON_A_SESSION: [(&str, &[&str]); 12] = [
    ("show", &[]),
    ("attach", &["--no-create"]),
    ("send", &["text"]),
    ("keys", &["Enter"]),
    ("read", &[]),
    ("output", &[]),
    ("wait", &["--exit"]),
    ("resize", &["90x30"]),
    ("rename", &["other"]),
    ("label", &["k=v"]),
    ("detach", &[]),
    ("kill", &[]),
];

#[track_caller]
fn assert_error(sandbox: &Sandbox, args: &[&str], status: i32, code: &str) {
    let output = sandbox.run(&[&["--json"], args].concat());
    let error = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()["error"].clone();
    assert_eq!((output.status.code(), error["code"].as_str()), (Some(status), Some(code)), "{args:?}: {output:?}");
    assert!(error["message"].is_string() && output.stderr.is_empty(), "{args:?}: {output:?}");
    let output = sandbox.run(args);
    assert!(
        output.status.code() == Some(status) && output.stdout.is_empty() && !output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn a_session_is_never_found_by_a_prefix() {
    let sandbox = Sandbox::new();
    let id = sandbox.script("worker", "sleep 600")["id"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.show(&id)["name"], "worker");
    for (command, rest) in ON_A_SESSION {
        for name in ["work", &id[..id.len() - 1]] {
            assert_error(&sandbox, &[&[command, name], rest].concat(), 3, "not-found");
        }
    }
}

#[test]
fn a_command_for_an_old_incarnation_gives_4_and_does_nothing() {
    let sandbox = Sandbox::new();
    let old = sandbox.script("a", "exit 1")["incarnation"].as_str().unwrap().to_owned();
    sandbox.wait_for_exit("a");
    let new = sandbox.json(&["open", "a", "--", "cat"]);
    for (command, rest) in ON_A_SESSION.into_iter().chain([("open", &[][..]), ("attach", &[])]) {
        assert_error(&sandbox, &[&[command, "a", "--incarnation", &old], rest].concat(), 4, "conflict");
    }
    let now = sandbox.json(&["show", "a", "--incarnation", new["incarnation"].as_str().unwrap()]);
    assert!(["pid", "liveness", "cols", "labels", "offset"].iter().all(|&field| now[field] == new[field]), "{now}");
}

#[test]
fn conflicts_timeouts_and_ends_have_their_statuses() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "sleep 600");
    sandbox.script("ended", "exit 3");
    sandbox.wait_for_exit("ended");
    assert_error(&sandbox, &["new", "a"], 4, "conflict");
    assert_error(&sandbox, &["rename", "ended", "a"], 4, "conflict");
    assert_error(&sandbox, &["wait", "a", "--exit", "--timeout", "50ms"], 124, "timeout");
    assert_error(&sandbox, &["wait", "ended", "--text", "never"], 1, "ended");
    assert_error(&sandbox, &["send", "ended", "text"], 1, "ended");
}

#[test]
fn any_printable_name_will_do() {
    let sandbox = Sandbox::new();
    let names = ["/docs/plan.md", "../..", ".", "with space", "日本語 🙂", "*", "A", "a", &("é".repeat(127) + "x")];
    let ids = names.map(|name| sandbox.script(name, "sleep 600")["id"].take());
    sandbox.text(&["control", "restart"]);
    assert_eq!(names.map(|name| sandbox.show(name)["id"].take()), ids);
}

#[test]
fn a_command_is_argv_and_no_shell_sees_it() {
    let sandbox = Sandbox::new();
    sandbox.text(&["new", "a", "--", "printf", "<%s>", "$HOME", "a b", "", "*;", "--json", "--"]);
    assert_eq!(sandbox.text(&["output", "a", "--follow"]), "<$HOME><a b><><*;><--json><-->");
}

#[test]
fn a_session_in_json_has_every_field_of_the_contract() {
    let sandbox = Sandbox::new();
    let script = "printf '\\033]2;its title\\007last line'; exec sleep 600";
    let options = ["--workspace", "api", "--project", "p", "--size", "120x40", "--label", "k=v", "--cwd", "/usr"];
    sandbox.text(&[&["new", "api/worker"], &options[..], &["--", "sh", "-c", script]].concat());
    crate::support::until("it sleeps", || sandbox.show("api/worker")["foreground"] == "sleep");
    let session = sandbox.wait_for("api/worker", "last line");
    let wanted = json!({
        "name": "api/worker", "app": "cli", "workspace": "api", "project": "p", "liveness": "live", "reason": null,
        "exit": null, "command": ["sh", "-c", script], "cwd": "/usr", "title": "its title", "cols": 120, "rows": 40,
        "offset": 23, "clients": 0, "foreground": "sleep", "last_line": "last line", "closed": false,
        "reap_in_ms": null, "agent": null, "parent": null, "labels": {"k": "v"},
    });
    for (field, value) in wanted.as_object().unwrap() {
        assert_eq!(session.get(field), Some(value), "{field}");
    }
    for path in ["/id", "/incarnation", "/owner/machine", "/owner/incarnation", "/last_output_at"] {
        assert!(session.pointer(path).is_some_and(Value::is_string), "{path}");
    }
    assert!(session["owner"]["kind"] == "host" && session["pid"].is_u64());
    let (mut listed, mut session) = (sandbox.list(&[]), session);
    assert!(listed[0]["memory"].take().is_u64());
    session["memory"] = Value::Null;
    session.as_object_mut().unwrap().remove("match");
    assert_eq!(listed, [session]);
}

#[test]
fn what_a_program_printed_cannot_act_on_the_terminal_that_lists_it() {
    let sandbox = Sandbox::new();
    sandbox.script("a", ": '\x1b[31m\x07'; printf '\\033]2;\\302\\233x\\007\\033[1mready'; sleep 600");
    sandbox.wait_for("a", "ready");
    for args in [&["ls"][..], &["show", "a"], &["read", "a"], &["events"]] {
        let mut window = Window::open(&sandbox, args);
        assert_eq!(window.status(), 0);
        assert_eq!(["\x1b", "\x07", "\u{9b}"].map(|control| count(&window.shown(), control)), [0; 3], "{args:?}");
    }
}
