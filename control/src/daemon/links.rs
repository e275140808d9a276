//! The sockets to the hosts, and the processes of those that this control has started.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::task::{Context, Poll};

use ptykeep_engine::hosts::deaths::SignsOfLife;
use ptykeep_engine::state::hosts::Silence;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::lock::Holder;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use ptykeep_shared::wire::control::{LIMIT, Notice, Request};
use ptykeep_shared::wire::handshake::{Hello, Role, Welcome};
use ptykeep_shared::wire::{Channel, Descriptors, Received};
use ptykeep_shared::{lock, socket, step};
use tokio::io::unix::AsyncFd;

use crate::sys;
use crate::terminals::table::Terminals;

const LONGEST_PAUSE_MS: u64 = 500;

struct HostSocket {
    channel: Channel,
    readiness: AsyncFd<OwnedFd>,
    is_welcomed: bool,
    outgoing: VecDeque<Request>,
    is_readable: bool,
    is_full: bool,
}

#[derive(Default)]
struct HostLink {
    socket: Option<HostSocket>,
    /// Before the next attempt to connect.
    pause_ms: u64,
    child: Option<Child>,
}

/// What a host has sent.
pub enum Heard {
    Welcome(Welcome),
    Notice(Notice, Option<Descriptors>),
}

pub struct Links {
    dir: Dir,
    /// One for each host that is not proven dead.
    all: BTreeMap<HostId, HostLink>,
    /// Until its terminals have an heir, a dead host's lock tells others that control must not be killed.
    dead_locks: Vec<PathBuf>,
}

impl Links {
    pub fn new(dir: Dir) -> Links {
        Links { dir, all: BTreeMap::new(), dead_locks: Vec::new() }
    }

    pub fn hosts(&self) -> Vec<HostId> {
        self.all.keys().copied().collect()
    }

    pub fn has(&self, host: HostId) -> bool {
        self.all.contains_key(&host)
    }

    pub fn add(&mut self, host: HostId, child: Option<Child>) {
        self.all.insert(host, HostLink { child, ..HostLink::default() });
    }

    /// For a host that is proven dead. Gives how it ended, if it was this control's child.
    pub fn remove(&mut self, host: HostId) -> Option<ExitStatus> {
        let _ = std::fs::remove_file(self.dir.host_socket(host));
        let _ = std::fs::remove_file(self.dir.standby_lock(host));
        self.dead_locks.push(self.dir.host_lock(host));
        self.all.remove(&host)?.child?.try_wait().ok()?
    }

    pub fn remove_dead_locks(&mut self) {
        for lock in self.dead_locks.drain(..) {
            let _ = std::fs::remove_file(lock);
        }
    }

    fn socket(&mut self, host: HostId) -> Option<&mut HostSocket> {
        self.all.get_mut(&host)?.socket.as_mut()
    }

    fn running_child(&mut self, host: HostId) -> Option<&Child> {
        let child: &mut Child = self.all.get_mut(&host)?.child.as_mut()?;
        matches!(child.try_wait(), Ok(None)).then_some(child)
    }

    pub fn kill_child(&mut self, host: HostId) {
        if let Some(child) = self.running_child(host) {
            let _ = rustix::process::kill_process_group(
                rustix::process::Pid::from_child(child),
                rustix::process::Signal::KILL,
            );
        }
    }

    pub fn signs_of_life(&mut self, host: HostId) -> SignsOfLife {
        let child_runs: bool = self.running_child(host).is_some();
        let may_be_locked: bool = match lock::holder(&self.dir.host_lock(host)) {
            Holder::Alive(_) => true,
            Holder::Free => false,
            Holder::Unknown => self.dir.host_lock(host).try_exists().unwrap_or(true),
        };
        let has_standby: bool = matches!(lock::holder(&self.dir.standby_lock(host)), Holder::Alive(_));
        SignsOfLife { child_runs, may_be_locked, has_standby, standby: holder_of(&self.dir.standby_lock(host)) }
    }

    pub fn connect(&mut self, host: HostId) -> io::Result<()> {
        // A standby that has died, and whose host has taken its place, is reaped here.
        self.running_child(host);
        let mut channel: Channel = Channel::new(socket::connect(&self.dir.host_socket(host))?);
        let readiness: AsyncFd<OwnedFd> = channel.as_fd().try_clone_to_owned().and_then(sys::register)?;
        Hello::new(Role::Control).encode(&mut channel.outbox);
        let is_full: bool = !channel.flush().unwrap_or(true);
        self.all.entry(host).or_default().socket = Some(HostSocket {
            channel,
            readiness,
            is_welcomed: false,
            outgoing: VecDeque::new(),
            is_readable: false,
            is_full,
        });
        Ok(())
    }

    /// Closes a connection, if there is one. Gives the pause before the next attempt, which grows until a host has answered.
    pub fn disconnect(&mut self, host: HostId, has_answered: bool) -> u64 {
        let link: &mut HostLink = self.all.entry(host).or_default();
        link.socket = None;
        link.pause_ms = if has_answered { 0 } else { (link.pause_ms * 2).clamp(1, LONGEST_PAUSE_MS) };
        link.pause_ms
    }

    /// Whether any socket has something to read, or has room again. If none has, `context` is woken when one does.
    pub fn poll_ready(&mut self, context: &mut Context<'_>) -> bool {
        let mut is_ready: bool = false;
        for socket in self.all.values_mut().filter_map(|link| link.socket.as_mut()) {
            if let Poll::Ready(Ok(mut ready)) = socket.readiness.poll_read_ready(context) {
                ready.clear_ready();
                (socket.is_readable, is_ready) = (true, true);
            }
            if socket.is_full
                && let Poll::Ready(Ok(mut ready)) = socket.readiness.poll_write_ready(context)
            {
                ready.clear_ready();
                is_ready = true;
            }
        }
        is_ready
    }

    /// Has each socket read, whether or not the runtime has noticed that there is something.
    pub fn assume_readable(&mut self) {
        for socket in self.all.values_mut().filter_map(|link| link.socket.as_mut()) {
            socket.is_readable = true;
        }
    }

    /// The next thing that a host has sent. An error says why the connection is over.
    pub fn hear(&mut self, host: HostId) -> Result<Option<Heard>, Silence> {
        let Some(HostSocket { channel, is_welcomed, is_readable, .. }) = self.socket(host) else { return Ok(None) };
        let broken = |error: ptykeep_shared::wire::WireError| Silence::BrokeProtocol(error.to_string());
        while *is_readable {
            match channel.inbox.next(LIMIT).map_err(broken)? {
                Some(frame) if !std::mem::replace(is_welcomed, true) => {
                    return Ok(Some(Heard::Welcome(Welcome::decode(frame).map_err(broken)?)));
                }
                Some(frame) => {
                    let notice: Notice = Notice::decode(frame).map_err(broken)?;
                    let descriptors: Option<Descriptors> =
                        if matches!(notice, Notice::Held(_)) { channel.take_descriptors() } else { None };
                    return Ok(Some(Heard::Notice(notice, descriptors)));
                }
                None => match channel.receive_with_descriptors() {
                    Received::More | Received::All => {}
                    Received::Nothing => *is_readable = false,
                    Received::End => return Err(Silence::HungUp),
                },
            }
        }
        Ok(None)
    }

    /// Queues a request, if the host is connected.
    pub fn push(&mut self, host: HostId, request: Request) {
        if let Some(socket) = self.socket(host).filter(|socket| socket.is_welcomed) {
            socket.outgoing.push_back(request);
        }
    }

    /// Sends as much as the socket takes. Gives the terminals whose descriptors could not be sent at all.
    pub fn flush(&mut self, host: HostId, terminals: &Terminals) -> Vec<Incarnation> {
        let (mut unsent, mut has_offered): (Vec<Incarnation>, bool) = (Vec::new(), false);
        let Some(HostSocket { channel, outgoing, is_full, .. }) = self.socket(host) else { return unsent };
        while let Some(request) = outgoing.front() {
            if let Request::Adopt(incarnation) = request {
                let mut frame: Vec<u8> = Vec::new();
                request.encode(&mut frame);
                match terminals.held(*incarnation).map(|held| channel.send_with_descriptors(&frame, held.descriptors()))
                {
                    Some(Ok(false)) => break,
                    Some(Err(_)) => unsent.push(*incarnation),
                    Some(Ok(true)) => has_offered = true,
                    None => {}
                }
            } else {
                request.encode(&mut channel.outbox);
            }
            outgoing.pop_front();
        }
        if has_offered {
            step!("adopt-offered");
        }
        // A broken connection shows itself to the reading side.
        *is_full = !channel.flush().unwrap_or(true) || !outgoing.is_empty();
        unsent
    }
}

/// The process that holds a lock, if it can be seen from here.
pub fn holder_of(lock: &Path) -> Option<ProcessId> {
    let Holder::Alive(Some(pid)) = lock::holder(lock) else { return None };
    let process: ProcessId = ProcessInfo::of(pid)?.id;
    (lock::holder(lock) == Holder::Alive(Some(pid))).then_some(process)
}
