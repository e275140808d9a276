//! One terminal on its way between sessions, in tmux.

use crate::rig::{Pane, Puppet, Tmux};
use crate::support::{Sandbox, until};

#[track_caller]
fn expect_in(sandbox: &Sandbox, pane: &Pane<'_>, name: &str, mark: &str) {
    until("only that session has a client", || {
        sandbox.list(&[]).iter().all(|it| it["clients"] == u8::from(it["name"] == name))
    });
    pane.press(&format!("echo {mark}:$PTYKEEP_NAME\r"));
    pane.expect(&format!("{mark}:{name}\n"));
}

#[test]
#[ignore = "needs tmux"]
fn switch_and_attach_move_the_terminal_and_nest_only_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "backend"]);
    let tmux = Tmux::new(&sandbox);
    let pane = tmux.pane("user", "$P attach bakend; echo left $?");
    pane.expect("bakend is a new session. Did you mean backend? Ctrl-\\ detaches");
    expect_in(&sandbox, &pane, "bakend", "1");
    pane.press("$PTYKEEP_BIN rename . front; $PTYKEEP_BIN ls; $PTYKEEP_BIN switch bckend\r");
    pane.expect("front (here)");
    pane.expect("Did you mean \"backend\"?");
    pane.press("PTYKEEP_NAME=front; $PTYKEEP_BIN switch backend\r");
    expect_in(&sandbox, &pane, "backend", "2");
    sandbox.kill(sandbox.control_pid());
    pane.press("$PTYKEEP_BIN switch -\r");
    expect_in(&sandbox, &pane, "front", "3");
    pane.press("$PTYKEEP_BIN attach third\r");
    until("it is made", || sandbox.list(&[]).len() == 3);
    expect_in(&sandbox, &pane, "third", "4");
    pane.press("$PTYKEEP_BIN attach backend --nest\r");
    sandbox.await_clients("backend", 1);
    assert_eq!(sandbox.show("third")["clients"], 1);
    // The outer attach sends the key on to the inner one.
    pane.press("\x1b\x1c");
    expect_in(&sandbox, &pane, "third", "5");
    sandbox.script("over", "exit 3");
    sandbox.wait_for_exit("over");
    pane.press("$PTYKEEP_BIN switch over\r");
    pane.expect("over: exited 3");
    sandbox.text(&["kill", "over"]);
    expect_in(&sandbox, &pane, "third", "back");
    pane.press("$PTYKEEP_BIN switch\r");
    pane.expect("> third");
    pane.press("q");
    expect_in(&sandbox, &pane, "third", "again");
    pane.press("$PTYKEEP_BIN switch\r");
    pane.expect("3 sessions");
    pane.press("/fro\r");
    expect_in(&sandbox, &pane, "front", "6");
    pane.press("\x1c");
    pane.expect("3 sessions");
    pane.press("q");
    pane.expect("left 0");
    sandbox.fails(2, &["switch", "front"]);
}

#[test]
#[ignore = "needs tmux"]
fn a_terminal_is_not_given_history_that_it_has() {
    let sandbox = Sandbox::new();
    let (puppet, tmux) = (Puppet::start(&sandbox, "a"), Tmux::new(&sandbox));
    let lines = |word: &str| (1..=100).map(|number| format!("{word} {number}\r\n")).collect::<String>();
    puppet.print(lines("old"));
    let pane = tmux.pane("user", "$P attach a; read go; $P attach a; read go; $P attach a --all-history");
    let times = |line: &str| pane.history().iter().filter(|it| *it == line).count();
    pane.expect("in a. Ctrl-\\ detaches");
    pane.press("\x1c");
    pane.expect("detached from a, which goes on: `ptykeep attach a` comes back");
    puppet.print(lines("new"));
    pane.press("\r");
    pane.expect("new 100");
    assert_eq!(["old 1", "old 70", "new 1", "new 50"].map(times), [1; 4]);
    pane.press("\x1c");
    pane.expect("detached");
    pane.press("\r");
    until("all is painted", || times("old 1") == 2);
}

#[test]
#[ignore = "needs tmux"]
fn a_viewer_that_is_smaller_than_the_driver_sees_a_part_of_the_screen() {
    let sandbox = Sandbox::new();
    let (puppet, tmux) = (Puppet::start(&sandbox, "a"), Tmux::new(&sandbox));
    let driver = tmux.pane_of_size("driver", "$P attach a -q", 120, 30);
    until("it has the driver's size", || sandbox.show("a")["cols"] == 120);
    let viewer = tmux.pane_of_size("viewer", "$P attach a -q --read-only", 50, 30);
    sandbox.await_clients("a", 2);
    puppet.print(
        (1..=30).map(|row| format!("\x1b[{row}H{}", format!("row{row:02} ").repeat(19))).collect::<String>()
            + "\x1b[2;3Hend",
    );
    driver.expect("end");
    let wanted: Vec<String> = driver.text().lines().map(|line| line[..50].trim_end().to_owned()).collect();
    until("the viewer has the left part", || viewer.text().lines().eq(&wanted));
}

#[test]
#[ignore = "needs tmux"]
fn a_restart_keeps_the_terminal_and_a_kill_is_told() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::new(&sandbox);
    let pane = tmux.pane("user", "DISPLAY=\":7 '\" $P attach a -- sh -c 'echo run >> runs; wc -l < runs; exec cat'");
    pane.expect("1\n");
    let before = sandbox.show("a");
    let printed = sandbox
        .program("sh")
        .args([
            "-c",
            &format!("WAYLAND_DISPLAY=old; {}\necho \"$DISPLAY<$WAYLAND_DISPLAY>\"", sandbox.text(&["env", "a"])),
        ])
        .output();
    assert_eq!(printed.unwrap().stdout, b":7 '<>\n");
    let after = sandbox.json(&["restart", "a"]);
    assert!(after["id"] == before["id"] && after["incarnation"] != before["incarnation"]);
    pane.expect("2\n");
    sandbox.await_clients("a", 1);
    sandbox.text(&["kill", "a"]);
    pane.expect("as it was killed");
}
