//! What the event loop waits for. All of it is edge-triggered.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

/// Numbers sessions and connections in the order of their arrival. Never used twice.
pub type Key = usize;

#[derive(Clone, Copy, Debug)]
pub enum Source {
    Listener,
    Signal,
    Control,
    Standby,
    Stop,
    Pending(Key),
    Session(Key, Part),
}

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Master,
    Leader,
    Gate,
    /// The client with this slot of the ring.
    Reader(usize),
}

impl From<Source> for Token {
    fn from(source: Source) -> Token {
        let (key, kind): (Key, usize) = match source {
            Source::Listener => (0, 0),
            Source::Signal => (0, 1),
            Source::Control => (0, 2),
            Source::Standby => (1, 2),
            Source::Stop => (1, 1),
            Source::Pending(key) => (key, 3),
            Source::Session(key, Part::Master) => (key, 4),
            Source::Session(key, Part::Leader) => (key, 5),
            Source::Session(key, Part::Gate) => (key, 6),
            Source::Session(key, Part::Reader(slot)) => (key, 7 + slot),
        };
        Token(key << 8 | kind)
    }
}

impl From<Token> for Source {
    fn from(Token(raw): Token) -> Source {
        match (raw >> 8, raw & 0xff) {
            (_, 0) => Source::Listener,
            (0, 1) => Source::Signal,
            (_, 1) => Source::Stop,
            (0, 2) => Source::Control,
            (_, 2) => Source::Standby,
            (key, 3) => Source::Pending(key),
            (key, 4) => Source::Session(key, Part::Master),
            (key, 5) => Source::Session(key, Part::Leader),
            (key, 6) => Source::Session(key, Part::Gate),
            (key, kind) => Source::Session(key, Part::Reader(kind - 7)),
        }
    }
}

impl Source {
    pub fn watch(self, registry: &Registry, file: impl AsFd) -> io::Result<()> {
        registry.register(&mut SourceFd(&file.as_fd().as_raw_fd()), self.into(), Interest::READABLE)
    }

    /// Room to write is awaited only while there is none: otherwise each read by the peer would wake the host.
    pub fn await_room(self, registry: &Registry, file: impl AsFd, awaiting: &mut bool, wanted: bool) {
        if std::mem::replace(awaiting, wanted) != wanted {
            let interest = if wanted { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            let _ = registry.reregister(&mut SourceFd(&file.as_fd().as_raw_fd()), self.into(), interest);
        }
    }
}

/// Must come before closing a descriptor: while a duplicate lives on, in control or a new child, it is still reported.
pub fn unwatch(registry: &Registry, file: impl AsFd) {
    let _ = registry.deregister(&mut SourceFd(&file.as_fd().as_raw_fd()));
}
