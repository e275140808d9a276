//! Programs and clients that are stopped.

use ptykeep_shared::sys::is_stopped;

use crate::rig::{Puppet, Window, count};
use crate::support::{Sandbox, pid_of, until};

#[test]
fn a_leader_that_stops_itself_at_ctrl_z_goes_on() {
    let sandbox = Sandbox::new();
    let script =
        "stty raw -echo; for n in 1 2; do echo up $n; head -c 1 > key; echo stops; kill -STOP $$; done; echo over";
    sandbox.script("a", script);
    let window = Window::open(&sandbox, &["attach", "a"]).ready();
    window.expect("up 1");
    window.press("\x1a");
    window.expect("up 2");
    sandbox.text(&["keys", "a", "C-z"]);
    window.expect("over");
}

#[test]
fn a_stopped_client_gives_the_terminal_back_and_repaints_when_it_goes_on() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print("\x1b[?1049hfirst");
    let window = Window::open(&sandbox, &["attach", "a"]).ready();
    window.expect("first");
    let raw = window.settings();
    assert!(sandbox.signal(window.pid(), libc::SIGTSTP));
    until("it stops", || is_stopped(window.pid()));
    window.expect("\x1b[?1049l");
    assert_ne!(window.settings(), raw);
    puppet.print("second");
    assert!(sandbox.signal(window.pid(), libc::SIGCONT));
    window.expect("firstsecond");
    window.press("x");
    assert_eq!((puppet.input_until("x").as_str(), window.settings()), ("x", raw));
}

#[test]
fn ctrl_z_counts_under_the_kitty_protocol_and_though_nothing_is_printed() {
    let sandbox = Sandbox::new();
    let script = r"stty raw -echo; printf '\033[>1u'; echo up; head -c 8 > key; kill -STOP $$; echo over; sleep 600";
    for name in ["typed", "sent"] {
        sandbox.script(name, script);
        sandbox.wait_for(name, "up");
    }
    let window = Window::open(&sandbox, &["attach", "typed"]).ready();
    // Control has put the session to rest.
    sandbox.json(&["wait", "typed", "--idle", "8s"]);
    window.press("\x1b[122;5u");
    window.expect("over");
    sandbox.text(&["keys", "sent", "C-z"]);
    sandbox.wait_for("sent", "over");
}

#[test]
fn a_leader_that_was_stopped_otherwise_goes_on_only_at_ctrl_z() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let (window, leader) = (Window::open(&sandbox, &["attach", "a"]).ready(), pid_of(&puppet.session));
    sandbox.stop(leader);
    window.press("x\r");
    sandbox.fails(124, &["wait", "a", "--exit", "--timeout", "1s"]);
    assert!(is_stopped(leader));
    window.press("\x1a");
    puppet.input_until("x\r\x1a");
}

#[test]
#[ignore = "needs top"]
fn top_goes_on_after_ctrl_z() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "a", "--", "top", "-d", "600"]);
    let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
    window.expect("Tasks");
    window.press("\x1a");
    // It shows the cursor before it stops, and hides it again afterwards.
    until("it goes on", || count(&window.shown(), "\x1b[?25l") >= 2);
    window.press("q");
    assert_eq!(window.status(), 0);
}

#[test]
fn a_leader_that_waits_for_sigcont_after_a_dropped_sigtstp_gets_it() {
    let sandbox = Sandbox::new();
    let script = "trap 'echo goes on' CONT; stty raw; echo up; head -c 1 > key; stty -raw; kill -TSTP $$; while sleep 0.1; do :; done";
    sandbox.script("a", script);
    sandbox.wait_for("a", "up");
    sandbox.text(&["keys", "a", "C-z"]);
    sandbox.wait_for("a", "goes on");
}
