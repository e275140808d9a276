//! Commands on several sessions at once.

use serde_json::Value;

use crate::support::{Sandbox, until};

fn names(sessions: &[Value]) -> Vec<&str> {
    sessions.iter().map(|session| session["name"].as_str().unwrap()).collect()
}

#[test]
fn send_wait_and_kill_take_names_and_labels() {
    let sandbox = Sandbox::new();
    for (name, team) in [("a", "team=web"), ("b", "team=web"), ("c", "team=db"), ("d", "team=db")] {
        sandbox.json(&["new", name, "--label", team, "--", "sh", "-c", "exec tee $PTYKEEP_NAME"]);
    }
    sandbox.text(&["send", "--label", "team=web", "--to", "a", "first", "--enter"]);
    sandbox.text(&["wait", "--label", "team=web", "--text", "first", "--timeout", "60s"]);
    // One name that is wrong, and nothing is done.
    sandbox.fails(3, &["send", "--to", "a", "--to", "absent", "never", "--enter"]);
    sandbox.fails(3, &["kill", "a", "absent"]);
    sandbox.fails(3, &["kill", "--label", "team=none"]);
    sandbox.text(&["send", "--to", "a", "--to", "c", "second", "--enter"]);
    until("it arrives", || {
        sandbox.file("a").ends_with(b"second\n") && !sandbox.file("c").is_empty() && !sandbox.file("b").is_empty()
    });
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| sandbox.file(name)),
        ["first\nsecond\n", "first\n", "second\n", ""].map(str::as_bytes)
    );
    assert_eq!(names(sandbox.json(&["kill", "--label", "team=web"]).as_array().unwrap()), ["a", "b"]);
    assert_eq!(names(&sandbox.list(&[])), ["c", "d"]);
    sandbox.text(&["kill", "c", "d"]);
    assert!(sandbox.list(&[]).is_empty());
}
