//! Starts a program as a real terminal would.
//!
//! The new process waits at a gate until control has the session's descriptors. If the host dies first, the process
//! ends without having run the program, and the ring says so; thus a retry cannot run a program twice.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use ptykeep_shared::ring::{Launch, Ring};
use ptykeep_shared::size::Size;
use ptykeep_shared::wire::control::Spawn;
use rustix::fs::Mode;
use rustix::termios::{self, InputModes, OptionalActions, SpecialCodeIndex, Winsize};

use crate::sys;

pub struct Spawned {
    pub master: OwnedFd,
    pub leader: sys::Leader,
    pub ring: Ring,
    /// A byte lets the process go. It closes its end when it runs the program or fails to.
    pub gate: UnixStream,
}

pub fn set_size(master: impl AsFd, size: Size) {
    let _ =
        termios::tcsetwinsize(master, Winsize { ws_col: size.cols(), ws_row: size.rows(), ws_xpixel: 0, ws_ypixel: 0 });
}

pub fn spawn(request: &Spawn, erase: Option<u8>) -> Result<Spawned, String> {
    let (master, slave) = ptykeep_shared::sys::open_pty().map_err(|error| match sys::NO_MORE_TERMINALS {
        (errno, limit) if error.raw_os_error() == Some(errno) => {
            format!("the system has no more terminals: raise {limit}")
        }
        _ => format!("cannot open a terminal: {error}"),
    })?;
    let start = || -> io::Result<Spawned> {
        rustix::io::ioctl_fionbio(&master, true)?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.input_modes |= InputModes::IUTF8;
        if let Some(erase) = erase {
            settings.special_codes[SpecialCodeIndex::VERASE] = erase;
        }
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
        set_size(&master, request.size);
        let ring = Ring::create(request.incarnation, request.ring_size as usize, request.size, request.driver)?;
        ring.set_note(&request.note.0);
        let (gate, far_end) = UnixStream::pair()?;
        gate.set_nonblocking(true)?;
        let (process, leader) =
            sys::fork(slave, far_end, &gate, |slave, gate| drop(become_program(request, &ring, slave, gate)))?;
        ring.set_leader(process);
        Ok(Spawned { master, leader, ring, gate })
    };
    start().map_err(|error| format!("cannot start a process: {error}"))
}

/// Runs in the new process, and returns only on failure.
fn become_program(request: &Spawn, ring: &Ring, slave: BorrowedFd<'_>, mut gate: &UnixStream) -> io::Result<()> {
    let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EINVAL);
    let take_terminal = || -> io::Result<()> {
        ptykeep_shared::sys::reset_signals();
        rustix::process::setsid()?;
        rustix::process::ioctl_tiocsctty(slave)?;
        rustix::stdio::dup2_stdin(slave)?;
        rustix::stdio::dup2_stdout(slave)?;
        Ok(rustix::stdio::dup2_stderr(slave)?)
    };
    if let Err(error) = take_terminal() {
        ring.set_launch(Launch::BadCommand(errno(error)));
        return Ok(());
    }
    gate.read_exact(&mut [0])?;
    if let Err(error) = std::env::set_current_dir(request.cwd.as_os_str()) {
        ring.set_launch(Launch::BadDirectory(errno(error)));
        return Ok(());
    }
    let mut command = Command::new(request.program.as_os_str());
    if let Some((name, arguments)) = request.argv.split_first() {
        command.arg0(name.as_os_str()).args(arguments.iter().map(|argument| argument.as_os_str()));
    }
    command.env_clear().envs(request.env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())));
    rustix::process::umask(Mode::from_bits_truncate(request.umask as _));
    for &(resource, soft) in &request.limits {
        sys::set_soft_limit(resource, soft);
    }
    ring.set_launch(Launch::Executing);
    ring.set_launch(Launch::BadCommand(errno(command.exec())));
    Ok(())
}
