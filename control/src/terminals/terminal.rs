//! What control has of one incarnation.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use ptykeep_api::Snapshot;
use ptykeep_engine::policy::foreground::Occupant;
use ptykeep_engine::time::Now;
use ptykeep_migration::note;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Ring;
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use ptykeep_shared::wire::Descriptors;
use tokio::time::Instant;

use crate::history::History;
use crate::terminals::flood::FloodMeter;
use crate::terminals::spelling::Hints;
use crate::{context, time};

/// Control's duplicates. It never reads the master.
pub struct Duplicates {
    pub master: OwnedFd,
    handle: OwnedFd,
    /// The ring has the pid that it has for its host, which may be in another namespace.
    pub leader: ProcessId,
    pub ring: Ring,
}

impl Duplicates {
    pub fn clients(&self) -> usize {
        self.ring.slots().iter().filter(|slot| slot.is_attached()).count()
    }

    pub fn foreground_group(&self) -> Option<u32> {
        rustix::termios::tcgetpgrp(&self.master).ok().map(|group| group.as_raw_pid() as u32)
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [self.master.as_fd(), self.handle.as_fd(), self.ring.as_fd()]
    }
}

/// An answer to a program's query that its terminal is not known to have had.
pub struct QueryReply {
    pub sequence: Offset,
    pub bytes: Bytes,
    /// A new control finds the query again from here.
    pub scanned_before: Offset,
}

/// When a program last got, or is to get, the report that follows turning each mode on, in milliseconds awake.
#[derive(Default)]
pub struct FirstReports {
    pub focus: Option<u64>,
    pub size: Option<u64>,
}

/// A leader's last Ctrl-Z. Times are milliseconds awake.
#[derive(Default)]
pub struct Suspension {
    pub key_at: Option<u64>,
    pub next_look: u64,
    /// The Ctrl-Z after which it was continued although it had not stopped.
    pub answered: Option<u64>,
}

/// A session's directory and foreground program. Reading them from the system is most of the cost of a list.
#[derive(Clone, Default)]
pub struct Processes {
    pub cwd: Option<Bytes>,
    pub foreground: Option<String>,
    pub occupant: Option<Occupant>,
    /// The pids of the leader and of the foreground's, each with the CPU time that it has had. While those stand still, neither
    /// has changed its directory or its name.
    pub stamps: Option<[(u32, u64); 2]>,
}

/// How a session's directory is spelled. Finding out follows symbolic links, which may lead into a mount that hangs.
pub struct Spelling {
    pub real: PathBuf,
    /// The paths that were tried.
    pub known: Vec<PathBuf>,
    pub path: Option<PathBuf>,
    /// While its probe is under way: until when a caller waits for it.
    pub answered_by: Option<Instant>,
}

pub struct Terminal {
    /// From when its host passes the descriptors until its end is recorded.
    pub held: Option<Duplicates>,
    pub history: History,
    /// Its screen before its first byte, until the attach that has started it takes that.
    pub first_screen: Option<Snapshot>,
    /// As they were last read.
    pub processes: Processes,
    /// Its processes' memory in bytes, and when that was read in milliseconds awake.
    pub memory: Option<(u64, u64)>,
    /// Why its ring, or the note in that, is left as a later release wrote it.
    pub too_new: Option<String>,
    pub replies: VecDeque<QueryReply>,
    pub first_reports: FirstReports,
    pub suspension: Suspension,
    pub spelling: Option<Spelling>,
    pub directory_hints: Hints,
    /// When it last printed or its screen was last needed, in milliseconds awake.
    pub active_at: u64,
    pub flood: FloodMeter,
    /// Since when it has printed without a pause, a flood, a query or input from control, as an agent does that repaints.
    pub steady_since: u64,
    /// When its ring's pages were last freed.
    pub trimmed_at: u64,
}

impl Terminal {
    pub fn new(history: History) -> Terminal {
        Terminal {
            held: None,
            history,
            first_screen: None,
            processes: Processes::default(),
            memory: None,
            too_new: None,
            replies: VecDeque::new(),
            first_reports: FirstReports::default(),
            suspension: Suspension::default(),
            spelling: None,
            directory_hints: Hints::default(),
            active_at: 0,
            flood: FloodMeter::default(),
            steady_since: 0,
            trimmed_at: 0,
        }
    }

    pub fn ring(&self) -> Option<&Ring> {
        self.held.as_ref().map(|held| &held.ring)
    }

    /// The history, with the ring that it is read with.
    pub fn parts(&mut self) -> (&mut History, Option<&Ring>) {
        (&mut self.history, self.held.as_ref().map(|held| &held.ring))
    }

    /// Keeps the descriptors that a host has passed, unless the ring cannot be used.
    pub fn hold(&mut self, incarnation: Incarnation, [master, handle, ring]: Descriptors, recorded_size: Option<Size>) {
        let why: Option<String> = match Ring::open(ring) {
            Ok(ring) => {
                let newer = ring.note().and_then(|bytes| note::newer(&bytes));
                self.history.follow(&ring, time::now(), recorded_size);
                let elsewhere: Option<u32> =
                    context::pid_of_handle(handle.as_fd()).filter(|&pid| pid != ring.leader().pid);
                let leader: ProcessId = elsewhere.and_then(ProcessInfo::of).map_or(ring.leader(), |info| info.id);
                self.held = Some(Duplicates { master, handle, leader, ring });
                newer.map(|newer| newer.to_string())
            }
            Err(error) => (error.kind() == io::ErrorKind::Unsupported).then(|| error.to_string()),
        };
        self.too_new = why.map(|why| {
            format!("the ring of {incarnation} is from a newer ptykeep, and was left as it is: {why}. Use that release")
        });
    }

    /// Tells the host, and any next control, how far this one has come. The signs from `unstored` on are not in the store yet.
    pub fn publish(&mut self, unstored: Option<Offset>, now: Now) {
        let Some(Duplicates { ring, .. }) = &self.held else { return };
        let settled: Offset = ring.replied().max(ring.recent(now.awake));
        self.replies.retain(|reply| reply.sequence > settled);
        let scanned: Offset = self.replies.front().map_or(self.history.scanned(), |oldest| oldest.scanned_before);
        ring.set_progress(self.history.end().max(ring.journaled()), unstored.map_or(scanned, |from| from.min(scanned)));
    }
}
