//! The user's terminal: a PTY with a program on it. It reads, and renders nothing.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::ensure;
use memchr::memmem;
use ptykeep_drill::rig::command::{ends_within, give_terminal};
use rustix::event::PollFlags;

use crate::sys;
use crate::wait::{self, WAIT_TIMEOUT, ms};

/// Enough of the last read for a marker that is split over two.
const OVERLAP: usize = 64;

pub struct Terminal {
    pub master: File,
    pub child: Child,
    /// Whether the program has asked for pastes to be bracketed.
    pub bracketed: bool,
    /// While this is set, all output is added to it.
    pub recording: Option<Vec<u8>>,
    received: usize,
    buffer: Vec<u8>,
}

impl Terminal {
    /// Starts a command on a terminal of so many columns and rows.
    pub fn open(mut command: Command, (cols, rows): (u16, u16)) -> anyhow::Result<Terminal> {
        let master: File = give_terminal(&mut command, cols, rows)?;
        sys::lead_terminal(&mut command);
        let (child, buffer) = (command.spawn()?, vec![0; OVERLAP + (1 << 16)]);
        Ok(Terminal { master, child, bracketed: false, recording: None, received: 0, buffer })
    }

    /// Reads until the marker has come, the time is up or the program has gone. True in the first case.
    fn read(&mut self, timeout: Duration, marker: Option<&[u8]>) -> bool {
        let (end, mut kept) = (Instant::now() + timeout, 0);
        while let Some(left) = end.checked_duration_since(Instant::now())
            && wait::ready(&self.master, PollFlags::IN, left)
        {
            let filled = match self.master.read(&mut self.buffer[kept..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                Ok(0) | Err(_) => {
                    wait::pause(left.min(ms(10)));
                    break;
                }
                Ok(count) => kept + count,
            };
            let new = &self.buffer[kept..filled];
            if self.received < 8192 {
                self.bracketed |= memmem::find(new, b"\x1b[?2004h").is_some();
                // zellij waits to be told the size of a cell.
                if memmem::find(new, b"\x1b[16t").is_some() {
                    let _ = self.master.write(b"\x1b[6;20;10t");
                }
            }
            self.received += new.len();
            if let Some(recording) = &mut self.recording {
                recording.extend_from_slice(new);
            }
            if marker.is_some_and(|marker| memmem::find(&self.buffer[..filled], marker).is_some()) {
                return true;
            }
            kept = filled.min(OVERLAP);
            self.buffer.copy_within(filled - kept..filled, 0);
        }
        false
    }

    pub fn drain(&mut self, time: Duration) {
        self.read(time, None);
    }

    pub fn sees(&mut self, marker: &str, timeout: Duration) -> bool {
        self.read(timeout, Some(marker.as_bytes()))
    }

    pub fn expect(&mut self, marker: &str) -> anyhow::Result<()> {
        ensure!(self.sees(marker, WAIT_TIMEOUT), "the terminal never showed {marker}");
        Ok(())
    }

    /// The time from typing a key until it comes back. Successive numbers give different keys.
    pub fn round_trip(&mut self, number: usize) -> anyhow::Result<Duration> {
        // No keeper's painting has these, and the return keeps the line from wrapping.
        let key = b"%&*_"[number % 4];
        let began = Instant::now();
        self.master.write_all(&[b'\r', key])?;
        ensure!(self.read(ms(10_000), Some(&[key])), "a key had no echo within 10 s");
        Ok(began.elapsed())
    }

    /// Hangs up, as closing a window does.
    pub fn close(self) {
        let Terminal { master, mut child, .. } = self;
        drop(master);
        ends_within(&mut child, ms(1000));
        let _ = child.kill();
        let _ = child.wait();
    }
}
