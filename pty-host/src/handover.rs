//! An upgrade in place: the host becomes another executable, with the same pid, children, lock and listener.
//!
//! The new build gets the number of a memory file with: a count, that many descriptor numbers (the lock, then three a
//! session), and a `Revive` frame. Numbers are four bytes, little-endian. It adopts the sessions as after a crash.

use std::convert::Infallible;
use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::lock::Lock;
use ptykeep_shared::wire::control::{LIMIT, Request};
use ptykeep_shared::wire::{Descriptors, Inbox};
use rustix::io::{FdFlags, fcntl_setfd};

use crate::sys;

pub struct Handover {
    pub lock: Lock,
    pub sessions: Vec<Descriptors>,
    pub revive: Vec<Bytes>,
}

/// Returns only on failure, with everything as it was.
pub fn exec(path: &Bytes, id: HostId, kept: &[BorrowedFd<'_>], revive: &[Bytes]) -> io::Result<Infallible> {
    let mut list: Vec<u8> = (kept.len() as u32).to_le_bytes().into();
    list.extend(kept.iter().flat_map(|file| file.as_raw_fd().to_le_bytes()));
    Request::Revive(revive.to_vec()).encode(&mut list);
    let mut file = File::from(ptykeep_shared::sys::memory_file("ptykeep-handover")?);
    file.write_all(&list)?;
    file.rewind()?;
    let set_all = |flags: FdFlags| kept.iter().chain([&file.as_fd()]).try_for_each(|file| fcntl_setfd(file, flags));
    set_all(FdFlags::empty())?;
    ptykeep_shared::step!("host-upgrade-before-exec");
    let error = Command::new(path.as_os_str()).args(["serve", &id.to_string(), &file.as_raw_fd().to_string()]).exec();
    set_all(FdFlags::CLOEXEC)?;
    Err(error)
}

pub fn read(number: &str) -> Result<Handover, Box<dyn Error>> {
    ptykeep_shared::step!("host-upgrade-after-exec");
    let mut list: Vec<u8> = Vec::new();
    File::from(sys::inherit(number.parse()?)?).read_to_end(&mut list)?;
    let torn = "the handover is cut short";
    let (count, rest) = list.split_first_chunk().ok_or(torn)?;
    let (numbers, frame) = rest.split_at_checked(u32::from_le_bytes(*count) as usize * 4).ok_or(torn)?;
    let mut files = numbers.as_chunks().0.iter().map(|number| sys::inherit(i32::from_le_bytes(*number)));
    let lock: OwnedFd = files.next().ok_or(torn)??;
    let mut sessions: Vec<Descriptors> = Vec::new();
    while let (Some(master), Some(leader), Some(ring)) = (files.next(), files.next(), files.next()) {
        sessions.push([master?, leader?, ring?]);
    }
    let mut inbox = Inbox::default();
    inbox.push(frame);
    let Request::Revive(revive) = Request::decode(inbox.next(LIMIT)?.ok_or(torn)?)? else { return Err(torn.into()) };
    Ok(Handover { lock: lock.into(), sessions, revive })
}
