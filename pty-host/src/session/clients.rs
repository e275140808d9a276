//! Clients coming and going, and which of them drives.

use ptykeep_shared::ids::ClientId;
use ptykeep_shared::ring::SLOTS;
use ptykeep_shared::size::Size;
use ptykeep_shared::wire::stream::{Attach, CHUNK, Closed, FromClient, FromHost, LIMIT};
use ptykeep_shared::wire::{Channel, Received, WireError};

use super::input::{CONTROL_SLOT, Pty, Writer};
use super::reader::{Away, READER_TIMEOUT_MS, Reader};
use super::{Context, Session};
use crate::log;
use crate::source::{Part, Source, unwatch};
use crate::spawn::set_size;

/// Reads from one client in one turn.
const READS: usize = 4;

fn refuse(mut channel: Channel, why: Closed) {
    FromHost::Closed(why).encode(&mut channel.outbox);
    let _ = channel.flush();
}

impl Session {
    /// The client's own slot, or else the one that has been unused for longest.
    fn slot_for(&mut self, client: ClientId) -> Option<usize> {
        let (slots, for_clients) = (self.ring.slots(), CONTROL_SLOT + 1..SLOTS);
        if let Some(own) = for_clients.clone().find(|&slot| slots[slot].client() == Some(client)) {
            return Some(own);
        }
        let slot = for_clients.filter(|&slot| !slots[slot].is_attached()).min_by_key(|&slot| slots[slot].seen())?;
        slots[slot].assign(client);
        Some(slot)
    }

    /// Holds the places of the clients that the ring names: those of the last host, or the one that asked for the spawn.
    pub(super) fn await_clients(&mut self, now: u64) {
        let driver = self.ring.state().driver.and_then(|driver| self.slot_for(driver));
        let expected = (0..SLOTS).filter(|&slot| self.ring.slots()[slot].is_attached() || Some(slot) == driver);
        self.away =
            expected.map(|slot| Away { slot, until: now + READER_TIMEOUT_MS, drove: Some(slot) == driver }).collect();
    }

    pub(super) fn expire_away(&mut self, now: u64) {
        while let Some(index) = self.away.iter().position(|away| away.until <= now) {
            let slot = self.away.swap_remove(index).slot;
            self.leave(slot, now);
        }
    }

    /// Starts a stream, on a connection that the event loop does not watch at the moment.
    pub fn attach(&mut self, channel: Channel, attach: Attach, context: &mut Context) {
        if attach.offset > self.ring.head() {
            return refuse(channel, Closed::BadOffset);
        }
        let Some(slot) = self.slot_for(attach.client) else { return refuse(channel, Closed::Full) };
        if Source::Session(self.key, Part::Reader(slot)).watch(&context.registry, &channel).is_err() {
            return;
        }
        self.take_reader(slot, context);
        self.away.retain(|away| away.slot != slot);
        self.input.forget(slot);
        let entry = &self.ring.slots()[slot];
        entry.set_place(attach.offset);
        entry.set_inside(attach.inside);
        entry.set_attached(true, context.now);
        self.changed = true;
        let driver = self.ring.state().driver;
        if attach.interactive && (!attach.resume || driver.is_none_or(|driver| driver == attach.client)) {
            self.drive(&attach);
        }
        self.readers.push(Reader::new(channel, slot, attach, &self.ring, context.now));
    }

    fn drive(&mut self, client: &Attach) {
        self.set_state(client.size.unwrap_or(self.ring.state().size), Some(client.client));
    }

    pub(super) fn set_state(&mut self, size: Size, driver: Option<ClientId>) {
        let state = self.ring.state();
        if state.exit.is_none() && (size, driver) != (state.size, state.driver) {
            self.ring.push_mark(size, driver, None);
            set_size(&self.master, size);
            self.changed = true;
        }
    }

    fn take_reader(&mut self, slot: usize, context: &Context) -> Option<Reader> {
        let reader = self.readers.swap_remove(self.readers.iter().position(|reader| reader.slot == slot)?);
        unwatch(&context.registry, &reader.channel);
        Some(reader)
    }

    /// If the client drove, the one that was active last takes over.
    fn leave(&mut self, slot: usize, now: u64) {
        let entry = &self.ring.slots()[slot];
        entry.set_attached(false, now);
        self.changed = true;
        if entry.client() == self.ring.state().driver {
            let interactive = self.readers.iter().filter(|reader| reader.attach.interactive);
            match interactive.max_by_key(|reader| reader.active_at).map(|reader| reader.attach) {
                Some(next) => self.drive(&next),
                None => self.set_state(self.ring.state().size, None),
            }
        }
    }

    fn disconnect(&mut self, slot: usize, context: &Context) {
        let Some(reader) = self.take_reader(slot, context) else { return };
        if reader.attach.hold {
            let drove = self.ring.state().driver == Some(reader.attach.client) && !reader.stalled;
            self.away.push(Away { slot, until: context.now + READER_TIMEOUT_MS, drove });
        }
        self.leave(slot, context.now);
    }

    pub fn detach_all(&mut self, context: &Context) {
        for mut reader in std::mem::take(&mut self.readers) {
            unwatch(&context.registry, &reader.channel);
            reader.acknowledge(&self.ring);
            // Makes room for the last word in a full socket; without it, the client would only reconnect.
            let _ = rustix::net::sockopt::set_socket_send_buffer_size(&reader.channel, 16 * CHUNK);
            self.leave(reader.slot, context.now);
            refuse(reader.channel, Closed::Detached);
        }
        self.away.iter_mut().for_each(|away| away.until = context.now);
    }

    /// Reads a client's frames. With `closing`, the end of the connection is known to follow them.
    pub(super) fn hear(&mut self, slot: usize, closing: bool, context: &mut Context) {
        for _ in 0..READS {
            let Some(reader) = self.readers.iter_mut().find(|reader| reader.slot == slot) else { return };
            let received = reader.channel.receive(4096);
            reader.unheard = received == Received::More || (received == Received::All && closing);
            let unheard = reader.unheard;
            match self.obey_client(slot, context) {
                Ok(()) if received == Received::End => return self.disconnect(slot, context),
                Ok(()) if unheard => {}
                Ok(()) => return,
                Err(error) => {
                    log::warn(&format!("dropped a client: {error}"));
                    return self.disconnect(slot, context);
                }
            }
        }
    }

    fn obey_client(&mut self, slot: usize, context: &mut Context) -> Result<(), WireError> {
        let Some(index) = self.readers.iter().position(|reader| reader.slot == slot) else { return Ok(()) };
        // Frames borrow the inbox while they change the session.
        let mut inbox = std::mem::take(&mut self.readers[index].channel.inbox);
        while let Some(frame) = inbox.next(LIMIT)? {
            let reader = &mut self.readers[index];
            let mut client = reader.attach;
            match FromClient::decode(frame)? {
                FromClient::Input { position, typed, confirm, bytes } if client.interactive => {
                    if confirm {
                        reader.confirm = Some(position + bytes.len() as u64);
                    }
                    if typed {
                        reader.active_at = context.now;
                        context.note_typing(self.key);
                        self.ring.set_typing(bytes, context.now);
                        self.changed = true;
                        self.drive(&client);
                    }
                    if !self.input.offer(
                        Pty { master: &self.master, ring: &self.ring },
                        Writer::Slot(slot),
                        position,
                        bytes,
                    ) {
                        return Err(WireError::TooLong(bytes.len()));
                    }
                }
                FromClient::Reply { sequence, bytes } if client.interactive => self.reply(sequence, bytes),
                FromClient::Resize(size) => {
                    client.size = size;
                    reader.attach = client;
                    if self.ring.state().driver == Some(client.client) {
                        self.drive(&client);
                    }
                }
                FromClient::Pause(paused) => self.set_paused(index, paused, context.now),
                FromClient::Attach(again)
                    if (again.incarnation, again.client) == (client.incarnation, client.client)
                        && again.offset <= self.ring.head() =>
                {
                    if let Some(Reader { mut channel, .. }) = self.take_reader(slot, context) {
                        channel.inbox = inbox;
                        self.attach(channel, again, context);
                    }
                    return Ok(());
                }
                _ => return Err(WireError::Unexpected(frame.kind)),
            }
        }
        self.readers[index].channel.inbox = inbox;
        Ok(())
    }

    /// Goes on with the clients that had more to say than their last turn took.
    pub(super) fn hear_more(&mut self, context: &mut Context) {
        let unheard: Vec<usize> =
            self.readers.iter().filter(|reader| reader.unheard).map(|reader| reader.slot).collect();
        for slot in unheard {
            self.hear(slot, true, context);
        }
    }

    /// Sends every client what it has not had.
    pub(super) fn tell_readers(&mut self, context: &Context) {
        for reader in &mut self.readers {
            // After a failure, the reading side comes to the end of the connection, and loses no last input.
            let full = !reader.tell(&self.ring, context.now).unwrap_or(true);
            let source = Source::Session(self.key, Part::Reader(reader.slot));
            source.await_room(&context.registry, &reader.channel, &mut reader.awaits_room, full);
        }
    }
}
