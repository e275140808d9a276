//! Assertions about a sandbox's daemons, their messages and their files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Sandbox, pid_of, until};

#[track_caller]
pub fn assert_says(message: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message:?} lacks one of {phrases:?}");
}

/// Waits until a process has come to the crash point that [`Sandbox::fault`] has set.
#[track_caller]
pub fn assert_reached(sandbox: &Sandbox, step: &str) {
    until(&format!("{step} is reached"), || !sandbox.dir.join("faults").join(step).exists());
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = names_in(folder).into_iter().map(|name| folder.join(name));
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Waits until there is one control, one host with its standby, and no process or file of any other.
#[track_caller]
pub fn assert_tidy(sandbox: &Sandbox) {
    until("only the three daemons are left", || {
        let status = sandbox.settled();
        let mut pids = [&status["control"], &status["hosts"][0], &status["hosts"][0]["standby"]].map(pid_of);
        pids.sort();
        sandbox.daemons() == pids
    });
    let host = sandbox.settled()["hosts"][0]["incarnation"].as_str().unwrap().to_owned();
    until("no file is left over", || {
        let is_left = |name: &String| name.ends_with(".draft") || (name.contains("h_") && !name.contains(&host));
        !names_in(&sandbox.dir).iter().any(is_left)
    });
    assert!(names_in(&sandbox.dir).contains(&format!("{host}.sock")) && host.starts_with("h_"));
    until("there is one store", || names_in(&sandbox.dir.join("store")).len() == 1);
    let generations = names_in(&sandbox.dir.join("bin"));
    assert!(generations.len() <= 3, "more than the link, the current and the previous: {generations:?}");
}

/// There is no control, and no command that would start one.
pub fn only_holders_are_left(sandbox: &Sandbox) -> bool {
    let is_holder = |pid: &u32| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|it| it.ends_with("ptykeep-host"));
    sandbox.daemons().iter().all(is_holder)
}
