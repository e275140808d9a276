//! Programs that stand in for agent CLIs, and small helpers. No real agent is ever run.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};

use serde_json::Value;

use crate::support::Sandbox;

/// Logs its arguments and directory, reports as a hook would, and runs until it reads `quit`.
const AGENT: &str = r#"#!/bin/sh
echo "$PWD|$*" >> "$HOME/launches"
report() { printf '{"session_id": "%s"}' "$1" | "$PTYKEEP_BIN" agent report; }
case "$2" in
    hung*) exec sleep 1000 ;;
    slow*) until [ -e "$HOME/go" ] || [ ! -e "$HOME/hold" ]; do sleep 0.05; done ;;
    crash*) [ -e "$HOME/gone" ] && { echo "No conversation found"; kill -ABRT $$; } ;;
    gone*) [ -e "$HOME/gone" ] && { echo "No conversation found"; exit 1; } ;;
esac
[ -e "$HOME/hooks" ] && report "$2"
echo "ready $2"
while read -r word rest; do
    case "$word" in
        quit) exit 0 ;;
        state) printf '\033]7501;state=%s\007' "$rest" ;;
        job) set -m; sleep 1000 & set +m ;;
        child) sleep 6; sleep 1000 & printf '\033]7501;state=done\007' ;;
        clear) report "$rest"; echo "cleared $rest" ;;
    esac
done
"#;

/// Puts a script in the home.
pub fn install(sandbox: &Sandbox, name: &str, script: &str) -> PathBuf {
    let program = sandbox.home.join(name);
    // Written by another process: a descriptor for it in this one could reach a child, and make the file busy.
    let mut writer = sandbox.program("tee").arg(&program).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    writer.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    writer.wait().unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    program
}

/// A sandbox with the agent kind `mine`, and these further lines of configuration.
pub fn sandbox(config: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let program = install(&sandbox, "mine", AGENT);
    let kind = format!(
        "start = [{program:?}, \"--session-id\", \"{{conversation}}\"]\nresume = [{program:?}, \"--resume\", \"{{conversation}}\"]"
    );
    fs::write(sandbox.dir.join("config.toml"), format!("{config}\n[agents.mine]\n{kind}\n")).unwrap();
    sandbox
}

/// A conversation id that no other test's processes have, since a holder may be any process of this user.
pub fn conversation(sandbox: &Sandbox, name: &str) -> String {
    format!("{name}{}", sandbox.root().file_name().unwrap().to_str().unwrap())
}

pub fn touch(sandbox: &Sandbox, name: &str) {
    fs::write(sandbox.home.join(name), "").unwrap();
}

/// The arguments of each launch so far.
pub fn launches(sandbox: &Sandbox) -> Vec<String> {
    let log = fs::read_to_string(sandbox.home.join("launches")).unwrap_or_default();
    log.lines().map(|line| line.split_once('|').unwrap().1.to_owned()).collect()
}

/// Runs all commands at once, and `meanwhile` while they run.
pub fn race(sandbox: &Sandbox, commands: &[Vec<&str>], meanwhile: impl FnOnce()) -> Vec<Value> {
    let spawn =
        |args: &Vec<&str>| sandbox.command(&[&["--json"], &args[..]].concat()).stdout(Stdio::piped()).spawn().unwrap();
    let children: Vec<_> = commands.iter().map(spawn).collect();
    meanwhile();
    children
        .into_iter()
        .map(|child| serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap())
        .collect()
}

pub fn apply_text(sandbox: &Sandbox, text: &str, flags: &[&str]) -> Output {
    fs::write(sandbox.home.join("inventory.json"), text).unwrap();
    sandbox.run(&[&["workspace", "apply", "inventory.json"], flags].concat())
}

#[track_caller]
pub fn apply(sandbox: &Sandbox, inventory: &Value) -> Value {
    let output = apply_text(sandbox, &inventory.to_string(), &["--json"]);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn as_of(sandbox: &Sandbox) -> Value {
    sandbox.json(&["workspace", "export", "--app", "ide"])["as_of"].take()
}

/// One field of each object in an array, as text.
pub fn column(array: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    array.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}
