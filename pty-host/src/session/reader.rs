//! What one attached client is sent.

use std::io;

use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::{Lost, Ring};
use ptykeep_shared::wire::Channel;
use ptykeep_shared::wire::stream::{Attach, CHUNK, FromHost, Taken};

/// Input is acknowledged this often, so that a keystroke costs no frame but its echo.
const ACKNOWLEDGE_EVERY: u64 = CHUNK as u64 / 4;
/// How long a reader may hold a program up, or have its place held. Just under the promised five seconds.
pub const READER_TIMEOUT_MS: u64 = 4900;

/// A client that is expected back, and whose place is held.
pub struct Away {
    pub slot: usize,
    pub until: u64,
    /// It was the driver, so the program waits rather than overwrite its place.
    pub drove: bool,
}

pub struct Reader {
    pub channel: Channel,
    pub slot: usize,
    /// What it asked for last; the size follows its window.
    pub attach: Attach,
    /// The next byte to send it.
    pub place: Offset,
    next_mark: u64,
    /// False after a gap or the exit.
    streaming: bool,
    /// The next frame answers its attach.
    answer_due: bool,
    acknowledged: u64,
    /// It wants to hear as soon as its input is taken up to here.
    pub confirm: Option<u64>,
    /// It has held the program up for too long, and is passed over until it reads again.
    pub stalled: bool,
    /// It has asked for no output for now. Its input is still acknowledged.
    pub paused: bool,
    pub progress_at: u64,
    /// When it last attached or typed.
    pub active_at: u64,
    /// Its socket may have more to read than one turn took.
    pub unheard: bool,
    pub awaits_room: bool,
}

impl Reader {
    pub fn new(channel: Channel, slot: usize, attach: Attach, ring: &Ring, now: u64) -> Reader {
        Reader {
            channel,
            slot,
            attach,
            place: attach.offset,
            next_mark: ring.mark_at(attach.offset).0,
            streaming: true,
            answer_due: true,
            acknowledged: 0,
            confirm: None,
            stalled: false,
            paused: false,
            progress_at: now,
            active_at: now,
            unheard: true,
            awaits_room: false,
        }
    }

    /// Queues the count of the input that has been taken, before the connection is closed.
    pub fn acknowledge(&mut self, ring: &Ring) {
        let slot = &ring.slots()[self.slot];
        if !self.answer_due && slot.taken() > self.acknowledged {
            FromHost::Taken(Taken { position: slot.taken(), doubtful: slot.doubtful() })
                .encode(&mut self.channel.outbox);
        }
    }

    /// Sends all that it has not had, and gives `false` if its socket fills first. At most one frame waits in memory.
    pub fn tell(&mut self, ring: &Ring, now: u64) -> io::Result<bool> {
        let slot = &ring.slots()[self.slot];
        let taken = Taken { position: slot.taken(), doubtful: slot.doubtful() };
        while self.channel.flush()? {
            let mark = ring.mark_from(self.next_mark);
            let frame = if std::mem::take(&mut self.answer_due) {
                self.acknowledged = taken.position;
                FromHost::Attached(taken)
            } else if self.confirm.take_if(|wanted| *wanted <= taken.position).is_some()
                || taken.position >= self.acknowledged + ACKNOWLEDGE_EVERY
            {
                self.acknowledged = taken.position;
                FromHost::Taken(taken)
            } else if !self.streaming || self.paused {
                return Ok(true);
            } else if let Some((number, mark)) = mark.filter(|(_, mark)| mark.offset <= self.place) {
                self.next_mark = number + 1;
                self.streaming = mark.exit.is_none();
                mark.exit.map_or(FromHost::State { size: mark.size, driver: mark.driver }, FromHost::Exit)
            } else {
                match ring.slice(self.place, mark.map_or(CHUNK, |(_, mark)| mark.offset.since(self.place).min(CHUNK))) {
                    Ok([]) => return Ok(true),
                    Ok(bytes) => FromHost::Output { offset: self.place, bytes },
                    Err(Lost { tail }) => {
                        self.streaming = false;
                        FromHost::Gap(tail)
                    }
                }
            };
            let output = frame.encode(&mut self.channel.outbox);
            if !output.is_empty() {
                self.channel.flush_with(output)?;
                self.place += output.len();
                slot.set_place(self.place);
                (self.stalled, self.progress_at) = (false, now);
            }
        }
        Ok(false)
    }
}
