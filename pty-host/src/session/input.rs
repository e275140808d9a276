//! Moves input to the terminal: in the order of its arrival, and each byte once.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::Ring;
use ptykeep_shared::wire::control::{Notice, Write};
use ptykeep_shared::wire::stream::CHUNK;

use super::context::Context;
use crate::source::{Key, Part, Source};

pub const CONTROL_SLOT: usize = 0;
/// The most that one write gives the terminal, and so the most that a crash can leave in doubt.
const MAX_WRITE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    /// The client with this slot.
    Slot(usize),
    /// Whoever answers queries.
    Replies,
}

/// Where input goes, and where its progress is recorded.
#[derive(Clone, Copy)]
pub struct Pty<'a> {
    pub master: &'a OwnedFd,
    pub ring: &'a Ring,
}

/// Input that the terminal had no room for.
struct Piece {
    writer: Writer,
    /// Of the first byte, in that writer's input.
    position: u64,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Input {
    queue: VecDeque<Piece>,
    /// The terminal takes no more until it is reported writable.
    pub full: bool,
    awaits_room: bool,
    control_waits: bool,
}

impl Input {
    /// Drops what a writer has waiting. It will send that again, or nobody wants it any more.
    pub fn forget(&mut self, slot: usize) {
        self.queue.retain(|piece| piece.writer != Writer::Slot(slot));
    }

    pub fn clear(&mut self) {
        self.queue = VecDeque::new();
    }

    /// Writes what the terminal takes, and gives how many of the bytes are done with.
    fn write(&mut self, pty: Pty<'_>, writer: Writer, position: u64, bytes: &[u8]) -> usize {
        let slot = match writer {
            Writer::Slot(slot) => Some(&pty.ring.slots()[slot]),
            Writer::Replies => None,
        };
        let repeated = slot.map_or(0, |slot| slot.taken().saturating_sub(position));
        let mut done = repeated.min(bytes.len() as u64) as usize;
        while done < bytes.len() && !self.full {
            let part = &bytes[done..bytes.len().min(done + MAX_WRITE)];
            slot.inspect(|slot| slot.begin_write(position + (done + part.len()) as u64));
            let count = rustix::io::retry_on_intr(|| rustix::io::write(pty.master, part)).unwrap_or(0);
            done += count;
            slot.inspect(|slot| slot.end_write(position + done as u64));
            self.full = count < part.len();
        }
        done
    }

    /// Takes input, or gives `false` if the writer has more waiting than it may.
    pub fn offer(&mut self, pty: Pty<'_>, writer: Writer, position: u64, bytes: &[u8]) -> bool {
        if pty.ring.state().exit.is_some() {
            return true;
        }
        let done = if self.queue.is_empty() { self.write(pty, writer, position, bytes) } else { 0 };
        let (position, bytes) = (position + done as u64, &bytes[done..]);
        let waiting: usize = self.queue.iter().filter(|piece| piece.writer == writer).map(|p| p.bytes.len()).sum();
        if waiting + bytes.len() > CHUNK {
            return false;
        }
        match self.queue.back_mut() {
            _ if bytes.is_empty() => {}
            Some(last)
                if last.writer == writer
                    && (writer == Writer::Replies || last.position + last.bytes.len() as u64 == position) =>
            {
                last.bytes.extend(bytes);
            }
            _ => self.queue.push_back(Piece { writer, position, bytes: bytes.to_vec() }),
        }
        true
    }

    /// Passes on the answer to the query that ends at `sequence`, unless that query has had one.
    pub fn reply(&mut self, pty: Pty<'_>, sequence: Offset, bytes: &[u8]) {
        if sequence > pty.ring.replied() && sequence <= pty.ring.head() {
            pty.ring.set_replied(sequence);
            // A program that asks without ever reading loses the replies that do not fit.
            self.offer(pty, Writer::Replies, 0, bytes);
        }
    }

    pub fn write_for_control(&mut self, pty: Pty<'_>, write: &Write) {
        self.forget(CONTROL_SLOT);
        let slot = &pty.ring.slots()[CONTROL_SLOT];
        if slot.client() != Some(write.writer) {
            slot.assign(write.writer);
            slot.end_write(write.position);
        }
        self.offer(pty, Writer::Slot(CONTROL_SLOT), write.position.min(i64::MAX as u64), &write.bytes.0);
        self.control_waits = true;
    }

    /// After this, slot 0 tells a new control for good how much of the last one's input was taken.
    pub fn forget_control(&mut self) {
        self.forget(CONTROL_SLOT);
        self.control_waits = false;
    }

    pub fn drain(&mut self, pty: Pty<'_>, key: Key, context: &mut Context) {
        while !self.full
            && let Some(mut piece) = self.queue.pop_front()
        {
            let done = self.write(pty, piece.writer, piece.position, &piece.bytes);
            if done < piece.bytes.len() {
                piece.position += done as u64;
                piece.bytes.drain(..done);
                self.queue.push_front(piece);
            }
        }
        let Input { queue, full, awaits_room, control_waits } = self;
        if *control_waits && queue.iter().all(|piece| piece.writer != Writer::Slot(CONTROL_SLOT)) {
            *control_waits = false;
            context.notices.push_back(Notice::Written(pty.ring.incarnation()));
        }
        Source::Session(key, Part::Master).await_room(&context.registry, pty.master, awaits_room, *full);
    }
}
