//! Which program has a session's terminal, and whether it takes messages.

use std::os::fd::AsFd;

use ptykeep_migration::record::{Reporter, SessionRecord};
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};

use super::Daemon;
use crate::activity::{Foreground, Signals};
use crate::core::{Core, is_interactive_shell, is_shell, is_shell_name};
use crate::sys;
use crate::time::Now;

/// The process group that has a terminal.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub reporter: Reporter,
    /// The kind of agent that it runs.
    kind: Option<String>,
}

impl Occupant {
    pub fn signals<'a>(&self, core: &'a Core) -> Option<&'a Signals> {
        Some(core.config().agents.get(self.kind.as_ref()?)?.signals())
    }

    pub fn with<'a>(&self, signals: Option<&'a Signals>) -> Foreground<'a> {
        Foreground { reporter: self.reporter, signals }
    }
}

/// Whom a session's messages are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    /// The process group that has the terminal.
    Group(u32),
    /// The agent that a restore is typing into the shell.
    Expected,
}

pub fn has_ended(group: u32) -> bool {
    let group = rustix::process::Pid::from_raw(group as i32);
    group.is_none_or(|group| rustix::process::test_kill_process_group(group) == Err(rustix::io::Errno::SRCH))
}

fn is_in_group(pid: u32, group: u32) -> bool {
    let pid = rustix::process::Pid::from_raw(pid as i32);
    pid.is_some() && rustix::process::getpgid(pid).is_ok_and(|its| its.as_raw_pid() as u32 == group)
}

/// The program that a group is running, if its leader is a shell script.
pub fn job_of(group: u32) -> Option<ProcessId> {
    let mut process = ProcessInfo::of(group)?;
    while is_shell_name(&process.name) {
        let children = sys::children_of(process.id.pid).into_iter().filter(|&child| is_in_group(child, group));
        match children.filter_map(ProcessInfo::of).filter(|child| !child.ended).max_by_key(|child| child.id.started) {
            Some(child) => process = child,
            None => break,
        }
    }
    Some(process.id).filter(|job| job.pid != group)
}

/// Whether a process is an interactive shell. A subshell has the same command line, but runs commands in its own group.
pub fn is_inner_shell(pid: u32) -> bool {
    is_interactive_shell(&sys::command_line(pid)) && job_of(pid).is_none()
}

/// Reads what runs in a session's foreground process group.
pub fn occupant(core: &Core, record: &SessionRecord, group: u32) -> Occupant {
    let has_shell = is_shell(&record.run) && record.run.leader.is_some_and(|leader| leader.pid == group);
    let is_shell = sys::name_of(group).is_some_and(|name| is_shell_name(&name)) && (has_shell || is_inner_shell(group));
    let launched = record.agent.as_ref().filter(|agent| agent.by_hand.is_none());
    let bound = Core::binding(record).and_then(|binding| binding.process).filter(|it| is_in_group(it.pid, group));
    let kind = match launched.or(bound.and(record.agent.as_ref())) {
        _ if is_shell => None,
        Some(agent) => Some(agent.kind.clone()),
        None => {
            let argv = sys::command_line(group);
            core.config().agents.iter().find(|(_, kind)| kind.is_program_of(&argv)).map(|(name, _)| name.clone())
        }
    };
    Occupant { reporter: Reporter { group, is_shell, job: None }, kind }
}

/// Whom a session's messages are for, if it takes messages.
pub fn recipient(core: &Core, record: &SessionRecord, occupant: &Occupant) -> Option<Recipient> {
    let is_reporting = core.is_tracked(record.id)
        && core.with_tracker(record, Now::read(), |tracker| tracker.is_reporting(occupant.reporter));
    if record.run.ended.is_some() {
        return None;
    }
    if is_reporting || occupant.signals(core).is_some_and(Signals::tell_readiness) {
        return Some(Recipient::Group(occupant.reporter.group));
    }
    let expected = Core::binding(record).filter(|binding| binding.process.is_none()).and(record.agent.as_ref())?;
    core.config().agents.get(&expected.kind)?.signals().tell_readiness().then_some(Recipient::Expected)
}

impl Daemon {
    pub(super) fn foreground_group(&self, incarnation: Incarnation) -> Option<u32> {
        let held = self.terminals.get(&incarnation)?.held.as_ref()?;
        // A terminal whose leader has ended has none, and its last output is still the leader's.
        let group = rustix::termios::tcgetpgrp(held.master.as_fd()).ok().map(|group| group.as_raw_pid() as u32);
        Some(group.unwrap_or(held.ring.leader().pid))
    }

    pub(super) fn occupant(&self, incarnation: Incarnation) -> Option<Occupant> {
        Some(occupant(&self.core, self.core.session_of(incarnation)?, self.foreground_group(incarnation)?))
    }

    /// The occupant as the source of a report. A script's job is the one of its first report, while that runs.
    pub(super) fn reporting_occupant(&self, incarnation: Incarnation) -> Option<Occupant> {
        let (record, mut occupant) = (self.core.session_of(incarnation)?, self.occupant(incarnation)?);
        let Reporter { group, is_shell, .. } = occupant.reporter;
        let known = self.core.with_tracker(record, Now::read(), |tracker| tracker.reporter());
        occupant.reporter.job = match known.filter(|known| known.group == group) {
            _ if is_shell => None,
            Some(known) if known.job.is_none_or(ProcessId::is_running) => known.job,
            _ => job_of(group),
        };
        Some(occupant)
    }

    /// Whether the program has read all that has been written to its terminal. It has, where that cannot be seen.
    pub(super) fn has_read_input(&self, incarnation: Incarnation) -> bool {
        let held = self.terminals.get(&incarnation).and_then(|terminal| terminal.held.as_ref());
        held.is_none_or(|held| sys::unread_input(held.master.as_fd()).unwrap_or(0) == 0)
    }

    pub(super) fn recipient(&self, incarnation: Incarnation) -> Option<Recipient> {
        recipient(&self.core, self.core.session_of(incarnation)?, &self.occupant(incarnation)?)
    }
}
