//! Attaching and detaching: keys, sizes, cycles and the SSH agent.

use std::os::unix::net::{UnixListener, UnixStream};

use serde_json::json;

use crate::rig::{Puppet, Tmux, Window, assert_same, count};
use crate::support::{Sandbox, is_running, is_stopped, pid_of, until};

/// Ctrl-\ as a byte, in kitty's forms (plain, with an event type, with Num Lock), and in modifyOtherKeys form.
const DETACH_KEYS: [&str; 5] = ["\x1c", "\x1b[92;5u", "\x1b[92;5:1u", "\x1b[92;133u", "\x1b[27;5;92~"];

fn size(sandbox: &Sandbox, name: &str) -> (u16, u16) {
    let session = sandbox.show(name);
    (session["cols"].as_u64().unwrap() as u16, session["rows"].as_u64().unwrap() as u16)
}

#[test]
fn the_bare_command_gives_a_login_shell_that_is_there_again() {
    let sandbox = Sandbox::new();
    let mut window = Window::open(&sandbox, &[]).ready();
    window.press("kept=$((6*7)); echo \"<$0>\"\r");
    window.expect("<-sh>");
    window.detach();
    let mut window = Window::open(&sandbox, &[]).ready();
    window.expect("<-sh>");
    window.press("exit $kept\r");
    assert_eq!((window.status(), &sandbox.show("main")["exit"]["code"]), (42, &json!(42)));
}

#[test]
fn a_program_that_ends_at_once_is_seen_with_its_status() {
    let sandbox = Sandbox::new();
    for round in 0..10 {
        let script = format!("echo said {round}; exit {round}");
        let mut window = Window::open(&sandbox, &["attach", "a", "--", "sh", "-c", &script]);
        assert_eq!((window.status(), count(&window.shown(), format!("said {round}\r\n"))), (round, 1));
        assert_eq!(window.settings(), window.first_settings);
    }
}

#[test]
fn the_detach_key_works_in_every_form_whole_or_split() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    for key in DETACH_KEYS {
        for cut in 0..key.len() {
            let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
            window.press("before");
            puppet.input_until("before");
            if cut > 0 {
                window.press_alone(&key[..cut]);
            }
            window.press(&key[cut..]);
            assert_eq!(window.status(), 0, "{key:?} cut at {cut}");
            // The first two bytes cannot be held for long, as they may be Escape, or Alt and a bracket.
            let leaked = puppet.input();
            assert!(leaked.is_empty() || (cut <= 2 && key.starts_with(&leaked)), "{leaked:?} of {key:?} cut at {cut}");
        }
    }
}

#[test]
fn the_detach_key_inside_a_paste_is_text() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
    let paste = format!("\x1b[200~{}\x1b[201~", DETACH_KEYS.concat());
    window.press(&paste);
    assert_eq!(puppet.input_until("\x1b[201~"), paste);
    paste.bytes().for_each(|byte| window.press_alone([byte]));
    assert_eq!(puppet.input_until("\x1b[201~"), paste);
    window.detach();
}

#[test]
fn every_other_key_reaches_the_program() {
    let sandbox = Sandbox::with_config("detach_key = \"C-]\"");
    let puppet = Puppet::start(&sandbox, "a");
    let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
    for key in (0..128u8).filter(|&byte| byte != 0x1d).map(|byte| char::from(byte).to_string()) {
        window.press(&key);
        assert_eq!(puppet.input_until(&key), key);
    }
    for key in ["\x1b[", "\x1b]", "\x1bP", "\x1bO", "\x1b[A", "\x1b[1;5R", "\x1b[<0;3;4M", "\x1b[I", "é"] {
        window.press(key);
        assert_eq!(puppet.input_until(key), key);
    }
    window.press("last\x1dnot for it");
    assert_eq!((window.status(), puppet.input().as_str()), (0, "last"));
}

#[test]
fn a_viewer_neither_sets_the_size_nor_types() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let mut driver = Window::sized(&sandbox, &["attach", "a"], (120, 40)).ready();
    let mut viewer = Window::sized(&sandbox, &["attach", "a", "--read-only"], (20, 5)).ready();
    sandbox.await_clients("a", 2);
    viewer.resize((30, 6));
    viewer.press_alone("ignored");
    puppet.print("for both");
    viewer.expect("for both");
    driver.detach();
    sandbox.await_clients("a", 1);
    viewer.detach();
    assert_eq!((size(&sandbox, "a"), puppet.input().as_str()), ((120, 40), ""));
}

#[test]
fn the_size_is_that_of_the_client_that_last_attached_or_typed() {
    let sandbox = Sandbox::new();
    let _puppet = Puppet::start(&sandbox, "a");
    let becomes = |wanted: (u16, u16)| until(&format!("the size is {wanted:?}"), || size(&sandbox, "a") == wanted);
    let first = Window::sized(&sandbox, &["attach", "a"], (100, 30)).ready();
    sandbox.await_clients("a", 1);
    let second = Window::sized(&sandbox, &["attach", "a"], (60, 20)).ready();
    sandbox.await_clients("a", 2);
    becomes((60, 20));
    first.press("x");
    becomes((100, 30));
    first.resize((90, 25));
    becomes((90, 25));
    sandbox.fails(4, &["resize", "a", "50x10"]);
    drop(first);
    becomes((60, 20));
    drop(second);
    sandbox.await_clients("a", 0);
    sandbox.text(&["resize", "a", "50x10"]);
    assert_eq!(size(&sandbox, "a"), (50, 10));
}

#[test]
fn absurd_sizes_are_clamped_or_refused_and_never_zero() {
    let sandbox = Sandbox::new();
    let script = "stty -echo; stty size; while read line; do echo \"日本 <$(stty size)>\"; done";
    sandbox.script("a", script);
    sandbox.wait_for("a", "24 80");
    for bad in ["0x0", "1x1", "65535x65535"] {
        assert!(sandbox.fails(2, &["new", "--size", bad]).contains(bad));
        assert!(sandbox.fails(2, &["resize", "a", bad]).contains(bad));
    }
    for (given, (cols, rows)) in [((0, 0), (80, 24)), ((1, 1), (2, 1)), ((65535, 65535), (1000, 500))] {
        for (name, launch) in [("a", &[][..]), (&format!("new {given:?}"), &["--", "sh", "-c", script])] {
            let mut window = Window::sized(&sandbox, &[&["attach", name], launch].concat(), given).ready();
            window.press("\r");
            window.expect(format!("<{rows} {cols}>"));
            window.detach();
            assert_eq!(size(&sandbox, name), (cols, rows));
        }
    }
}

#[test]
fn a_session_is_never_shown_inside_itself() {
    let sandbox = Sandbox::new();
    let sessions = ["a", "b"].map(|name| sandbox.json(&["new", name]));
    let window = Window::open(&sandbox, &["attach", "a"]).ready();
    let refused = |command: &str, tag: &str| {
        window.press(format!("{command}; echo {tag} $?\r"));
        window.expect(format!("{tag} 4"));
    };
    refused("$PTYKEEP_BIN attach a", "itself");
    refused("PTYKEEP_SESSION= $PTYKEEP_BIN attach a", "by-terminal");
    refused("$PTYKEEP_BIN attach a --read-only", "viewer");
    window.press("$PTYKEEP_BIN attach b --nest -q\r");
    sandbox.await_clients("b", 1);
    refused("$PTYKEEP_BIN attach a --nest", "through-b");
    assert_eq!(count(&window.shown(), "inside itself"), 4);
    for (name, first) in ["a", "b"].into_iter().zip(&sessions) {
        let now = sandbox.show(name);
        assert_eq!((&now["liveness"], &now["clients"], pid_of(&now)), (&json!("live"), &json!(1), pid_of(first)));
    }
}

#[test]
fn an_old_shell_reaches_the_agent_of_the_newest_login() {
    let sandbox = Sandbox::new();
    for login in ["first", "second"] {
        let path = sandbox.home.join(login);
        let agent = UnixListener::bind(&path).unwrap();
        agent.set_nonblocking(true).unwrap();
        let mut command = Window::command(&sandbox, &["attach", "a"]);
        command.env("SSH_AUTH_SOCK", &path);
        let mut window = Window::run(command, (80, 24)).ready();
        window.press(format!("printf %s \"$SSH_AUTH_SOCK\" > seen; echo {login} $?\r"));
        window.expect(format!("{login} 0"));
        UnixStream::connect(String::from_utf8(sandbox.file("seen")).unwrap()).unwrap();
        agent.accept().unwrap();
        window.detach();
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn an_attach_without_a_terminal_is_a_pipe() {
    let sandbox = Sandbox::new();
    let output = sandbox.run_with_input(&["attach", "a", "--", "sh", "-c", "read line; seq $line; exit 3"], b"50000\n");
    let numbers: String = (1..=50_000).map(|number| format!("{number}\r\n")).collect();
    assert_same(&output.stdout, format!("50000\r\n{numbers}").as_bytes(), "the output");
    assert_eq!(output.status.code(), Some(3));
}

#[test]
fn a_client_can_leave_while_the_host_is_stopped() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
    window.press("first");
    puppet.input_until("first");
    sandbox.stop(sandbox.host_pid());
    window.press("second");
    window.detach();
    assert_eq!(window.settings(), window.first_settings);
    sandbox.signal(sandbox.host_pid(), libc::SIGCONT);
    assert_eq!(puppet.input_until("second"), "second");
}

#[test]
#[ignore = "needs tmux"]
fn closing_the_window_ends_the_client_and_not_the_session() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let tmux = Tmux::new(&sandbox);
    let pane = tmux.pane("user", "exec $P attach -q a");
    sandbox.await_clients("a", 1);
    let client = pane.get("pane_pid").parse().unwrap();
    pane.close();
    until("the client ends", || !is_running(client));
    sandbox.await_clients("a", 0);
    assert_eq!((puppet.input().as_str(), pid_of(&sandbox.show("a"))), ("", pid_of(&puppet.session)));
}

#[test]
#[ignore = "needs tmux"]
fn an_attach_in_the_background_waits_for_the_foreground() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print("ready");
    let tmux = Tmux::new(&sandbox);
    // Like a line editor, the shell has other settings while the job starts than when it hands over the terminal.
    let script =
        "set -m; stty -g > before; stty -echo; $P attach -q a & read line; stty echo; fg; stty -g > after; echo over";
    let pane = tmux.pane("user", script);
    until("the job stops", || sandbox.processes_with(&["attach", "-q", "a"]).iter().any(|&pid| is_stopped(pid)));
    pane.press("\r");
    pane.expect("ready");
    pane.press("\x1c");
    pane.expect("over");
    assert_eq!(sandbox.file("before"), sandbox.file("after"));
}
