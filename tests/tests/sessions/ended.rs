//! A session that has ended keeps its result, whoever looks at it or starts it again.

use crate::rig::Window;
use crate::support::{Sandbox, until};

#[test]
fn attaching_to_a_command_that_has_ended_shows_its_result() {
    let sandbox = Sandbox::new();
    let job = sandbox.script("job", "echo result; exit 3");
    sandbox.wait_for_exit("job");
    for args in [&["attach", "job"][..], &["attach", "job", "--read-only"]] {
        let mut window = Window::open(&sandbox, args);
        window.expect("result");
        assert_eq!(window.status(), 3);
    }
    assert_eq!(sandbox.show("job")["incarnation"], job["incarnation"]);
    sandbox.fails(3, &["attach", "other", "--read-only"]);
}

#[test]
fn a_shell_that_has_ended_starts_again_below_its_scrollback() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "a"]);
    sandbox.json(&["send", "a", "echo $((6 * 7))x; exit", "--enter"]);
    sandbox.wait_for_exit("a");
    let window = Window::open(&sandbox, &["attach", "a"]);
    window.expect("42x");
    window.press("echo $((6 * 8))x\r");
    window.expect("48x");
    assert!(sandbox.text(&["read", "a", "--scrollback"]).contains("42x"));
}

#[test]
fn an_earlier_run_can_be_read_after_a_restart_and_from_a_backup() {
    let sandbox = Sandbox::new();
    let first = sandbox.script("job", "echo first; exit 3")["incarnation"].take();
    let first = first.as_str().unwrap();
    sandbox.wait_for_exit("job");
    sandbox.json(&["open", "job", "--", "echo", "second"]);
    sandbox.wait_for_exit("job");
    sandbox.kill(sandbox.control_pid());
    let (other, backup) = (Sandbox::new(), sandbox.home.join("backup"));
    sandbox.text(&["backup", backup.to_str().unwrap()]);
    other.text(&["backup", "--load", backup.to_str().unwrap()]);
    for sandbox in [&sandbox, &other] {
        assert_eq!(sandbox.text(&["read", "job"]).trim(), "first\nsecond");
        assert_eq!(sandbox.text(&["output", "job", "--incarnation", first]), "first\r\n");
        assert_eq!(sandbox.text(&["read", "job", "--incarnation", first]).trim(), "first");
        sandbox.fails(4, &["send", "job", "x", "--incarnation", first]);
    }
}

#[test]
fn an_earlier_run_goes_when_retention_would_have_deleted_it() {
    let sandbox = Sandbox::with_config("keep_exited = '3s'");
    let first = sandbox.script("job", "echo first")["incarnation"].take();
    let first = first.as_str().unwrap();
    sandbox.wait_for_exit("job");
    sandbox.json(&["open", "job", "--", "sleep", "600"]);
    until("its history goes", || !sandbox.dir.join("history").join(first).exists());
    sandbox.fails(4, &["output", "job", "--incarnation", first]);
    assert_eq!(sandbox.show("job")["liveness"], "live");
}

#[test]
fn a_detach_from_elsewhere_warns_of_no_input_that_has_arrived() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "a"]);
    for command in ["detach", "close"] {
        let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
        window.press(format!("echo $((6 * 7)){command}\r"));
        window.expect(format!("42{command}"));
        sandbox.text(&[command, "a"]);
        window.expect("detached from a");
        assert_eq!(window.status(), 0);
        assert!(!String::from_utf8_lossy(&window.shown()).contains("had not taken"));
    }
}
