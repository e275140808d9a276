//! "What happened to my terminal?"

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use ptykeep_client::api::{ListEvents, Signal};
use ptykeep_client::{Client, Dir, Events, Notice, Target};
use serde_json::{Value, json};

use crate::support::{Sandbox, until};

fn events(sandbox: &Sandbox, filters: &[&str]) -> Vec<Value> {
    let text = sandbox.text(&[&["events", "--json"], filters].concat());
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn types(sandbox: &Sandbox, filters: &[&str]) -> String {
    let all = events(sandbox, filters);
    let types = all.iter().map(|event| event["type"].as_str().unwrap()).filter(|kind| !kind.starts_with("view-"));
    types.collect::<Vec<&str>>().join(" ")
}

#[test]
fn a_session_is_found_by_each_of_its_names_after_its_record_has_gone() {
    let sandbox = Sandbox::with_config("undo_window = \"100ms\"\nreap_grace = \"100ms\"");
    sandbox.script("bystander", "exec sleep 600");
    let id = sandbox.script("first", "exec sleep 600")["id"].take();
    sandbox.text(&["rename", "first", "second"]);
    sandbox.text(&["close", "second"]);
    until("its record goes", || sandbox.run(&["show", "second"]).status.code() == Some(3));
    for name in ["first", "second", id.as_str().unwrap()] {
        assert_eq!(types(&sandbox, &["--session", name]), "started renamed closed killed exited deleted");
    }
    let text = sandbox.text(&["events", "--session", "first"]);
    for words in ["it was first", "it was closed, by diagnosis-", "its undo window has passed", "on SIGHUP"] {
        assert!(text.contains(words), "{words} is not in {text}");
    }

    let next = sandbox.script("first", "exit 3")["id"].take();
    sandbox.wait_for_exit("first");
    let ends = events(&sandbox, &["--session", "first", "--type", "exited", "--type", "renamed"]);
    assert_eq!(Vec::from_iter(ends.iter().map(|event| &event["session"])), [&id, &id, &next]);
    let text = sandbox.text(&["events", "--session", "first", "--type", "exited"]);
    assert!(text.contains(&format!("first ({}): with status 3", next.as_str().unwrap())), "{text}");
    assert_eq!(types(&sandbox, &["--session", "second", "--type", "started"]), "started");
}

#[test]
fn a_session_has_the_crashes_and_upgrades_that_it_lived_through() {
    let sandbox = Sandbox::new();
    for name in ["early", "all"] {
        drop(sandbox.script(name, "exec sleep 600"));
    }
    sandbox.text(&["upgrade", "--host"]);
    sandbox.text(&["kill", "early"]);
    sandbox.kill(sandbox.host_pid());
    sandbox.script("late", "exec sleep 600");
    sandbox.kill_all_daemons();
    let of = |name: &str| types(&sandbox, &["--session", name]).replace(" host-started", "");
    assert_eq!(of("early"), "started control-upgraded host-upgraded closed killed exited");
    assert_eq!(of("all"), "started control-upgraded host-upgraded host-died host-died exited");
    assert_eq!(of("late"), "started host-died exited");
    assert!(sandbox.text(&["events", "--session", "late"]).contains("its host died, and control did not hold"));
}

#[test]
fn an_end_names_who_asked_for_it() {
    let sandbox = Sandbox::new();
    for name in ["killed", "signalled"] {
        drop(sandbox.script(name, "exec sleep 600"));
    }
    let culprit = sandbox.script("culprit", r#""$PTYKEEP_BIN" kill killed; echo done; read end"#);
    sandbox.wait_for("culprit", "done");
    let by = json!({"pid": culprit["pid"], "program": "sh", "session": culprit["id"], "name": "culprit"});
    assert_eq!(events(&sandbox, &["--type", "killed"])[0]["by"], by);
    let words = format!("requested, by sh (pid {}) in the session culprit", culprit["pid"]);
    assert!(sandbox.text(&["events", "--session", "killed"]).contains(&words));

    let mut client = Client::new(Dir::at(&sandbox.dir).unwrap(), &sandbox.executable);
    client.call(&Signal::new("signalled".parse::<Target>().unwrap(), "SIGTERM")).unwrap();
    let event = events(&sandbox, &["--type", "signalled"]).remove(0);
    assert_eq!((&event["signal"], &event["by"]["pid"]), (&json!("SIGTERM"), &json!(std::process::id())));
}

#[test]
fn a_mistake_does_not_look_as_if_nothing_had_happened() {
    let sandbox = Sandbox::with_a_session();
    for follow in [&[][..], &["--follow"]] {
        let message = sandbox.fails(2, &[&["events", "--type", "started", "--type", "exit"], follow].concat());
        assert!(message.contains("\"exit\"") && message.contains("exited"), "{message}");
    }
    assert!(sandbox.fails(3, &["events", "--session", "b"]).contains("\"b\""));
    sandbox.fails(3, &["events", "--session", "s_0000000000000001"]);
    assert_eq!(sandbox.text(&["events", "--session", "a", "--type", "exited"]), "");
}

#[test]
fn every_way_to_follow_takes_the_filters() {
    let sandbox = Sandbox::with_a_session();
    let spawn = |args: &[&str]| {
        sandbox.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    };
    let mut cli = spawn(&["events", "--json", "--follow", "--session", "b \"x\"", "--type", "labelled"]).unwrap();
    let mut api = spawn(&["api"]).unwrap();
    let params = json!({"since": 0, "session": "b \"x\"", "types": ["labelled"]});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "events.subscribe", "params": params});
    writeln!(api.stdin.as_ref().unwrap(), "{request}").unwrap();
    let wanted = ListEvents::from_now().session("b \"x\"".parse::<Target>().unwrap()).types(vec!["labelled".into()]);
    let client = Client::new(Dir::at(&sandbox.dir).unwrap(), &sandbox.executable);
    let mut library = Events::subscribe(client, &wanted).unwrap();

    sandbox.script("b \"x\"", "exec sleep 600");
    sandbox.text(&["rename", "b \"x\"", "c"]);
    sandbox.text(&["control", "restart"]);
    for name in ["a", "c"] {
        drop(sandbox.text(&["label", name, "k=v"]));
    }
    let expected = sandbox.events().pop().unwrap();
    let line = |child: &mut std::process::Child, number: usize| {
        let line = BufReader::new(child.stdout.take().unwrap()).lines().nth(number).unwrap().unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()
    };
    assert_eq!((line(&mut cli, 0), line(&mut api, 1)["params"]["event"].take()), (expected.clone(), expected.clone()));
    assert!(matches!(library.recv().unwrap(), Notice::Event(event) if json!(event) == expected));
}

#[test]
fn the_manual_has_every_type_and_no_other() {
    let sandbox = Sandbox::new();
    let message = sandbox.fails(2, &["events", "--type", "?"]);
    let mut known: Vec<&str> = message.rsplit_once(" has ").unwrap().1.trim().split(", ").collect();
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/sessions.md")).unwrap();
    let rows = page.split_once("| about | types |").unwrap().1.split("\n\n").next().unwrap();
    let mut documented: Vec<&str> = rows.split('`').skip(1).step_by(2).collect();
    known.sort();
    documented.sort();
    assert_eq!(documented, known);
}

#[test]
fn a_follower_from_beyond_the_log_is_told_and_goes_on() {
    let sandbox = Sandbox::with_a_session();
    let said = std::fs::File::create(sandbox.home.join("said")).unwrap();
    let mut follower = sandbox.command(&["events", "--since", "500", "--follow"]);
    let mut follower = follower.stdout(said.try_clone().unwrap()).stderr(said).spawn().unwrap();
    let has_said = |text: &str| std::fs::read_to_string(sandbox.home.join("said")).unwrap().contains(text);
    crate::support::until("it warns", || has_said("gap: this log ends at"));
    sandbox.text(&["rename", "a", "later"]);
    crate::support::until("it goes on", || has_said("later"));
    follower.kill().and_then(|()| follower.wait()).unwrap();
}
