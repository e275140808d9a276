//! The drill can fail: each bug that is planted in the product is caught, as what it is.

use super::support::Sandbox;
use super::{assert_nothing_is_left, assert_violated, checks, report, scenario, wrapped_build};

#[track_caller]
fn assert_caught(how: &[&str], sandbox: &Sandbox, steps: &str, check: &str, words: &str) {
    let file = scenario(sandbox, format!("step = [{steps}]"));
    let args = [&["run", "--scenario", file, "--seed", "1", "--rate", "2000"], how].concat();
    assert_violated(&report(sandbox, 1, &args), check, words);
    assert_nothing_is_left(sandbox);
}

#[track_caller]
fn assert_planted_is_caught(bug: &str, steps: &str, check: &str, words: &str) {
    assert_caught(&["--plant", bug], &Sandbox::new(), steps, check, words);
}

/// With a CLI that changes what one command prints, once control has been restarted.
#[track_caller]
fn assert_lie_is_caught(command: &str, sed: &str, check: &str, words: &str) {
    let sandbox = Sandbox::new();
    let code = format!(
        r#"[ "$2" = control ] && [ "$3" = restart ] && : > "$HOME/lie"
        [ "$2" = {command} ] && [ -e "$HOME/lie" ] && {{ "$real" "$@" | sed -E '{sed}'; exit; }}"#
    );
    wrapped_build(&sandbox, "liar", &code);
    assert_caught(&["--from", "liar", "--to", "liar"], &sandbox, "{do = 'restart-control'}", check, words);
}

#[test]
fn a_dropped_byte_is_caught() {
    let sandbox = Sandbox::new();
    let file = scenario(&sandbox, "sessions = {flood = 1}\nstep = [{do = 'wait', for = '100ms', times = 300}]");
    let report = report(&sandbox, 1, &["run", "--scenario", file, "--plant", "drop-a-byte"]);
    let first_to_see_it = if checks(&report, "failed").contains(&"attached") { "attached" } else { "output" };
    assert_violated(&report, first_to_see_it, "where the program printed");
}

#[test]
fn input_that_is_repeated_after_a_crash_is_caught() {
    assert_planted_is_caught("repeat-input", "{do = 'kill-host', times = 20}", "input", "of what was typed");
}

#[test]
fn a_send_id_that_is_forgotten_is_caught() {
    assert_planted_is_caught("forget-send-id", "{do = 'restart-control', times = 3}", "input", "sent with an id");
}

#[test]
fn a_timeout_that_is_taken_for_an_exit_is_caught() {
    assert_planted_is_caught("timeout-is-exit", "{do = 'freeze-host'}", "liveness", "given as exited, and its process");
}

#[test]
fn a_wrong_exit_status_is_caught() {
    assert_planted_is_caught("wrong-status", "{do = 'upgrade'}", "statuses", "given as code 0");
}

#[test]
fn a_wrong_screen_is_caught() {
    assert_lie_is_caught("read", r"s/drill ([0-9])/dril \1/g", "screens", "is \"dril ");
}

#[test]
fn a_changed_record_is_caught() {
    assert_lie_is_caught("ls", "s/workspace-2/workspace-1/g", "records", "its workspace has changed");
}

#[test]
fn a_leaked_process_is_caught() {
    let sandbox = Sandbox::new();
    let updater = "ptykeep upgrade && { env -u PTYKEEP_DRILL_NEW sleep 600 & }";
    let args = ["run", "--faults", "1", "--floods", "0", "--patience", "15s", "--update-with", updater];
    assert_violated(&report(&sandbox, 1, &args), "leaks", "is left over: sleep 600");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_standby_that_holds_nothing_is_caught() {
    assert_planted_is_caught("standby-keeps-none", "{do = 'kill-pair', times = 60}", "processes", "has ended");
}
