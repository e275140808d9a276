//! What panes are to ptykeep, and what is refused.

use serde_json::json;

use crate::rig::Tmux;
use crate::support::{is_running, pid_of, until};

#[test]
fn a_pane_is_a_session_and_a_split_one_its_child() {
    let tmux = Tmux::ours();
    tmux.ok(r"tmux new -d -s work -x 100 -y 30 cat \; splitw -h cat \; respawnp -k -t %0 cat");
    let [left, right] = ["tmux/work/0", "tmux/work/1"].map(|name| tmux.show(name));
    assert_eq!((&right["parent"], &right["workspace"]), (&left["id"], &json!("work")));
    assert_eq!([&left["cols"], &right["cols"], &right["rows"]], [50, 49, 30]);
    tmux.ok("tmux rename job");
    tmux.text(&["kill", "tmux/job/1"]);
    tmux.ok("await '^1 100$' display -p '#{window_panes} #{pane_width}'");
    tmux.ok("tmux kill-server");
    until("its program is hung up", || !is_running(pid_of(&left)));
    assert_eq!(tmux.list(&[]).iter().filter(|it| it["liveness"] == "live").count(), 0);
}

#[test]
fn a_session_with_the_flag_is_a_pane_and_no_other_is() {
    let tmux = Tmux::ours();
    let script = r#"echo "$(command -v tmux) [$TMUX_PANE] $(tmux splitw -d -P -F '#D' cat) end"; exec cat"#;
    let lead = tmux.json(&["new", "lead", "--tmux", "--", "sh", "-c", script]);
    tmux.wait_for("lead", "/tmux/bin/tmux [%0] %1 end");
    assert_eq!(tmux.show("tmux/lead/1")["parent"], lead["id"]);
    assert_eq!(tmux.show("lead")["rows"], lead["rows"]);
    tmux.script("plain", r#"echo "$(command -v tmux) [$TMUX$TMUX_PANE] end"; exec cat"#);
    tmux.wait_for("plain", "end");
    assert_eq!(tmux.text(&["read", "plain"]).trim(), format!("{}/bin/tmux [] end", tmux.home.display()));
    assert_eq!(tmux.text(&["tmux", "lsp", "-a", "-F", "#S #D"]), "lead %0\nlead %1\n");
}

#[test]
fn what_is_not_supported_fails_and_names_itself() {
    let tmux = Tmux::ours();
    tmux.ok("tmux new -d cat");
    for (words, name) in [
        ("pipe-pane cat", "pipe-pane"),
        ("copy-mode", "copy-mode"),
        ("resize-pane -Z", "resize-pane -Z"),
        ("-C attach", "tmux -C"),
        ("set -g destroy-unattached on", "destroy-unattached on"),
        ("set -gq lock-after-time 5", "lock-after-time"),
        ("display -p '#(touch made)'", "#(...)"),
        ("new -d -s '#(touch made)' cat", "#(...)"),
        (r"new -d -s early cat \; run-shell 'touch made'", "run-shell"),
    ] {
        let said = tmux.sh(&format!("tmux {words}"));
        assert!(
            said.status == 1 && said.stderr.contains(&format!("{name} ")) && said.stderr.contains("not supported"),
            "{said:?}"
        );
    }
    assert!(!tmux.home.join("made").exists());
    assert_eq!(tmux.ok("tmux ls -F '#S'"), "0\n");
}

#[test]
fn a_format_without_an_end_is_refused() {
    let tmux = Tmux::ours();
    tmux.ok(r"tmux new -d cat \; splitw cat \; set @self '#{E:@self}#{E:@self}'");
    for format in [
        "#{E:@self}".to_owned(),
        "#{P:".repeat(60) + "x" + &"}".repeat(60),
        "#{R:#{R:#{R:x,9999},9999},9999}".to_owned(),
    ] {
        assert_eq!(tmux.fails(1, &["tmux", "display", "-p", &format]), "the format is too large\n");
    }
}

#[test]
fn commands_at_the_same_time_lose_nothing() {
    let tmux = Tmux::ours();
    let said = tmux.sh("for n in $(seq 12); do tmux new -d -s same cat & tmux new -d -s s$n cat & done; wait");
    assert_eq!(said.stderr, "duplicate session: same\n".repeat(11));
    assert_eq!(tmux.ok("tmux lsp -a -F '#D' | sort -u | wc -l"), "13\n");
    assert_eq!(tmux.list(&[]).len(), 13);
}

#[test]
fn a_session_with_the_flag_keeps_apart_and_its_name_reaches_no_shell() {
    let tmux = Tmux::ours();
    tmux.ok(
        "printf '#!/bin/sh\\necho ran; exec cat' > 'a;touch made'; chmod +x 'a;touch made'; tmux new -d -s job cat",
    );
    tmux.json(&["new", "job", "--tmux", "--", "./a;touch made"]);
    tmux.ok("tmux kill-session -t =job; tmux respawnp -k -t %1; await ^ran capturep -p -t %1");
    assert!(!tmux.home.join("made").exists());
}

#[test]
fn a_shell_with_the_flag_finds_our_tmux_and_a_plain_session_from_it_does_not() {
    let tmux = Tmux::ours();
    std::fs::write(tmux.home.join(".profile"), "PATH=/usr/bin:/bin").unwrap();
    tmux.json(&["open", "lead", "--tmux"]);
    assert!(tmux.text(&["run", "lead", "command -v tmux"]).contains("/tmux/bin/tmux"));
    tmux.text(&["run", "lead", r#""$PTYKEEP_BIN" new plain -- sh -c 'echo "$PATH" end; exec cat'"#]);
    tmux.wait_for("plain", "end");
    assert!(!tmux.text(&["read", "plain", "--join"]).contains("/tmux/bin"));
    assert!(tmux.fails(4, &["open", "plain", "--tmux"]).contains("--tmux"));
}

#[test]
fn a_layout_that_could_not_be_read_again_is_refused() {
    let tmux = Tmux::ours();
    tmux.ok(r"tmux new -d -x 200 -y 60 cat \; set -g @kept yes");
    let said =
        tmux.sh("for n in $(seq 17); do tmux splitw -d -h -l 1 -t %0 cat && tmux splitw -d -l 1 -t %0 cat; done");
    assert!(said.stderr.contains("no space for new pane"), "{said:?}");
    assert_eq!(tmux.ok("tmux display -p '#{@kept} #{window_panes}'"), "yes 25\n");
}

#[test]
fn a_respawn_that_fails_leaves_a_dead_pane_and_one_that_works_keeps_the_name() {
    let tmux = Tmux::ours();
    tmux.ok(r"tmux new -d -s a cat \; set remain-on-exit on \; respawnp -k cat");
    assert_eq!(tmux.show("tmux/a/0")["liveness"], "live");
    tmux.ok("! tmux respawnp -k no-such-program word; await '^%0 1$' lsp -F '#D #{pane_dead}'");
}

#[test]
fn a_socket_is_the_same_however_its_path_is_spelled() {
    let tmux = Tmux::ours();
    tmux.ok("mkdir d; ln -s d link; tmux -S d/s new -d -s a cat; tmux -S d/../link/s has -t a");
}
