//! Drives an [`Exchange`] over a socket.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use ptykeep_shared::api::Error;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::socket;
use rustix::event::{PollFd, PollFlags, Timespec};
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
        Ok(Connection { socket: socket::connect(&dir.control_socket())?, exchange: Exchange::default() })
    }

    /// Sends what the socket takes of a request, without waiting.
    pub fn post(&mut self, request: &Request) {
        self.exchange.send(request);
        self.flush();
    }

    fn flush(&mut self) {
        match self.socket.write(&self.exchange.outbox) {
            Ok(count) => drop(self.exchange.outbox.drain(..count)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Control may have said why it hung up, which is still to be read.
            Err(_) => self.exchange.outbox.clear(),
        }
    }

    pub fn call<R: DeserializeOwned>(&mut self, request: &Request, deadline: Option<Instant>) -> Outcome<R> {
        self.post(request);
        let mut buffer = [0; 64 << 10];
        loop {
            if !wait_for(&self.socket, !self.exchange.outbox.is_empty(), deadline) {
                return Outcome::TimedOut;
            }
            if !self.exchange.outbox.is_empty() {
                self.flush();
            }
            match self.socket.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                Ok(0) | Err(_) => return Outcome::Lost,
                Ok(count) => self.exchange.handle_input(&buffer[..count]),
            }
            if let Some(reply) = self.exchange.poll_reply() {
                return Outcome::Answered(reply);
            }
        }
    }
}
