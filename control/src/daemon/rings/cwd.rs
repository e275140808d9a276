//! A session's directory, by the path that its user knows, and its foreground program.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::observer::Observer;
use ptykeep_engine::policy::foreground;
use ptykeep_engine::record::Found;
use ptykeep_engine::shell::is_shell;
use ptykeep_engine::state::waits::Topic;
use ptykeep_migration::record::Run;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use tokio::time::Instant;

use crate::daemon::call::Call;
use crate::daemon::parts::{Daemon, Handle};
use crate::daemon::{call, mailbox};
use crate::terminals::spelling;
use crate::terminals::terminal::{Processes, Spelling, Terminal};
use crate::{probe, sys};

/// A caller waits so long for the spelling of a directory, and is otherwise shown the one that is recorded.
const USUAL_ANSWER: Duration = Duration::from_millis(200);
const SPELLING_TIMEOUT: Duration = Duration::from_secs(1);

/// After `umount --lazy` the kernel gives a process's directory from the root of that mount, as if that were `/`.
fn is_unmounted(pid: u32, real: &Path) -> bool {
    let hangs: bool = probe::resolve(real).is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
    !hangs
        && probe::enter("a directory that is unmounted".as_ref(), || sys::is_directory_unmounted(pid)).unwrap_or(false)
}

/// A probe that hangs leaves the real path. `spell` gives the path that the user knows.
async fn spell_directory(
    handle: Handle,
    found: Found,
    real: PathBuf,
    spell: impl FnOnce() -> PathBuf + Send + 'static,
) {
    let path: Option<PathBuf> = probe::run(SPELLING_TIMEOUT, spell).await;
    handle.post(move |daemon| {
        let Some(terminal) = daemon.terminals.get_mut(found.incarnation) else { return };
        let Some(spelling) = terminal.spelling.as_mut().filter(|spelling| spelling.real == real) else { return };
        (spelling.path, spelling.answered_by) = (path.or(spelling.path.take()).or(Some(real)), None);
        terminal.processes.stamps = None;
        record_directory(daemon, found.incarnation);
        daemon.waiters.remove(&Topic::Session(found.id));
    });
}

/// Until when a caller waits for the spelling of a session's directory, if that is being found out.
fn spelled_by(daemon: &Daemon, id: SessionId) -> Option<Instant> {
    let terminal: &Terminal = daemon.terminals.get(daemon.state().sessions.get(id)?.run.incarnation)?;
    terminal.spelling.as_ref()?.answered_by.filter(|&at| at > Instant::now())
}

/// Has `show` show sessions, and again if that had to ask for the spelling of a directory, once the answers have come or are late.
/// `show` also gives which sessions it has shown.
pub async fn with_directories<T: 'static>(
    call: &Call,
    mut show: impl FnMut(&mut Daemon) -> (T, Vec<SessionId>) + 'static,
) -> T {
    let show_first = move |daemon: &mut Daemon| {
        let (shown, ids) = show(daemon);
        let unspelled: Vec<(SessionId, Instant)> =
            ids.into_iter().filter_map(|id| Some((id, spelled_by(daemon, id)?))).collect();
        (shown, unspelled, show)
    };
    let (shown, unspelled, mut show) = call.with(show_first).await;
    if unspelled.is_empty() {
        return shown;
    }
    for (id, deadline) in unspelled {
        call.watch(Topic::Session(id), Some(deadline), move |daemon| spelled_by(daemon, id).is_none().then_some(()))
            .await;
    }
    call.with(move |daemon| show(daemon).0).await
}

/// Where a running leader is, or the innermost shell in it, by the path that its user knows. There is none while that is being
/// found out.
pub fn directory(daemon: &mut Daemon, incarnation: Incarnation) -> Option<Bytes> {
    let (record, terminal) = (daemon.state().sessions.of_incarnation(incarnation)?, daemon.terminals.get(incarnation)?);
    let (found, run): (Found, &Run) = (Found::of(record), &record.run);
    let leader: u32 = terminal.held.as_ref().filter(|held| held.ring.status().is_none())?.leader.pid;
    let group: Option<u32> = daemon.terminals.foreground_group(incarnation);
    let above = std::iter::successors(group, |&pid| ptykeep_shared::sys::parent_of(pid));
    let mut inside = above.take_while(|&pid| pid != leader && pid > 1 && is_shell(run));
    let shell: u32 = inside.find(|&pid| foreground::is_inner_shell(&daemon.terminals, pid)).unwrap_or(leader);
    let real: PathBuf = sys::directory_of(shell).or_else(|| sys::directory_of(leader))?;
    let path = |bytes: &Bytes| PathBuf::from(bytes.as_os_str());
    let mut known: Vec<PathBuf> = match group.filter(|&job| job != shell) {
        // What a job prints may be about another machine.
        Some(job) => sys::environment_of(job).get("PWD").map(path).into_iter().collect(),
        None => terminal.directory_hints.paths(|| sys::environment_of(shell).remove("HOME")),
    };
    let recorded: PathBuf = path(run.last_cwd.as_ref().unwrap_or(&run.cwd));
    known.extend(run.last_cwd.iter().chain([&run.cwd]).map(path));
    if known.first() == Some(&real) {
        return Some(real.into());
    }
    let spelling: &mut Option<Spelling> = &mut daemon.terminals.get_mut(incarnation)?.spelling;
    if !spelling.as_ref().is_some_and(|last| last.real == real && (last.known == known || last.answered_by.is_some())) {
        let kept: Option<PathBuf> = spelling.take().filter(|last| last.real == real).and_then(|last| last.path);
        *spelling = Some(Spelling {
            real: real.clone(),
            known: known.clone(),
            path: kept,
            answered_by: call::after(USUAL_ANSWER),
        });
        let asked: PathBuf = real.clone();
        let spell = move || if is_unmounted(shell, &asked) { recorded } else { spelling::spell(&asked, &known) };
        mailbox::spawn(spell_directory(daemon.handle.clone(), found, real, spell));
    }
    spelling.as_ref()?.path.clone().map(Bytes::from)
}

/// The directory whose spelling is being found out, if there is one.
pub fn real_directory(daemon: &Daemon, incarnation: Incarnation) -> Option<Bytes> {
    let spelling: &Spelling = daemon.terminals.get(incarnation)?.spelling.as_ref()?;
    spelling.answered_by.map(|_| spelling.real.clone().into())
}

/// Tells the engine what a restore would need.
pub fn record_directory(daemon: &mut Daemon, incarnation: Incarnation) {
    let cwd: Option<Bytes> = directory(daemon, incarnation);
    if let Some(size) = daemon.terminals.held(incarnation).map(|held| held.ring.state().size) {
        daemon.tell(Input::Ring(incarnation, RingNews::Seen { size, cwd }));
    }
}

fn stamps(leader: u32, group: u32) -> Option<[(u32, u64); 2]> {
    let stamp = |pid: u32| Some((pid, sys::cpu_time(pid)?));
    let of_leader: (u32, u64) = stamp(leader)?;
    Some([of_leader, if group == leader { of_leader } else { stamp(group)? }])
}

/// A list takes the last answer for processes that have not run since. So it keeps the old name of a directory that is renamed
/// under a sleeping leader.
pub fn processes_of(daemon: &mut Daemon, incarnation: Incarnation, is_list: bool) -> Processes {
    let Some(Terminal { held: Some(held), processes, .. }) = daemon.terminals.get(incarnation) else {
        return Processes::default();
    };
    let group: Option<u32> = held.foreground_group();
    let stamps = group.and_then(|group| stamps(held.leader.pid, group));
    if is_list && stamps.is_some() && stamps == processes.stamps {
        return processes.clone();
    }
    let (cwd, occupant) =
        (directory(daemon, incarnation), foreground::occupant(daemon.state(), &daemon.terminals, incarnation));
    let found: Processes = Processes { cwd, foreground: group.and_then(sys::name_of), occupant, stamps };
    daemon.terminal(incarnation).processes = found.clone();
    found
}
