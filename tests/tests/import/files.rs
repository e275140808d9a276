//! What comes over from files, and that it comes once.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::sources::{cmux, counts, pane_line, panel, state, write};
use crate::stand_in::{self, column, conversation, launches};
use crate::support::Sandbox;

fn node(project: &str, number: usize) -> Value {
    let key = format!("{project}{number}");
    json!({"sessionKey": key, "tmuxSessionName": format!("termcanvas-{key}"), "managedProjectTag": project,
           "managedAgentName": format!("{project}-{number}"), "cwd": "/tmp"})
}

/// Three projects of five agents, and five nodes too many. The rows are only in the log, as while the tool runs.
fn polluted_termcanvas(sandbox: &Sandbox) -> Connection {
    let mut nodes = ["a", "b", "c"].map(|project| Vec::from_iter((0..5).map(|number| node(project, number))));
    let strayed = nodes[2].remove(4);
    nodes[0].splice(..0, [node("b", 0), node("c", 1), strayed]);
    nodes[1].insert(0, json!({"sessionKey": "again", "tmuxSessionName": "old-name", "managedAgentName": "b-2"}));
    nodes[1].push(json!({"tmuxSessionName": "termcanvas-a3"}));
    nodes[2].push(json!({"sessionKey": "c0", "tmuxSessionName": "other-name"}));
    let canvas = |(tag, nodes)| json!({"id": tag, "name": format!("Canvas {tag}"), "agentProjectTag": tag, "workspace": null, "terminalNodes": nodes});
    write(
        sandbox,
        "tc/app-session.json",
        json!({"canvases": Vec::from_iter(["a", "b", "c"].into_iter().zip(nodes).map(canvas))}),
    );
    fs::create_dir(sandbox.home.join("tc/agentmux")).unwrap();
    let database = Connection::open(sandbox.home.join("tc/agentmux/agentmux.db")).unwrap();
    let columns = "name, harness, tmux_session, workdir, command_text, metadata_json, external_session_id, project";
    database.execute_batch(&format!("PRAGMA journal_mode = WAL; CREATE TABLE sessions ({columns})")).unwrap();
    for (project, number) in ["a", "b", "c"].into_iter().flat_map(|project| (0..5).map(move |number| (project, number)))
    {
        let parent = json!({"parent_agent": if number == 0 { String::new() } else { format!("{project}-0") }});
        let name = format!("{project}-{number}");
        let row = (&name, format!("termcanvas-{project}{number}"), parent.to_string(), format!("of-{name}"), project);
        database.execute("INSERT INTO sessions VALUES (?, 'mine', ?, '/tmp', 'mine', ?, ?, ?)", row).unwrap();
    }
    database
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, (std::time::SystemTime, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        all.insert(path.clone(), (path.metadata().unwrap().modified().unwrap(), fs::read(&path).unwrap_or_default()));
        all.extend(if path.is_dir() { files_in(&path) } else { BTreeMap::new() });
    }
    all
}

#[test]
fn twenty_nodes_of_termcanvas_become_fifteen_sessions_once() {
    let sandbox = stand_in::sandbox("");
    let _open = polluted_termcanvas(&sandbox);
    let (source, empty) = (files_in(&sandbox.home.join("tc")), state(&sandbox));
    let plan = sandbox.text(&["import", "tc", "--dry-run"]);
    for (place, survivor, why) in [
        ("[0].terminalNodes[0]", "b-0", "it is in its project's workspace"),
        ("[1].terminalNodes[0]", "b-2", "it has the canonical tmux name"),
    ] {
        let line = plan.lines().find(|line| line.starts_with(&format!("canvases{place}: duplicate of {survivor}:")));
        assert!(line.is_some_and(|line| line.ends_with(why)), "{plan}");
    }
    assert_eq!(state(&sandbox), empty);

    let result = sandbox.json(&["import", "tc"]);
    assert_eq!((counts(&result), &result["complete"], &result["warnings"]), ([20, 15, 0, 5], &json!(true), &json!([])));
    let imported = state(&sandbox);
    assert_eq!(imported.0.as_array().unwrap().len(), 15);
    for session in imported.0.as_array().unwrap() {
        let name = session["name"].as_str().unwrap();
        let (project, number) = name.split_once('-').unwrap();
        assert_eq!(
            (&session["workspace"], &session["project"]),
            (&json!(format!("Canvas {project}")), &json!(project))
        );
        assert_eq!(session["agent"], json!({"kind": "mine", "conversation": format!("of-{name}")}));
        let parent = (number != "0").then(|| sandbox.json(&["show", &format!("{project}-0")])["id"].take());
        assert_eq!(session["parent"], json!(parent));
        assert_eq!((&session["liveness"], &session["app"]), (&json!("unverifiable"), &json!("cli")));
        assert!(session["reason"].as_str().unwrap().starts_with("its owner is termcanvas"));
    }
    assert_eq!(counts(&sandbox.json(&["import", "tc/app-session.json"])), [20, 0, 15, 5]);
    assert_eq!(state(&sandbox), imported);
    assert!(files_in(&sandbox.home.join("tc")) == source, "the source has changed");
    assert!(launches(&sandbox).is_empty() && !sandbox.dir.join("import.draft").exists());
}

#[test]
fn panels_that_name_one_conversation_restore_one_process() {
    let sandbox = stand_in::sandbox("");
    let id = conversation(&sandbox, "one");
    write(&sandbox, "cmux.json", cmux(&["a", "b", "c"].map(|name| panel(&sandbox, name, Some(&id)))));
    assert_eq!(counts(&sandbox.json(&["import", "cmux.json"])), [3, 1, 0, 2]);
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["skipped"]);
    assert_eq!(column(&sandbox.json(&["restore", "--assume-stopped"]), "action"), ["resumed"]);
    assert_eq!(sandbox.wait_for("a", "ready")["owner"]["kind"], "host");

    // It is still known when it has become ours and got another name, and so is its conversation in a new panel.
    sandbox.text(&["rename", "a", "ours"]);
    assert_eq!(counts(&sandbox.json(&["import", "cmux.json"])), [3, 0, 1, 2]);
    write(&sandbox, "cmux.json", cmux(&[panel(&sandbox, "d", Some(&id))]));
    assert_eq!(counts(&sandbox.json(&["import", "cmux.json"])), [1, 0, 1, 0]);
    assert_eq!(column(&sandbox.json(&["restore", "--assume-stopped"]), "action"), ["kept"]);
    assert_eq!(launches(&sandbox), [format!("--resume {id}")]);
}

#[test]
fn an_app_gets_its_own_keys_and_taken_names_get_numbers() {
    let sandbox = Sandbox::new();
    sandbox.script("lead", "sleep 1000");
    let session = |parent: &str| json!({"cwd": "~/x", "kind": "terminal", "title": "lead", "linkedParentId": parent});
    let tab = json!({"id": "t", "title": "Shop", "root": {"type": "leaf", "sessionId": "s2"}});
    let detached = json!({"s1": {"sessionId": "s1", "projectTabId": "t"}});
    let sessions = json!({"s1": session("s2"), "s2": session("s1")});
    write(
        &sandbox,
        "workspace.json",
        json!({"workspace": {"tabs": [tab], "sessions": sessions, "detachedSessions": detached}}),
    );
    sandbox.json(&["import", ".", "--app", "ide"]);
    let listed = sandbox.json(&["ls", "--app", "ide"]);
    assert_eq!(column(&listed, "name"), ["lead-2", "lead-3"]);
    assert_eq!(listed[0]["cwd"], json!(sandbox.home.join("x")));
    // Of parents that form a ring, one gives way.
    assert_eq!((&listed[0]["parent"], &listed[1]["parent"]), (&listed[1]["id"], &Value::Null));
    let views = &sandbox.json(&["workspace", "export", "--app", "ide"])["workspaces"][0]["views"];
    assert_eq!([column(views, "key"), column(views, "window")], [["s2", "s1"], ["main", "stash"]]);
}

#[test]
fn orcas_database_outweighs_the_file_beside_it() {
    let sandbox = Sandbox::new();
    let saved = |title: &str| json!({"tabsByWorktree": {"repo::/srv/shop": [{"id": title, "title": title}]}});
    write(&sandbox, "orca/orca-data.json", json!({"workspaceSession": saved("stale")}));
    fs::create_dir_all(sandbox.home.join("orca/profiles/p")).unwrap();
    let database = Connection::open(sandbox.home.join("orca/profiles/p/profile-state.db")).unwrap();
    database.execute_batch("CREATE TABLE profile_state_documents (domain, payload)").unwrap();
    database
        .execute("INSERT INTO profile_state_documents VALUES ('workspaceSession', ?)", [saved("new").to_string()])
        .unwrap();
    assert!(sandbox.text(&["import", "orca/orca-data.json", "--dry-run"]).contains("may be stale"));
    sandbox.json(&["import", "orca"]);
    let listed = sandbox.json(&["ls"]);
    assert_eq!([column(&listed, "name"), column(&listed, "workspace")], [["new"], ["shop"]]);
}

#[test]
fn a_later_save_of_resurrect_adds_only_its_new_panes() {
    let sandbox = Sandbox::new();
    write(&sandbox, "saves/tmux_resurrect_1.txt", pane_line("0", 0, "/tmp", ""));
    write(&sandbox, "saves/tmux_resurrect_2.txt", pane_line("0", 0, "/usr", "") + &pane_line("0", 1, "/usr", ""));
    write(&sandbox, "of-another-machine.txt", pane_line("0", 0, "/srv", ""));
    std::os::unix::fs::symlink("tmux_resurrect_2.txt", sandbox.home.join("saves/last")).unwrap();
    assert_eq!(counts(&sandbox.json(&["import", "saves/tmux_resurrect_1.txt"])), [1, 1, 0, 0]);
    assert_eq!(counts(&sandbox.json(&["import", "saves"])), [2, 1, 1, 0]);
    assert_eq!(counts(&sandbox.json(&["import", "of-another-machine.txt"])), [1, 1, 0, 0]);
}

#[test]
fn an_import_whose_answer_a_crash_took_is_answered_the_same() {
    let sandbox = Sandbox::new();
    write(&sandbox, "last", pane_line("a", 0, "/tmp", "") + &pane_line("b", 0, "/tmp", ""));
    let control = sandbox.json(&["ls"]).as_array().map(|_| sandbox.control_pid());
    sandbox.fault("import-recorded", "crash");
    assert_eq!(counts(&sandbox.json(&["import", "last"])), [2, 2, 0, 0]);
    assert_ne!(Some(sandbox.control_pid()), control);
    assert_eq!(column(&sandbox.json(&["ls"]), "name"), ["a", "b"]);
}
