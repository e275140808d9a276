//! `attach-session` shows the active pane.

use crate::rig::Tmux;
use crate::window::Window;

#[test]
fn a_client_follows_the_active_pane_until_it_is_detached() {
    let tmux = Tmux::ours();
    tmux.ok(r"tmux new -d -s a 'echo first-pane; exec cat' \; neww -d 'echo second-pane; exec tr a-z A-Z'");
    let mut window = Window::sized(&tmux, &["tmux", "-u", "attach-session", "-t", "a"], (100, 30)).ready();
    window.expect("first-pane");
    tmux.ok("await '^a 1 100x30$' lsc -F '#S #{session_attached} #{pane_width}x#{pane_height}'");
    tmux.ok("tmux selectw -t a:1");
    window.expect("second-pane");
    window.press("typed\r");
    window.expect("TYPED");
    tmux.ok("tmux refresh-client -t $(tmux lsc -F '#{client_tty}'); tmux send-keys again Enter");
    window.expect("AGAIN");
    tmux.ok("tmux detach -s a");
    assert_eq!(window.status(), 0);
    window.expect("[detached (from session a)]");
    assert_eq!(tmux.ok("tmux lsc; tmux lsp -a -F '#D'"), "%0\n%1\n");
}

#[test]
fn a_client_outlasts_a_kill_of_the_host_and_ends_with_its_session() {
    let tmux = Tmux::ours();
    let mut window =
        Window::open(&tmux, &["tmux", "new-session", "-s", "a", "echo ready; read x; echo got-$x; read x"]).ready();
    window.expect("ready");
    tmux.settled();
    tmux.kill(tmux.host_pid());
    tmux.settled();
    window.press("it\r");
    window.expect("got-it");
    window.press("\r");
    assert_eq!(window.status(), 0);
    window.expect("[exited]");
    assert!(tmux.fails(1, &["tmux", "ls"]).starts_with("no server running on"));
}

#[test]
fn the_prefix_and_d_detach_and_type_nothing() {
    let tmux = Tmux::ours();
    tmux.ok("tmux new -d -s a 'echo ready; exec cat -v'");
    let mut window = Window::open(&tmux, &["tmux", "attach-session", "-t", "a"]).ready();
    window.expect("ready");
    window.press("one\x02\x02two\x02x\x02d");
    assert_eq!(window.status(), 0);
    tmux.ok(r"tmux send-keys last Enter; await '^one.Btwo.Bxlast$' capturep -p");
}
