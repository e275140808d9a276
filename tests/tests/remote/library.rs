//! The Rust client and `ptykeep api`, on another machine.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use ptykeep_client::api::{self, Code, Launch};
use ptykeep_client::{Client, Event, Offset, Ssh, Target, Terminal};
use serde_json::{Value, json};

use crate::network::Desk;
use crate::rig::{assert_same, follow, gate};
use crate::support::until;

fn named(name: &str) -> Target {
    name.parse().unwrap()
}

#[test]
#[ignore = "needs OpenSSH"]
fn one_login_serves_many_terminals_and_one_that_is_not_read_holds_up_no_other() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let client = Client::ssh(Ssh::new("box"), &desk.executable);
    let open = |name: &str, script: &str| {
        let launch = Launch { command: ["sh", "-c", script].map(Into::into).into(), ..Launch::default() };
        Terminal::attach(client.clone(), &api::Attach::to(named(name)).open(launch), true).unwrap()
    };
    let mut flood = open("flood", "exec yes");
    follow(&mut flood, |event| matches!(event, Event::Output { .. }));
    for number in 0..20 {
        let (mut terminal, mut shown) =
            (open(&format!("t{number}"), r#"read line; echo "<$line $MACHINE>"; cat"#), Vec::new());
        terminal.write(b"on\r", true);
        follow(&mut terminal, |event| {
            if let Event::Output { bytes, .. } = event {
                shown.extend(bytes.iter());
            }
            shown.ends_with(b"<on box>\r\n")
        });
    }
    assert_eq!(machine.logins(), 1);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_change_whose_answer_is_lost_is_made_once() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let mut client = Client::ssh(Ssh::new("box"), &desk.executable);
    client.call(&api::List::default()).unwrap();
    machine.mute();
    let launch = Launch { command: vec!["cat".into()], ..Launch::default() };
    let made = std::thread::spawn(move || client.call(&api::New::new(launch)).map(|session| (client, session)));
    until("it is made", || machine.list(&[]).len() == 1);
    machine.cut();
    let (mut client, session) = made.join().unwrap().unwrap();
    assert_eq!(machine.list(&[]).iter().map(|it| &it["id"]).collect::<Vec<_>>(), [&json!(session.id)]);
    assert_eq!(client.outage(), None);

    machine.unplug();
    until("it is known", || client.outage().is_some());
    // The client's last connection may end just after the outage is known.
    let code = client.call(&api::Kill::new(&session)).unwrap_err().code;
    assert!(matches!(code, Code::Unverifiable | Code::OutcomeUnknown), "{code:?}");
    machine.plug_in();
    assert_eq!(client.call(&api::Get::new(&session)).unwrap().liveness, api::Liveness::Live);
}

#[test]
#[ignore = "needs OpenSSH"]
fn what_the_ring_no_longer_has_comes_from_the_journal_through_cuts() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    std::fs::write(machine.dir.join("config.toml"), "ring_size = \"1MiB\"").unwrap();
    machine.script("a", &format!("stty -opost; seq 700000; {}", gate("end")));
    machine.wait_for("a", "700000");
    let mut client = Client::ssh(Ssh::new("box"), &desk.executable);
    let request = api::Attach::to(&client.call(&api::Get::new(named("a"))).unwrap());
    let (mut terminal, mut shown) = (Terminal::resume(client, &request, Offset(0)).unwrap(), Vec::new());
    follow(&mut terminal, |event| {
        if let Event::Output { bytes, .. } = event {
            let megabytes = shown.len() >> 20;
            shown.extend(bytes.iter());
            (shown.len() >> 20 > megabytes).then(|| machine.cut());
        }
        shown.ends_with(b"\n700000\n")
    });
    assert_same(&shown, &machine.run(&["output", "a"]).stdout, "output");
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_stdio_api_goes_on_through_a_cut() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let mut api = desk.command(&["--ssh", "box", "api"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (api.stdin.take().unwrap(), BufReader::new(api.stdout.take().unwrap()).lines());
    let mut call = |method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).unwrap();
        let mut lines = output.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let mut response = lines.find(|line| line["id"] == 1).unwrap();
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].take()
    };
    call("control.stop", json!({}));
    assert!(call("control.status", json!({}))["control"].is_null());
    call("session.new", json!({"name": "a", "command": ["sh", "-c", "cat > got"]}));
    let terminal = call("terminal.attach", json!({"session": "a"}))["terminal"].take();
    call("terminal.write", json!({"terminal": terminal, "bytes": "one\r"}));
    machine.cut();
    call("terminal.write", json!({"terminal": terminal, "bytes": "two\r"}));
    until("both arrive", || machine.file("got") == b"one\ntwo\n");
    assert_eq!(call("control.status", json!({}))["control"]["pid"], machine.control_pid());
    assert_eq!(call("installation.logs", json!({})).as_array().unwrap().len(), machine.text(&["logs"]).lines().count());
    call("control.shutdown", json!({"kill": true}));
    drop(input);
    assert!(api.wait().unwrap().success());
    assert!(desk.json(&["status"])["control"].is_null(), "nothing was started here");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_server_that_never_speaks_is_unverifiable_and_its_ssh_ends_with_the_client() {
    let desk = Desk::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!("HostName 127.0.0.1\nPort {}\n", listener.local_addr().unwrap().port());
    std::fs::write(desk.home.join("ssh_config"), config).unwrap();
    let mut client = Client::ssh(Ssh::new("mute"), &desk.executable);
    assert_eq!(client.call(&api::Kill::new(named("a"))).unwrap_err().code, Code::Unverifiable);
    assert_eq!(desk.processes_with(&["mute"]).len(), 1);
    drop(client);
    until("all has ended", || desk.processes().is_empty());
}
