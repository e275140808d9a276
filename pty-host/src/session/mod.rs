//! One terminal. All that must outlive this process is in its descriptors; the rest can be made again.

mod clients;
mod context;
mod input;
mod output;
mod pump;
mod reader;

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

pub use context::Context;
use input::{Input, Pty};
use mio::event::Event;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Ring;
use ptykeep_shared::size::Size;
use ptykeep_shared::status::Status;
use ptykeep_shared::wire::Descriptors;
use ptykeep_shared::wire::control::{self, Notice};
use ptykeep_shared::{planted, step};
use pump::Pump;
use reader::{Away, Reader};

use crate::source::{Key, Part, Source, unwatch};
use crate::spawn::{Spawned, set_size};
use crate::sys::Leader;

pub struct Session {
    key: Key,
    master: OwnedFd,
    leader: Leader,
    ring: Ring,
    /// Only until the first process has become the program.
    gate: Option<UnixStream>,
    pump: Pump,
    input: Input,
    readers: Vec<Reader>,
    away: Vec<Away>,
    /// The ring has changed since control's watch was last looked at.
    changed: bool,
}

impl Session {
    fn new(key: Key, master: OwnedFd, leader: Leader, ring: Ring, context: &Context) -> io::Result<Session> {
        Source::Session(key, Part::Master).watch(&context.registry, &master)?;
        Source::Session(key, Part::Leader).watch(&context.registry, leader.events())?;
        ring.keep_from_children();
        let (pump, input, readers, away) = Default::default();
        Ok(Session { key, master, leader, ring, gate: None, pump, input, readers, away, changed: true })
    }

    pub fn start(key: Key, spawned: Spawned, context: &Context) -> io::Result<Session> {
        let mut session = Session::new(key, spawned.master, spawned.leader, spawned.ring, context)?;
        Source::Session(key, Part::Gate).watch(&context.registry, &spawned.gate)?;
        session.gate = Some(spawned.gate);
        session.await_clients(context.now);
        Ok(session)
    }

    /// Takes over from a host that died or from the last build, wherever it stopped.
    pub fn adopt(key: Key, [master, leader, ring]: Descriptors, context: &mut Context) -> io::Result<Session> {
        let ring = Ring::open(ring)?;
        let mut session = Session::new(key, master, Leader::adopt(leader, ring.leader())?, ring, context)?;
        session.ring.recover(context.now);
        step!("host-adopt-recovered");
        session.ring.slots().iter().for_each(|slot| slot.settle());
        if planted!("repeat-input") {
            session.ring.slots().iter().for_each(|slot| slot.end_write(slot.taken().saturating_sub(1)));
        }
        set_size(&session.master, session.ring.state().size);
        session.await_clients(context.now);
        session.check_leader(context);
        Ok(session)
    }

    pub fn incarnation(&self) -> Incarnation {
        self.ring.incarnation()
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [self.master.as_fd(), self.leader.descriptor(), self.ring.as_fd()]
    }

    pub fn has_ended(&self) -> bool {
        self.ring.state().exit.is_some()
    }

    pub fn open_gate(&self) {
        if let Some(mut gate) = self.gate.as_ref() {
            let _ = gate.write(&[1]);
        }
    }

    /// Takes note of an event. [`Session::work`] must follow.
    pub fn handle(&mut self, part: Part, event: &Event, context: &mut Context) {
        match part {
            Part::Master => {
                self.pump.readable |= event.is_readable();
                self.input.full &= !event.is_writable();
            }
            Part::Leader => self.check_leader(context),
            Part::Gate => {
                let waiting = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
                if let Some(gate) = self.gate.take_if(|gate| !gate.read(&mut [0]).is_err_and(waiting)) {
                    unwatch(&context.registry, gate);
                    context.notices.push_back(Notice::Launched(self.incarnation()));
                }
            }
            Part::Reader(slot) => self.hear(slot, event.is_read_closed(), context),
        }
    }

    /// Does one turn's work, and says whether there is more to do at once.
    pub fn work(&mut self, context: &mut Context) -> bool {
        self.expire_away(context.now);
        self.hear_more(context);
        self.input.drain(Pty { master: &self.master, ring: &self.ring }, self.key, context);
        self.read_output(context);
        self.tell_readers(context);
        if std::mem::take(&mut self.changed) && self.ring.take_watch() {
            context.notices.push_back(Notice::Changed(self.incarnation()));
        }
        (self.may_read(context.now) && !self.pump.gives_way) || self.readers.iter().any(|reader| reader.unheard)
    }

    /// When [`Session::work`] is next needed, if no event comes.
    pub fn deadline(&self, now: u64) -> Option<u64> {
        self.away.iter().map(|away| away.until).chain(self.blocked_until(now)).min()
    }

    /// The exit is the leader's. An error from the master proves nothing, and a child may hold the terminal for ever.
    pub fn check_leader(&mut self, context: &mut Context) {
        if self.ring.status().is_none() {
            let Some(status) = self.leader.status() else { return };
            // The standby writes the status before it reaps, so the ring has it by now if the system has forgotten it.
            let parent: Option<u32> = ptykeep_shared::sys::parent_of(self.ring.leader().pid);
            if self.ring.status().is_none() {
                if status == Status::Unknown && context.standby.is_some_and(|it| parent == Some(it.as_raw_pid() as u32))
                {
                    return;
                }
                self.ring.set_status(status, ptykeep_shared::sys::ticks());
            }
            step!("host-exit-recorded");
        }
        self.leader.reap();
        if !self.has_ended() {
            self.pump.begin_last_drain();
        }
    }

    pub fn resize(&mut self, size: Size) {
        self.set_state(size, self.ring.state().driver);
    }

    /// Passes on the answer to the query that ends at `sequence`, unless that query has had one.
    pub fn reply(&mut self, sequence: Offset, bytes: &[u8]) {
        self.input.reply(Pty { master: &self.master, ring: &self.ring }, sequence, bytes);
    }

    pub fn write_for_control(&mut self, write: &control::Write) {
        self.input.write_for_control(Pty { master: &self.master, ring: &self.ring }, write);
    }

    pub fn forget_control(&mut self) {
        self.input.forget_control();
    }

    pub fn signal(&self, signal: u8) {
        let _ = self.leader.signal(signal.into());
    }

    /// Readers that have not had everything get the rest from control's journal.
    pub fn close(mut self, context: &Context) {
        self.tell_readers(context);
        let readers = self.readers.iter().map(|reader| reader.channel.as_fd());
        for file in
            readers.chain([self.master.as_fd(), self.leader.events()]).chain(self.gate.as_ref().map(AsFd::as_fd))
        {
            unwatch(&context.registry, file);
        }
    }
}
