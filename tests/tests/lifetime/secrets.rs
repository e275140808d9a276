//! What a session was given does not stay in any file once the session has been deleted.

use std::fs;

use crate::daemons::{assert_reached, files_under};
use crate::support::{Sandbox, is_running, until};

const SECRETS: [&str; 2] = ["variable-8f3a1c", "queued-77b0e2"];

fn is_in_a_file(sandbox: &Sandbox, secret: &str) -> bool {
    let files = files_under(&sandbox.dir).into_iter().filter(|file| !file.starts_with(sandbox.dir.join("bin")));
    files
        .filter(|file| file.is_file())
        .any(|file| memchr::memmem::find(&fs::read(file).unwrap_or_default(), secret.as_bytes()).is_some())
}

/// A session with the secrets has been reaped.
fn after_a_deletion() -> Sandbox {
    let sandbox = Sandbox::with_config("undo_window = '1ms'\nreap_grace = '1ms'");
    sandbox.json(&["new", "a", "--env", &format!("API_KEY={}", SECRETS[0]), "--", "sleep", "600"]);
    sandbox.text(&["send", "a", SECRETS[1], "--when-idle", "1h"]);
    sandbox.text(&["upgrade", "--host"]);
    assert!(SECRETS.iter().all(|secret| is_in_a_file(&sandbox, secret)));
    sandbox.text(&["close", "a"]);
    until("it is deleted", || sandbox.sessions().is_empty());
    sandbox
}

#[test]
fn they_go_by_themselves_also_if_control_is_killed_first() {
    let sandboxes = [after_a_deletion(), after_a_deletion()];
    sandboxes[1].kill(sandboxes[1].control_pid());
    for sandbox in &sandboxes {
        sandbox.script("kept", "exec sleep 600");
    }
    for sandbox in &sandboxes {
        until("they are gone", || !SECRETS.iter().any(|secret| is_in_a_file(sandbox, secret)));
        sandbox.kill(sandbox.control_pid());
        assert_eq!(
            (sandbox.json(&["show", "kept"])["liveness"].take(), sandbox.warnings()),
            ("live".into(), "[]".into())
        );
    }
}

#[test]
fn they_are_gone_after_a_shutdown() {
    let sandbox = after_a_deletion();
    sandbox.text(&["shutdown"]);
    assert!(!SECRETS.iter().any(|secret| is_in_a_file(&sandbox, secret)));
}

#[test]
fn a_crash_at_any_step_of_a_scrub_loses_no_record() {
    for step in ["rebuild-written", "rebuild-old-aside", "rebuild-swapped"] {
        let sandbox = after_a_deletion();
        sandbox.script("kept", "exit 3");
        let kept = sandbox.wait_for_exit("kept")["id"].take();
        let control = sandbox.control_pid();
        sandbox.fault(step, "crash");
        sandbox.text(&["control", "stop"]);
        until("control has ended", || !is_running(control));
        assert_reached(&sandbox, step);
        assert_eq!((sandbox.json(&["show", "kept"])["id"].take(), sandbox.warnings()), (kept, "[]".into()), "{step}");
        sandbox.text(&["shutdown"]);
        assert!(!SECRETS.iter().any(|secret| is_in_a_file(&sandbox, secret)), "{step}");
    }
}
