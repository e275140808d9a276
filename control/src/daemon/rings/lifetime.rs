//! The beginning and the end of what control keeps of an incarnation.

use ptykeep_api::{Code, Error, Snapshot};
use ptykeep_engine::effect::SpawnOrder;
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::shell::is_shell;
use ptykeep_engine::state::Phase;
use ptykeep_migration::note;
use ptykeep_migration::record::{Run, SessionRecord};
use ptykeep_screen::Screen;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::{planted, step};

use crate::daemon::parts::Daemon;
use crate::quoting::printable;
use crate::terminals::terminal::{Duplicates, Terminal};

/// Copies a record to its ring, but not while the control before this one, which may be older, can come back.
pub fn write_note(daemon: &Daemon, id: SessionId) {
    if daemon.state().phase != Phase::Starting
        && let Some(record) = daemon.state().sessions.get(id)
        && let Some(Terminal { held: Some(held), too_new: None, .. }) = daemon.terminals.get(record.run.incarnation)
    {
        held.ring.set_note(&note::encode(record));
    }
}

/// The line between a restored shell and the output before it.
fn divider(record: &SessionRecord) -> Option<String> {
    let before: &Run = &record.starting.as_ref().filter(|starting| starting.restores)?.before.as_ref()?.run;
    let what: &str = match &before.stop {
        _ if !is_shell(before) || before.lacks_history() => return None,
        Some(stop) if stop.is_sleep => "woken",
        Some(_) => "restarted",
        None => "restored",
    };
    let job: String =
        before.last_job.as_ref().map(|job| format!("; {} was running", printable(job))).unwrap_or_default();
    Some(format!("\x1b[2m-- ptykeep: {what} here{job} --\x1b[m\r\n"))
}

/// The screen of a session that starts again begins as that of its `last` incarnation, with that program's modes reset.
pub fn begin_screen(daemon: &mut Daemon, order: &SpawnOrder, last: Option<Incarnation>, size: Size) {
    let divider: Option<String> = daemon.state().sessions.of_incarnation(order.incarnation).and_then(divider);
    let screen: Option<Screen> = last.map(|last| {
        let (history, ring) = daemon.terminal(last).parts();
        let mut screen: Screen = history.screen_for_successor(ring, size);
        screen.feed(divider.unwrap_or_default().as_bytes());
        daemon.terminals.touch(last);
        screen
    });
    let terminal: &mut Terminal = daemon.terminal(order.incarnation);
    if let Some(screen) = &screen
        && let Err(error) = terminal.history.begin_with(screen)
    {
        tracing::warn!(incarnation = %order.incarnation, "cannot carry its history over: {error}");
    }
    if order.keeps_first_screen {
        let bytes: Bytes = Bytes(screen.map(|screen| screen.snapshot(true)).unwrap_or_default());
        terminal.first_screen = Some(Snapshot { offset: Offset(0), size, bytes });
    }
}

/// An error while a full disk leaves a ring the only copy of some output.
pub fn check_output_saved(daemon: &mut Daemon, incarnation: Incarnation) -> Result<(), Error> {
    let (history, ring @ Some(_)) = daemon.terminal(incarnation).parts() else { return Ok(()) };
    history.retry(ring);
    history.failure().map_or(Ok(()), |why| Err(Code::Failed.error(format!("{why}. Nothing was started"))))
}

/// Closes the descriptors of a terminal, if it has ended.
pub fn release(daemon: &mut Daemon, incarnation: Incarnation) {
    let has_ended = |held: &mut Duplicates| held.ring.state().exit.is_some();
    if daemon.terminals.get_mut(incarnation).and_then(|terminal| terminal.held.take_if(has_ended)).is_some() {
        daemon.tell(Input::Ring(incarnation, RingNews::Released));
    }
}

/// Saves the history of an incarnation that has been followed by another.
pub fn retire(daemon: &mut Daemon, incarnation: Incarnation) {
    let (history, ring) = daemon.terminal(incarnation).parts();
    history.settle(ring);
    daemon.terminals.archive.mark_earlier(incarnation);
    release(daemon, incarnation);
    daemon.terminals.remove(incarnation);
}

pub fn delete_history(daemon: &mut Daemon, incarnation: Incarnation) {
    release(daemon, incarnation);
    if planted!("leak-on-delete") {
        return std::mem::forget((
            std::hint::black_box(vec![1u8; 512 << 10]),
            [(); 4].map(|()| std::fs::File::open("/")),
        ));
    }
    daemon.terminals.remove(incarnation);
    step!("history-before-delete");
    daemon.terminals.archive.delete(incarnation);
}
