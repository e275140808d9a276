//! Runs the commands that a page of the manual shows.
//!
//! Those in a `console` block are run, and must print what it shows. There `…` stands for any text, and alone on a line for any lines.
//! Those in an `sh` block need a person or another machine, so only their commands and flags are checked.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::{Sandbox, built};

const SEPARATOR: &str = "\x1e";

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

fn bash(sandbox: &Sandbox, script: &str) -> (bool, String) {
    let script = format!("exec 2>&1; PATH={}:$PATH\n{script}", built().display());
    let output = sandbox.program("bash").args(["-c", &script]).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn is_as_shown(shown: &str, printed: &str) -> bool {
    let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    let pattern =
        |line: &str| if line == "…" { "(?s:.*)".to_owned() } else { regex::escape(&tidy(line)).replace('…', ".*") };
    let whole = Regex::new(&format!("^{}$", shown.lines().map(pattern).collect::<String>())).unwrap();
    whole.is_match(&printed.lines().map(tidy).collect::<String>())
}

/// Gives how many commands it has run.
pub fn follow(sandbox: &Sandbox, path: &str) -> usize {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap();
    let session = format!("\n{}", blocks(&page, "console").concat());
    let steps = Vec::from_iter(session.split("\n$ ").skip(1).map(|step| step.split_once('\n').unwrap_or((step, ""))));
    let script: String =
        steps.iter().map(|(command, _)| format!("{command} || echo FAILED\nprintf '{SEPARATOR}'\n")).collect();
    let printed = bash(sandbox, &script).1;
    assert_eq!(printed.matches(SEPARATOR).count(), steps.len(), "{printed}");
    let wrong = steps
        .iter()
        .zip(printed.split(SEPARATOR))
        .filter(|((_, shown), it)| it.contains("FAILED") || !is_as_shown(shown, it));
    let wrong: String = wrong.map(|((command, _), printed)| format!("$ {command}\n{printed}")).collect();
    assert!(wrong.is_empty(), "{path} shows something else for\n{wrong}");

    for line in blocks(&page, "sh").concat().lines().filter(|line| line.starts_with("ptykeep ")) {
        let words = line.split(" #").next().unwrap().split(" -- ").next().unwrap();
        let (is_known, printed) = bash(sandbox, &format!("{words} --help"));
        assert!(is_known, "{path}: {line}\n{printed}");
    }
    steps.len()
}
