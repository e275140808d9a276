//! Programs and clients that are stopped, and shells inside shells.

use ptykeep_shared::sys::is_stopped;

use crate::rig::{Puppet, Window};
use crate::support::{Sandbox, until};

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
fn a_session_is_where_its_innermost_shell_is() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.home.join("sub")).unwrap();
    sandbox.json(&["new", "a"]);
    for (line, text) in
        [("PS1=$((6 * 7))x bash --norc", "42x"), ("cd sub; (cd /; sh -c 'echo $((6 * 8))x; exec sleep 600'; :)", "48x")]
    {
        sandbox.json(&["send", "a", line, "--enter"]);
        sandbox.wait_for("a", text);
    }
    assert_eq!(sandbox.show("a")["cwd"], sandbox.home.join("sub").to_str().unwrap());
}
