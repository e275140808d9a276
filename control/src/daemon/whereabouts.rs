//! A session's directory and foreground program. Reading them from the system is most of the cost of a list.

use std::os::fd::AsFd;
use std::path::PathBuf;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;

use super::Daemon;
use super::foreground::Occupant;
use super::foreground::is_inner_shell;
use super::spelling::spell;
use super::terminal::Held;
use crate::core::is_shell;
use crate::sys;

/// A process, and the CPU time that it has had. While that stands still it has changed neither directory nor name.
type Stamp = (u32, u64);

#[derive(Clone, Default)]
pub struct Whereabouts {
    pub cwd: Option<Bytes>,
    pub foreground: Option<String>,
    pub occupant: Option<Occupant>,
    /// Of the leader, and of the foreground's.
    stamps: Option<[Stamp; 2]>,
}

fn stamps(held: &Held, group: u32) -> Option<[Stamp; 2]> {
    let stamp = |pid: u32| Some((pid, sys::cpu_time(pid)?));
    let leader = stamp(held.ring.leader().pid)?;
    Some([leader, if group == leader.0 { leader } else { stamp(group)? }])
}

impl Daemon {
    /// Where a running leader is, or the innermost shell in it, by the path that its user knows.
    pub(super) fn directory(&self, incarnation: Incarnation) -> Option<Bytes> {
        let (run, terminal) = (&self.core.session_of(incarnation)?.run, self.terminals.get(&incarnation)?);
        let leader: u32 = terminal.ring().filter(|ring| ring.status().is_none())?.leader().pid;
        let group: Option<u32> = self.foreground_group(incarnation);
        let above = std::iter::successors(group, |&pid| ptykeep_shared::sys::parent_of(pid));
        let mut inside = above.take_while(|&pid| pid != leader && pid > 1 && is_shell(run));
        let shell: u32 = inside.find(|&pid| is_inner_shell(pid)).unwrap_or(leader);
        let real: PathBuf = sys::directory_of(shell).or_else(|| sys::directory_of(leader))?;
        let path = |bytes: &Bytes| PathBuf::from(bytes.as_os_str());
        let mut known: Vec<PathBuf> = match group.filter(|&job| job != shell) {
            // What a job prints may be about another machine.
            Some(job) => sys::environment_of(job).get("PWD").map(path).into_iter().collect(),
            None => terminal.directory_hints.paths(|| sys::environment_of(shell).remove("HOME")),
        };
        known.extend(run.last_cwd.iter().chain([&run.cwd]).map(path));
        Some(if known.first() == Some(&real) { real } else { spell(&real, &known) }.into())
    }

    /// A list takes the last answer for processes that have not run since. So it keeps the old name of a directory that is
    /// renamed under a sleeping leader.
    pub(super) fn whereabouts(&mut self, incarnation: Incarnation, is_list: bool) -> Whereabouts {
        let Some(terminal) = self.terminals.get(&incarnation) else { return Whereabouts::default() };
        let Some(held) = &terminal.held else { return Whereabouts::default() };
        let group = rustix::termios::tcgetpgrp(held.master.as_fd()).ok().map(|group| group.as_raw_pid() as u32);
        let stamps = group.and_then(|group| stamps(held, group));
        if is_list && stamps.is_some() && stamps == terminal.whereabouts.stamps {
            return terminal.whereabouts.clone();
        }
        let (cwd, occupant) = (self.directory(incarnation), self.occupant(incarnation));
        let found = Whereabouts { cwd, foreground: group.and_then(sys::name_of), occupant, stamps };
        self.terminal(incarnation).whereabouts = found.clone();
        found
    }
}
