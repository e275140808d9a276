//! One run of the benchmark: its sizes, its keepers and the samples so far.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use ptykeep_drill::rig::Installation;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;
use tempfile::TempDir;

use crate::corpus::{Corpus, MB, Style};
use crate::figures::{Id, Row};
use crate::keeper::{Install, Keeper, Kind};
use crate::processes::Reaper;
use crate::{sys, wait};

/// Control gives memory back about 2.5 s after a session's last output.
pub const QUIET: Duration = wait::ms(3200);

#[derive(Clone, Copy, Serialize)]
pub struct Sizes {
    pub keys: usize,
    pub agents: usize,
    pub agents_time: Duration,
    pub flood_bytes: usize,
    pub paste_bytes: usize,
    pub history_lines: usize,
    pub sessions: usize,
    /// This and those below are compared with a tenth of themselves.
    pub most_sessions: usize,
    pub history_bytes: usize,
    pub events: usize,
    pub views: usize,
}

impl Sizes {
    pub const FULL: Sizes = Sizes {
        keys: 200,
        agents: 20,
        agents_time: Duration::from_secs(8),
        flood_bytes: 20 * MB,
        paste_bytes: MB,
        history_lines: 10_000,
        sessions: 500,
        most_sessions: 2000,
        history_bytes: 20 * MB,
        events: 5000,
        views: 10_000,
    };
    pub const QUICK: Sizes = Sizes {
        keys: 20,
        agents: 2,
        agents_time: Duration::from_millis(500),
        flood_bytes: MB / 2,
        paste_bytes: MB / 20,
        history_lines: 500,
        sessions: 10,
        most_sessions: 20,
        history_bytes: MB / 2,
        events: 50,
        views: 50,
    };
}

#[derive(Clone, Serialize)]
pub struct Failure {
    pub rows: Vec<Row>,
    pub keeper: Kind,
    pub message: String,
}

/// Rows that this machine cannot measure.
#[derive(Clone, Serialize)]
pub struct Skipped {
    pub rows: Vec<Row>,
    pub reason: String,
}

pub struct Run {
    pub installs: Vec<Install>,
    pub sizes: Sizes,
    pub rounds: usize,
    pub rows: Vec<Row>,
    pub began: Instant,
    /// By figure and subject.
    pub samples: RefCell<HashMap<(Id, &'static str), Vec<f64>>>,
    pub failures: RefCell<Vec<Failure>>,
    pub skipped: RefCell<Vec<Skipped>>,
    /// The rows that are being measured.
    pub current: RefCell<Vec<Row>>,
    // Dropped in this order: the processes go before their files.
    reaper: Reaper,
    scratch: TempDir,
}

impl Run {
    pub fn new(
        installs: Vec<Install>,
        sizes: Sizes,
        rounds: usize,
        rows: Vec<Row>,
        scratch: &Path,
    ) -> anyhow::Result<Run> {
        let folder = tempfile::Builder::new().prefix("bench").tempdir_in(std::path::absolute(scratch)?);
        let scratch = folder.with_context(|| format!("cannot make a folder in {}", scratch.display()))?;
        // Not every keeper raises its own limit.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(u64::MAX).min(4096)), maximum })?;
        sys::catch_interrupts();
        let (samples, failures, skipped, current) = Default::default();
        let (began, reaper) = (Instant::now(), Reaper::new()?);
        Ok(Run { installs, sizes, rounds, rows, began, samples, failures, skipped, current, reaper, scratch })
    }

    pub fn wants(&self, row: Row) -> bool {
        self.rows.contains(&row)
    }

    pub fn corpus(&self, style: Style, size: usize) -> anyhow::Result<Corpus> {
        Corpus::new(self.scratch.path(), style, size)
    }

    pub fn record(&self, figure: Id, subject: &'static str, value: f64) {
        self.samples.borrow_mut().entry((figure, subject)).or_default().push(value);
    }

    /// A new instance of a keeper, which lives until the next [`Run::clear`].
    pub fn boot(&self, kind: Kind, history: Option<usize>) -> anyhow::Result<Keeper> {
        let install = self.installs.iter().find(|install| install.kind == kind).context("it is not installed")?;
        let homes = self.scratch.path().join("h");
        fs::create_dir_all(&homes)?;
        Keeper::boot(install, Installation::create(&homes, "")?, history)
    }

    /// Ends all keepers, and removes their homes.
    pub fn clear(&self) -> anyhow::Result<()> {
        self.reaper.sweep();
        let _ = fs::remove_dir_all(self.scratch.path().join("h"));
        wait::go_on()
    }

    /// The keepers that have not failed in these rows, starting with another in each round.
    pub fn turns(&self, round: usize) -> Vec<Kind> {
        let mut kinds: Vec<Kind> = self.installs.iter().map(|install| install.kind).collect();
        kinds.rotate_left(round % self.installs.len());
        kinds.retain(|&kind| !self.has_failed(kind));
        kinds
    }

    fn has_failed(&self, kind: Kind) -> bool {
        self.failures.borrow().iter().any(|failure| failure.keeper == kind && failure.rows == *self.current.borrow())
    }

    /// Notes that the current rows cannot be measured here, which is no failure.
    pub fn skip(&self, reason: String) {
        self.skipped.borrow_mut().push(Skipped { rows: self.current.borrow().clone(), reason });
    }

    /// Whether the current rows have been skipped.
    pub fn is_skipped(&self) -> bool {
        self.skipped.borrow().iter().any(|skipped| skipped.rows == *self.current.borrow())
    }

    /// One keeper's failure is noted, and does not end the run.
    pub fn attempt<T>(&self, keeper: Kind, work: impl FnOnce() -> anyhow::Result<T>) -> Option<T> {
        let note = |error: anyhow::Error| {
            let (rows, message) = (self.current.borrow().clone(), format!("{error:#}"));
            self.failures.borrow_mut().push(Failure { rows, keeper, message });
        };
        work().map_err(note).ok()
    }

    /// Each round gives every keeper a turn, in a new instance and with no other alive.
    pub fn interleave(&self, turn: fn(&Run, &mut Keeper) -> anyhow::Result<()>) -> anyhow::Result<()> {
        for round in 0..self.rounds {
            for kind in self.turns(round) {
                self.attempt(kind, || turn(self, &mut self.boot(kind, None)?));
                self.clear()?;
            }
        }
        Ok(())
    }
}
