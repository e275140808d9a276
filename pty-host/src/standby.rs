//! The host's parent. It holds a duplicate of each terminal, and starts the host again when that dies.
//!
//! A dead host's programs become its children, so it records their statuses. It has the host's listening socket too: to
//! control and to clients, a crash looks like an upgrade in place.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::lock::Lock;
use ptykeep_shared::ring::Ring;
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, awake_ms, executable_of, ticks};
use ptykeep_shared::wire::control::{LIMIT, Notice, Request};
use ptykeep_shared::wire::{Channel, Descriptors, Received};
use ptykeep_shared::{planted, socket, step};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};

use crate::handover::{Handover, borrow};
use crate::{log, spare, sys};

/// After so many hosts or standbys in a row that have died at their start, no more is started.
pub const MOST_FAILURES: u32 = 5;
/// One that dies this soon after it was ready has died at its start.
pub const START_MS: u64 = 250;
/// Names no session: what comes with it is the host's new listening socket. Without that the socket would refuse after the host's
/// death, which release 0.1.0 takes for proof that nobody holds its terminals.
pub const LISTENER: Incarnation = Incarnation(0);
/// A host that has been started again, and is not ready by then, hangs.
const READY_TIMEOUT: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

pub struct Standby {
    dir: Dir,
    id: HostId,
    lock: Option<Lock>,
    /// Each with its leader.
    sessions: HashMap<Incarnation, (ProcessId, Descriptors)>,
    revive: Vec<Bytes>,
    lifeline: [Option<OwnedFd>; 2],
    link: Option<Channel>,
    /// There is none once it has given up.
    host: Option<u32>,
    ready_at: Option<u64>,
    failures: u32,
    /// It is to become the host's executable, which has this path.
    upgrade: Option<Bytes>,
}

fn open_ring([.., ring]: &Descriptors) -> io::Result<Ring> {
    Ring::open(ring.try_clone()?)
}

/// Gives the new host's pid, and the link to it.
fn start_host(id: HostId, handover: Handover<BorrowedFd<'_>>) -> io::Result<(u32, OwnedFd)> {
    let (ours, its) = UnixStream::pair()?;
    ours.set_nonblocking(true).and(its.set_nonblocking(true))?;
    let handover = Handover { lock: None, link: Some(its.as_fd()), ..handover };
    Ok((handover.give(sys::own_command(), ("serve", id), Command::spawn)?.id(), ours.into()))
}

/// Standard input is the host's listening socket, unless the last host has been given up, or has died just as it made that again.
pub fn listen_if_refused(dir: &Dir, id: HostId) -> io::Result<()> {
    let path: PathBuf = dir.host_socket(id);
    if socket::connect(&path).is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
        && let Ok(listener) = socket::listen(&path)
    {
        rustix::stdio::dup2_stdin(listener)?;
    }
    Ok(())
}

/// Starts a host as this process's child, and becomes its standby. It returns only if it has started none.
pub fn begin(dir: &Dir, id: HostId, handover: &mut Handover) -> io::Result<()> {
    sys::become_subreaper()?;
    let lock: Option<Lock> = Lock::take_over(&dir.standby_lock(id))?;
    if handover.lifeline[1].is_none() {
        handover.lifeline = spare::new_lifeline()?;
    }
    // Control can then end both with one signal.
    let _ = rustix::process::setpgid(None, None);
    handover.lock = None;
    let given = || Handover {
        lock: borrow(&lock),
        sessions: handover.sessions.iter().map(|session| session.each_ref().map(AsFd::as_fd)).collect(),
        revive: handover.revive.clone(),
        link: None,
        lifeline: handover.lifeline.each_ref().map(borrow),
        number: handover.number,
    };
    let (host, link) = start_host(id, given())?;
    let own = Handover { link: Some(link.as_fd()), number: host, ..given() };
    let Err(error) = own.give(sys::own_command(), ("standby", id), sys::exec);
    log::error(&format!("cannot become the standby: {error}"));
    std::process::exit(1)
}

impl Standby {
    pub fn new(dir: Dir, id: HostId, handover: Handover) -> io::Result<Standby> {
        sys::set_name(c"ptykeep-standby");
        step!("standby-starting");
        let Handover { lock, sessions, revive, link, lifeline, number } = handover;
        let mut standby = Standby {
            dir,
            id,
            lock: lock.map(Lock::from),
            sessions: HashMap::new(),
            revive,
            lifeline,
            link: link.map(|link| Channel::new(link.into())),
            host: Some(number),
            ready_at: Some(awake_ms()),
            failures: 0,
            upgrade: None,
        };
        sessions.into_iter().try_for_each(|descriptors| standby.hold(descriptors))?;
        Ok(standby)
    }

    fn hold(&mut self, descriptors: Descriptors) -> io::Result<()> {
        let ring: Ring = open_ring(&descriptors)?;
        if !planted!("standby-keeps-none") {
            self.sessions.insert(ring.incarnation(), (ring.leader(), descriptors));
        }
        Ok(())
    }

    fn handover(&self) -> Handover<BorrowedFd<'_>> {
        Handover {
            lock: borrow(&self.lock),
            sessions: self.sessions.values().map(|(_, session)| session.each_ref().map(AsFd::as_fd)).collect(),
            revive: self.revive.clone(),
            link: borrow(&self.link),
            lifeline: self.lifeline.each_ref().map(borrow),
            number: self.host.unwrap_or(0),
        }
    }

    /// Until the host has ended on purpose, or has died with no session.
    pub fn run(mut self) -> io::Result<()> {
        let signals: OwnedFd = sys::watch_signals(&[libc::SIGCHLD, libc::SIGUSR1])?;
        loop {
            if sys::take_signals(&signals).iter().any(|&(signal, _)| signal == libc::SIGUSR1) {
                self.handle_nudge();
            }
            self.hear()?;
            while let Some((pid, status)) = sys::ended_child() {
                // It may be a leader that the host has only just named, or the host after its last words.
                self.hear()?;
                self.record_status(pid, status);
                sys::reap(pid);
                if self.host == Some(pid) && (status == Status::Code(0) || self.sessions.is_empty()) {
                    spare::dismiss(&self.lifeline);
                    let _ = fs::remove_file(self.dir.standby_lock(self.id));
                    return Ok(());
                } else if self.host == Some(pid) {
                    log::warn(&format!("the host has died ({status:?}) host={}", self.id));
                    self.restart_host();
                }
            }
            self.upgrade_if_asked();
            let mut files: Vec<PollFd<'_>> = std::iter::once(signals.as_fd())
                .chain(borrow(&self.link))
                .map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN))
                .collect();
            let starting: Option<Pid> =
                if self.ready_at.is_none() { self.host.and_then(|pid| Pid::from_raw(pid as i32)) } else { None };
            if rustix::event::poll(&mut files, starting.map(|_| &READY_TIMEOUT)) == Ok(0)
                && let Some(host) = starting
            {
                let _ = rustix::process::kill_process(host, Signal::KILL);
            }
        }
    }

    fn hear(&mut self) -> io::Result<()> {
        while let Some(link) = &mut self.link {
            let frame = link.inbox.next(LIMIT).and_then(|frame| frame.map(Request::decode).transpose());
            match frame.map_err(io::Error::other)? {
                Some(Request::Adopt(LISTENER)) => {
                    let [listener, ..] = link.take_descriptors().ok_or(io::Error::other("it is out of descriptors"))?;
                    rustix::stdio::dup2_stdin(listener)?;
                }
                Some(Request::Adopt(_)) => {
                    // Without a terminal it would only seem to protect it. The host starts another standby.
                    let descriptors = link.take_descriptors().ok_or(io::Error::other("it is out of descriptors"))?;
                    self.hold(descriptors)?;
                }
                Some(Request::Release(incarnation)) => drop(self.sessions.remove(&incarnation)),
                Some(Request::Revive(command)) => self.revive = command,
                Some(Request::Sync(_)) => self.ready_at = Some(awake_ms()),
                Some(Request::Upgrade(path)) => self.upgrade = Some(path),
                Some(_) => {}
                None => match link.receive_with_descriptors() {
                    Received::More | Received::All => {}
                    Received::Nothing => break,
                    Received::End => self.link = None,
                },
            }
        }
        Ok(())
    }

    /// Puts a leader's status into its ring before it is reaped, and tells the host.
    fn record_status(&mut self, pid: u32, status: Status) {
        let process: Option<ProcessId> = ProcessInfo::of(pid).map(|info| info.id);
        let Some((_, session)) = self.sessions.values().find(|(leader, _)| Some(*leader) == process) else { return };
        let Ok(ring) = open_ring(session) else { return };
        if ring.status().is_none() {
            ring.set_status(status, ticks());
        }
        if let Some(link) = &mut self.link {
            Notice::Changed(ring.incarnation()).encode(&mut link.outbox);
            let _ = link.flush();
        }
    }

    fn restart_host(&mut self) {
        let has_served: bool = self.ready_at.take().is_some_and(|at| awake_ms() > at + START_MS);
        (self.host, self.link, self.failures) = (None, None, if has_served { 1 } else { self.failures + 1 });
        let start = || -> io::Result<(u32, OwnedFd)> {
            if self.failures > MOST_FAILURES {
                return Err(io::Error::other("it dies at each start"));
            }
            listen_if_refused(&self.dir, self.id)?;
            start_host(self.id, Handover { number: 0, ..self.handover() })
        };
        match start() {
            Ok((host, link)) => (self.host, self.link) = (Some(host), Some(Channel::new(link.into()))),
            Err(error) => {
                log::error(&format!("no host is started, and the standby keeps its terminals: {error}"));
                // That the socket refuses shows control that it is its turn. A spare has it too, so closing it is not enough.
                let _ = rustix::net::shutdown(io::stdin(), rustix::net::Shutdown::Both);
                while rustix::net::accept(io::stdin()).is_ok() {}
            }
        }
    }

    /// SIGUSR1 says that the lock has been deleted, or that a host is worth another try.
    fn handle_nudge(&mut self) {
        let path: PathBuf = self.dir.standby_lock(self.id);
        if !self.lock.as_ref().is_some_and(|lock| lock.is_at(&path)) {
            self.lock = Lock::try_take(&path).ok().flatten();
        }
        match self.host.and_then(|pid| Pid::from_raw(pid as i32)) {
            // Control may not know this host's process yet.
            Some(host) => drop(rustix::process::kill_process(host, Signal::USR1)),
            None => {
                self.failures = 0;
                self.restart_host();
            }
        }
    }

    /// Nothing that has been read may be left behind, so this waits until no frame is half there.
    fn upgrade_if_asked(&mut self) {
        let is_between_frames: bool = self.link.as_ref().is_some_and(|link| link.inbox.unread().is_empty());
        let (Some(name), Some(host)) = (self.upgrade.take_if(|_| is_between_frames), self.host) else { return };
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        if let Some(its) = executable_of(host)
            && identity(&its) != identity(sys::OWN_EXECUTABLE.as_ref())
        {
            let mut command: Command = Command::new(its);
            command.arg0(name.as_os_str());
            let Err(error) = self.handover().give(command, ("standby", self.id), sys::exec);
            log::warn(&format!("the standby keeps its build: {error}"));
        }
    }
}
