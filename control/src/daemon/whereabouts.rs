//! A session's directory and foreground program. Reading them from the system is most of the cost of a list.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;

use super::Daemon;
use super::foreground::Occupant;
use super::foreground::is_inner_shell;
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
    /// Where a running leader is, or the innermost shell in it. While that is where it started, the path stays as it was given.
    pub(super) fn directory(&self, incarnation: Incarnation) -> Option<Bytes> {
        let run = &self.core.session_of(incarnation)?.run;
        let ring = self.terminals.get(&incarnation)?.ring().filter(|ring| ring.status().is_none())?;
        let leader = ring.leader().pid;
        let above =
            std::iter::successors(self.foreground_group(incarnation), |&pid| ptykeep_shared::sys::parent_of(pid));
        let mut inside = above.take_while(|&pid| pid != leader && pid > 1 && is_shell(run));
        let shell = inside.find(|&pid| is_inner_shell(pid));
        let found = shell.and_then(sys::directory_of).or_else(|| sys::directory_of(leader))?;
        let identity = |path: &std::ffi::OsStr| std::fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
        let is_start = found == run.cwd.as_os_str() || identity(found.as_os_str()) == identity(run.cwd.as_os_str());
        Some(if is_start { run.cwd.clone() } else { found.into() })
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
