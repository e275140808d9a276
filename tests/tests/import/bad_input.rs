//! Sources that are refused, or only partly readable.

use std::fs;

use serde_json::json;

use crate::sources::{cmux, counts, panel, state, write};
use crate::support::Sandbox;

#[test]
fn a_refusal_names_its_cause_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let whole = cmux(&[panel(&sandbox, "a", None)]).to_string();
    write(&sandbox, "whole.json", &whole);
    write(&sandbox, "cut.json", &whole[..whole.len() - 9]);
    write(&sandbox, "newer.json", json!({"version": 9, "canvases": []}));
    write(&sandbox, "deep.json", "[".repeat(100_000));
    write(&sandbox, "both/workspace.json", "{}");
    write(&sandbox, "both/last", "");
    write(&sandbox, "broken.db", "SQLite format 3\0 and no more");
    fs::File::create(sandbox.home.join("huge.json")).unwrap().set_len((256 << 20) + 1).unwrap();
    assert!(sandbox.program("mkfifo").arg("pipe").status().unwrap().success());
    let before = state(&sandbox);
    for (args, cause) in [
        (&["cut.json"][..], "truncated"),
        (&["newer.json"], "version 9"),
        (&["deep.json"], "`import_depth`: 128"),
        (&["huge.json"], "`import_size`: 256 MiB"),
        (&["both"], "workspace.json, last"),
        (&["both", "--from", "resurrect"], "last: it is empty"),
        (&["."], "a folder without"),
        (&["broken.db"], "cannot be read"),
        (&["pipe"], "not a regular file"),
        (&["missing"], "No such file"),
        (&["whole.json", "--from", "orca"], "not in the format orca"),
        (&["whole.json", "--from", "tmux"], "not a socket"),
        (&["whole.json", "--tmux-socket", "missing"], "no tmux server"),
        (&["whole.json", "--app", ""], "bad app"),
    ] {
        let message = sandbox.fails(2, &[&["import"], args].concat());
        assert!(message.contains(cause), "{args:?}: {message}");
    }
    assert_eq!(state(&sandbox), before);
}

#[test]
fn what_is_readable_comes_over_and_the_rest_is_listed() {
    let sandbox = Sandbox::new();
    write(
        &sandbox,
        "cmux.json",
        cmux(&[panel(&sandbox, "a", Some("--dangerous")), json!(7), panel(&sandbox, "b", None)]),
    );
    let result = sandbox.json(&["import", "cmux.json"]);
    assert_eq!((counts(&result), &result["complete"]), ([2, 2, 0, 0], &json!(false)));
    assert_eq!(result["warnings"][0], "windows[0].tabManager.workspaces[0].panels[1]: it is not an object");
    assert!(result["warnings"][1].as_str().unwrap().contains("panels[0]: bad conversation id"));
    assert_eq!(sandbox.json(&["show", "a"])["agent"], json!({"kind": "mine", "conversation": null}));

    write(&sandbox, "tc/app-session.json", json!({"canvases": [{"terminalNodes": [{"sessionKey": "k"}]}]}));
    write(&sandbox, "tc/agentmux/agentmux.db", "not a database, but long enough to have been one");
    let result = sandbox.json(&["import", "tc"]);
    assert_eq!((counts(&result), &result["complete"]), ([1, 1, 0, 0], &json!(false)));
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let sandbox = Sandbox::new();
    let odd = "a\x1b]0;x\x07\u{9b}2J\rb";
    let session = json!({"title": odd, "cwd": format!("/{odd}"), "kind": odd, "projectId": "p"});
    let sessions = json!({odd: session, "s": {"kind": "extension-view"}, "t": {"title": "s_0000000000000001", "providerSessionId": odd}});
    write(
        &sandbox,
        "workspace.json",
        json!({"workspace": {"projects": [{"id": "p", "title": odd}], "sessions": sessions}}),
    );
    let name = "a 2J b";
    for args in [
        &["import", "workspace.json", "--dry-run"][..],
        &["import", "workspace.json"],
        &["ls"],
        &["show", name],
        &["tree"],
        &["workspace", "show", name],
        &["restore", "--assume-stopped"],
        &["events"],
    ] {
        let output = sandbox.run(args);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains(name) && text.chars().all(|c| c == '\n' || !c.is_control()), "{args:?}: {text:?}");
    }
}
