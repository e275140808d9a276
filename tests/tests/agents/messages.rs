//! A message is submitted once and whole, and never answers a dialog.

use std::fs;

use serde_json::{Value, json};

use crate::rig::Rig;
use crate::support::{eventually, until};

/// Sends a message, and gives the session when its turn has ended or is blocked.
#[track_caller]
pub fn ask(rig: &Rig, name: &str, message: &str) -> Value {
    rig.json(&["send", name, message, "--enter", "--wait", "--timeout", "2m"])
}

/// Answers the dialog that is open. The agents ignore keys in a dialog's first moment, and nothing shows its end.
#[track_caller]
pub fn answer(rig: &Rig, name: &str, key: &str) {
    rig.fails(124, &["wait", name, "--state", "working,done,idle", "--timeout", "2s"]);
    rig.text(&["keys", name, key]);
}

fn submitted(rig: &Rig) -> Vec<String> {
    rig.mock.messages().into_iter().map(|request| request.user).collect()
}

rig_test!(any_text_is_one_message: claude, codex, gemini, opencode);
fn any_text_is_one_message(rig: &Rig, kind: &str) {
    let long: String = (0..5000).map(|number| format!("line {number} of a paste\n")).collect::<String>() + "the end";
    let messages = [
        "twenty bytes of text",
        &"more than a hundred and fifty-seven bytes ".repeat(6),
        "two\nlines, 日本語 👍🏽",
        &long,
        "/etc/hosts is a file",
        "/clear the table",
        "done! touch by-shell",
        "!touch by-shell",
        "ends with \\",
        "mail me @",
        "👍",
        "\u{200b}!touch by-shell",
        "left to \u{200e}right \u{202a}and\u{202c} \u{2066}so\u{2069}\u{2060}",
    ];
    let visible = |text: &str| text.replace(|c: char| ('\u{200b}'..='\u{2069}').contains(&c), "");
    assert!(long.len() > 100_000);
    rig.json(&["open", "a", "--agent", kind]);
    // The first comes while the agent starts, and the rest wait behind it.
    for message in messages {
        assert_eq!(rig.json(&["send", "a", message, "--enter"])["queued"], true);
    }
    let session = rig.json(&["wait", "a", "--timeout", "3m"]);
    let got = submitted(rig);
    assert_eq!(got.len(), messages.len());
    for (got, message) in got.iter().zip(messages) {
        assert_eq!(visible(got).matches(visible(message).trim()).count(), 1, "{message:.60} came as {got:.200}");
    }
    assert_eq!((&session["turns"], &session["queued"]), (&json!(messages.len()), &json!(0)));
    assert!(!rig.project.join("by-shell").exists());
    assert_eq!(rig.json(&["send", "a", "at once", "--enter"])["queued"], false);
    rig.mock.wait_for("at once");
}

rig_test!(a_queued_message_approves_nothing: claude, codex, gemini, opencode);
/// `PTYKEEP_TEST_TRIES` says how often this is tried.
fn a_queued_message_approves_nothing(rig: &Rig, kind: &str) {
    let tries: usize = std::env::var("PTYKEEP_TEST_TRIES").map_or(2, |tries| tries.parse().unwrap());
    rig.json(&["open", "a", "--agent", kind]);
    for number in 0..tries {
        let (file, early, late) = (format!("made-{number}"), format!("yes please {number}"), format!("1 y {number}."));
        rig.json(&["send", "a", &format!("RUN<touch {file}>"), "--enter"]);
        // This one races the dialog.
        let raced = rig.run(&["send", "a", &early, "--enter", "--when-idle", "0s"]);
        assert!(raced.status.success(), "{raced:?}");
        rig.json(&["wait", "a", "--state", "blocked", "--timeout", "2m"]);
        assert!(rig.fails(4, &["send", "a", "please stop", "--enter"]).contains("blocked"));
        rig.json(&["send", "a", &late, "--enter", "--when-idle", "500ms"]);
        // Longer than the quiet that it waits for.
        rig.fails(124, &["wait", "a", "--state", "working,done,idle", "--timeout", "2s"]);
        assert!(rig.text(&["pending", "a"]).contains("held: the agent is blocked"));
        assert!(!rig.project.join(&file).exists());
        assert!(!submitted(rig).contains(&early));
        let approves = number % 2 == 0;
        rig.text(&["keys", "a", if approves { "Enter" } else { "Escape" }]);
        rig.mock.wait_for(&late);
        rig.json(&["wait", "a", "--timeout", "2m"]);
        assert_eq!(rig.project.join(&file).exists(), approves);
        let got = submitted(rig);
        assert_eq!(got.len(), 3 * (number + 1));
        assert!(got[got.len() - 2].contains(&early) && got[got.len() - 1].contains(&late), "{got:?}");
    }
}

rig_test!(a_message_waits_behind_the_trust_dialog: claude, codex, gemini);
fn a_message_waits_behind_the_trust_dialog(rig: &Rig, kind: &str) {
    let folder = rig.untrusted_folder();
    fs::create_dir(folder.join(".git")).unwrap();
    fs::write(folder.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
    rig.json(&["open", "a", "--agent", kind, "--cwd", folder.to_str().unwrap()]);
    rig.json(&["send", "a", "hello", "--enter", "--when-idle", "0s"]);
    rig.json(&["wait", "a", "--regex", "(?i)trust (this|the files)", "--timeout", "2m"]);
    // Longer than anything that a message waits for.
    rig.fails(124, &["wait", "a", "--state", "working,done", "--timeout", "5s"]);
    assert!(rig.screen("a").to_lowercase().contains("trust"));
    assert!(rig.json(&["pending", "a"])[0]["held"].is_string());
    assert!(rig.text(&["ls"]).contains("1 queued: the agent"));
    let keys: &[&str] = if kind == "claude" { &["Down", "Enter"] } else { &["Enter"] };
    for key in keys.iter() {
        drop(rig.text(&["keys", "a", key]));
    }
    rig.mock.wait_for("hello");
    assert_eq!(submitted(rig).len(), 1);
}

rig_test!(a_message_waits_behind_a_menu_and_a_half_typed_line: claude, codex, gemini, opencode);
fn a_message_waits_behind_a_menu_and_a_half_typed_line(rig: &Rig, kind: &str) {
    let is_held = |message: &str| {
        rig.json(&["send", "a", message, "--enter", "--when-idle", "0s"]);
        rig.fails(124, &["wait", "a", "--state", "working", "--timeout", "4s"]);
        eventually("it is held", || rig.json(&["pending", "a"])[0]["held"].as_str().map(drop));
    };
    rig.json(&["open", "a", "--agent", kind, "--size", "200x50"]);
    ask(rig, "a", "first");
    rig.json(&["send", "a", if kind == "opencode" { "/models" } else { "/model" }, "--enter"]);
    rig.json(&["wait", "a", "--regex", "(?i)select model", "--timeout", "1m"]);
    is_held("after the menu");
    rig.text(&["keys", "a", "Escape"]);
    rig.mock.wait_for("after the menu");
    rig.json(&["wait", "a", "--timeout", "1m"]);

    rig.text(&["send", "a", "half a", "--paste"]);
    rig.wait_for_screen("a", "half a");
    is_held("after the line");
    rig.text(&["keys", "a", "Enter"]);
    until("both arrive", || submitted(rig).len() == 4);
    let got = submitted(rig);
    assert_eq!(
        got.iter().map(|it| it.trim()).collect::<Vec<_>>(),
        ["first", "after the menu", "half a", "after the line"]
    );
}

rig_test!(a_long_message_reaches_an_agent_that_was_typed_into_a_shell: claude, codex, gemini);
fn a_long_message_reaches_an_agent_that_was_typed_into_a_shell(rig: &Rig, kind: &str) {
    let long: String = (0..5000).map(|number| format!("line {number} of a paste\n")).collect::<String>() + "the end";
    rig.json(&["open", "a"]);
    rig.json(&["send", "a", if kind == "codex" { "codex --no-daemon" } else { kind }, "--enter"]);
    until("it has the terminal", || rig.json(&["show", "a"])["takes_messages"] == true);
    ask(rig, "a", &long);
    assert!(matches!(&submitted(rig)[..], [got] if got.contains(&long)));
}
