//! Input arrives whole and once, or the sender is told.

use serde_json::Value;

use crate::rig::{Puppet, Random, Window, assert_same};
use crate::support::{Sandbox, until};

const ECHO: &str = "stty raw -echo; printf ready; exec cat";

#[test]
fn a_paste_of_ten_megabytes_is_echoed_intact() {
    let sandbox = Sandbox::new();
    let paste = [&b"\x1b[200~"[..], &Random(1).bytes(10_000_000), b"\x1b[201~\x18\x1b\\the end"].concat();
    let mut window = Window::open(&sandbox, &["attach", "a", "--", "sh", "-c", ECHO]).mute();
    window.expect("ready");
    window.press(&paste);
    window.expect("the end");
    assert_same(&sandbox.run(&["output", "a", "--since", "5"]).stdout, &paste, "the echo");
    window.detach();
}

#[test]
fn a_send_of_ten_megabytes_arrives_intact_through_a_kill_of_control() {
    let sandbox = Sandbox::new();
    // Without ESC the echo has no query, whose reply would be input too.
    let text: Vec<u8> = Random(3).bytes(10_000_000).into_iter().filter(|&byte| byte != 0x1b).collect();
    sandbox.script("a", ECHO);
    sandbox.wait_for("a", "ready");
    let offset = || sandbox.show("a")["offset"].as_u64().unwrap() as usize;
    let sent = std::thread::scope(|scope| {
        let sender = scope.spawn(|| sandbox.run_with_input(&["send", "a", "--json"], &text));
        until("some has arrived", || offset() > 1_000_000);
        sandbox.kill(sandbox.control_pid());
        sender.join().unwrap()
    });
    assert_eq!(serde_json::from_slice::<Value>(&sent.stdout).unwrap()["offset"], 5, "{sent:?}");
    until("all is echoed", || offset() >= 5 + text.len());
    assert_same(&sandbox.run(&["output", "a", "--since", "5"]).stdout, &text, "the echo");
}

#[test]
fn a_line_too_long_for_canonical_mode_is_an_error_and_not_cut() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "exec cat > lines");
    let message = sandbox.fails(2, &["send", "a", &"x".repeat(4096), "--enter"]);
    assert!(message.contains("canonical") && message.contains("4095"), "{message}");
    let (start, rest) = ("y".repeat(4000), "y".repeat(95));
    sandbox.text(&["send", "a", &start]);
    sandbox.fails(2, &["send", "a", &start, "--enter"]);
    sandbox.text(&["send", "a", &rest, "--enter"]);
    until("the longest line arrives, and nothing else", || {
        sandbox.file("lines") == format!("{start}{rest}\n").as_bytes()
    });
}

#[test]
fn a_send_that_timed_out_is_delivered_once_when_retried() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    for (id, daemon) in [("control", sandbox.control_pid()), ("host", sandbox.host_pid())] {
        sandbox.stop(daemon);
        sandbox.fails(124, &["send", "a", id, "--id", id, "--timeout", "200ms"]);
        sandbox.signal(daemon, libc::SIGCONT);
        until("the session is live", || sandbox.show("a")["liveness"] == "live");
        sandbox.text(&["send", "a", id, "--id", id]);
        assert_eq!(puppet.input(), id);
    }
    sandbox.kill(sandbox.control_pid());
    sandbox.text(&["send", "a", "host", "--id", "host"]);
    assert_eq!(puppet.input(), "");
}

#[test]
fn a_send_that_the_program_does_not_outlive_gives_the_count() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "stty raw -echo; echo ready; head -c 1000 > /dev/null");
    sandbox.wait_for("a", "ready");
    let output = sandbox.run_with_input(&["send", "a", "--json"], &vec![b'x'; 1 << 20]);
    let error = serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"].take();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!((1000..1 << 20).contains(&error["count"].as_u64().unwrap()), "{error}");
}

#[test]
fn text_is_literal_and_keys_and_pastes_follow_the_programs_modes() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let arrives = |args: &[&str]| {
        sandbox.text(args);
        puppet.input()
    };
    assert_eq!(arrives(&["send", "a", "--enter", "--", "-n Enter \\n $x"]), "-n Enter \\n $x\r");
    assert_eq!(arrives(&["keys", "a", "Enter", "C-c", "Up"]), "\r\x03\x1b[A");
    assert_eq!(arrives(&["send", "a", "text", "--paste"]), "text");
    puppet.print("\x1b[?1h\x1b[?2004h");
    assert_eq!(arrives(&["keys", "a", "Up"]), "\x1bOA");
    assert_eq!(arrives(&["send", "a", "text", "--paste", "--enter"]), "\x1b[200~text\x1b[201~\r");
    assert!(sandbox.fails(2, &["keys", "a", "Enter", "Sideways"]).contains("Sideways"));
    assert_eq!(puppet.input(), "");
}

#[test]
fn a_wait_since_a_second_prompt_waits_for_the_second_answer() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print("first answer: finished\r\n");
    let since = sandbox.json(&["send", "a", "second prompt", "--enter"])["offset"].to_string();
    sandbox.text(&["wait", "a", "--text", "finished"]);
    sandbox.fails(124, &["wait", "a", "--text", "finished", "--since", &since, "--timeout", "100ms"]);
    let waiter = sandbox.spawn(&["wait", "a", "--text", "finished", "--since", &since, "--json"]);
    puppet.print("second answer: fini");
    sandbox.kill(sandbox.control_pid());
    puppet.print("\x1b[1mshed");
    let waited: serde_json::Value = serde_json::from_slice(&waiter.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(waited["last_line"], "second answer: finished");
}
