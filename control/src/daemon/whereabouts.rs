//! A session's directory and foreground program. Reading them from the system is most of the cost of a list.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use tokio::time::Instant;

use super::foreground::Occupant;
use super::foreground::is_inner_shell;
use super::spelling::spell;
use super::start::spawn;
use super::terminal::Held;
use super::{Daemon, Handle, after};
use crate::core::is_shell;
use crate::{probe, sys};

/// A caller waits so long for the spelling of a directory, and is otherwise shown the one that is recorded.
const USUAL_ANSWER: Duration = Duration::from_millis(200);
const SPELLING_TIMEOUT: Duration = Duration::from_secs(1);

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

/// How a session's directory is spelled. Finding out follows symbolic links, which may lead into a mount that hangs.
pub struct Spelling {
    real: PathBuf,
    /// The paths that were tried.
    known: Vec<PathBuf>,
    path: Option<PathBuf>,
    /// While its probe is under way: until when a caller waits for it.
    answered_by: Option<Instant>,
}

impl Handle {
    /// A probe that hangs leaves the real path.
    async fn spell_directory(self, incarnation: Incarnation, real: PathBuf, known: Vec<PathBuf>) {
        let asked: PathBuf = real.clone();
        let path: Option<PathBuf> = probe::run(SPELLING_TIMEOUT, move || spell(&asked, &known)).await;
        let mut daemon = self.get();
        let Some(terminal) = daemon.terminals.get_mut(&incarnation) else { return };
        let Some(spelling) = terminal.spelling.as_mut().filter(|spelling| spelling.real == real) else { return };
        (spelling.path, spelling.answered_by) = (path.or(spelling.path.take()).or(Some(real)), None);
        terminal.whereabouts.stamps = None;
        daemon.record_directory(incarnation);
        daemon.commit_quietly();
    }

    /// Shows sessions, and again if that had to ask for a directory's spelling, once the answers have come or are late.
    pub(super) async fn with_directories<T>(&self, ids: &[SessionId], mut show: impl FnMut(&mut Daemon) -> T) -> T {
        let shown: T = show(&mut self.get());
        let deadline = |daemon: &Daemon| {
            let terminals =
                ids.iter().filter_map(|id| daemon.terminals.get(&daemon.core.session(*id)?.run.incarnation));
            terminals.filter_map(|terminal| terminal.spelling.as_ref()?.answered_by).max()
        };
        let Some(last) = deadline(&self.get()).filter(|&at| at > Instant::now()) else { return shown };
        self.until(Some(last), |daemon| deadline(daemon).is_none_or(|at| at <= Instant::now()).then_some(())).await;
        show(&mut self.get())
    }
}

fn stamps(held: &Held, group: u32) -> Option<[Stamp; 2]> {
    let stamp = |pid: u32| Some((pid, sys::cpu_time(pid)?));
    let leader = stamp(held.ring.leader().pid)?;
    Some([leader, if group == leader.0 { leader } else { stamp(group)? }])
}

impl Daemon {
    /// Where a running leader is, or the innermost shell in it, by the path that its user knows. There is none
    /// while that is being found out.
    pub(super) fn directory(&mut self, incarnation: Incarnation) -> Option<Bytes> {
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
        if known.first() == Some(&real) {
            return Some(real.into());
        }
        let spelling: &mut Option<Spelling> = &mut self.terminals.get_mut(&incarnation)?.spelling;
        match spelling {
            Some(last) if last.real == real && (last.known == known || last.answered_by.is_some()) => {}
            _ => {
                let kept: Option<PathBuf> = spelling.take().filter(|last| last.real == real).and_then(|last| last.path);
                let answered_by: Option<Instant> = after(USUAL_ANSWER);
                *spelling = Some(Spelling { real: real.clone(), known: known.clone(), path: kept, answered_by });
                spawn(self.handle().spell_directory(incarnation, real, known));
            }
        }
        self.terminals.get(&incarnation)?.spelling.as_ref()?.path.clone().map(Bytes::from)
    }

    /// The directory whose spelling is being found out, if there is one.
    pub(super) fn real_directory(&self, incarnation: Incarnation) -> Option<Bytes> {
        let spelling: &Spelling = self.terminals.get(&incarnation)?.spelling.as_ref()?;
        spelling.answered_by.map(|_| spelling.real.clone().into())
    }

    /// Records what a restore would need.
    pub(super) fn record_directory(&mut self, incarnation: Incarnation) {
        let cwd: Option<Bytes> = self.directory(incarnation);
        if let Some(size) = self.terminal(incarnation).ring().map(|ring| ring.state().size) {
            self.core.handle_seen(incarnation, size, cwd);
        }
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
