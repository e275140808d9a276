//! A session that an agent's tool call opens has nothing of that call.

use std::collections::BTreeMap;
use std::fs;

use crate::rig::Rig;
use crate::support::{eventually, until};

/// The variables that a file has, without those that differ between any two sessions.
fn variables(rig: &Rig, file: &str) -> BTreeMap<String, String> {
    let text = eventually(file, || fs::read_to_string(rig.project.join(file)).ok().filter(|it| it.ends_with('\0')));
    let pairs = text.split('\0').filter_map(|pair| pair.split_once('='));
    let pairs = pairs.filter(|(name, _)| !["PTYKEEP_NAME", "PTYKEEP_SESSION", "SHLVL", "OLDPWD", "_"].contains(name));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

rig_test!(a_session_from_a_tool_call_has_its_users_environment: claude, codex, gemini, opencode);
fn a_session_from_a_tool_call_has_its_users_environment(rig: &Rig, kind: &str) {
    let own = [("PAGER", "most"), ("GIT_EDITOR", "vi"), ("NODE_OPTIONS", "--no-warnings"), ("DISPLAY", ":9")];
    let as_user = |args: &[&str]| assert!(rig.command(args).envs(own).output().unwrap().status.success());
    as_user(&["new", "direct", "--", "sh", "-c", "env -0 > direct"]);
    as_user(&["open", "a", "--agent", kind]);
    rig.wait_until_ready("a", kind);
    fs::write(rig.project.join("job"), "\"$PTYKEEP_BIN\" new called -- sh -c 'env -0 > called'").unwrap();
    rig.run_tool("a", kind, "sh job");
    assert_eq!(variables(rig, "called"), variables(rig, "direct"));
}

rig_test!(a_claude_that_a_claude_opens_saves_its_conversation);
fn a_claude_that_a_claude_opens_saves_its_conversation(rig: &Rig) {
    rig.open("lead", "claude");
    rig.run_tool("lead", "claude", "ptykeep open worker --agent claude");
    rig.wait_until_ready("worker", "claude");
    rig.converse("worker", "first");
    until("it is saved", || rig.json(&["agent", "find", "first"])[0]["session"] == "worker");
}

rig_test!(codexs_sandbox_is_named_with_a_remedy_that_works);
fn codexs_sandbox_is_named_with_a_remedy_that_works(rig: &Rig) {
    rig.open("a", "codex");
    rig.type_line("a", "SANDBOXED<ptykeep open refused -- cat>");
    let refusal = rig.mock.wait_for_result("open refused").replace('\\', "");
    let rule = refusal.split('`').find(|part| part.starts_with("prefix_rule")).expect(&refusal);
    assert!(refusal.contains("~/.codex/rules/ptykeep.rules"));
    fs::create_dir_all(rig.home.join(".codex/rules")).unwrap();
    fs::write(rig.home.join(".codex/rules/ptykeep.rules"), rule).unwrap();
    let lead = rig.open("b", "codex");
    rig.type_line("b", "SANDBOXED<ptykeep open worker --agent claude>");
    rig.mock.wait_for_result("open worker");
    assert_eq!(rig.json(&["show", "worker"])["parent"], lead["id"]);
}
