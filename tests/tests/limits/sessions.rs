//! How many sessions there may be, and how large each.

use std::time::Instant;

use ptykeep_api::limits;
use ptykeep_client::{Client, Event, Target, Terminal, api};
use ptykeep_shared::sys::session_capacity;
use serde_json::json;

use crate::rig::{MIB, Rig, Setup, USUAL, assert_edge, assert_names, assert_refused, capped, text};
use crate::support::{WAIT_TIMEOUT, until};

#[test]
pub fn live_sessions_end_where_the_descriptors_do() {
    assert_eq!(limits::LIVE_SESSIONS.most, session_capacity(524_288));
    capped(Setup { descriptors: Some(256), ..USUAL }, |rig| {
        let limit = limits::LIVE_SESSIONS.at((256 - 48) / 4);
        (1..limit.most).for_each(|number| drop(rig.sleeper(&number.to_string()).unwrap()));
        assert_refused(limit, "failed", rig.sleeper("more"));
        rig.type_into_bystander();
        rig.sandbox.text(&["kill", "1"]);
        until("there is room again", || rig.sleeper("more").is_ok());
    });
}

/// Attaches, and waits for the host's answer.
fn attach(rig: &Rig<'_>, name: &str) -> Result<Terminal, api::Error> {
    let client = Client::with_starter(rig.dir.clone(), |_, _| Ok(()));
    let session = client.clone().call(&api::Get::new(name.parse::<Target>().unwrap()))?;
    let mut terminal = Terminal::resume(client, &api::Attach::to(&session), Default::default())?;
    let (deadline, mut has_output) = (Instant::now() + WAIT_TIMEOUT, false);
    while !has_output {
        assert!(Instant::now() < deadline);
        terminal.turn(Some(deadline), |event| has_output |= matches!(event, Event::Output { .. }))?;
    }
    Ok(terminal)
}

#[test]
pub fn clients_of_a_session() {
    capped(USUAL, |rig| {
        rig.sandbox.script("shared", "echo hello; exec sleep 600");
        let mut clients: Vec<_> = (0..limits::CLIENTS.most).map(|_| attach(rig, "shared").unwrap()).collect();
        assert_names(limits::CLIENTS, &attach(rig, "shared").unwrap_err().message);
        assert_eq!(rig.sandbox.json(&["show", "shared"])["clients"], limits::CLIENTS.most);
        clients.pop();
        until("there is room again", || attach(rig, "shared").is_ok());
    });
}

#[test]
pub fn a_command_with_its_environment() {
    capped(USUAL, |rig| {
        assert_edge(limits::COMMAND_SIZE, |size| {
            // A word counts with 8 more bytes, and a variable with 16. The kernel takes no word over 128 KiB.
            let mut command = vec!["/bin/true".to_owned(); 1];
            command.extend(vec![text((64 << 10) - 8); 31]);
            let env = json!({"A": text(size - 31 * (64 << 10) - (9 + 8) - (1 + 16))});
            // It also takes no more than a quarter of the stack.
            rig.control.call("session.new", json!({"command": command, "env": env, "limits": {"stack": 16 * MIB}}))
        });
    });
}

#[test]
pub fn a_terminals_size() {
    capped(USUAL, |rig| {
        let (cols, rows) = (limits::COLUMNS.most, limits::ROWS.most);
        let script = format!("stty size; printf %0{}d 0", cols * (rows - 1));
        rig.sandbox.text(&["new", "large", "--size", &format!("{cols}x{rows}"), "--", "sh", "-c", &script]);
        rig.sandbox.wait_for_exit("large");
        let screen = rig.sandbox.text(&["read", "large"]);
        assert!(screen.starts_with(&format!("{rows} {cols}\n")) && screen.lines().count() == rows);
        for size in [json!({"cols": cols + 1, "rows": rows}), json!({"cols": cols, "rows": rows + 1})] {
            let error = rig.control.call("session.new", json!({"size": size})).unwrap_err();
            assert!(error["message"].as_str().unwrap().contains(&format!("to {cols}x{rows}")), "{error}");
        }
    });
}

#[test]
fn a_session_is_answered_for_however_soon_its_record_goes() {
    capped(Setup { config: "undo_window = '1ms'\nreap_grace = '0s'\nkeep_exited = '1ms'", ..USUAL }, |rig| {
        for _ in 0..20 {
            rig.sleeper("killed").unwrap();
            assert_eq!(rig.sandbox.json(&["kill", "killed"])["liveness"], "exited");
            rig.control.ok("session.new", json!({"command": ["/bin/true"]}));
            rig.sleeper("signalled").unwrap();
            rig.control.ok("session.signal", json!({"session": "signalled", "signal": "SIGKILL"}));
            until("their records go", || rig.control.ok("session.list", json!({"all": true}))[1].is_null());
        }
    });
}

#[test]
pub fn earlier_runs_of_a_session() {
    capped(USUAL, |rig| {
        let run = |number: usize| {
            let session = rig.sandbox.json(&["open", "job", "--", "echo", &number.to_string()]);
            rig.sandbox.wait_for_exit("job");
            session["incarnation"].as_str().unwrap().to_owned()
        };
        let runs: Vec<String> = (0..=limits::EARLIER_RUNS.most).map(run).collect();
        assert_eq!(rig.sandbox.text(&["output", "job", "--incarnation", &runs[0]]), "0\r\n");
        run(runs.len());
        rig.sandbox.fails(4, &["output", "job", "--incarnation", &runs[0]]);
        assert_eq!(rig.sandbox.text(&["output", "job", "--incarnation", &runs[1]]), "1\r\n");
    });
}

#[test]
pub fn hosts_for_contexts() {
    let sandbox = crate::support::Sandbox::new();
    sandbox.script("own", "exec sleep 600");
    let start = |seconds: usize| {
        let script = format!(r#"ulimit -t {}; exec "$0" new -- sleep 600"#, 10_000 + seconds);
        sandbox.program("sh").args(["-c", &script]).arg(&sandbox.executable).output().unwrap()
    };
    assert!((1..limits::HOSTS.most).all(|number| start(number).status.success()));
    assert!(String::from_utf8_lossy(&start(0).stderr).contains(&limits::HOSTS.to_string()));
    assert!(start(1).status.success());
}
