//! A kind that config.toml describes in full: its id is read from its process, and its store decides how it comes back.

use std::fs;

use serde_json::json;

use crate::stand_in::*;
use crate::support::{Sandbox, eventually, is_running, until};

/// Shows its conversation in a file, and saves a transcript at its first message. `tool` runs a tool call.
const AGENT: &str = r#"#!/bin/sh
echo "$PWD|$*" >> "$HOME/launches"
id=${2:-own$$}
show() { [ -e "$HOME/mute" ] || printf '{"id": "%s"}' "$id" > "$HOME/$$.json"; echo "ready $id"; }
show
while read -r word rest; do
    case "$word" in
        clear) id=$rest; show ;;
        say) mkdir -p "$HOME/store/p"; echo '{"type": "user"}' >> "$HOME/store/p/$id.jsonl"; echo "saved $id" ;;
        hook) "$PTYKEEP_BIN" agent report "$rest"; echo "hooked $rest" ;;
        browse) setsid sh -c 'echo $$ > "$HOME/browser"; exec sleep 1000' & ;;
        tool) IN_TOOL=1 setsid sh -c 'trap "" HUP; echo $$ > "$HOME/tool"; exec sleep 1000' ;;
    esac
done
"#;

/// `given` takes an id, and `chosen` chooses its own. `once` cannot resume.
fn described() -> Sandbox {
    let sandbox = Sandbox::new();
    let program = install(&sandbox, "keeper", AGENT);
    let common = format!(
        "resume = [{program:?}, '--resume', '{{conversation}}']\ntakes_prompt = ['start']\ntool_calls.marks = ['IN_TOOL']\n\
         id.json = {{ path = '~/{{pid}}.json', field = 'id' }}\nstore = {{ format = 'claude', path = '~/store' }}"
    );
    let config = format!(
        "[agents.given]\nstart = [{program:?}, '--id', '{{conversation}}']\n{common}\n\
         [agents.chosen]\nstart = [{program:?}]\n{common}\n[agents.once]\nstart = ['cat']\n"
    );
    fs::write(sandbox.dir.join("config.toml"), config).unwrap();
    sandbox
}

fn type_line(sandbox: &Sandbox, name: &str, line: &str, answer: &str) {
    sandbox.text(&["send", name, &format!("{line}\r")]);
    sandbox.wait_for(name, answer);
}

fn conversation_of(sandbox: &Sandbox, name: &str) -> String {
    eventually("its id is known", || sandbox.json(&["show", name])["agent"]["conversation"].as_str().map(str::to_owned))
}

/// Each session's action, whether or not some have failed.
fn lose_and_restore(sandbox: &Sandbox) -> Vec<String> {
    sandbox.kill_all_daemons();
    column(&serde_json::from_slice(&sandbox.run(&["--json", "restore"]).stdout).unwrap(), "action")
}

#[test]
fn an_agent_without_a_message_starts_afresh_with_its_id_and_then_resumes() {
    let sandbox = described();
    sandbox.text(&["open", "a", "--agent", "given"]);
    let id = conversation_of(&sandbox, "a");
    sandbox.wait_for("a", "ready");
    assert_eq!(lose_and_restore(&sandbox), ["resumed"]);
    type_line(&sandbox, "a", "say", "saved");
    assert_eq!(lose_and_restore(&sandbox), ["resumed"]);
    assert_eq!(launches(&sandbox), [format!("--id {id}"), format!("--id {id}"), format!("--resume {id}")]);
}

#[test]
fn a_conversation_that_had_a_message_and_has_gone_is_not_replaced() {
    let sandbox = described();
    sandbox.text(&["open", "a", "--agent", "given"]);
    let id = conversation_of(&sandbox, "a");
    type_line(&sandbox, "a", "say", "saved");
    // A report makes ptykeep look, and the store's copy of the record shows what it saw.
    type_line(&sandbox, "a", &format!("hook {}", json!({"session_id": id})), "hooked");
    until("the message is noticed", || {
        let stored = fs::read(sandbox.dir.join("store.backup")).unwrap_or_default();
        let has = |text: &str| memchr::memmem::find(&stored, text.as_bytes()).is_some();
        has(&id) && !has("unused_since")
    });
    fs::remove_file(sandbox.home.join(format!("store/p/{id}.jsonl"))).unwrap();
    assert_eq!(lose_and_restore(&sandbox), ["failed"]);
    assert_eq!(launches(&sandbox).len(), 1);
}

#[test]
fn a_typed_agent_is_followed_without_a_hook() {
    let sandbox = described();
    let new = conversation(&sandbox, "new");
    for name in ["cleared", "silent"] {
        sandbox.text(&["new", name]);
        type_line(&sandbox, name, "./keeper", "ready");
        conversation_of(&sandbox, name);
    }
    type_line(&sandbox, "cleared", &format!("clear {new}\rsay"), "saved");
    until("the change is seen", || conversation_of(&sandbox, "cleared") == new);
    assert_eq!(lose_and_restore(&sandbox), ["resumed", "resumed"]);
    sandbox.wait_for("cleared", &format!("ready {new}"));
    until("both run again", || launches(&sandbox).len() == 4);
    assert_eq!(launches(&sandbox).iter().filter(|launch| launch.is_empty()).count(), 3);
}

#[test]
fn an_agent_whose_id_was_never_seen_starts_afresh_only_if_no_conversation_may_be_its_own() {
    let sandbox = described();
    touch(&sandbox, "mute");
    sandbox.text(&["open", "a", "--agent", "chosen"]);
    sandbox.wait_for("a", "ready");
    assert_eq!(lose_and_restore(&sandbox), ["resumed"]);
    type_line(&sandbox, "a", "say", "saved");
    assert_eq!(lose_and_restore(&sandbox), ["failed"]);
    let found = sandbox.json(&["agent", "find", "--kind", "chosen"]);
    let id = found[0]["conversation"].as_str().unwrap();
    sandbox.text(&["open", "a", "--agent", "chosen", "--conversation", id]);
    sandbox.wait_for("a", &format!("ready {id}"));
}

#[test]
fn a_hook_may_spell_its_id_in_three_ways_and_a_sub_agents_does_not_count() {
    let sandbox = described();
    touch(&sandbox, "mute");
    sandbox.text(&["open", "a", "--agent", "chosen"]);
    let after = |report: serde_json::Value| {
        type_line(&sandbox, "a", &format!("hook {report}"), &format!("hooked {report}"));
        sandbox.json(&["show", "a"])["agent"]["conversation"].take()
    };
    for field in ["session_id", "sessionId", "conversation_id"] {
        assert_eq!(after(json!({field: field})), field);
    }
    assert_eq!(after(json!({"session_id": "other", "agent_id": "helper"})), "conversation_id");
    assert_eq!(after(json!({"session_id": ""})), "conversation_id");
    assert!(after(json!({"no_conversation": true})).is_null());
}

#[test]
fn kill_ends_an_agents_tool_call_and_not_what_else_it_has_detached() {
    let sandbox = described();
    sandbox.text(&["open", "a", "--agent", "given"]);
    sandbox.text(&["send", "a", "browse\rtool\r"]);
    let [tool, browser]: [u32; 2] = ["tool", "browser"]
        .map(|file| eventually("it runs", || fs::read_to_string(sandbox.home.join(file)).ok()?.trim().parse().ok()));
    sandbox.text(&["kill", "a"]);
    assert!(!is_running(tool) && is_running(browser));
}

#[test]
fn what_a_kind_cannot_do_is_refused_and_not_dropped() {
    let sandbox = described();
    let refusal = sandbox.fails(2, &["open", "a", "--agent", "given", "--conversation", "c", "--prompt", "hi"]);
    assert!(refusal.contains("takes no prompt when it resumes"), "{refusal}");
    assert!(sandbox.fails(2, &["open", "a", "--agent", "once", "--conversation", "c"]).contains("no conversations"));
    sandbox.text(&["open", "a", "--agent", "once"]);
    assert_eq!(lose_and_restore(&sandbox), ["skipped"]);
    assert_eq!(column(&sandbox.json(&["restore", "a"]), "action"), ["started"]);
}

#[test]
#[ignore = "needs perl"]
fn an_agent_whose_file_hangs_holds_up_no_other_kind() {
    // Its program has a name of its own, since every installation of this user looks at the agents of its kinds.
    let sandbox = Sandbox::new();
    let program = install(&sandbox, "leaser", AGENT);
    let given = format!("start = [{program:?}]\nresume = [{program:?}, '--resume', '{{conversation}}']");
    let other = "start = ['tee']\nresume = ['tee', '{conversation}']";
    let id = "id.json = { path = '~/{pid}.json', field = 'id' }";
    sandbox.configure(&format!("[agents.given]\n{given}\n{id}\n[agents.other]\n{other}\n")).unwrap();
    let pid = sandbox.json(&["open", "stuck", "--agent", "given"])["pid"].to_string();
    sandbox.wait_for("stuck", "ready");
    // While a process has a lease on a file, opening that blocks.
    let lease = r#"$SIG{IO} = "IGNORE"; open F, "+<", shift; 1 until fcntl F, 1024, 1; print "leased\n"; sleep 600"#;
    sandbox.text(&["new", "lease", "--", "perl", "-e", lease, &format!("{pid}.json")]);
    sandbox.wait_for("lease", "leased");
    let threads = || fs::read_dir(format!("/proc/{}/task", sandbox.control_pid())).unwrap().count();
    let resume = |kind: &str, id: String| sandbox.spawn(&["open", &id, "--agent", kind, "--conversation", &id]);
    for mut open in Vec::from_iter((0..60).map(|number| resume("given", conversation(&sandbox, &number.to_string())))) {
        assert_eq!(open.wait().unwrap().code(), Some(5));
    }
    until("few threads are left", || threads() < 12);
    assert!(resume("other", "c".to_owned()).wait().unwrap().success());
}
