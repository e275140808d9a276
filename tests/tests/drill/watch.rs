//! `watch` and `workload`.

use super::support::{Sandbox, built, until};
use super::{DRILL, assert_violated, checks, drill, report};

/// An app's sessions: a workload by itself, one started from a shell, and a program of its own.
fn app() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "canary", "--", DRILL, "workload", "--kind", "screen"]);
    sandbox.script("nested", &format!("echo before; '{DRILL}' workload; echo after $?; exec sleep 600"));
    sandbox.script("editor", "echo my text; exec cat");
    sandbox.wait_for("nested", "000000000001");
    sandbox.wait_for("editor", "my text");
    sandbox
}

fn cli() -> String {
    built().join("ptykeep").to_str().unwrap().to_owned()
}

#[test]
fn an_apps_sessions_pass_across_an_upgrade_and_go_on_afterwards() {
    let sandbox = app();
    for _ in 0..2 {
        let report = report(&sandbox, 0, &["watch", "--", &cli(), "upgrade", "--host"]);
        assert_eq!(
            checks(&report, "skipped"),
            ["statuses", "update", "leaks", "growth", "retention", "resumes", "queue", "activity", "views", "restore"]
        );
        assert_eq!((&report["figures"]["sessions"], &report["figures"]["input_bytes"]), (&3.into(), &24.into()));
    }
    let offset = sandbox.json(&["show", "canary"])["offset"].take();
    until("the workload prints again", || sandbox.json(&["show", "canary"])["offset"] != offset);
    assert_eq!(sandbox.text(&["read", "editor"]).trim(), "my text", "nothing is typed into other programs");
}

#[test]
fn a_relaunch_that_replaces_a_session_fails() {
    let sandbox = app();
    let relaunch = r#""$0" kill editor && "$0" new editor -- cat"#;
    let report = report(&sandbox, 1, &["watch", "--", "sh", "-c", relaunch, &cli()]);
    assert_violated(&report, "processes", "has ended");
    assert_eq!(report["violations"][0]["session"], "editor");
}

#[test]
fn only_the_named_sessions_are_judged() {
    let sandbox = app();
    let report = report(&sandbox, 0, &["watch", "--session", "editor", "--", &cli(), "kill", "canary"]);
    assert!(checks(&report, "skipped").contains(&"input") && checks(&report, "passed").contains(&"screens"));
}

#[test]
fn a_command_that_fails_or_shuts_everything_down_fails() {
    let sandbox = app();
    assert_violated(&report(&sandbox, 1, &["watch", "--", "false"]), "update", "ended with exit status: 1");
    assert_violated(&report(&sandbox, 1, &["watch", "--", &cli(), "shutdown", "--kill"]), "processes", "has ended");
}

#[test]
fn with_nothing_to_watch_the_command_is_not_run_and_no_daemon_starts() {
    let sandbox = Sandbox::new();
    let report = report(&sandbox, 2, &["watch", "--", "touch", "ran"]);
    assert!(report["error"]["message"].as_str().unwrap().starts_with("no session is live"));
    assert!(!sandbox.home.join("ran").exists() && sandbox.processes().is_empty());
}

#[test]
fn a_flood_goes_on_when_its_judge_is_killed() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "flood", "--", DRILL, "workload", "--kind", "flood", "--rate", "50000"]);
    let output = drill(&sandbox, &["watch", "--", "sh", "-c", "kill -KILL $PPID"]).output().unwrap();
    assert_eq!(output.status.code(), None, "{output:?}");
    let offset = || sandbox.json(&["show", "flood"])["offset"].as_u64().unwrap();
    let then = offset();
    until("it has printed more than any judge would allow", || offset() > then + (2 << 20));
}

#[test]
fn ctrl_c_ends_a_workload_and_leaves_the_terminal_as_it_was() {
    let sandbox = app();
    sandbox.text(&["keys", "nested", "C-c"]);
    until("the shell's line ends as usual", || sandbox.text(&["output", "nested"]).ends_with("after 0\r\n"));
}
