//! Sessions in a real tmux server, which is private to its test.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::sources::{counts, pane_line, write};
use crate::stand_in::{self, column, conversation, launches};
use crate::support::{Sandbox, is_running, until};

struct Tmux<'a> {
    sandbox: &'a Sandbox,
    socket: PathBuf,
}

impl Tmux<'_> {
    fn with_sessions<'a>(sandbox: &'a Sandbox, names: &[&str]) -> Tmux<'a> {
        let tmux = Tmux { sandbox, socket: sandbox.home.join("tmux's socket") };
        for name in names.iter() {
            drop(tmux.run(&["new-session", "-d", "-s", name]));
        }
        tmux
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        let output =
            self.sandbox.program("tmux").args(["-f", "/dev/null", "-S"]).arg(&self.socket).args(args).output().unwrap();
        assert!(output.status.success(), "tmux {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn path(&self) -> &str {
        self.socket.to_str().unwrap()
    }

    fn pid(&self) -> u32 {
        self.run(&["display-message", "-p", "#{pid}"]).parse().unwrap()
    }

    fn panes(&self) -> String {
        self.run(&["list-panes", "-a", "-F", "#{pane_id} #{pane_pid} #{pane_dead}"])
    }

    fn import(&self) -> Value {
        self.sandbox.json(&["import", self.path(), "--from", "tmux"])
    }
}

fn liveness(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.json(&["ls"]), "liveness")
}

#[test]
#[ignore = "needs tmux"]
fn panes_are_live_and_the_printed_command_reaches_the_right_one() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::with_sessions(&sandbox, &["api", "api é"]);
    let odd = sandbox.home.join("a\tb\nc");
    fs::create_dir(&odd).unwrap();
    tmux.run(&["new-window", "-d", "-t", "=api:", "-c", odd.to_str().unwrap()]);
    tmux.run(&["new-session", "-d", "-s", "grouped", "-t", "=api é"]);
    assert_eq!(counts(&tmux.import()), [4, 3, 0, 1]);
    assert_eq!(counts(&sandbox.json(&["import", tmux.path()])), [4, 0, 3, 1]);
    sandbox.text(&["control", "restart"]);
    let listed = sandbox.json(&["ls"]);
    assert_eq!([column(&listed, "name"), column(&listed, "liveness")], [["api:0.0", "api:1.0", "api é"], ["live"; 3]]);
    until("its directory shows", || sandbox.json(&["show", "api:1.0"])["cwd"] == json!(odd));
    assert_eq!((&listed[1]["owner"]["kind"], &listed[1]["owner"]["pid"]), (&json!("tmux"), &json!(tmux.pid())));

    let message = sandbox.fails(4, &["attach", "api:1.0"]);
    assert_eq!(sandbox.fails(4, &["attach", "api:1.0", "--no-create"]), message);
    sandbox.script("user", message.lines().last().unwrap());
    until("a client attaches", || !tmux.run(&["list-clients"]).is_empty());
    assert_eq!(tmux.run(&["list-clients", "-F", "#{session_name} #{pane_pid}"]), format!("api {}", listed[1]["pid"]));
}

#[test]
#[ignore = "needs tmux"]
fn no_command_ends_a_pane() {
    let sandbox = Sandbox::with_config("undo_window = '50ms'\nreap_grace = '50ms'");
    let tmux = Tmux::with_sessions(&sandbox, &["a", "b"]);
    let before = tmux.panes();
    tmux.import();
    for command in [&["kill", "a"][..], &["send", "a", "exit", "--enter"], &["detach", "a"], &["read", "a"]] {
        assert!(sandbox.fails(4, command).contains("runs in tmux"), "{command:?}");
    }
    assert_eq!(column(&sandbox.json(&["restore", "--assume-stopped"]), "action"), ["kept"; 2]);
    sandbox.text(&["close", "a"]);
    until("its record goes", || sandbox.json(&["ls", "--all"]).as_array().unwrap().len() == 1);
    sandbox.text(&["shutdown", "--kill"]);
    assert_eq!(tmux.panes(), before);
    assert_eq!(liveness(&sandbox), ["live"]);
}

#[test]
#[ignore = "needs tmux"]
fn a_session_that_ends_there_is_exited_and_a_restore_makes_it_native() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::with_sessions(&sandbox, &["a", "b", "c"]);
    tmux.run(&["set-option", "-w", "-t", "=b:", "remain-on-exit", "on"]);
    tmux.import();
    tmux.run(&["send-keys", "-t", "=a:", "cd /usr", "Enter"]);
    until("it is seen to move", || sandbox.json(&["show", "a"])["cwd"] == "/usr");
    let mut waiting = sandbox
        .command(&["wait", "a", "--exit", "--timeout", "60s"])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    tmux.run(&["send-keys", "-t", "=a:", "exit", "Enter"]);
    tmux.run(&["send-keys", "-t", "=b:", "exit 7", "Enter"]);
    assert!(waiting.wait().unwrap().success());
    assert_eq!(sandbox.wait_for_exit("b")["exit"]["code"], 7);
    // A new session of the old name is another terminal.
    tmux.run(&["new-session", "-d", "-s", "a"]);
    assert_eq!(liveness(&sandbox), ["exited", "exited", "live"]);
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["started", "started", "kept"]);
    let native = sandbox.json(&["show", "a"]);
    assert_eq!((&native["owner"]["kind"], &native["cwd"]), (&json!("host"), &json!("/usr")));

    // A server without sessions answers too.
    tmux.run(&["set-option", "-g", "exit-empty", "off"]);
    for name in ["=a", "=b", "=c"] {
        drop(tmux.run(&["kill-session", "-t", name]));
    }
    assert_eq!(liveness(&sandbox), ["live", "live", "exited"]);
}

#[test]
#[ignore = "needs tmux"]
fn a_stopped_server_is_unverifiable_and_holds_up_nobody() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::with_sessions(&sandbox, &["a"]);
    let (server, before) = (tmux.pid(), tmux.panes());
    tmux.import();
    sandbox.stop(server);
    assert!(sandbox.json(&["show", "a"])["reason"].as_str().unwrap().ends_with("does not answer"));
    assert_eq!(sandbox.script("ours", "sleep 1000")["liveness"], "live");
    assert_eq!(liveness(&sandbox), ["unverifiable", "live"]);
    sandbox.fails(5, &["attach", "a"]);
    sandbox.fails(5, &["import", tmux.path()]);
    assert!(sandbox.text(&["restore", "a", "--assume-stopped"]).contains("it has not stopped"));
    sandbox.signal(server, libc::SIGCONT);
    until("it answers again", || liveness(&sandbox) == ["live"; 2]);
    assert_eq!(tmux.panes(), before);
}

#[test]
#[ignore = "needs tmux"]
fn another_server_at_the_path_proves_nothing_and_asking_starts_none() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::with_sessions(&sandbox, &["a", "b"]);
    let first = tmux.pid();
    tmux.import();
    fs::remove_file(&tmux.socket).unwrap();
    assert_eq!(liveness(&sandbox), ["unverifiable"; 2]);
    assert!(!tmux.socket.exists());
    // It has a pane with the id of a, and none with that of b.
    tmux.run(&["new-session", "-d", "-s", "a"]);
    assert_eq!(liveness(&sandbox), ["unverifiable"; 2]);
    assert!(sandbox.fails(5, &["attach", "a"]).contains("another server"));
    sandbox.kill(first);
    assert_eq!(liveness(&sandbox), ["exited"; 2]);
    assert_eq!(counts(&tmux.import()), [1, 1, 0, 0]);

    let second = tmux.pid();
    sandbox.kill(second);
    assert!(sandbox.fails(5, &["import", tmux.path()]).contains("no server running"));
    assert!(!is_running(second) && std::os::unix::net::UnixStream::connect(&tmux.socket).is_err());
}

#[test]
#[ignore = "needs tmux"]
fn a_files_agent_is_resumed_only_once_it_has_ended_in_tmux() {
    let sandbox = stand_in::sandbox("");
    let (tmux, id) = (Tmux::with_sessions(&sandbox, &["there", "other"]), conversation(&sandbox, "one"));
    let session =
        |name: &str, kind: &str| json!({"title": name, "kind": kind, "tmuxName": name, "providerSessionId": id});
    let sessions = json!({"1": session("there", "mine"), "2": session("gone", "terminal"), "3": {"title": "plain", "kind": "terminal"}});
    write(&sandbox, "workspace.json", json!({"workspace": {"sessions": sessions}}));
    sandbox.json(&["import", "workspace.json"]);
    assert_eq!(liveness(&sandbox), ["unverifiable"; 3]);
    assert_eq!(counts(&sandbox.json(&["import", "workspace.json", "--tmux-socket", tmux.path()])), [3, 0, 3, 0]);
    // The pane `other` may be the terminal `gone`, renamed.
    assert_eq!(liveness(&sandbox), ["live", "unverifiable", "unverifiable"]);
    assert_eq!(counts(&tmux.import()), [2, 1, 1, 0]);

    assert_eq!(sandbox.json(&["open", "again", "--agent", "mine", "--conversation", &id])["name"], "there");
    assert_eq!(column(&sandbox.json(&["restore", "there"]), "action"), ["kept"]);
    assert!(launches(&sandbox).is_empty());
    tmux.run(&["kill-session", "-t", "=there"]);
    until("it is resumed", || sandbox.json(&["restore", "there"])[0]["action"] == "resumed");
    assert_eq!(launches(&sandbox), [format!("--resume {id}")]);
}

#[test]
#[ignore = "needs tmux"]
fn a_registry_and_a_save_find_their_panes() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::with_sessions(&sandbox, &["a", "b"]);
    let now = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).unwrap().as_secs();
    let entry = |pane: &str, later: u64| json!({"pane": pane, "pid": 1, "cwd": "/tmp", "file": "plan.md", "started": now + later});
    write(&sandbox, "project/.agent-doc/sessions.json", json!({"old": entry("%9", 1), "young": entry("%1", 2)}));
    assert_eq!(counts(&sandbox.json(&["import", "project", "--tmux-socket", tmux.path()])), [2, 1, 0, 1]);
    assert_eq!(sandbox.json(&["show", "plan.md"])["owner"]["attach"][5], "%1");
    write(&sandbox, "last", ["a", "b", "c"].map(|name| pane_line(name, 0, "/tmp", "")).concat());
    assert_eq!(counts(&sandbox.json(&["import", "last", "--tmux-socket", tmux.path()])), [3, 2, 1, 0]);
    assert_eq!(liveness(&sandbox), ["live", "live", "exited"]);
}

#[test]
#[ignore = "needs tmux"]
fn a_later_import_follows_a_terminal_into_a_new_server() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::with_sessions(&sandbox, &["a"]);
    write(&sandbox, "last", pane_line("a", 0, "/tmp", ""));
    let import = || counts(&sandbox.json(&["import", "last", "--tmux-socket", tmux.path()]));
    import();
    sandbox.kill(tmux.pid());
    tmux.run(&["new-session", "-d", "-s", "a"]);
    assert_eq!(import(), [1, 0, 1, 0]);
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["kept"]);
    let events = sandbox.events();
    import();
    assert_eq!(sandbox.events(), events);
}

fn agents(sandbox: &Sandbox, in_tmux: &[&str], conversation: Option<&str>) {
    let session = |name: &&str| {
        (name.to_string(), json!({"title": name, "kind": "mine", "tmuxName": name, "providerSessionId": conversation}))
    };
    let sessions: serde_json::Map<String, Value> = in_tmux.iter().map(session).collect();
    write(sandbox, "workspace.json", json!({"workspace": {"sessions": sessions}}));
}

#[test]
#[ignore = "needs tmux"]
fn a_wrong_server_a_rename_and_an_old_registry_prove_nothing() {
    let sandbox = stand_in::sandbox("");
    let tmux = Tmux::with_sessions(&sandbox, &["b", "renamed"]);
    let import = |file: &str| sandbox.json(&["import", file, "--tmux-socket", tmux.path()])["warnings"].to_string();
    agents(&sandbox, &["elsewhere"], Some(&conversation(&sandbox, "one")));
    write(&sandbox, "last", ["a", "b"].map(|name| pane_line(name, 0, "/tmp", "")).concat());
    write(&sandbox, "registry.json", json!({"plan.md": {"pane": "%1", "started": "2020-01-01T00:00:00Z"}}));
    for file in ["workspace.json", "last", "registry.json"] {
        assert!(import(file).contains("lacks 1 of these"), "{file}");
    }
    assert_eq!(liveness(&sandbox), ["unverifiable", "unverifiable", "live", "unverifiable"]);
}

#[test]
#[ignore = "needs tmux"]
fn each_running_pane_guards_the_conversation_that_the_latest_import_names() {
    let sandbox = stand_in::sandbox("");
    let (tmux, id) = (Tmux::with_sessions(&sandbox, &["a", "b"]), conversation(&sandbox, "new"));
    tmux.run(&["split-window", "-b", "-t", "=b:"]);
    let import = ["import", "workspace.json", "--tmux-socket", tmux.path()];
    for known in [None, Some("old"), Some(&id)] {
        agents(&sandbox, &["a", "b"], known);
        let planned = sandbox.json(&[&import[..], &["--dry-run"]].concat());
        assert_eq!(planned["entries"][0]["updated"], known.is_some());
        sandbox.json(&import);
        let b = sandbox.json(&["show", "b"]);
        assert_eq!((&b["agent"]["conversation"], &b["owner"]["attach"][5]), (&json!(known), &json!("%1")));
    }
    tmux.run(&["kill-session", "-t", "=a"]);
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["kept"; 2]);
    // Nor does a copy of the records resume it, on anybody's word.
    let (other, file) = (stand_in::sandbox(""), sandbox.home.join("backup").to_str().unwrap().to_owned());
    sandbox.text(&["backup", &file]);
    other.text(&["backup", "--load", &file]);
    assert!(other.text(&["restore", "b", "--assume-stopped"]).contains("it has not stopped"));
    assert!(launches(&sandbox).is_empty() && launches(&other).is_empty());
}

#[test]
#[ignore = "needs tmux"]
fn a_source_ends_only_its_own_terminals_and_can_take_that_back() {
    let sandbox = stand_in::sandbox("");
    let tmux = Tmux::with_sessions(&sandbox, &["b"]);
    let panel = json!({"id": "p", "type": "terminal", "terminal": {"agent": {"kind": "mine", "sessionId": "c"}}});
    write(&sandbox, "cmux.json", json!({"windows": [{"tabManager": {"workspaces": [{"panels": [panel]}]}}]}));
    sandbox.json(&["import", "cmux.json"]);
    let gone = json!({"kind": "mine", "tmuxName": "a", "providerSessionId": "c"});
    let sessions = json!({"1": gone, "2": {"kind": "terminal", "tmuxName": "b"}});
    write(&sandbox, "workspace.json", json!({"workspace": {"sessions": sessions}}));
    assert_eq!(counts(&sandbox.json(&["import", "workspace.json", "--tmux-socket", tmux.path()])), [2, 1, 1, 0]);
    for (is_exited, expected) in [(true, "exited"), (false, "unverifiable")] {
        let canvas = json!({"name": "c", "terminalNodes": [{"sessionKey": "k", "isExited": is_exited}]});
        write(&sandbox, "canvas/app-session.json", json!({"canvases": [canvas]}));
        sandbox.json(&["import", "canvas"]);
        assert_eq!(liveness(&sandbox), ["unverifiable", "live", expected]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_panes_command_keeps_its_empty_arguments() {
    let sandbox = Sandbox::new();
    let (tmux, command) = (Tmux::with_sessions(&sandbox, &[]), ["perl", "-e", "print qq(up\\n); sleep 600", "", "x"]);
    tmux.run(&[&["new-session", "-d", "-s", "a"], &command[..]].concat());
    until("it runs", || tmux.run(&["capture-pane", "-p"]) == "up");
    tmux.import();
    assert_eq!(sandbox.json(&["show", "a"])["command"], json!(command));
}
