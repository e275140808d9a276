//! A program's questions get one answer, and its calls for attention are heard.

use serde_json::Value;

use crate::rig::{Puppet, Window, count};
use crate::support::{Sandbox, eventually, until};

const QUERIES: &str = "\x1b[5;9H\x1b[c\x1b[6n";
const CONTROLS_REPLIES: &str = "\x1b[?62;22c\x1b[5;9R";

#[test]
fn queries_get_one_reply_with_any_number_of_clients() {
    for clients in [0, 1, 3] {
        let sandbox = Sandbox::new();
        let puppet = Puppet::start(&sandbox, "a");
        let attach = |attached: u64| {
            let window = Window::open(&sandbox, &["attach", "a"]).ready();
            sandbox.await_clients("a", attached);
            window
        };
        let mut windows: Vec<Window> = (1..=clients).map(attach).collect();
        let replies = if clients == 0 { CONTROLS_REPLIES.to_owned() } else { Window::ANSWERS.map(|it| it.1).concat() };
        for _ in 0..10 {
            puppet.begin_printing(QUERIES);
            assert_eq!(puppet.input_until("R"), replies);
        }
        puppet.print("done");
        for window in windows.iter() {
            window.expect("done");
        }
        // The last to attach drives, and only its terminal is asked.
        let asked: Vec<usize> = windows.iter().map(|window| count(&window.shown(), "\x1b[6n")).collect();
        assert_eq!(asked, [0, 0, 10][3 - windows.len()..]);
        windows.iter_mut().for_each(Window::detach);
        sandbox.await_clients("a", 0);
        assert_eq!(puppet.input(), "");
    }
}

#[test]
fn control_answers_when_the_only_client_is_a_viewer() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let viewer = Window::open(&sandbox, &["attach", "a", "--read-only"]).ready();
    sandbox.await_clients("a", 1);
    puppet.print(format!("{QUERIES}done"));
    viewer.expect("done");
    assert_eq!((puppet.input().as_str(), count(&viewer.shown(), "\x1b[c")), (CONTROLS_REPLIES, 0));
}

#[test]
fn a_query_while_control_is_down_is_answered_once_by_the_next() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let control = sandbox.control_pid();
    sandbox.stop(control);
    puppet.begin_printing(QUERIES);
    sandbox.kill(control);
    assert_eq!(puppet.input_until("R"), CONTROLS_REPLIES);
    sandbox.kill(sandbox.control_pid());
    assert_eq!(puppet.input(), "");
}

#[test]
fn a_query_that_a_dead_driver_left_is_answered_by_control() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let window = Window::open(&sandbox, &["attach", "a"]).ready();
    sandbox.await_clients("a", 1);
    sandbox.stop(window.pid());
    puppet.print(QUERIES);
    drop(window);
    assert_eq!(puppet.input_until("R"), CONTROLS_REPLIES);
}

#[test]
fn no_colour_is_made_up_and_the_last_drivers_is_remembered() {
    let (query, reply) = ("\x1b]11;?\x1b\\", "\x1b]11;rgb:1111/2222/3333\x1b\\");
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let ask = || {
        puppet.print(format!("{query}\x1b[5n"));
        puppet.input_until("\x1b[0n").replace("\x1b[0n", "")
    };
    assert_eq!(ask(), "");
    let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
    sandbox.await_clients("a", 1);
    puppet.print(query);
    window.expect(query);
    window.press(reply);
    assert_eq!(puppet.input_until("\x1b\\"), reply);
    window.detach();
    sandbox.await_clients("a", 0);
    until("control knows the colour", || ask() == reply);
}

#[test]
fn bells_and_notifications_are_events_at_a_limited_rate() {
    let sandbox = Sandbox::new();
    let attention = |name: &str| -> Vec<Value> {
        sandbox.events().into_iter().filter(|event| event["type"] == "attention" && event["name"] == name).collect()
    };
    Puppet::start(&sandbox, "title").print("\x1b]0;its terminator is no bell\x07");
    Puppet::start(&sandbox, "bell").print("\x07".repeat(1000));
    Puppet::start(&sandbox, "note").print("\x1b]777;notify;Agent;needs you\x07");
    assert_eq!(eventually("the notification", || attention("note").pop())["body"], "needs you");
    assert!((1..10).contains(&attention("bell").len()));
    assert_eq!(attention("title").len(), 0);
}

#[test]
fn a_costly_burst_leaves_later_replies_and_pastes_right() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    sandbox.text(&["resize", "a", "200x50"]);
    puppet.print("\x1b[41m\x1b[H\x1b[2J\x1b[42m\x1b[2Jx".repeat(50) + "\x1b[m");
    sandbox.text(&["read", "a"]);
    puppet.print("an ordinary line\r\n".repeat(200) + "\x1b[?2004h\x1b[7;9H\x1b[6n");
    assert_eq!(puppet.input_until("R"), "\x1b[7;9R");
    sandbox.text(&["send", "a", "--paste", "a\nb"]);
    assert_eq!(puppet.input(), "\x1b[200~a\nb\x1b[201~");
}
