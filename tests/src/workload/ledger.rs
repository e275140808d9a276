//! A file that a workload shares with its checker, and that ptykeep never sees: a few numbers, then all its input.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::pattern::{Kind, Pattern};

const IN_MEMORY: &str = "ptykeep-drill-ledger";
const INPUT_AT: u64 = 64;

#[derive(Clone, Copy)]
pub enum Field {
    /// Written last when the ledger is made.
    Kind,
    /// How many bytes the terminal has taken from the workload.
    Printed,
    /// The workload obeys [`Order::Hold`], so `Printed` is final.
    Holding,
    /// The checker writes these three. The workload prints no more than this, while the checker is there.
    Allowance,
    Checker,
    Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Print,
    Hold,
    Exit(u8),
    /// End by SIGTERM.
    Terminate,
}

pub struct Ledger {
    file: File,
    pub pattern: Pattern,
}

impl Ledger {
    /// This process's ledger: in `folder` under its pid, or else in memory, where it leaves nothing behind.
    pub fn create(kind: Kind, folder: Option<&Path>) -> io::Result<Ledger> {
        let pid: u32 = std::process::id();
        let file: File = match folder {
            Some(folder) => File::create_new(folder.join(pid.to_string()))?,
            None => ptykeep_shared::sys::memory_file(IN_MEMORY)?.into(),
        };
        file.set_len(INPUT_AT)?;
        let ledger: Ledger = Ledger { file, pattern: Pattern { kind, pid } };
        ledger.set(Field::Allowance, if folder.is_some() { 0 } else { u64::MAX });
        ledger.set(Field::Kind, kind as u64);
        Ok(ledger)
    }

    pub fn open(path: &Path, pid: u32) -> Option<Ledger> {
        let file: File = OpenOptions::new().read(true).write(true).open(path).ok()?;
        let mut ledger: Ledger = Ledger { file, pattern: Pattern { kind: Kind::Lines, pid } };
        let stored: u64 = ledger.get(Field::Kind);
        ledger.pattern.kind =
            [Kind::Lines, Kind::Flood, Kind::Screen].into_iter().find(|&kind| kind as u64 == stored)?;
        Some(ledger)
    }

    /// The ledger in a process's memory, if that process is a workload.
    pub fn of_process(pid: u32) -> Option<Ledger> {
        Ledger::open(&crate::rig::sys::memory_file_of(pid, IN_MEMORY)?, pid)
    }

    pub fn get(&self, field: Field) -> u64 {
        let read = || {
            let mut bytes: [u8; 8] = [0; 8];
            self.file.read_exact_at(&mut bytes, field as u64 * 8).map_or(0, |()| u64::from_le_bytes(bytes))
        };
        // A read may see half of a write.
        let mut last: u64 = read();
        loop {
            match read() {
                again if again == last => return last,
                again => last = again,
            }
        }
    }

    pub fn set(&self, field: Field, value: u64) {
        let _ = self.file.write_all_at(&value.to_le_bytes(), field as u64 * 8);
    }

    pub fn order(&self) -> Order {
        match self.get(Field::Order) {
            0 => Order::Print,
            1 => Order::Hold,
            2 => Order::Terminate,
            other => Order::Exit(other as u8),
        }
    }

    pub fn give(&self, order: Order) {
        let raw: u64 = match order {
            Order::Print => 0,
            Order::Hold => 1,
            Order::Terminate => 2,
            Order::Exit(code) => 0x100 | u64::from(code),
        };
        self.set(Field::Order, raw);
    }

    pub fn input_length(&self) -> u64 {
        self.file.metadata().map_or(0, |found| found.len().saturating_sub(INPUT_AT))
    }

    pub fn record_input(&self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, INPUT_AT + self.input_length())
    }

    pub fn input_since(&self, position: u64) -> Vec<u8> {
        let mut bytes: Vec<u8> = vec![0; self.input_length().saturating_sub(position) as usize];
        self.file.read_exact_at(&mut bytes, INPUT_AT + position).map_or(Vec::new(), |()| bytes)
    }
}
