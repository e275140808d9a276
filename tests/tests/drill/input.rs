//! Bad usage and bad scenarios end with 2, say what is wrong, and start nothing.

use std::fs;

use super::support::{Sandbox, built};
use super::{assert_nothing_is_left, drill, report, scenario};

#[track_caller]
fn complaint(sandbox: &Sandbox, args: &[&str]) -> String {
    let output = drill(sandbox, args).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{args:?}: {output:?}");
    assert_nothing_is_left(sandbox);
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn bad_arguments_are_named() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.home.join("empty")).and_then(|()| fs::write(sandbox.home.join("file"), "")).unwrap();
    let real = built();
    let cases: [(&[&str], &str); 12] = [
        (&["run", "--from", "nowhere"], "cannot use nowhere"),
        (&["run", "--to", "empty"], "ptykeep is missing"),
        (&["run", "--to", "file"], "is not a folder"),
        (&["run", "--faults", "0"], "--faults"),
        (&["run", "--only", "kill-all"], "kill-host"),
        (&["run", "--patience", "5"], "with a unit"),
        (&["run", "--scenario", "nothing"], "The shipped scenarios are incident"),
        (&["run", "--scenario", "incident", "--faults", "3"], "cannot be used with"),
        (&["run", "--report", "file/report"], "cannot write the report"),
        (&["watch"], "CMD"),
        (&["matrix", real.to_str().unwrap()], "BUILD"),
        (&["matrix", real.to_str().unwrap(), "empty"], "ptykeep is missing"),
    ];
    for (args, words) in cases {
        let said = complaint(&sandbox, args);
        assert!(said.contains(words), "{args:?}: {said}");
    }
}

#[test]
fn a_bad_scenario_line_is_named() {
    let sandbox = Sandbox::new();
    let cases: [(&[u8], &str); 12] = [
        (b"[[step]]\ndo = 'kill-hots'", "there is no such step; there are kill-host"),
        (b"[[step]]\ndoo = 'kill-host'", "unknown field `doo`"),
        (b"[[step]]\ndo = kill-host", "`do = kill-host`"),
        (b"[[step]]\ntimes = 0\ndo = 'kill-host'", "from 1 to 2000"),
        (b"[[step]]\nfor = '3'\ndo = 'wait'", "bad duration"),
        (b"[[step]]\nfor = '3s'\ndo = 'kill-host'", "kill-host takes no `for`"),
        (b"[[step]]\ndo = 'thaw-host'", "no host is frozen"),
        (b"step = [{do = 'freeze-host'},\n{do = 'kill-host'}]", "put a thaw-host before it"),
        (b"[sessions]\nflood = -1", "from 0 to 2000"),
        (b"\n[sessions]\nworkspaces = 2", "there must be a session"),
        (b"[[step]]\nkind = 'vim'\ndo = 'start-sessions'", "`flood`"),
        (b"[[step]]\ndo = '\xff'", "not UTF-8"),
    ];
    for (text, words) in cases {
        let said = complaint(&sandbox, &["run", "--scenario", scenario(&sandbox, text)]);
        assert!(said.starts_with("ptykeep-drill: scenario.toml, line 2 (") && said.contains(words), "{said}");
    }
    assert!(complaint(&sandbox, &["run", "--scenario", scenario(&sandbox, "")]).contains("there must be a [[step]]"));
}

#[test]
fn a_scenario_may_have_a_byte_order_mark_and_crlf() {
    let sandbox = Sandbox::new();
    let file = scenario(&sandbox, "\u{feff}[sessions]\r\nshell = 1\r\n[[step]]\r\ndo = \"kill-host\"\r\ntimes = 2\r\n");
    assert_eq!(report(&sandbox, 0, &["run", "--scenario", file])["steps"].as_array().unwrap().len(), 2);
}
