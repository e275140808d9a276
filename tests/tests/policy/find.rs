//! `agent find`, over stores that are written here from each kind's published layout.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::stand_in::*;
use crate::support::{Sandbox, until};

fn write(sandbox: &Sandbox, path: &str, lines: &[Value]) -> PathBuf {
    let path = sandbox.home.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    path
}

fn claude(sandbox: &Sandbox, id: &str, prompt: &str) -> PathBuf {
    let user = json!({"type": "user", "cwd": sandbox.home, "message": {"content": prompt}});
    write(
        sandbox,
        &format!(".claude/projects/-slug/{id}.jsonl"),
        &[user, json!({"type": "assistant", "message": {"model": "m1"}})],
    )
}

fn opencode(sandbox: &Sandbox, journal: &str) -> rusqlite::Connection {
    let database = rusqlite::Connection::open(write(sandbox, ".local/share/opencode/opencode.db", &[])).unwrap();
    database.pragma_update(None, "journal_mode", journal).unwrap();
    let sql = r#"CREATE TABLE session(id, parent_id, directory, title, model, time_updated);
        INSERT INTO session VALUES ('ses_1', 'ses_0', '/srv/o', 'Open title', '{"id": "m4"}', 1700000000000);"#;
    database.execute_batch(sql).unwrap();
    database
}

#[test]
fn each_kinds_store_is_read_and_left_as_it_was() {
    let sandbox = Sandbox::new();
    claude(&sandbox, "c1", "Fix the\n\u{1b}[2Jparser");
    let codex = [
        json!({"payload": {"id": "x1", "cwd": "/srv/x"}}),
        json!({"payload": {"model": "m2"}}),
        json!({"payload": {"type": "user_message", "message": "Codex title"}}),
    ];
    write(&sandbox, ".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-x1.jsonl", &codex);
    write(
        &sandbox,
        ".gemini/tmp/slug/chats/session-1.jsonl",
        &[
            json!({"sessionId": "g1"}),
            json!({"type": "user", "content": [{"text": "Gemini title"}]}),
            json!({"model": "m3"}),
        ],
    );
    fs::write(sandbox.home.join(".gemini/tmp/slug/.project_root"), "/srv/g\n").unwrap();
    drop(opencode(&sandbox, "wal"));
    let mut found = sandbox.json(&["agent", "find"]);
    found.as_array_mut().unwrap().sort_by_key(|it| it["kind"].to_string());
    assert_eq!(column(&found, "conversation"), ["c1", "x1", "g1", "ses_1"]);
    assert_eq!(column(&found, "title"), ["Fix the [2Jparser", "Codex title", "Gemini title", "Open title"]);
    assert_eq!(column(&found, "model"), ["m1", "m2", "m3", "m4"]);
    assert_eq!(column(&found, "cwd")[1..], ["/srv/x", "/srv/g", "/srv/o"]);
    assert_eq!(found[3]["time"], "2023-11-14T22:13:20Z");
    assert_eq!(fs::read_dir(sandbox.home.join(".local/share/opencode")).unwrap().count(), 1);
    assert_eq!(column(&sandbox.json(&["agent", "find", "TITLE", "--cwd", "/srv/g"]), "kind"), ["gemini"]);
    assert!(
        sandbox
            .text(&["agent", "find", "--kind", "codex"])
            .contains("ptykeep open codex-x1 --agent codex --conversation x1 --cwd /srv/x")
    );
}

#[test]
fn a_locked_huge_or_half_written_store_gives_what_can_be_read_and_a_warning() {
    let sandbox = Sandbox::new();
    let half = claude(&sandbox, "half", "Half");
    fs::write(&half, [fs::read(&half).unwrap(), b"{\"type\": \"us".to_vec()].concat()).unwrap();
    fs::File::options().write(true).open(claude(&sandbox, "huge", "Huge")).unwrap().set_len(4 << 30).unwrap();
    let database = opencode(&sandbox, "wal");
    database.execute_batch("PRAGMA wal_checkpoint; PRAGMA locking_mode = exclusive; BEGIN EXCLUSIVE;").unwrap();
    let output = sandbox.run(&["--json", "agent", "find"]);
    let mut titles = column(&serde_json::from_slice(&output.stdout).unwrap(), "title");
    titles.sort();
    assert_eq!(titles, ["Half", "Huge", "Open title"]);
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert!(
        ["half.jsonl is half written", "huge.jsonl is large", "locked"].iter().all(|it| warnings.contains(it)),
        "{warnings}"
    );
}

#[test]
fn a_deleted_parent_and_child_come_back_with_their_conversations_and_no_new_prompt() {
    let sandbox = sandbox("undo_window = \"0s\"\nreap_grace = \"0s\"");
    // The only `claude` that this path has is the stand-in.
    fs::create_dir(sandbox.home.join("bin")).unwrap();
    fs::hard_link(sandbox.home.join("mine"), sandbox.home.join("bin/claude")).unwrap();
    let path = format!("PATH={}/bin", sandbox.home.display());
    let lead = sandbox.json(&["open", "lead", "--env", &path, "--agent", "claude", "--prompt", "lead the work"]);
    let child = sandbox.json(&[
        "open",
        "child",
        "--env",
        &path,
        "--agent",
        "claude",
        "--prompt",
        "do the work",
        "--parent",
        "lead",
    ]);
    until("both have started", || launches(&sandbox).len() == 2);
    let [lead, child] = [lead, child].map(|session| session["agent"]["conversation"].as_str().unwrap().to_owned());
    claude(&sandbox, &lead, "lead the work");
    claude(&sandbox, &child, "do the work");
    for name in ["lead", "child"] {
        _ = sandbox.text(&["close", name]);
    }
    until("both are deleted", || sandbox.json(&["ls", "--all"]) == json!([]));
    let recover = |text: &str, more: &[&str]| {
        let command: Vec<String> =
            serde_json::from_value(sandbox.json(&["agent", "find", text])[0]["command"].take()).unwrap();
        let name = sandbox.json(
            &command[1..]
                .iter()
                .map(String::as_str)
                .chain(["--env", &path])
                .chain(more.iter().copied())
                .collect::<Vec<_>>(),
        )["name"]
            .take();
        sandbox.wait_for(name.as_str().unwrap(), "ready")
    };
    let parent = recover("lead the", &[]);
    assert_eq!(recover("do the", &["--parent", parent["name"].as_str().unwrap()])["parent"], parent["id"]);
    assert_eq!(launches(&sandbox)[2..], [format!("--resume {lead}"), format!("--resume {child}")]);
    assert!(
        sandbox
            .fails(3, &["open", "x", "--env", &path, "--agent", "claude", "--conversation", "no-such"])
            .contains("no-such")
    );
    assert_eq!(launches(&sandbox).len(), 4);
}

#[test]
fn opencodes_second_version_is_read_and_not_the_table_that_it_has_left_behind() {
    let sandbox = Sandbox::new();
    let sql = "CREATE TABLE session_v2(id, parent_id, directory, title, time_updated);
        INSERT INTO session_v2 VALUES ('ses_1', NULL, '/srv/o', 'Renamed', 1), ('ses_2', NULL, '/srv/o', NULL, 1);";
    opencode(&sandbox, "delete").execute_batch(sql).unwrap();
    let found = sandbox.json(&["agent", "find"]);
    assert_eq!([column(&found, "conversation"), column(&found, "title")], [["ses_1", "ses_2"], ["Renamed", "null"]]);
}

#[test]
fn a_gemini_conversation_is_listed_once_whatever_files_it_has() {
    let sandbox = Sandbox::new();
    let chat = |name: &str, lines: &[Value]| write(&sandbox, &format!(".gemini/tmp/p/chats/session-{name}"), lines);
    let (start, prompt) = (json!({"sessionId": "g1"}), json!({"type": "user", "content": "Mine"}));
    let context = json!({"$set": {"messages": [{"type": "user", "content": [{"text": "<session_context>"}]}]}});
    chat("1-g1.json", &[json!({"sessionId": "g1", "messages": [prompt]})]);
    chat("1-g1.jsonl", &[start.clone(), prompt.clone()]);
    chat("2-g1.jsonl", &[start, context.clone()]);
    chat("3-g2.json", &[json!({"sessionId": "g2", "messages": [prompt]})]);
    chat("4-g3.jsonl", &[json!({"sessionId": "g3"}), context]);
    let found = sandbox.json(&["agent", "find"]);
    let mut ids = column(&found, "conversation");
    ids.sort();
    assert_eq!([ids, column(&found, "title")], [["g1", "g2"], ["Mine", "Mine"]]);
}
