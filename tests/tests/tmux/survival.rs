//! Panes outlast what ptykeep's sessions outlast.

use std::fs;

use crate::rig::Tmux;

const STATE: &str =
    r"tmux lsp -a -F '#{session_id} #S #{window_id} #W #D #{window_layout} #{@note}' \; showenv -t a KEPT";

fn with_panes() -> Tmux {
    let tmux = Tmux::ours();
    tmux.ok(r"tmux new -d -s gone cat \; new -d -s a -n w -e KEPT=1 \; splitw -h sh \; set -p @note kept \; kill-session -t gone");
    tmux
}

#[test]
fn ids_options_and_environments_outlast_kills_an_upgrade_and_a_restore() {
    let tmux = with_panes();
    tmux.ok("tmux neww -d -n command 'sh -i;touch ran'");
    let (state, pids) = (tmux.ok(STATE), tmux.ok("tmux lsp -a -F '#{pane_pid}'"));
    tmux.settled();
    tmux.kill(tmux.host_pid());
    tmux.kill(tmux.control_pid());
    tmux.json(&["upgrade", "--host"]);
    assert_eq!([tmux.ok(STATE), tmux.ok("tmux lsp -a -F '#{pane_pid}'")], [state.clone(), pids]);

    tmux.kill_all_daemons();
    assert_eq!(tmux.ok(STATE), state);
    tmux.json(&["restore"]);
    assert_eq!(tmux.ok(STATE), state);
    assert_eq!(tmux.show("tmux/a/3")["lost"], true);
    tmux.ok(r#"tmux send -t %2 'echo "<$KEPT $TMUX_PANE $(tmux show -pv @note)>"' Enter; await '<1 %2 kept>' capturep -p -t %2"#);
}

#[test]
fn a_control_that_hangs_is_not_taken_for_no_server() {
    let tmux = with_panes();
    let control = tmux.control_pid();
    tmux.stop(control);
    assert_eq!(tmux.ok(r"tmux has -t a \; ls -F '#S'"), "a\n");
    for words in ["lsp -a -F '#{pane_pid}'", "send -t a x", "kill-session -t a"] {
        let said = tmux.sh(&format!("tmux {words}"));
        assert!(said.status == 5 && said.stderr.contains("control does not answer"), "{said:?}");
    }
    tmux.signal(control, libc::SIGCONT);
    assert_eq!(tmux.ok("tmux lsp -a -F '#D'"), "%1\n%2\n");
}

#[test]
fn panes_are_found_again_when_their_file_is_damaged_or_gone() {
    let tmux = with_panes();
    let files = fs::read_dir(tmux.dir.join("tmux")).unwrap().map(|entry| entry.unwrap().path());
    let file = files.into_iter().find(|path| path.extension().is_some_and(|ending| ending == "json")).unwrap();
    fs::write(&file, "{\"format\": 1, \"mod").unwrap();
    assert_eq!(tmux.ok("tmux lsp -a -F '#S #D'"), "a %1\na %2\n");
    fs::remove_file(&file).unwrap();
    assert_eq!(tmux.ok("tmux lsp -a -F '#S #D'"), "a %1\na %2\n");
    fs::write(&file, "{\"format\": 2, \"model\": 0}").unwrap();
    assert!(tmux.fails(5, &["tmux", "ls"]).contains("newer release"));
}

#[test]
fn a_control_that_cannot_start_is_not_taken_for_no_server() {
    let tmux = with_panes();
    tmux.json(&["control", "stop"]);
    let lock = tmux.dir.join("control.lock");
    fs::remove_file(&lock).and_then(|()| fs::create_dir(&lock)).unwrap();
    for words in ["lsp -a -F '#{pane_pid}'", "ls -F '#{pane_current_path}'", "kill-session -t a"] {
        assert_eq!(tmux.sh(&format!("tmux {words}")).status, 5, "{words}");
    }
    fs::remove_dir(&lock).unwrap();
    assert_eq!(tmux.ok("tmux lsp -a -F '#D'"), "%1\n%2\n");
}
