//! How one of this executable's processes gives the terminals to another: to a new build, a standby, a host or a spare.
//!
//! The other gets the number of a memory file with: a count, that many descriptor numbers (the lock, then three a session), a
//! `Revive` frame, and then the link, the two ends of the lifeline and one more number. Numbers are four bytes, little-endian,
//! and 0 means none. A build without a standby reads no further than the frame.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::process::Command;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::wire::Inbox;
use ptykeep_shared::wire::control::{LIMIT, Request};
use rustix::io::{FdFlags, fcntl_setfd};

use crate::sys;

/// `F` is a borrowed descriptor for the giver, and an owned one for the taker.
pub struct Handover<F = OwnedFd> {
    pub lock: Option<F>,
    pub sessions: Vec<[F; 3]>,
    pub revive: Vec<Bytes>,
    /// The socket between the host and its standby.
    pub link: Option<F>,
    /// See [`crate::spare`].
    pub lifeline: [Option<F>; 2],
    /// For a standby, its host's pid. For a host, how many standbys in a row have died at their start.
    pub number: u32,
}

impl<F> Default for Handover<F> {
    fn default() -> Handover<F> {
        Handover { lock: None, sessions: Vec::new(), revive: Vec::new(), link: None, lifeline: [None, None], number: 0 }
    }
}

pub fn borrow(file: &Option<impl AsFd>) -> Option<BorrowedFd<'_>> {
    file.as_ref().map(AsFd::as_fd)
}

impl Handover<BorrowedFd<'_>> {
    /// Has `run` spawn or exec `command` in a role. If that returns, everything is as it was.
    pub fn give<T>(
        &self,
        mut command: Command,
        (role, id): (&str, HostId),
        run: impl FnOnce(&mut Command) -> io::Result<T>,
    ) -> io::Result<T> {
        let sessions = self.sessions.iter().flatten().copied().map(Some);
        let first: Vec<Option<BorrowedFd<'_>>> = std::iter::once(self.lock).chain(sessions).collect();
        let last: [Option<BorrowedFd<'_>>; 3] = [self.link, self.lifeline[0], self.lifeline[1]];
        let number = |file: &Option<BorrowedFd<'_>>| file.map_or(0, |file| file.as_raw_fd()).to_le_bytes();
        let mut list: Vec<u8> = (first.len() as u32).to_le_bytes().into();
        list.extend(first.iter().flat_map(number));
        Request::Revive(self.revive.clone()).encode(&mut list);
        list.extend(last.iter().flat_map(number).chain(self.number.to_le_bytes()));
        let mut file = File::from(ptykeep_shared::sys::memory_file("ptykeep-handover")?);
        file.write_all(&list)?;
        file.rewind()?;
        let set_all = |flags: FdFlags| first.iter().chain(&last).flatten().try_for_each(|it| fcntl_setfd(it, flags));
        fcntl_setfd(&file, FdFlags::empty())?;
        set_all(FdFlags::empty())?;
        let result: io::Result<T> = run(command.args([role, &id.to_string(), &file.as_raw_fd().to_string()]));
        set_all(FdFlags::CLOEXEC)?;
        result
    }
}

pub fn read(number: &str) -> Result<Handover, Box<dyn Error>> {
    let mut list: Vec<u8> = Vec::new();
    File::from(sys::inherit(number.parse()?)?).read_to_end(&mut list)?;
    let torn = "the handover is cut short";
    let (count, rest) = list.split_first_chunk().ok_or(torn)?;
    let (numbers, rest) = rest.split_at_checked(u32::from_le_bytes(*count) as usize * 4).ok_or(torn)?;
    let take = |number: &[u8; 4]| (*number != [0; 4]).then(|| sys::inherit(i32::from_le_bytes(*number))).transpose();
    let (lock, sessions) = numbers.as_chunks().0.split_first().ok_or(torn)?;
    let mut handover: Handover = Handover { lock: take(lock)?, ..Handover::default() };
    for [master, leader, ring] in sessions.as_chunks().0 {
        handover.sessions.push([take(master)?.ok_or(torn)?, take(leader)?.ok_or(torn)?, take(ring)?.ok_or(torn)?]);
    }
    let mut inbox = Inbox::default();
    inbox.push(rest);
    let Request::Revive(revive) = Request::decode(inbox.next(LIMIT)?.ok_or(torn)?)? else { return Err(torn.into()) };
    if let [link, reader, writer, number] = inbox.unread().as_chunks().0 {
        (handover.link, handover.lifeline) = (take(link)?, [take(reader)?, take(writer)?]);
        handover.number = u32::from_le_bytes(*number);
    }
    Ok(Handover { revive, ..handover })
}
