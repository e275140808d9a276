//! Agents among this user's processes.

use std::collections::BTreeMap;
use std::io;

use ptykeep_shared::sys::{ProcessId, ProcessInfo};

use super::Kind;
use crate::sys;

/// The processes whose command lines run a conversation, each with the leader of its process session.
pub fn holders(kind: &Kind, conversation: &str) -> io::Result<Vec<(ProcessId, u32)>> {
    let (processes, ourselves) = (sys::processes(), std::process::id());
    if !processes.iter().any(|&(pid, _)| pid == ourselves) {
        return Err(io::Error::other("the system does not list its processes"));
    }
    let is_holder = |pid: u32| {
        let argv = sys::command_line(pid);
        // A command that asks us for the conversation names it too.
        let mut ours = argv.iter().skip_while(|word| word.rsplit('/').next() != Some("ptykeep"));
        let asks_us = ours.any(|word| word.starts_with("--conversation"));
        !asks_us && kind.runs(&argv, conversation) && sys::is_ours(pid)
    };
    let found = processes.into_iter().filter(|&(pid, _)| is_holder(pid));
    Ok(found
        .filter_map(|(pid, session)| Some((ProcessInfo::of(pid).filter(|info| !info.ended)?.id, session)))
        .collect())
}

/// A process and its ancestors up to a session's leader, or `None` if it does not descend from that leader.
pub fn ancestry(pid: u32, leader: ProcessId) -> Option<Vec<ProcessId>> {
    let mut chain: Vec<ProcessId> = vec![ProcessInfo::of(pid)?.id];
    while chain.len() < 256 && chain.last() != Some(&leader) {
        chain.push(ProcessInfo::of(sys::parent_of(chain.last()?.pid)?)?.id);
    }
    (chain.last() == Some(&leader)).then_some(chain)
}

/// The agent that ran a hook.
#[derive(Debug, PartialEq, Eq)]
pub struct Reporter {
    /// The kind that its command line shows.
    pub kind: Option<String>,
    pub process: ProcessId,
    /// Another agent started it, and that one is the session's.
    pub nested: bool,
}

/// `chain` goes from the hook up to the session's leader, each with its command line.
pub fn reporter(chain: &[(ProcessId, Vec<String>)], kinds: &BTreeMap<String, Kind>) -> Option<Reporter> {
    let kind_of = |argv: &Vec<String>| kinds.iter().find(|(_, kind)| kind.is_program_of(argv)).map(|(name, _)| name);
    let found: Vec<Option<&String>> =
        chain.iter().enumerate().map(|(index, (_, argv))| kind_of(argv).filter(|_| index > 0)).collect();
    let Some(nearest) = found.iter().position(Option::is_some) else {
        // The job that the shell started; or the shell itself, if that ran the hook directly.
        let job = if chain.len() > 2 { chain.len() - 2 } else { chain.len() - 1 };
        return Some(Reporter { kind: None, process: chain.get(job)?.0, nested: false });
    };
    // Installed by npm, one agent is a parent and a child.
    let top = nearest + found[nearest..].iter().take_while(|kind| **kind == found[nearest]).count() - 1;
    Some(Reporter {
        kind: found[nearest].cloned(),
        process: chain[top].0,
        nested: found[top + 1..].iter().any(Option::is_some),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(lines: &[&str]) -> (Option<String>, u32, bool) {
        let process =
            |(pid, line): (u32, &&str)| (ProcessId { pid, started: 0 }, line.split(' ').map(str::to_owned).collect());
        let reporter = reporter(&(0..).zip(lines).map(process).collect::<Vec<_>>(), Kind::built_in()).unwrap();
        (reporter.kind, reporter.process.pid, reporter.nested)
    }

    #[test]
    fn the_reporter_is_the_top_of_the_nearest_agent() {
        let hook = "ptykeep agent report";
        assert_eq!(
            found(&[hook, "sh -c claude", "/x/codex", "node /bin/codex", "-bash"]),
            (Some("codex".into()), 3, false)
        );
        assert_eq!(found(&[hook, "claude -p x", "bash -c y", "claude", "-bash"]), (Some("claude".into()), 1, true));
        assert_eq!(found(&[hook, "sh -c z", "wrapper", "-bash"]), (None, 2, false));
    }
}
