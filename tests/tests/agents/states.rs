//! States, turns, attention and waits follow what the agents do.

use serde_json::{Value, json};

use crate::messages::{answer, ask};
use crate::rig::Rig;

fn gist(session: &Value) -> Value {
    json!([session["activity"]["state"], session["turns"], session["attention"]["kind"]])
}

rig_test!(states_follow_the_agent_through_kills: claude, codex, gemini, opencode);
fn states_follow_the_agent_through_kills(rig: &Rig, kind: &str) {
    rig.json(&["open", "a", "--agent", kind]);
    let since = rig.json(&["send", "a", "hello", "--enter"])["offset"].to_string();
    let done = rig.json(&["wait", "a", "--state", "done", "--timeout", "2m"]);
    assert_eq!(gist(&done), json!(["done", 1, "done"]));
    let source = match kind {
        "gemini" => "title",
        "opencode" => "hook",
        _ => "program",
    };
    assert_eq!(done["activity"]["source"], source);
    rig.json(&["wait", "a", "--text", &rig.mock.wait_for("hello").reply(), "--since", &since, "--timeout", "10s"]);
    assert_eq!(rig.json(&["seen", "a"])["attention"], Value::Null);

    let blocked = ask(rig, "a", "RUN<touch x>");
    assert_eq!(gist(&blocked), json!(["blocked", 1, "blocked"]));
    assert!(rig.text(&["ls"]).contains("! blocked"));
    rig.kill(rig.control_pid());
    rig.control_pid();
    rig.kill(rig.host_pid());
    rig.text(&["upgrade", "--host"]);
    let again = rig.json(&["show", "a"]);
    assert_eq!((&again["activity"], &again["attention"]), (&blocked["activity"], &blocked["attention"]));
    answer(rig, "a", "Enter");
    assert_eq!(gist(&rig.json(&["wait", "a", "--state", "done", "--timeout", "1m"])), json!(["done", 2, "done"]));

    // This turn ends while control is away.
    rig.json(&["send", "a", "SLOW3", "--enter"]);
    rig.mock.wait_for("SLOW3");
    rig.text(&["control", "stop"]);
    crate::support::until("the answer ends", || rig.mock.wait_for("SLOW3").outcome == crate::mock::Outcome::Answered);
    assert_eq!(gist(&rig.json(&["wait", "a", "--timeout", "1m"])), json!(["done", 3, "done"]));

    // An interrupted turn is one too.
    let id = rig.json(&["send", "a", "SLOW60", "--enter"])["id"].take();
    rig.wait_for_screen("a", "tick8");
    rig.text(&["keys", "a", "Escape"]);
    if kind == "opencode" {
        rig.wait_for_screen("a", "again to interrupt");
        rig.text(&["keys", "a", "Escape"]);
    }
    assert_eq!(rig.json(&["wait", "a", "--turn", id.as_str().unwrap(), "--timeout", "30s"])["turns"], 4);
}

rig_test!(an_agent_typed_into_a_shell_takes_messages_until_it_is_quit: claude, codex, gemini, opencode);
fn an_agent_typed_into_a_shell_takes_messages_until_it_is_quit(rig: &Rig, kind: &str) {
    rig.json(&["new", "a", "--", "bash", "--norc"]);
    rig.json(&["send", "a", kind, "--enter"]);
    crate::support::until("it takes messages", || rig.json(&["show", "a"])["takes_messages"] == true);
    rig.json(&["send", "a", "one\ntwo", "--enter"]);
    rig.mock.wait_for("one\ntwo");
    rig.json(&["send", "a", if kind == "opencode" { "/exit" } else { "/quit" }, "--enter"]);
    rig.json(&["send", "a", "touch by-shell", "--enter", "--when-idle", "0s"]);
    crate::support::until("it is held", || rig.json(&["pending", "a"])[0]["needs_requeue"] == true);
    rig.json(&["send", "a", "echo $((6 * 7))x", "--enter"]);
    rig.json(&["wait", "a", "--text", "42x", "--timeout", "1m"]);
    assert!(!rig.project.join("by-shell").exists());
}
