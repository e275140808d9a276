//! The host's end of the link to its [standby](crate::standby). The frames are control's requests and notices.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use mio::Registry;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::sys::awake_ms;
use ptykeep_shared::wire::control::{LIMIT, Notice, Request};
use ptykeep_shared::wire::{Channel, Received};
use rustix::process::{Pid, Signal, getppid};

use crate::source::Source;
use crate::standby::START_MS;

/// A standby that reads nothing for so long holds nothing up.
const STALL_MS: u64 = 200;

pub struct StandbyLink {
    pub channel: Channel,
    pid: Option<Pid>,
    queue: VecDeque<Request>,
    awaits_room: bool,
    /// While its socket is full: when it will count as stopped, unless it reads something.
    pub full_until: Option<u64>,
    since: u64,
    /// How many standbys in a row have died at their start.
    failures: u32,
}

impl StandbyLink {
    pub fn new(link: OwnedFd, failures: u32, registry: &Registry) -> io::Result<StandbyLink> {
        Source::Standby.watch(registry, &link)?;
        let (channel, queue) = (Channel::new(link.into()), VecDeque::from([Request::Sync(0)]));
        Ok(StandbyLink {
            channel,
            pid: getppid(),
            queue,
            awaits_room: false,
            full_until: None,
            since: awake_ms(),
            failures,
        })
    }

    pub fn tell(&mut self, request: Request) {
        self.queue.push_back(request);
    }

    /// Sends as much as the socket takes, and says whether that was all.
    pub fn flush<'a>(
        &mut self,
        registry: &Registry,
        find: impl Fn(Incarnation) -> Option<[BorrowedFd<'a>; 3]>,
    ) -> bool {
        while let Some(request) = self.queue.front() {
            let mut frame: Vec<u8> = Vec::new();
            request.encode(&mut frame);
            let Request::Adopt(incarnation) = request else {
                self.channel.outbox.append(&mut frame);
                self.queue.pop_front();
                continue;
            };
            if find(*incarnation).is_some_and(|it| !self.channel.send_with_descriptors(&frame, it).unwrap_or(false)) {
                break;
            }
            self.queue.pop_front();
            self.full_until = None;
        }
        let is_full: bool = !self.channel.flush().unwrap_or(true) || !self.queue.is_empty();
        Source::Standby.await_room(registry, self.channel.as_fd(), &mut self.awaits_room, is_full);
        self.full_until = is_full.then(|| self.full_until.unwrap_or(awake_ms() + STALL_MS));
        !is_full
    }

    /// Gives the sessions whose statuses it has recorded. If it has died, the error is the new count of failures.
    pub fn hear(&mut self) -> Result<Vec<Incarnation>, u32> {
        let mut ended: Vec<Incarnation> = Vec::new();
        loop {
            match self.channel.inbox.next(LIMIT).and_then(|frame| frame.map(Notice::decode).transpose()) {
                Ok(Some(Notice::Changed(incarnation))) => ended.push(incarnation),
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => match self.channel.receive(4096) {
                    Received::More | Received::All => {}
                    Received::Nothing => return Ok(ended),
                    Received::End => {
                        return Err(if awake_ms() > self.since + START_MS { 1 } else { self.failures + 1 });
                    }
                },
            }
        }
    }

    /// While it is this process's parent, and has its end of the link open, the pid is its own.
    pub fn kill(&mut self) {
        if let Some(pid) = getppid()
            && self.pid == Some(pid)
            && self.hear().is_ok()
        {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
    }
}
