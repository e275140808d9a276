//! A session that is being checked, and what the drill knows of it without asking ptykeep.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ptykeep_shared::sys::ProcessId;

use crate::cli::{Exit, Screen, Session};
use crate::log::{Log, locked};
use crate::promise::Check;
use crate::series::Series;
use crate::workload::{Field, Ledger, Order};

pub struct Subject {
    /// Its record as it was when the drill first saw it, but for its owner and size.
    pub session: Session,
    pub first_size: (u16, u16),
    pub leader: ProcessId,
    /// Each process that was ever started as this session left a file here, named by its pid.
    pub launches: Option<PathBuf>,
    pub workload: Option<Arc<Workload>>,
    /// Whether it was started in order to be told to end.
    pub mortal: bool,
    /// How it has been told to end, if it has.
    pub ending: Option<Order>,
    /// Whether its host was killed, so that it is no longer the host's child.
    pub orphaned: bool,
    /// For a program that is no workload: its screen and its last output, as last seen.
    pub screen: Option<Screen>,
    pub tail: Option<(u64, Vec<u8>)>,
}

impl Subject {
    pub fn new(session: Session, leader: ProcessId, workload: Option<Workload>) -> Subject {
        let workload: Option<Arc<Workload>> = workload.map(Arc::new);
        let (launches, mortal, ending, orphaned, screen, tail) = Default::default();
        Subject {
            first_size: (session.cols, session.rows),
            session,
            leader,
            launches,
            workload,
            mortal,
            ending,
            orphaned,
            screen,
            tail,
        }
    }

    pub fn name(&self) -> Option<&str> {
        Some(&self.session.name)
    }
}

/// The two ways by which output reaches the drill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// From control, as `ptykeep output` gets it.
    History,
    /// From the host, as an attached terminal gets it.
    Attached,
}

impl Route {
    pub fn check(self) -> Check {
        if self == Route::History { Check::Output } else { Check::Attached }
    }
}

#[derive(Default)]
pub struct Reading {
    /// The offset of the next byte, while this route is being read.
    pub next: Option<u64>,
    /// Reported gaps that have not been checked yet.
    pub gaps: Vec<Range<u64>>,
    /// Why the last attempt to read failed.
    pub trouble: Option<String>,
    /// What an attached reader was told of the program's end.
    pub exit: Option<Exit>,
}

/// A workload, as its readers and the checks share it.
pub struct Workload {
    pub name: String,
    pub id: String,
    pub ledger: Ledger,
    /// The session's offset at which the workload's output began.
    pub base: u64,
    /// How far it may run ahead of its slowest reader: well within the journal.
    lead: u64,
    /// The offset up to which it may print, wherever its readers are.
    granted: AtomicU64,
    readings: [Mutex<Reading>; 2],
    /// Output that was printed while control was away for long enough to miss it.
    pub excused: Mutex<Vec<Range<u64>>>,
    pub typed: Mutex<Series>,
    pub sent: Mutex<Series>,
    /// How much of the ledger's input has been checked.
    pub input_checked: Mutex<u64>,
}

impl Workload {
    /// Takes charge of a workload, from where it is now.
    pub fn new(session: &Session, ledger: Ledger, base: u64, history_size: u64) -> Workload {
        let lead: u64 = history_size * 3 / 16;
        ledger.set(Field::Checker, std::process::id().into());
        let (name, id, input_checked) = (session.name.clone(), session.id.clone(), ledger.input_length().into());
        let (typed, sent, (granted, readings, excused)) =
            (Series::new(b'a').into(), Series::new(b'A').into(), Default::default());
        let workload: Workload =
            Workload { name, id, ledger, base, lead, granted, readings, excused, typed, sent, input_checked };
        workload.reading(Route::History).next = Some(workload.printed());
        workload.pace();
        workload
    }

    pub fn reading(&self, route: Route) -> std::sync::MutexGuard<'_, Reading> {
        locked(&self.readings[route as usize])
    }

    /// The offset that the workload itself knows it has reached.
    pub fn printed(&self) -> u64 {
        self.base + self.ledger.get(Field::Printed)
    }

    /// The offset that the slowest reader has reached.
    pub fn slowest(&self) -> Option<u64> {
        [Route::History, Route::Attached].into_iter().filter_map(|route| self.reading(route).next).min()
    }

    /// The journal is bounded, so a flood that outran its readers could not be checked byte for byte.
    pub fn pace(&self) {
        let granted: u64 = self.granted.load(Ordering::Relaxed);
        let allowance = |slowest: u64| (slowest + self.lead).max(granted).saturating_sub(self.base);
        self.ledger.set(Field::Allowance, self.slowest().map_or(u64::MAX, allowance));
    }

    /// Lets it print a whole lead from where it is, so that it overruns its ring even if its readers were behind.
    pub fn run_ahead(&self) {
        let paced: u64 = self.slowest().map_or(u64::MAX, |slowest| slowest + self.lead);
        self.granted.store(self.printed().min(paced) + self.lead, Ordering::Relaxed);
        self.pace();
    }

    /// Checks the next output that came by one route.
    pub fn take(&self, route: Route, offset: u64, bytes: &[u8], log: &Log) {
        let mut reading = self.reading(route);
        let next: u64 = reading.next.unwrap_or(offset);
        if offset > next {
            reading.gaps.push(next..offset);
        }
        (reading.next, reading.trouble) = (Some(next.max(offset + bytes.len() as u64)), None);
        drop(reading);
        let verdict: Result<(), String> = match offset.checked_sub(self.base) {
            Some(position) if offset >= next => self.compare(position, bytes),
            _ => Err(format!("output from offset {offset} came again, after that up to {next}")),
        };
        log.record(route.check(), Some(&self.name), verdict);
        log.count(|figures| figures.output_bytes += bytes.len() as u64);
        self.pace();
    }

    fn compare(&self, position: u64, bytes: &[u8]) -> Result<(), String> {
        let expected: Vec<u8> = self.ledger.pattern.bytes(position..position + bytes.len() as u64);
        if bytes == expected {
            return Ok(());
        }
        let at: usize = bytes.iter().zip(&expected).take_while(|(one, other)| one == other).count();
        let around = |bytes: &[u8]| bytes[at.saturating_sub(12)..bytes.len().min(at + 24)].escape_ascii().to_string();
        Err(format!(
            "at offset {}, in line {}, the output is \"{}\" where the program printed \"{}\"",
            self.base + position + at as u64,
            self.ledger.pattern.number_at(position + at as u64),
            around(bytes),
            around(&expected)
        ))
    }
}

/// Lets the workload go on by itself.
impl Drop for Workload {
    fn drop(&mut self) {
        self.ledger.set(Field::Checker, 0);
        self.ledger.set(Field::Allowance, u64::MAX);
        if self.ledger.order() == Order::Hold {
            self.ledger.give(Order::Print);
        }
    }
}
