//! A third holder of the terminals, in control's place while that is stopped or being replaced.
//!
//! No session comes or goes without control, so a spare needs no news. It waits on the **lifeline**, a pipe that the host and
//! the standby keep open. A byte in the pipe means that no spare is wanted, and the pipe's end that both have died.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;

use ptykeep_shared::ids::HostId;
use rustix::event::{PollFd, PollFlags};

use crate::handover::Handover;
use crate::{log, sys};

/// The ends for reading and for writing.
pub fn new_lifeline() -> io::Result<[Option<OwnedFd>; 2]> {
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    rustix::io::write(&writer, &[0])?;
    Ok([Some(reader.into()), Some(writer.into())])
}

/// Starts one, unless there is one. It has the terminals when this returns.
pub fn start(id: HostId, mut handover: Handover<BorrowedFd<'_>>) {
    let [Some(reader), Some(writer)] = handover.lifeline else { return };
    if handover.sessions.is_empty() || rustix::io::read(reader, &mut [0; 64]).is_err() {
        return;
    }
    (handover.lock, handover.link, handover.lifeline) = (None, None, [Some(reader), None]);
    let spawn = |command: &mut std::process::Command| ptykeep_shared::sys::spawn_orphan(command.process_group(0));
    if let Err(error) = handover.give(sys::own_command(), ("spare", id), spawn) {
        log::warn(&format!("cannot start a spare: {error}"));
        let _ = rustix::io::write(writer, &[0]);
    }
}

pub fn dismiss(lifeline: &[Option<OwnedFd>; 2]) {
    if let [Some(reader), Some(writer)] = lifeline
        && rustix::io::ioctl_fionread(reader) == Ok(0)
    {
        let _ = rustix::io::write(writer, &[0]);
    }
}

/// For the spare itself. Gives whether it has to take over.
pub fn wait(handover: &mut Handover) -> io::Result<bool> {
    sys::set_name(c"ptykeep-spare");
    let reader: OwnedFd = handover.lifeline[0].take().ok_or(io::ErrorKind::InvalidInput)?;
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut [PollFd::new(&reader.as_fd(), PollFlags::IN)], None))?;
    Ok(rustix::io::ioctl_fionread(&reader)? == 0)
}
