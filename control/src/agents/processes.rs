//! Agents among this user's processes.

use std::collections::{HashMap, HashSet};
use std::io;

use ptykeep_engine::effect::{HoldingProcess, ProcessListing, ProcessQuery};
use ptykeep_shared::sys::{ProcessId, ProcessInfo};

use super::{Environment, Kind, Kinds, check_conversation};
use crate::sys;

/// How many wrappers may stand between a session's leader and its agent, or launchers between that and its program.
const MOST_WRAPPERS: usize = 3;

/// One agent. Installed by npm, it is a launcher and that one's child.
pub struct RunningAgent {
    pub kind: String,
    /// That of its first process.
    pub argv: Vec<String>,
    /// Parents first.
    processes: Vec<ProcessId>,
}

/// A tool call has a process session of its own, and so is not among these.
fn children_in_session(parent: &ProcessInfo) -> Vec<ProcessInfo> {
    let children = sys::children_of(parent.id.pid).into_iter().filter_map(ProcessInfo::of);
    children.filter(|child| child.session == parent.session && !child.ended).collect()
}

impl RunningAgent {
    fn from(top: ProcessInfo, argv: Vec<String>, (name, kind): (&String, &Kind)) -> RunningAgent {
        let is_its = |child: &ProcessInfo| kind.is_program_of(&sys::command_line(child.id.pid));
        let family = std::iter::successors(Some(top), |parent| children_in_session(parent).into_iter().find(is_its));
        let processes: Vec<ProcessId> = family.take(MOST_WRAPPERS).map(|info| info.id).collect();
        RunningAgent { kind: name.clone(), argv, processes }
    }

    /// The agent that this process is. Two kinds may share a program, and then `likely` is meant.
    pub fn at(pid: u32, kinds: &Kinds, likely: Option<&str>) -> Option<RunningAgent> {
        let argv: Vec<String> = sys::command_line(pid);
        let mut candidates = likely.and_then(|name| kinds.get_key_value(name)).into_iter().chain(kinds);
        let kind = candidates.find(|(_, kind)| kind.is_program_of(&argv))?;
        Some(RunningAgent::from(ProcessInfo::of(pid)?, argv, kind))
    }

    /// The agent of a known kind that this process is, or is a wrapper of.
    pub fn at_or_below(pid: u32, kind: (&String, &Kind)) -> Option<RunningAgent> {
        let mut level: Vec<ProcessInfo> = vec![ProcessInfo::of(pid)?];
        for _ in 0..=MOST_WRAPPERS {
            for process in &level {
                let argv: Vec<String> = sys::command_line(process.id.pid);
                if kind.1.is_program_of(&argv) {
                    return Some(RunningAgent::from(process.clone(), argv, kind));
                }
            }
            level = level.iter().flat_map(children_in_session).collect();
        }
        None
    }

    pub fn process(&self) -> ProcessId {
        self.processes[0]
    }

    /// The conversation that its processes show.
    pub fn conversation(&self, kind: &Kind) -> Option<String> {
        self.processes.iter().find_map(|&process| shown_by(process, kind).ok()?)
    }
}

/// It is an error if an earlier look at this process's files still hangs.
fn shown_by(process: ProcessId, kind: &Kind) -> io::Result<Option<String>> {
    let Some(source) = kind.id_source() else { return Ok(None) };
    let name: String = format!("a file of the process {}", process.pid);
    let shown: Option<String> = crate::probe::enter(name.as_ref(), || Ok(source.read(process, kind.store())))?;
    Ok(shown.filter(|id| check_conversation(id).is_ok()))
}

/// A process's descendants. A server that other sessions share is left out, with all below it, and so are ptykeep's own
/// daemons.
fn own_descendants(pid: u32, kinds: &Kinds) -> Vec<ProcessInfo> {
    let is_shared = |argv: Vec<String>| {
        let program = argv.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
        let is_daemon = program.starts_with("ptykeep")
            && argv.iter().take(3).any(|word| matches!(word.as_str(), "serve" | "standby" | "spare"));
        is_daemon || kinds.values().any(|kind| kind.is_shared_server(&argv))
    };
    let (mut parents, mut found): (Vec<u32>, Vec<ProcessInfo>) = (vec![pid], Vec::new());
    while let Some(parent) = parents.pop() {
        for child in sys::children_of(parent).into_iter().filter_map(ProcessInfo::of) {
            // The pid may have gone to another process since it was listed.
            if sys::parent_of(child.id.pid) == Some(parent) && !is_shared(sys::command_line(child.id.pid)) {
                parents.push(child.id.pid);
                found.push(child);
            }
        }
    }
    found
}

/// The leaders of the process sessions in which the agents among `members` run tool calls. What else an agent has
/// started, such as a browser for a login, lacks the marks of a tool call.
fn tool_calls_of(members: &[ProcessId], kinds: &Kinds) -> Vec<ProcessId> {
    let mut leaders: Vec<ProcessId> = Vec::new();
    for member in members {
        let argv: Vec<String> = sys::command_line(member.pid);
        let Some(kind) = kinds.values().find(|kind| kind.is_program_of(&argv)) else { continue };
        for process in own_descendants(member.pid, kinds) {
            if process.session == process.id.pid && kind.tool_calls().may_have(&sys::environment_of(process.id.pid)) {
                leaders.push(process.id);
            }
        }
    }
    leaders
}

/// The environments that this process's ancestors began with, nearest first, as far as they can be read. An agent's
/// launcher adds to its child's, so that one is left out.
pub fn ancestors_environments(kinds: &Kinds) -> impl Iterator<Item = Environment> {
    let is_launched = |pid: u32| {
        let (own, parent) = (sys::command_line(pid), sys::parent_of(pid).map(sys::command_line).unwrap_or_default());
        kinds.values().any(|kind| kind.is_program_of(&own) && kind.is_program_of(&parent))
    };
    let ancestors = std::iter::successors(Some(std::process::id()), |&pid| sys::parent_of(pid)).skip(1).take(256);
    let ancestors = ancestors.take_while(|&pid| pid > 1).filter(move |&pid| !is_launched(pid));
    ancestors.map(sys::environment_of).filter(|env| !env.is_empty())
}

/// The processes that show a conversation or whose command lines run it. It may block.
pub fn holders(kind: &Kind, conversation: &str) -> io::Result<Vec<HoldingProcess>> {
    let (processes, ourselves) = (sys::processes(), std::process::id());
    if !processes.iter().any(|&(pid, _)| pid == ourselves) {
        return Err(io::Error::other("the system does not list its processes"));
    }
    let is_holder = |pid: u32| -> io::Result<bool> {
        let argv = sys::command_line(pid);
        // A command that asks us for the conversation names it too.
        let mut ours = argv.iter().skip_while(|word| word.rsplit('/').next() != Some("ptykeep"));
        let asks_us = ours.any(|word| word.starts_with("--conversation"));
        if asks_us || !kind.is_program_of(&argv) || !sys::is_ours(pid) {
            return Ok(false);
        }
        match ProcessInfo::of(pid) {
            Some(_) if kind.runs(&argv, conversation) => Ok(true),
            Some(info) => Ok(shown_by(info.id, kind)?.as_deref() == Some(conversation)),
            None => Ok(false),
        }
    };
    let mut found: Vec<(u32, u32)> = Vec::new();
    for (pid, leader) in processes {
        if is_holder(pid)? {
            found.push((pid, leader));
        }
    }
    let describe = |(pid, leader): (u32, u32)| {
        let process: ProcessId = ProcessInfo::of(pid).filter(|info| !info.ended)?.id;
        Some(HoldingProcess { process, parent: sys::parent_of(pid), leader })
    };
    Ok(found.into_iter().filter_map(describe).collect())
}

/// Lists the processes of killed sessions, with one look at all processes.
pub fn list(queries: &[ProcessQuery], kinds: &Kinds) -> Vec<ProcessListing> {
    let mut by_session: HashMap<u32, Vec<u32>> = HashMap::new();
    for (pid, session) in sys::processes() {
        by_session.entry(session).or_default().push(pid);
    }
    // A tool call may have begun since that look.
    let members = |leader: &ProcessId| {
        let pids: &[u32] = by_session.get(&leader.pid).map_or(std::slice::from_ref(&leader.pid), Vec::as_slice);
        Vec::from_iter(pids.iter().filter_map(|&pid| ProcessInfo::of(pid)).filter(|info| info.session == leader.pid))
    };
    let answer = |query: &ProcessQuery| {
        let mut listing =
            ProcessListing { processes: query.leader.iter().flat_map(members).collect(), tool_calls: Vec::new() };
        if query.finds_tool_calls {
            listing.tool_calls = tool_calls_of(&Vec::from_iter(listing.processes.iter().map(|info| info.id)), kinds);
        }
        let leaders: HashSet<&ProcessId> = query.tool_calls.iter().chain(&listing.tool_calls).collect();
        listing.processes.extend(leaders.into_iter().flat_map(members));
        listing
    };
    queries.iter().map(answer).collect()
}

/// A process between a hook and its session's leader.
pub struct Ancestor {
    pub id: ProcessId,
    /// The leader of its process session.
    pub session: u32,
    pub argv: Vec<String>,
}

/// A process and its ancestors up to a session's leader, or `None` if it does not descend from that leader.
pub fn ancestry(pid: u32, leader: ProcessId) -> Option<Vec<Ancestor>> {
    let read = |pid: u32| {
        ProcessInfo::of(pid).map(|info| Ancestor { id: info.id, session: info.session, argv: sys::command_line(pid) })
    };
    let mut chain: Vec<Ancestor> = vec![read(pid)?];
    while chain.len() < 256 && chain.last()?.id != leader {
        chain.push(read(sys::parent_of(chain.last()?.id.pid)?)?);
    }
    (chain.last()?.id == leader).then_some(chain)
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

/// `chain` goes from the hook up to the session's leader.
pub fn reporter(chain: &[Ancestor], kinds: &Kinds) -> Option<Reporter> {
    let kind_of = |argv: &Vec<String>| kinds.iter().find(|(_, kind)| kind.is_program_of(argv)).map(|(name, _)| name);
    let found: Vec<Option<&String>> = chain
        .iter()
        .enumerate()
        .map(|(index, process)| if index > 0 { kind_of(&process.argv) } else { None })
        .collect();
    let Some(nearest) = found.iter().position(Option::is_some) else {
        // The job that the shell started; or the shell itself, if that ran the hook directly.
        let job = if chain.len() > 2 { chain.len() - 2 } else { chain.len() - 1 };
        return Some(Reporter { kind: None, process: chain.get(job)?.id, nested: false });
    };
    // Installed by npm, one agent is a parent and a child. A tool call or a shared server is in another process session.
    let is_same_agent =
        |index: &usize| found[*index] == found[nearest] && chain[*index].session == chain[nearest].session;
    let top = (nearest..chain.len()).take_while(is_same_agent).last()?;
    Some(Reporter {
        kind: found[nearest].cloned(),
        process: chain[top].id,
        nested: found[top + 1..].iter().any(Option::is_some),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(lines: &[&str]) -> (Option<String>, u32, bool) {
        // A line that begins with `+` is in a process session of its own.
        let process = |(pid, line): (u32, &&str)| Ancestor {
            id: ProcessId { pid, started: 0 },
            session: u32::from(line.starts_with('+')),
            argv: line.trim_start_matches('+').split(' ').map(str::to_owned).collect(),
        };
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
        assert_eq!(found(&[hook, "+claude -p x", "claude", "-bash"]), (Some("claude".into()), 1, true));
        assert_eq!(found(&[hook, "sh -c z", "wrapper", "-bash"]), (None, 2, false));
    }
}
