//! What control has of one incarnation: duplicates of its descriptors, which it never reads, and its history.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use ptykeep_api::{Code, Error};
use ptykeep_migration::note;
use ptykeep_migration::record::{Owner, SessionRecord};
use ptykeep_shared::ids::{HostId, Incarnation, Offset};
use ptykeep_shared::ring::{Launch, Ring};
use ptykeep_shared::size::Size;
use ptykeep_shared::step;
use ptykeep_shared::wire::Descriptors;
use tokio::sync::Mutex;

use super::pump::Reply;
use super::timers::Timer;
use super::{Daemon, Phase};
use crate::core::Program;
use crate::history::History;
use crate::time::Now;

pub struct Held {
    /// The host that passed them last.
    pub host: HostId,
    pub master: OwnedFd,
    leader: OwnedFd,
    pub ring: Ring,
}

pub struct Terminal {
    /// From when its host passes the descriptors until its end is recorded.
    pub held: Option<Held>,
    pub history: History,
    /// As they were last read.
    pub whereabouts: super::whereabouts::Whereabouts,
    /// The host and the connection that last named it.
    pub listed_by: Option<(HostId, u64)>,
    /// The connection on which the spawn was asked for, until that has said that the launch is over.
    pub awaits_launch: Option<(HostId, u64)>,
    /// Why it did not start, for the request that waits.
    pub refusal: Option<Error>,
    /// Why its ring, or the note in that, is left as a later release wrote it.
    pub too_new: Option<String>,
    /// Replies that the terminal is not known to have had.
    pub replies: VecDeque<Reply>,
    /// Where a new control has to begin, to find the signs of activity that are not stored yet.
    pub unstored_signs: Option<Offset>,
    pub first_reports: super::reports::FirstReports,
    pub suspension: super::suspend::Suspension,
    pub spelling: Option<super::whereabouts::Spelling>,
    pub directory_hints: super::spelling::Hints,
    /// When it last printed or its screen was last needed, in milliseconds awake.
    pub active_at: u64,
    /// When its ring's pages were last freed.
    pub trimmed_at: u64,
    /// Counts the host's word that control's input has been taken.
    pub written: u64,
    /// Held by the one piece of input that is on its way. It has the length of the unfinished line that control typed.
    pub typing: std::sync::Arc<Mutex<usize>>,
}

impl Held {
    pub fn clients(&self) -> usize {
        self.ring.slots().iter().filter(|slot| slot.is_attached()).count()
    }
}

impl Terminal {
    pub fn ring(&self) -> Option<&Ring> {
        self.held.as_ref().map(|held| &held.ring)
    }

    /// The history, with the ring that it is read with.
    pub fn parts(&mut self) -> (&mut History, Option<&Ring>) {
        (&mut self.history, self.held.as_ref().map(|held| &held.ring))
    }

    pub fn descriptors(&self) -> Option<[BorrowedFd<'_>; 3]> {
        self.held.as_ref().map(|held| [held.master.as_fd(), held.leader.as_fd(), held.ring.as_fd()])
    }
}

fn launch_error(record: &SessionRecord, launch: Launch) -> Option<Error> {
    let program = record.run.command.first().map(|program| program.lossy()).unwrap_or_default();
    let (field, what, errno) = match launch {
        Launch::BadDirectory(errno) => ("cwd", format!("enter the directory {:?}", record.run.cwd.lossy()), errno),
        Launch::BadCommand(errno) => ("command", format!("run {program:?}"), errno),
        Launch::Gated | Launch::Executing => return None,
    };
    let message = format!("cannot {what}: {}", io::Error::from_raw_os_error(errno));
    Some(Error { field: Some(field.to_owned()), ..Code::Failed.error(message) })
}

impl Daemon {
    /// Made when it is first needed.
    pub(super) fn terminal(&mut self, incarnation: Incarnation) -> &mut Terminal {
        self.terminals.entry(incarnation).or_insert_with(|| {
            let size = self.core.session_of(incarnation).map(|record| record.run.size);
            let size = size.or_else(|| Some(self.core.earlier_run(incarnation)?.size)).unwrap_or(Size::DEFAULT);
            let history = History::new(Rc::clone(&self.archive), incarnation, size);
            let (held, listed_by, awaits_launch, refusal, replies, active_at, trimmed_at, written, typing) =
                Default::default();
            Terminal {
                held,
                history,
                listed_by,
                awaits_launch,
                refusal,
                too_new: None,
                unstored_signs: None,
                first_reports: Default::default(),
                suspension: Default::default(),
                spelling: None,
                directory_hints: Default::default(),
                whereabouts: Default::default(),
                replies,
                active_at,
                trimmed_at,
                written,
                typing,
            }
        })
    }

    /// Copies a record to its ring, but not while the control before this one, which may be older, can come back.
    pub(super) fn write_note(&self, record: &SessionRecord) {
        let terminal = self.terminals.get(&record.run.incarnation).filter(|terminal| terminal.too_new.is_none());
        if let Some(ring) = terminal.and_then(Terminal::ring).filter(|_| self.phase != Phase::Starting) {
            ring.set_note(&note::encode(record));
        }
    }

    /// Has its ring read soon.
    pub(super) fn wake(&mut self, incarnation: Incarnation) {
        self.timers.no_later_than(Timer::Terminal(incarnation), Now::read().awake);
    }

    pub(super) fn handle_held(&mut self, host: HostId, incarnation: Incarnation, descriptors: Option<Descriptors>) {
        let epoch = self.links.entry(host).or_default().epoch;
        let recorded_size: Option<Size> = self.core.session_of(incarnation).map(|record| record.run.size);
        let terminal = self.terminal(incarnation);
        terminal.listed_by = Some((host, epoch));
        if terminal.held.is_none()
            && let Some([master, leader, ring]) = descriptors
        {
            let why = match Ring::open(ring) {
                Ok(ring) => {
                    let newer = ring.note().and_then(|bytes| note::newer(&bytes));
                    terminal.history.follow(&ring, Now::read(), recorded_size);
                    terminal.held = Some(Held { host, master, leader, ring });
                    newer.map(|newer| newer.to_string())
                }
                Err(error) => (error.kind() == io::ErrorKind::Unsupported).then(|| error.to_string()),
            };
            terminal.too_new = why.map(|why| {
                format!(
                    "the ring of {incarnation} is from a newer ptykeep, and was left as it is: {why}. Use that release"
                )
            });
        }
        let Some(held) = &mut terminal.held else {
            if let Some(why) = &terminal.too_new {
                return tracing::error!("{why}");
            }
            return tracing::error!(%incarnation, "a session's descriptors did not arrive: raise `ulimit -Hn`");
        };
        held.host = host;
        step!("spawn-held");
        let clients = held.clients();
        if held.ring.has_missed_signs() {
            let scanned = held.ring.scanned();
            self.core.handle_missed_signs(incarnation, scanned, Now::read());
        }
        self.core.handle_held(host, incarnation);
        self.core.handle_clients(incarnation, clients, Now::read());
        // After damage to the store, the note is newer than the backup.
        if self.core.host(host).is_some_and(|record| record.unlisted) && self.core.session_of(incarnation).is_some() {
            self.refresh_from_note(incarnation, Now::read());
        }
        if self.orphans.remove(&incarnation).is_some() && self.orphans.is_empty() {
            self.core.settle_dead_hosts(Now::read());
        }
        self.send_replies_again(incarnation);
        self.wake(incarnation);
    }

    /// Settles a terminal that is being started or has no record. Gives whether it is now a session's.
    pub(super) fn check_launch(&mut self, incarnation: Incarnation, now: Now) -> bool {
        let record = self.core.session_of(incarnation);
        if record.is_some_and(|record| record.starting.is_none()) {
            return true;
        }
        let Some(terminal) = self.terminals.get_mut(&incarnation) else { return false };
        let Some(Held { host, ring, .. }) = &terminal.held else { return false };
        // The end first: what the launch says after that is final.
        let (has_ended, launch) = (ring.state().exit.is_some(), ring.launch());
        let link = self.links.get(host);
        let will_hear =
            terminal.awaits_launch.is_some() && terminal.awaits_launch == link.map(|link| (*host, link.epoch));
        match (record, launch) {
            (Some(_), Launch::Executing) if has_ended || !will_hear => {
                step!("spawn-launched");
                self.core.handle_launched(incarnation, ring.leader(), now);
                self.wake(incarnation);
                return true;
            }
            (Some(_), Launch::Executing) => {}
            (Some(_), Launch::Gated) if !has_ended => {
                if !will_hear {
                    self.timers.no_later_than(Timer::Terminal(incarnation), now.awake + 5);
                }
            }
            (Some(record), _) => {
                terminal.refusal = launch_error(record, launch);
                self.core.handle_not_launched(incarnation);
                self.wake(incarnation);
            }
            // The store's own word on each session comes first.
            (None, _) if link.is_some_and(|link| link.is_listing()) => {}
            (None, Launch::Executing) => return self.adopt_unrecorded(incarnation, now),
            (None, Launch::Gated) if !has_ended => {
                self.timers.no_later_than(Timer::Terminal(incarnation), now.awake + 5)
            }
            (None, _) if has_ended && self.phase != Phase::Starting => self.forget(incarnation),
            (None, _) => {}
        }
        false
    }

    /// Lets go of a terminal that is no session's. The request that waits for its refusal takes the rest.
    pub(super) fn forget(&mut self, incarnation: Incarnation) {
        self.release(incarnation);
        if self
            .terminals
            .get(&incarnation)
            .is_some_and(|terminal| terminal.refusal.is_none() && terminal.held.is_none())
        {
            self.terminals.remove(&incarnation);
        }
    }

    fn refresh_from_note(&mut self, incarnation: Incarnation, now: Now) {
        let ring = self.terminals.get(&incarnation).and_then(Terminal::ring).filter(|ring| ring.state().exit.is_none());
        let note: Option<SessionRecord> = ring.and_then(|ring| note::decode(&ring.note()?));
        let record = self.core.session_of(incarnation).filter(|record| record.starting.is_none());
        if let Some((note, record)) = note.zip(record).filter(|(note, record)| note.id == record.id) {
            self.core.adopt_from_note(Some(note), record.run.clone(), now);
        }
    }

    fn adopt_unrecorded(&mut self, incarnation: Incarnation, now: Now) -> bool {
        let Some(Held { host, ring, .. }) =
            self.terminals.get(&incarnation).and_then(|terminal| terminal.held.as_ref())
        else {
            return false;
        };
        let bytes = ring.note().unwrap_or_default();
        let (note, is_newer): (Option<SessionRecord>, bool) = (note::decode(&bytes), note::newer(&bytes).is_some());
        let (state, leader) = (ring.state(), ring.leader());
        let is_superseded = |note: &SessionRecord| note.closed.is_some() || self.core.session(note.id).is_some();
        if state.exit.is_some() && !is_newer && note.as_ref().is_none_or(is_superseded) {
            if self.phase != Phase::Starting {
                self.forget(incarnation);
            }
            return false;
        }
        let cwd = crate::sys::directory_of(leader.pid).unwrap_or_else(|| "/".into()).into();
        let mut run =
            self.core.blank_run(incarnation, Owner::Host(*host), &Program { cwd, ..Program::default() }, state.size);
        run.leader = Some(leader);
        let session = self.core.adopt_from_note(note, run, now);
        self.watch_agent(session);
        tracing::warn!(%session, "recovered a session that the store did not have");
        self.wake(incarnation);
        true
    }
}
