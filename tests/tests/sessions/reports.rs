//! What a program learns of its terminal besides the answers to its queries: its size and its erase character.

use crate::rig::{Puppet, Window};
use crate::support::{Sandbox, until};

fn size_report(cols: u16, rows: u16) -> String {
    format!("\x1b[48;{rows};{cols};0;0t")
}

#[test]
fn under_mode_2048_each_change_of_size_is_reported_once() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let hears = |cols: u16, rows: u16| assert_eq!(puppet.input_until("t") + &puppet.input(), size_report(cols, rows));
    puppet.print("\x1b[?2048h");
    hears(80, 24);
    puppet.print("\x1b[?2048l\x1b[?2048h");
    hears(80, 24);
    sandbox.text(&["resize", "a", "100x30"]);
    hears(100, 30);
    let mut window = Window::sized(&sandbox, &["attach", "a"], (90, 20)).ready();
    hears(90, 20);
    // A terminal that has the mode reports too.
    window.press_alone("\x1b[48;21;91;420;910t");
    window.resize((91, 21));
    hears(91, 21);

    sandbox.text(&["control", "stop"]);
    window.resize((92, 22));
    let tty = format!("/proc/{}/fd/0", puppet.session["pid"]);
    until("it is resized", || {
        sandbox.program("stty").args(["-F", &tty, "size"]).output().unwrap().stdout == b"22 92\n"
    });
    sandbox.text(&["control", "start"]);
    hears(92, 22);

    window.detach();
    puppet.print("\x1b[?2048l");
    sandbox.text(&["resize", "a", "80x24"]);
    assert_eq!(puppet.input(), "");
}

#[test]
fn the_creators_erase_character_erases() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.program("setsid");
    let script = r#"stty erase ^H; exec "$0" attach a -- sh -c 'echo up; while read line; do echo "got $line."; done'"#;
    command.args(["--ctty", "sh", "-c", script]).arg(&sandbox.executable);
    let window = Window::run(command, (80, 24));
    window.expect("up");
    window.press("ax\x08b\r");
    window.expect("got ab.");
    sandbox.text(&["keys", "a", "c", "x", "BSpace", "d", "Enter"]);
    window.expect("got cd.");
}
