//! Agents come back in their conversations after a loss, with nothing set up.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::mock::Outcome;
use crate::rig::Rig;
use crate::support::{eventually, is_running, until};

const NO_MESSAGES: [&str; 0] = [];

/// The files in which a user sets up the CLIs.
fn settings(rig: &Rig) -> Vec<Option<String>> {
    let files = [".claude/settings.json", ".codex/config.toml", ".gemini/settings.json", ".config/opencode/plugins"];
    let read = |path: PathBuf| path.exists().then(|| fs::read_to_string(path).unwrap_or_default());
    // codex itself notes which hints it has shown.
    let own = |text: String| text.lines().filter(|line| !line.starts_with("tui.")).collect::<String>();
    files.into_iter().map(|file| read(rig.home.join(file)).map(own)).collect()
}

/// Has an agent leave its conversation, and waits until ptykeep knows.
fn clear(rig: &Rig, name: &str, kind: &str) {
    let old = rig.conversation(name);
    rig.type_line(name, if kind == "opencode" { "/new" } else { "/clear" });
    until("it leaves its conversation", || rig.json(&["show", name])["agent"]["conversation"] != old);
    until("the screen is cleared", || !rig.screen(name).contains("is done."));
}

fn agent_processes(rig: &Rig, kind: &str) -> Vec<u32> {
    let is_agent = |pid: &u32| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.split('\0').take(3).any(|word| word.rsplit('/').next() == Some(kind))
    };
    rig.processes().into_iter().filter(is_agent).collect()
}

rig_test!(three_in_one_folder_come_back_each_as_it_was: claude, codex, gemini, opencode);
fn three_in_one_folder_come_back_each_as_it_was(rig: &Rig, kind: &str) {
    let (names, before) = (["working", "cleared", "silent"], settings(rig));
    for name in names {
        rig.open(name, kind);
    }
    rig.converse("cleared", "forgotten");
    clear(rig, "cleared", kind);
    rig.converse("cleared", "kept");
    rig.converse("working", "first");
    rig.type_line("working", "SLOW100");
    rig.wait_for_screen("working", "tick1");
    let (conversations, processes) =
        (["working", "cleared"].map(|it| rig.conversation(it)), agent_processes(rig, kind));
    let silent = rig.json(&["show", "silent"])["agent"]["conversation"].take();

    assert_eq!(rig.lose_and_restore(), ["resumed"; 3]);
    for name in names {
        rig.wait_until_ready(name, kind);
    }
    assert_eq!(rig.converse("working", "again 1").earlier[0], "first");
    assert_eq!(rig.converse("cleared", "again 2").earlier, ["kept"]);
    assert_eq!(rig.converse("silent", "again 3").earlier, NO_MESSAGES);
    assert_eq!(["working", "cleared"].map(|name| rig.conversation(name)), conversations);
    if ["claude", "gemini"].contains(&kind) {
        assert_eq!(rig.conversation("silent"), silent);
    }
    assert!(!processes.iter().any(|&pid| is_running(pid)));
    // An agent's children look like it until they exec, and it saves a first message only after the reply shows.
    until("no more agents run than before", || agent_processes(rig, kind).len() <= processes.len());
    until("four conversations are saved", || rig.json(&["agent", "find"]).as_array().unwrap().len() == 4);
    assert_eq!(settings(rig), before);
}

rig_test!(a_cleared_conversation_stays_cleared: claude, codex, gemini, opencode);
fn a_cleared_conversation_stays_cleared(rig: &Rig, kind: &str) {
    rig.json(&["open", "a", "--agent", kind, "--prompt", "forgotten"]);
    rig.wait_for_screen("a", &rig.mock.wait_for("forgotten").reply());
    rig.wait_until_ready("a", kind);
    clear(rig, "a", kind);
    assert_eq!(rig.lose_and_restore(), ["resumed"]);
    rig.wait_until_ready("a", kind);
    assert_eq!(rig.converse("a", "new").earlier, NO_MESSAGES);
}

rig_test!(a_typed_agent_comes_back_in_its_shell: claude, codex, gemini, opencode);
fn a_typed_agent_comes_back_in_its_shell(rig: &Rig, kind: &str) {
    // claude's process shows enough.
    if kind != "claude" {
        rig.text(&["agent", "setup", kind]);
    }
    rig.type_into_shell("prompted", kind, kind);
    rig.converse("prompted", "first");
    rig.type_into_shell("silent", kind, kind);
    let conversation = rig.conversation("prompted");
    // opencode's server has no conversation until the first message, so only that shell comes back.
    let silent = if kind == "opencode" { "started" } else { "resumed" };
    if kind != "opencode" {
        rig.conversation("silent");
    }

    assert_eq!(rig.lose_and_restore(), ["resumed", silent]);
    rig.wait_until_ready("prompted", kind);
    assert_eq!(rig.converse("prompted", "second").earlier, ["first"]);
    assert_eq!(rig.conversation("prompted"), conversation);
    if kind != "opencode" {
        rig.wait_until_ready("silent", kind);
        assert_eq!(rig.converse("silent", "third").earlier, NO_MESSAGES);
    }
    let files = fs::read_dir(rig.home.join(".gemini/tmp/project/chats")).into_iter().flatten().flatten();
    assert!(files.filter(|file| file.file_name().to_string_lossy().contains(&conversation[..8])).count() <= 1);
}

rig_test!(a_gemini_outside_does_not_delete_a_restored_conversation);
fn a_gemini_outside_does_not_delete_a_restored_conversation(rig: &Rig) {
    rig.open("a", "gemini");
    rig.converse("a", "first");
    // A chat file is named for its minute, and the harm is done only by a resume in a later one.
    let chats = rig.home.join(".gemini/tmp/project/chats");
    let old = chats.join(format!("session-2020-01-01T00-00-{}.jsonl", &rig.conversation("a")[..8]));
    rig.kill_all_daemons();
    until("gemini ends with its terminal", || agent_processes(rig, "gemini").is_empty());
    fs::rename(fs::read_dir(&chats).unwrap().next().unwrap().unwrap().path(), &old).unwrap();
    rig.text(&["restore"]);
    rig.wait_until_ready("a", "gemini");
    assert_eq!(rig.converse("a", "second").earlier, ["first"]);
    assert!(rig.program("gemini").args(["--prompt", "outside"]).output().unwrap().status.success());
    assert!(fs::read_to_string(old).unwrap().contains("second"));
}

rig_test!(a_gemini_that_restarts_itself_goes_on);
fn a_gemini_that_restarts_itself_goes_on(rig: &Rig) {
    // gemini's own restart after a change of trust races with the closing of its dialog. This asks its launcher for one
    // in the same way.
    let (script, order) = (rig.home.join("restart.cjs"), rig.home.join("restart"));
    let restart = format!("try {{ require('fs').unlinkSync({order:?}); process.exit(199); }} catch {{}}");
    fs::write(
        &script,
        format!("if (process.env.GEMINI_CLI_NO_RELAUNCH) setInterval(() => {{ {restart} }}, 50).unref();"),
    )
    .unwrap();
    rig.text(&["open", "a", "--agent", "gemini", "--env", &format!("NODE_OPTIONS=--require {}", script.display())]);
    rig.wait_until_ready("a", "gemini");
    let first = agent_processes(rig, "gemini");
    fs::write(order, "").unwrap();
    until("it restarts", || !first.iter().all(|&pid| is_running(pid)));
    let offset = rig.output("a").len();
    until("it is ready", || rig.output("a")[offset..].contains("Type your message"));
    rig.converse("a", "first");
    until("it is saved", || rig.json(&["agent", "find"])[0]["session"] == "a");
}

/// The hooks that users have been told to write by hand.
fn install_hooks(rig: &Rig) {
    let command = |kind: &str| json!([{"hooks": [{"type": "command", "command": format!("ptykeep agent report --kind {kind}")}]}]);
    for (kind, events) in [("claude", &["SessionStart", "SubagentStop"][..]), ("gemini", &["SessionStart"])] {
        let path = rig.home.join(format!(".{kind}/settings.json"));
        let mut settings: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for event in events {
            settings["hooks"][event] = command(kind);
        }
        fs::write(path, settings.to_string()).unwrap();
    }
    let path = rig.home.join(".codex/config.toml");
    let notify = r#"notify = ["ptykeep", "agent", "report", "--kind", "codex"]"#;
    fs::write(&path, format!("{notify}\n{}", fs::read_to_string(&path).unwrap())).unwrap();
    rig.text(&["agent", "setup", "opencode"]);
}

rig_test!(no_title_sub_agent_or_nested_run_takes_over: claude, codex, gemini, opencode);
fn no_title_sub_agent_or_nested_run_takes_over(rig: &Rig, kind: &str) {
    install_hooks(rig);
    rig.open("a", kind);
    rig.converse("a", "first");
    let conversation = rig.conversation("a");
    let nested = match kind {
        "codex" => "codex exec --skip-git-repo-check nested </dev/null",
        "opencode" => "opencode run nested",
        _ => &format!("{kind} -p nested"),
    };
    fs::write(rig.project.join("job"), format!("{nested}; touch ended")).unwrap();
    rig.run_tool("a", kind, "sh job");
    until("the nested run ends", || rig.project.join("ended").exists());
    assert!(rig.mock.requests().iter().any(|request| request.user.contains("nested")));
    rig.mock.wait_for_result("sh job");
    if kind != "gemini" {
        rig.type_line("a", "DELEGATE<help SLOW2>");
        let helper = || rig.mock.messages().into_iter().find(|request| request.user == "help SLOW2");
        until("the sub-agent ends", || helper().is_some_and(|request| request.outcome == Outcome::Answered));
        rig.mock.wait_for_result("DELEGATE");
    }
    // claude may be at work for its sub-agent, and a message would wait for that.
    rig.type_line("a", "last");
    rig.wait_for_screen("a", &rig.mock.wait_for("last").reply());
    for event in rig.events().iter().filter(|event| event["type"] == "agent-reported") {
        let reported = &event["agent"]["conversation"];
        assert!(reported.is_null() || *reported == conversation, "{event}");
    }
    assert_eq!(rig.conversation("a"), conversation);
}

rig_test!(kill_ends_the_tool_call_and_no_other_agent: claude, codex, gemini, opencode);
fn kill_ends_the_tool_call_and_no_other_agent(rig: &Rig, kind: &str) {
    rig.open("a", kind);
    // The first codex would otherwise run the second one's turns.
    if kind == "codex" {
        rig.open("other", kind);
    }
    fs::write(rig.project.join("job"), "trap '' HUP TERM; echo $$ > pid; exec sleep 1000").unwrap();
    rig.run_tool("a", kind, "sh job");
    let pid: u32 = eventually("it runs", || fs::read_to_string(rig.project.join("pid")).ok()?.trim().parse().ok());
    rig.text(&["kill", "a"]);
    assert!(!is_running(pid));
    if kind == "codex" {
        rig.type_line("other", "SLOW100");
        let number = rig.mock.wait_for("SLOW100").number;
        rig.text(&["kill", "other"]);
        until("the turn ends", || rig.mock.requests()[number].outcome == Outcome::HungUp);
    }
    assert_eq!(agent_processes(rig, kind), [0; 0]);
}

rig_test!(kill_spares_the_server_that_typed_codexes_share);
fn kill_spares_the_server_that_typed_codexes_share(rig: &Rig) {
    for name in ["first", "second"] {
        rig.type_into_shell(name, "codex", "codex");
    }
    rig.type_line("second", "SLOW4");
    let request = rig.mock.wait_for("SLOW4");
    assert!(rig.json(&["show", "first"])["agent"].is_null());
    rig.text(&["kill", "first"]);
    rig.wait_for_screen("second", &request.reply());
}
