//! The list of sessions, in tmux.

use ptykeep_client::api;

use crate::rig::{Pane, Puppet, Tmux};
use crate::support::{Sandbox, wait_or_explain};

#[track_caller]
fn expect_selected(pane: &Pane<'_>, name: &str) {
    wait_or_explain(|| {
        let shown = pane.text();
        let is_selected =
            |line: &str| line.starts_with("> ") && line.split_whitespace().take(3).any(|word| word == name);
        if shown.lines().any(is_selected) { Ok(()) } else { Err(format!("{name} is not selected in:\n{shown}")) }
    });
}

/// The first word or two of each row above the preview.
fn rows(pane: &Pane<'_>) -> Vec<String> {
    let first_words = |line: &str| line.trim_start_matches(['>', ' ']).split("  ").next().unwrap().to_owned();
    pane.text().lines().skip(1).take_while(|line| !line.contains('─')).map(first_words).collect()
}

#[test]
#[ignore = "needs tmux"]
fn it_follows_events_and_shows_who_needs_the_user_first() {
    let sandbox = Sandbox::new();
    let lead = sandbox.json(&["new", "lead", "--project", "shop", "--", "cat"]);
    sandbox.json(&["new", "other-one", "--project", "shop", "--", "cat"]);
    sandbox.json(&["new", "kid", "--project", "shop", "--parent", lead["id"].as_str().unwrap(), "--", "cat"]);
    let (puppet, tmux) = (Puppet::start(&sandbox, "agent"), Tmux::new(&sandbox));
    let pane = tmux.pane_of_size("list", "NO_COLOR=1 $P attach; echo left $?", 60, 24);
    pane.expect("4 sessions");
    assert_eq!(
        rows(&pane).iter().map(|row| row.trim_end_matches(" cat")).collect::<Vec<_>>(),
        ["Sessions", "agent", "shop", "lead", "└ kid", "other-one"]
    );
    assert!(!pane.look().contains("«3"), "{}", pane.look());
    puppet.print("live preview\r\n");
    pane.expect("\nlive preview");
    puppet.report("blocked:msg=TWF5IEk/");
    pane.expect("1 needs you");
    assert_eq!(rows(&pane)[..2], ["Needs you", "agent"]);
    pane.expect("May I?");
    puppet.print("\x1b]9;\u{9b}2J\u{9d}0;taken\u{9c}\x07\x1b]2;\u{9b}2J\x07");
    sandbox.text(&["rename", "other-one", "renamed"]);
    pane.expect("renamed");
    assert!(pane.get("pane_title") != "taken" && pane.text().contains("4 sessions"));
    // A look is no attach.
    assert_eq!(sandbox.show("agent")["clients"], 0);
    sandbox.kill(sandbox.control_pid());
    sandbox.text(&["kill", "renamed"]);
    pane.expect("3 sessions");
    pane.press("q");
    pane.expect("left 0");
    assert_eq!(pane.get("alternate_on"), "0");
}

#[test]
#[ignore = "needs tmux"]
fn its_keys_start_visit_rename_close_reopen_restart_and_restore() {
    let sandbox = Sandbox::new();
    let tmux = Tmux::new(&sandbox);
    let pane = tmux.pane("list", "$P attach");
    pane.expect("has no sessions");
    pane.press("nfirst\r");
    pane.expect("first");
    sandbox.await_clients("first", 1);
    pane.press("echo in $PTYKEEP_NAME.\r");
    pane.expect("in first.");
    pane.press("\x1c");
    pane.expect("detached from first");
    sandbox.json(&["new", "second-one"]);
    pane.expect("2 sessions");
    pane.press("/scd");
    expect_selected(&pane, "second-one");
    pane.key("Down");
    pane.press("r\x15two\r");
    pane.expect("it is now two");
    pane.key("Escape");
    pane.expect_gone("filter:");
    pane.press("G");
    expect_selected(&pane, "two");
    // What is pasted is no command.
    pane.paste("x");
    pane.expect("filter: x");
    pane.key("Escape");
    pane.expect_gone("filter:");
    pane.press("Gx");
    pane.expect("two is closed");
    pane.expect("1 session\n");
    pane.press("u");
    pane.expect("2 sessions");
    let before = sandbox.show("two");
    pane.press("GRy");
    pane.expect("two has been restarted");
    assert!(sandbox.show("two")["id"] == before["id"] && sandbox.show("two")["pid"] != before["pid"]);
    sandbox.kill_all_daemons();
    pane.expect("2 lost");
    pane.press("o");
    pane.expect("1 lost");
    assert_eq!([sandbox.show("first"), sandbox.show("two")].map(|it| it["liveness"].clone()), ["exited", "live"]);
}

#[test]
#[ignore = "needs tmux"]
fn it_finds_one_among_two_thousand_beside_a_machine_that_hangs() {
    let mut sandbox = Sandbox::with_config("[[machines]]\nssh = 'far'\n");
    // An `ssh` that never answers.
    let made =
        sandbox.program("sh").args(["-c", "printf '#!/bin/sh\\nexec sleep 1000\\n' > ssh; chmod +x ssh"]).status();
    assert!(made.unwrap().success());
    let path = format!("{}:/usr/bin:/bin", sandbox.home.display());
    sandbox.env.push(("PATH".into(), path));
    sandbox.json(&["new", "s0", "--", "true"]);
    let mut client = sandbox.client();
    for number in 1..2000 {
        let launch = api::Launch {
            command: vec![ptykeep_client::Bytes(b"true".into())],
            cwd: Some(sandbox.home.clone().into()),
            ..api::Launch::default()
        };
        client.call(&api::New { name: Some(format!("s{number}").parse().unwrap()), launch }).unwrap();
    }
    let tmux = Tmux::new(&sandbox);
    let pane = tmux.pane("list", "$P attach");
    pane.expect("2000 sessions");
    pane.press("G");
    expect_selected(&pane, "s1999");
    pane.expect("far: connecting");
    pane.press("/s1234");
    expect_selected(&pane, "s1234");
}
