//! What a fresh attach shows, and what a client leaves behind.

use crate::rig::{Pane, Puppet, Tmux, Window, count};
use crate::support::{Sandbox, pid_of, until};

const MODES_ON: &str = "\x1b[?1049h\x1b[?1002h\x1b[?1006h\x1b[?1004h\x1b[?2004h\x1b[?1h\x1b=";

#[test]
#[ignore = "needs tmux"]
fn modes_outlast_the_output_that_set_them() {
    let sandbox = Sandbox::with_config("ring_size = \"64KiB\"\nhistory_size = \"64KiB\"");
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print(format!("under it\r\n{MODES_ON}"));
    // Lines that are all the same would be compressed so well that the journal kept them.
    puppet.print((0..600_000).map(|number| format!("filler {number}\r\n")).collect::<String>() + "on top");
    assert!(sandbox.fails(1, &["output", "a", "--since", "0"]).contains("gap"));
    sandbox.kill(sandbox.control_pid());
    let tmux = Tmux::new(&sandbox);
    let pane = tmux.pane("late", "$P attach -q a");
    pane.expect("on top");
    let flags = ["alternate_on", "mouse_button_flag", "mouse_sgr_flag", "keypad_cursor_flag", "keypad_flag"];
    until("the modes are set", || flags.iter().all(|flag| pane.get(flag) == "1"));
    puppet.input_until("\x1b[I");
    pane.key("Up");
    pane.paste("text");
    assert_eq!(puppet.input_until("\x1b[201~"), "\x1bOA\x1b[200~text\x1b[201~");
    // tmux does not tell of this one.
    Window::open(&sandbox, &["attach", "a", "--read-only"]).expect("\x1b[?1004h");
    puppet.print("\x1b[?1049lback");
    pane.expect("under it\nback\n");
    assert!(!pane.text().contains("filler"));
}

/// The stack of kitty keyboard flags that these bytes leave in a terminal, from its base up.
fn keyboard_stack(shown: &[u8]) -> Vec<u32> {
    let mut stack = vec![0];
    for sequence in String::from_utf8_lossy(shown).split("\x1b[") {
        let Some((body, _)) = sequence.split_once('u').filter(|(body, _)| body.starts_with(['>', '<', '='])) else {
            continue;
        };
        let number = body[1..].split(';').next().unwrap().parse::<u32>();
        match &body[..1] {
            ">" => stack.push(number.unwrap_or(0)),
            "<" => stack.truncate(stack.len().saturating_sub(number.unwrap_or(1) as usize).max(1)),
            _ => *stack.last_mut().unwrap() = number.unwrap_or(0),
        }
    }
    stack
}

#[test]
fn the_kitty_keyboard_stack_survives_reattaches_without_growing() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print("\x1b[>1u\x1b[>5uready");
    let attach = || {
        let window = Window::open(&sandbox, &["attach", "a"]);
        until("the flags are pushed", || keyboard_stack(&window.shown()) == [0, 1, 5]);
        window
    };
    for _ in 0..20 {
        let mut window = attach();
        window.detach();
        assert_eq!(keyboard_stack(&window.shown()), [0]);
    }
    sandbox.text(&["control", "restart"]);
    let mut window = attach();
    for (word, stack) in [("first", &[0, 1][..]), ("second", &[0])] {
        puppet.print(format!("\x1b[<u{word}"));
        window.expect(word);
        assert_eq!(keyboard_stack(&window.shown()), stack);
    }
    window.detach();
    puppet.print("\x1b[?u");
    assert_eq!(puppet.input_until("u"), "\x1b[?0u");
}

#[test]
fn an_attach_repeats_no_query_bell_or_clipboard_write() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let once = ["\x1b[c", "\x1b[6n", "\x1b]11;?", "\x1b[>q", "\x07", "\x1b]52;c;aGk=", "\x1b]9;look"];
    puppet.print(
        once.map(|part| if part.starts_with("\x1b]") { format!("{part}\x1b\\") } else { part.to_owned() }).concat(),
    );
    puppet.print("done");
    assert_ne!(puppet.input(), "");
    for _ in 0..2 {
        let mut window = Window::open(&sandbox, &["attach", "a"]);
        window.expect("done");
        window.detach();
        assert_eq!(once.map(|part| count(&window.shown(), part)), [0; 7]);
        assert_eq!(puppet.input(), "");
        sandbox.kill(sandbox.control_pid());
    }
}

#[test]
#[ignore = "needs tmux"]
fn wide_and_wrapped_text_comes_back_with_native_history() {
    let sandbox = Sandbox::new();
    let line =
        |number: usize| format!("{number} \x1b[3{}m{}\x1b[m e\u{301}\r\n", number % 8, "日本語x".repeat(number % 30));
    // The cursor is left waiting to wrap.
    let text: String = (0..100).map(line).chain(["é".repeat(77), "end".to_owned()]).collect();
    std::fs::write(sandbox.home.join("text"), &text).unwrap();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print(&text);
    let tmux = Tmux::new(&sandbox);
    let direct = tmux.pane("direct", "echo mine; stty raw -echo; cat text; head -c 4");
    let late = tmux.pane("late", "echo mine; $P attach -q a");
    late.expect_like(&direct, "end");
    assert_eq!(late.history(), direct.history());
    direct.press("more");
    puppet.print("more");
    late.expect_like(&direct, "end\nmore");
}

#[test]
#[ignore = "needs tmux"]
fn cells_that_were_erased_in_a_colour_keep_it() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print("\x1b[44mblue\x1b[K\x1b[m");
    let tmux = Tmux::new(&sandbox);
    let late = tmux.pane("late", "$P attach -q a");
    late.expect("blue");
    // tmux reports a row only as far as it has been written.
    puppet.print("\x1b[78Gend");
    late.expect_like(&tmux.pane("direct", r"printf '\033[44mblue\033[K\033[m\033[78Gend'"), "end");
}

/// Attaches to a program that changes all that it can, ends the client, and compares the terminal with a new one.
fn leaves_the_terminal_as_it_was(status: i32, end: impl FnOnce(&Sandbox, &Pane<'_>)) {
    let sandbox = Sandbox::new();
    let changes =
        format!("{MODES_ON}\x1b]2;its title\x07\x1b[?25l\x1b[?7l\x1b[4h\x1b[3;9r\x1b[?6h\x1b[3g\x1b[1;41mready\x1b(0");
    sandbox.script(
        "a",
        &format!("stty raw -echo; printf '{changes}'; until [ \"$(head -c 1)\" = x ]; do :; done; exit 7"),
    );
    let tmux = Tmux::new(&sandbox);
    let untouched = tmux.pane("untouched", ":");
    let script = "stty erase ^H -ixon; stty -g > before; $P attach -q a; s=$?; stty -g > after; echo status $s; head -n 1 > line";
    let pane = tmux.pane("user", script);
    pane.expect("ready");
    end(&sandbox, &pane);
    pane.expect(&format!("status {status}"));
    assert_eq!((pane.modes(), pane.get("pane_title")), (untouched.modes(), untouched.get("pane_title")));
    assert!(pane.look().lines().any(|row| row == format!("status {status}")), "{}", pane.look());
    assert_eq!(sandbox.file("before"), sandbox.file("after"));
    pane.paste("pasted\n");
    until("the shell gets a plain paste", || sandbox.file("line") == b"pasted\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_detach_leaves_the_terminal_as_it_was() {
    leaves_the_terminal_as_it_was(0, |_, pane| pane.press("\x1c"));
}

#[test]
#[ignore = "needs tmux"]
fn a_detach_from_elsewhere_leaves_the_terminal_as_it_was() {
    leaves_the_terminal_as_it_was(0, |sandbox, _| {
        sandbox.await_clients("a", 1);
        sandbox.text(&["detach", "a"]);
    });
}

#[test]
#[ignore = "needs tmux"]
fn sigterm_leaves_the_terminal_as_it_was() {
    leaves_the_terminal_as_it_was(143, |sandbox, _| {
        assert!(sandbox.signal(sandbox.processes_with(&["attach", "-q", "a"])[0], libc::SIGTERM));
    });
}

#[test]
#[ignore = "needs tmux"]
fn the_programs_exit_leaves_the_terminal_as_it_was() {
    leaves_the_terminal_as_it_was(7, |_, pane| pane.press("x"));
}

#[test]
#[ignore = "needs tmux"]
fn the_programs_death_leaves_the_terminal_as_it_was() {
    leaves_the_terminal_as_it_was(137, |sandbox, _| sandbox.kill(pid_of(&sandbox.show("a"))));
}
