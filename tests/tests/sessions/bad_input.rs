//! Bad flags, names, sizes, durations and configuration are named, and cost nothing.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::rig::{Puppet, Window};
use crate::support::Sandbox;

#[test]
fn a_bad_argument_gives_2_and_is_named_in_words_and_in_json() {
    let sandbox = Sandbox::new();
    let id = sandbox.script("a", "sleep 600")["id"].as_str().unwrap().to_owned();
    let long = "n".repeat(256);
    let cases: [(&[&str], &str); 24] = [
        (&["--frobnicate"], "--frobnicate"),
        (&["frobnicate"], "frobnicate"),
        (&["ls", "--nope"], "--nope"),
        (&["show"], "NAME"),
        (&["new", ""], "name"),
        (&["new", &long], "255"),
        (&["new", "tab\there"], "control"),
        (&["new", &id], &id),
        (&["rename", "a", &id], &id),
        (&["new", "--size", "80"], "80"),
        (&["new", "--size", "80x99999"], "80x99999"),
        (&["resize", "a", "wide"], "wide"),
        (&["new", "--env", "NOVALUE"], "NOVALUE"),
        (&["new", "--label", "=x"], "=x"),
        (&["new", "--workspace", ""], "workspace"),
        (&["wait", "a", "--exit", "--timeout", "30"], "30"),
        (&["wait", "a", "--idle", "soon"], "soon"),
        (&["wait", "a", "--idle", "99999999999999999999h"], "99999999999999999999h"),
        (&["wait", "a", "--exit", "--text", "x"], "--text"),
        (&["wait", "a", "--regex", "(open"], "(open"),
        (&["output", "a", "--since", "12345"], "12345"),
        (&["output", "a", "--since", "start"], "start"),
        (&["show", "a", "--incarnation", "latest"], "latest"),
        (&["send", "a", "x", "--id", ""], "--id"),
    ];
    for (args, named) in cases {
        let message = sandbox.fails(2, args);
        assert!(message.contains(named), "{args:?}: {message}");
        let output = sandbox.run(&[&["--json"], args].concat());
        let error = serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"].take();
        assert_eq!((output.status.code(), error["code"].as_str()), (Some(2), Some("bad-input")), "{args:?}");
        assert!(error["message"].as_str().unwrap().contains(named) && output.stderr.is_empty(), "{args:?}: {output:?}");
    }
    let not_utf8 = sandbox.command(&["new"]).arg(OsStr::from_bytes(b"\xff")).output().unwrap();
    assert_eq!((not_utf8.status.code(), sandbox.list(&["--all"]).len()), (Some(2), 1));
}

#[test]
fn the_longest_durations_do_not_overflow() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "echo ready; sleep 600");
    for duration in ["1000000h", "18446744073709551615s", "18446744073709551615ms"] {
        for args in [&["wait", "a", "--text", "ready"][..], &["send", "a", "x"]] {
            let output = sandbox.run(&[args, &["--timeout", duration]].concat());
            assert!(matches!(output.status.code(), Some(0 | 2)), "{duration}: {output:?}");
        }
    }
}

#[test]
fn a_bad_config_line_is_named_and_control_is_left_running() {
    let sandbox = Sandbox::new();
    sandbox.text(&["control", "start"]);
    let control = sandbox.control_pid();
    for line in ["ring_size = \"lots\"", "undo_window = 60", "scrollback = 5", "detach_key = \"x\"", "[unclosed"] {
        fs::write(sandbox.dir.join("config.toml"), format!("# mine\n{line}\n")).unwrap();
        for command in [&["control", "restart"][..], &["upgrade"]] {
            let message = sandbox.fails(2, command);
            assert!(message.contains("config.toml, line 2") && message.contains(line), "{message}");
        }
    }
    assert_eq!(sandbox.control_pid(), control);
}

#[test]
fn a_config_with_a_byte_order_mark_and_crlf_counts_and_outlasts_a_broken_one() {
    let sandbox = Sandbox::with_config("\u{feff}scrollback_lines = 3\r\ndetach_key = \"C-]\"\r\n");
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print("line\r\n".repeat(100) + "ready");
    let is_in_use = || {
        let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
        window.press("\x1c\x1d");
        assert_eq!((window.status(), puppet.input().as_str()), (0, "\x1c"));
        assert_eq!(sandbox.text(&["read", "a", "--scrollback"]).lines().count(), 24 + 3);
    };
    is_in_use();
    fs::write(sandbox.dir.join("config.toml"), b"\xff\x00 = = broken").unwrap();
    is_in_use();
    sandbox.kill(sandbox.control_pid());
    is_in_use();
    sandbox.text(&["control", "stop"]);
    assert!(sandbox.fails(0, &["ls"]).contains("config.toml"));
    is_in_use();
    assert!(sandbox.text(&["status"]).contains("config.toml"));
}

#[test]
fn a_directory_that_cannot_be_used_is_named() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = sandbox.home.join("a-file");
    fs::write(&sandbox.dir, "mine").unwrap();
    assert!(sandbox.fails(1, &["ls"]).contains("a-file"));
    assert_eq!(sandbox.file("a-file"), b"mine");
}
