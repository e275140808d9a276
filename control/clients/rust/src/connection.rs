//! Drives an [`Exchange`] over a socket.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use ptykeep_api::Error;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::socket;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use serde::de::DeserializeOwned;

use crate::rpc::{Exchange, Request};

#[derive(Debug)]
pub struct Connection {
    socket: UnixStream,
    exchange: Exchange,
}

pub enum Outcome<R> {
    Answered(Result<R, Error>),
    /// Control hung up first.
    Lost,
    /// The link to another machine is down, and the request has gone nowhere.
    Unreached(Error),
    TimedOut,
}

/// Waits until the file can be read, or written if that is wanted. Gives `false` once the deadline has passed.
pub fn wait_for(file: impl AsFd, writable: bool, deadline: Option<Instant>) -> bool {
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    let events = if writable { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
    rustix::event::poll(&mut [PollFd::new(&file, events)], timeout.as_ref()) != Ok(0)
}

impl Connection {
    pub fn open(dir: &Dir) -> io::Result<Connection> {
        Ok(Connection::new(socket::connect(&dir.control_socket())?, Vec::new()))
    }

    /// `preface` is sent before all else.
    pub fn new(socket: UnixStream, preface: Vec<u8>) -> Connection {
        let mut exchange = Exchange::default();
        exchange.outbox.splice(..0, preface);
        Connection { socket, exchange }
    }

    /// Sends what the socket takes of a request, without waiting.
    pub fn post(&mut self, request: &Request) {
        self.exchange.send(request);
        self.flush();
    }

    fn flush(&mut self) {
        // Without a signal, which would end an embedder that has not ignored SIGPIPE.
        match rustix::net::send(&self.socket, &self.exchange.outbox, ptykeep_shared::sys::SEND) {
            Ok(count) => drop(self.exchange.outbox.drain(..count)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            // Control may have said why it hung up, which is still to be read.
            Err(_) => self.exchange.outbox.clear(),
        }
    }

    /// For one that is idle: whether it still stands. A request that is sent on one that does not is in doubt for nothing.
    pub fn stands(&self) -> bool {
        !wait_for(&self.socket, false, Some(Instant::now()))
    }

    /// The socket, and whether to wait for room in it too.
    pub fn interest(&self) -> (BorrowedFd<'_>, bool) {
        (self.socket.as_fd(), !self.exchange.outbox.is_empty())
    }

    /// Writes and reads once, without waiting. Gives the outcome of the last request, once it has one.
    pub fn step<R: DeserializeOwned>(&mut self) -> Option<Outcome<R>> {
        if !self.exchange.outbox.is_empty() {
            self.flush();
        }
        let mut buffer = [MaybeUninit::uninit(); 64 << 10];
        match rustix::io::read(&self.socket, &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            Ok(([], _)) | Err(_) => return Some(Outcome::Lost),
            Ok((bytes, _)) => self.exchange.handle_input(bytes),
        }
        self.exchange.poll_reply().map(|reply| match reply {
            Err(error) if self.exchange.is_unreached => Outcome::Unreached(error),
            reply => Outcome::Answered(reply),
        })
    }

    pub fn call<R: DeserializeOwned>(&mut self, request: &Request, deadline: Option<Instant>) -> Outcome<R> {
        self.post(request);
        loop {
            let (socket, writable) = self.interest();
            if !wait_for(socket, writable, deadline) {
                return Outcome::TimedOut;
            }
            if let Some(outcome) = self.step() {
                return outcome;
            }
        }
    }
}
