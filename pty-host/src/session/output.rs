//! Moves output from the terminal to the ring, no faster than the driver and control take it.

use ptykeep_shared::ids::Offset;
use ptykeep_shared::planted;

use super::context::ECHO_MS;
use super::pump::Pump;
use super::reader::READER_TIMEOUT_MS;
use super::{Context, Session};
use crate::log;

/// How far the program may run ahead of what the driver has been sent. Small, so that Ctrl-C shows at once.
const DRIVER_WINDOW: usize = 64 << 10;
/// Reads in one turn while nobody types.
const BURST: usize = 8;
/// A read of less than this is no flood, and the next one is not worth waiting for.
const FLOOD: usize = 1024;
const TYPING_MS: u64 = 250;
/// Control's progress shows only in shared memory.
const CONTROL_POLL_MS: u64 = 1;

impl Session {
    fn control_limit(&self) -> Offset {
        let journaled = self.ring.journaled();
        if self.pump.control_stalled == Some(journaled) { Offset(u64::MAX) } else { journaled + self.ring.reach() }
    }

    /// The highest head at which another read is allowed.
    fn limit(&self) -> Offset {
        let driver = self.ring.state().driver;
        let present = self.readers.iter().filter(|reader| Some(reader.attach.client) == driver && !reader.stalled);
        let away = self.away.iter().filter(|away| away.drove);
        present
            // A pause holds up the program, but not the news of its end.
            .filter(|reader| !reader.paused || self.pump.last_drain.is_none())
            .map(|reader| reader.place + DRIVER_WINDOW)
            .chain(away.map(|away| self.ring.slots()[away.slot].place() + self.ring.reach()))
            .fold(self.control_limit(), Offset::min)
    }

    /// Whether there is output that may be read now. Passes over the readers that have held it up for too long.
    pub(super) fn may_read(&mut self, now: u64) -> bool {
        let limit = self.limit();
        if !self.pump.readable || self.ring.head() <= limit {
            self.pump.blocked = None;
            return self.pump.readable;
        }
        let since = self.pump.blocked.filter(|(_, at)| *at == limit).map_or(now, |(since, _)| since);
        self.pump.blocked = Some((since, limit));
        if now < since + READER_TIMEOUT_MS {
            return false;
        }
        // All at once, or the program would wait for each of them in turn.
        let head = self.ring.head();
        self.readers.iter_mut().for_each(|reader| reader.stalled |= reader.place < head);
        self.pump.control_stalled = Some(self.ring.journaled()).filter(|&journaled| journaled < head);
        self.pump.blocked = None;
        true
    }

    /// A driver that repeats its pause has not hung, so the time for which it may hold the program up starts again.
    pub(super) fn set_paused(&mut self, index: usize, paused: bool, now: u64) {
        let reader = &mut self.readers[index];
        reader.paused = paused;
        if paused && Some(reader.attach.client) == self.ring.state().driver && self.pump.last_drain.is_none() {
            (reader.stalled, reader.progress_at) = (false, now);
            self.pump.blocked = None;
        }
    }

    pub(super) fn blocked_until(&self, now: u64) -> Option<u64> {
        if self.pump.gives_way {
            return Some(now + 1);
        }
        let (since, limit) = self.pump.blocked?;
        Some(if limit >= self.control_limit() { now + CONTROL_POLL_MS } else { since + READER_TIMEOUT_MS })
    }

    pub(super) fn read_output(&mut self, context: &mut Context) {
        let awaits_echo =
            context.echo_from.is_some_and(|key| key != self.key) && context.now < context.typed_at + ECHO_MS;
        self.pump.gives_way = self.pump.readable && self.pump.floods && awaits_echo;
        if !self.pump.readable || self.pump.gives_way {
            return;
        }
        if self.has_ended() {
            return self.pump.readable = false;
        }
        let limit = self.limit();
        for _ in 0..if context.now < context.typed_at + TYPING_MS { 1 } else { BURST } {
            if self.ring.head() > limit {
                return;
            }
            let mut room: usize = 0;
            let read = self.ring.fill(context.now, |window| {
                room = window.len();
                let count = rustix::io::retry_on_intr(|| rustix::io::read(&self.master, &mut *window))?;
                Ok(if planted!("drop-a-byte") && count > 2000 { count - 1 } else { count })
            });
            let count = read.unwrap_or(0);
            if count > 0 {
                (self.changed, self.pump.floods) = (true, count >= FLOOD);
                context.echo_from.take_if(|key| *key == self.key);
            }
            if let Some(left) = &mut self.pump.last_drain {
                *left = left.saturating_sub(count);
                if count == 0 || *left == 0 {
                    return self.mark_exit();
                }
            } else {
                // A read that leaves room has emptied the terminal, and more output brings another event.
                self.pump.readable = count == room;
                if count < FLOOD.min(room) {
                    return;
                }
            }
        }
    }

    fn mark_exit(&mut self) {
        let state = self.ring.state();
        self.ring.push_mark(state.size, state.driver, self.ring.status());
        self.pump = Pump::default();
        self.input.clear();
        self.changed = true;
    }

    /// Frees the output below `offset` that the journal and every reader that still reads have.
    pub fn trim(&mut self, offset: Offset, now: u64) {
        let reading = self.readers.iter().filter(|reader| now < reader.progress_at + READER_TIMEOUT_MS);
        let away = self.away.iter().map(|away| self.ring.slots()[away.slot].place());
        let below = reading.map(|reader| reader.place).chain(away).fold(offset.min(self.ring.journaled()), Offset::min);
        if let Err(error) = self.ring.trim(below) {
            log::warn(&format!("cannot free a ring's pages: {error}"));
        }
    }
}
