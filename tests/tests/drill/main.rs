//! `ptykeep-drill`, as its users run it.

#[path = "../support/mod.rs"]
mod support;

mod churn;
mod input;
mod planted;
mod reports;
mod run;
mod updates;
mod watch;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use support::{Sandbox, built};

const DRILL: &str = env!("CARGO_BIN_EXE_ptykeep-drill");

/// The drill, with its private directory inside the sandbox.
fn drill(sandbox: &Sandbox, args: &[&str]) -> Command {
    built();
    let scratch = sandbox.root().join("tmp");
    fs::create_dir_all(&scratch).unwrap();
    let mut command = sandbox.program(DRILL);
    command.args(args).env("TMPDIR", scratch);
    command
}

/// The JSON report of a drill that must end with this status.
#[track_caller]
fn report(sandbox: &Sandbox, status: i32, args: &[&str]) -> Value {
    let output = drill(sandbox, &[&args[..1], &["--json", "--quiet"], &args[1..]].concat()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let logs = report["logs"].as_str().unwrap_or_default();
    assert_eq!(output.status.code(), Some(status), "{:#} {}\n{logs}", report["violations"], report["error"]);
    report
}

/// The names of the checks with this outcome.
fn checks<'a>(report: &'a Value, outcome: &str) -> Vec<&'a str> {
    let checks = report["checks"].as_array().unwrap().iter().filter(|check| check["outcome"] == outcome);
    checks.map(|check| check["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_violated(report: &Value, check: &str, words: &str) {
    let mut violations = report["violations"].as_array().unwrap().iter();
    let found = violations.any(|it| it["check"] == check && it["message"].as_str().unwrap().contains(words));
    assert!(found && checks(report, "failed").contains(&check), "{:#}", report["violations"]);
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    assert_eq!(sandbox.processes(), [0u32; 0]);
    assert_eq!(fs::read_dir(sandbox.root().join("tmp")).unwrap().count(), 0);
}

/// Writes `scenario.toml` where the drill runs.
fn scenario(sandbox: &Sandbox, text: impl AsRef<[u8]>) -> &'static str {
    fs::write(sandbox.home.join("scenario.toml"), text).unwrap();
    "scenario.toml"
}

/// Makes a build, where the drill runs, that differs from the real one in its last byte.
fn other_build(sandbox: &Sandbox, name: &str) {
    // Written by another process: a file that a thread of ours has open for writing cannot be run.
    let script = r#"mkdir "$2" && for f in ptykeep ptykeep-host; do cp "$1/$f" "$2" && echo >> "$2/$f"; done"#;
    assert!(sandbox.program("sh").args(["-c", script, "sh"]).arg(built()).arg(name).status().unwrap().success());
}

/// Makes a build whose CLI runs some shell code first, with the real one in `$real`.
fn wrapped_build(sandbox: &Sandbox, name: &str, code: &str) {
    let folder = sandbox.home.join(name);
    fs::create_dir(&folder).unwrap();
    let script = format!("#!/bin/sh\nreal='{}'\n{code}\nexec \"$real\" \"$@\"\n", built().join("ptykeep").display());
    fs::write(folder.join("ptykeep"), script).unwrap();
    fs::set_permissions(folder.join("ptykeep"), fs::Permissions::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink(built().join("ptykeep-host"), folder.join("ptykeep-host")).unwrap();
}
