//! The connection to one host, made again for as long as that host is not proven dead.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::process::Child;
use std::rc::Rc;
use std::time::Duration;

use ptykeep_shared::ids::HostId;
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::socket;
use ptykeep_shared::sys::{ProcessInfo, open_process};
use ptykeep_shared::wire::control::{LIMIT, Notice, Request};
use ptykeep_shared::wire::handshake::{Hello, Role, Welcome};
use ptykeep_shared::wire::{Channel, Received};
use tokio::sync::Notify;

use super::terminal::Terminal;
use super::{Daemon, Handle};

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Link {
    channel: Option<Channel>,
    /// The host's answer on this connection.
    pub welcome: Option<Welcome>,
    /// Counts connections. What was asked on an earlier one may never have been read.
    pub epoch: u64,
    outgoing: VecDeque<Request>,
    /// Tells the link's task that the socket is full.
    full: Rc<Notify>,
    /// The tokens of the last `Sync` that was wanted, and of the last that came back.
    pub asked: u64,
    pub answered: u64,
    /// The token that ends this connection's list of sessions, until it has come.
    pub listing: Option<u64>,
    /// It let the last deadline pass, so the next can be short.
    pub silent: bool,
    /// If this control started it.
    pub child: Option<Child>,
    pub not_upgraded: Option<String>,
}

impl Link {
    pub fn is_listing(&self) -> bool {
        self.listing.is_some()
    }

    /// Whether requests reach the host now.
    pub fn is_ready(&self) -> bool {
        self.welcome.is_some() && self.listing.is_none()
    }
}

impl Daemon {
    /// Sends a request, if the host is connected. Whoever needs it done watches the link's epoch.
    pub(super) fn ask(&mut self, host: HostId, request: Request) {
        if let Some(link) = self.links.get_mut(&host).filter(|link| link.welcome.is_some()) {
            link.outgoing.push_back(request);
            let full = Rc::clone(&link.full);
            if !self.flush(host) {
                full.notify_one();
            }
        }
    }

    /// Gives `false` if the socket is full.
    fn flush(&mut self, host: HostId) -> bool {
        let Some(Link { channel: Some(channel), outgoing, .. }) = self.links.get_mut(&host) else { return true };
        while let Some(request) = outgoing.front() {
            if let Request::Adopt(incarnation) = request {
                let mut frame: Vec<u8> = Vec::new();
                request.encode(&mut frame);
                let descriptors = self.terminals.get(incarnation).and_then(Terminal::descriptors);
                match descriptors.map(|descriptors| channel.send_with_descriptors(&frame, descriptors)) {
                    Some(Ok(false)) => return false,
                    // Nothing was sent, so it can be offered again.
                    Some(Err(_)) => drop(self.orphans.entry(*incarnation).and_modify(|heir| *heir = None)),
                    _ => {}
                }
            } else {
                request.encode(&mut channel.outbox);
            }
            outgoing.pop_front();
        }
        // A broken connection shows itself to the reading side.
        channel.flush().unwrap_or(true)
    }

    /// Reads all that has come. An error says why the connection is over.
    fn read(&mut self, host: HostId) -> Result<(), String> {
        while let Some(Link { channel: Some(channel), welcome, .. }) = self.links.get_mut(&host) {
            let broken = |error| format!("broke the protocol ({error})");
            match channel.inbox.next(LIMIT).map_err(broken)? {
                Some(frame) if welcome.is_none() => {
                    let welcome = Welcome::decode(frame).map_err(broken)?;
                    self.handle_welcome(host, welcome)?;
                }
                Some(frame) => {
                    let notice = Notice::decode(frame).map_err(broken)?;
                    let descriptors = matches!(notice, Notice::Held(_)).then(|| channel.take_descriptors());
                    self.handle_notice(host, notice, descriptors.flatten());
                }
                None => match channel.receive_with_descriptors() {
                    Received::More | Received::All => {}
                    Received::Nothing => break,
                    Received::End => return Err("has hung up".to_owned()),
                },
            }
        }
        Ok(())
    }

    /// After a connection was refused: whether nothing says that the host may live. A timeout never comes here.
    fn is_proven_dead(&mut self, host: HostId) -> bool {
        let child = self.links.get_mut(&host).and_then(|link| link.child.as_mut());
        let child_runs = child.is_some_and(|child| matches!(child.try_wait(), Ok(None)));
        let process_runs =
            self.core.host(host).and_then(|record| record.process).is_some_and(|process| process.is_running());
        let locked = match lock::holder(&self.dir.host_lock(host)) {
            Holder::Alive(_) => true,
            Holder::Free => false,
            Holder::Unknown => self.dir.host_lock(host).try_exists().unwrap_or(true),
        };
        !(child_runs || process_runs || locked)
    }

    /// Signals a host, if it can be proven which process that is.
    pub(super) fn signal_host(&self, host: HostId, signal: i32) {
        let holder = || if let Holder::Alive(pid) = lock::holder(&self.dir.host_lock(host)) { pid } else { None };
        let by_lock = || {
            let info = ProcessInfo::of(holder()?)?;
            open_process(info.id).filter(|_| holder() == Some(info.id.pid))
        };
        if let Some(process) = self.core.host(host).and_then(|record| open_process(record.process?)).or_else(by_lock) {
            let _ = process.signal(signal);
        }
    }

    /// Has each host whose socket or lock is gone make it again.
    pub(super) fn nudge_hosts(&self) {
        for &host in self.links.keys() {
            let has_answered = self.core.host(host).is_some_and(|record| record.version.is_some());
            if !self.dir.host_socket(host).exists() || (has_answered && !self.dir.host_lock(host).exists()) {
                self.signal_host(host, libc::SIGUSR1);
            }
        }
    }
}

impl Handle {
    pub(super) async fn keep_link(self, host: HostId) {
        let mut pause = Duration::ZERO;
        loop {
            let path = self.get().dir.host_socket(host);
            let (why, answered) = match socket::connect(&path) {
                Ok(stream) => self.serve_link(host, Channel::new(stream)).await,
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                    if self.get().is_proven_dead(host) {
                        return self.host_died(host);
                    }
                    if pause >= Duration::from_millis(8) {
                        self.get().signal_host(host, libc::SIGUSR1);
                    }
                    ("has no socket".to_owned(), false)
                }
                Err(error) => (format!("cannot be reached ({error})"), false),
            };
            self.get().core.handle_silent(host, why);
            self.get().changed.notify_waiters();
            pause = if answered { Duration::ZERO } else { (pause * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE) };
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        }
    }

    /// Gives why the connection ended, and whether the host had listed its sessions on it.
    async fn serve_link(&self, host: HostId, mut channel: Channel) -> (String, bool) {
        let socket = match channel.as_fd().try_clone_to_owned().and_then(crate::sys::register) {
            Ok(socket) => socket,
            Err(error) => return (format!("cannot be reached ({error})"), false),
        };
        Hello::new(Role::Control).encode(&mut channel.outbox);
        let full = {
            let mut daemon = self.get();
            let link = daemon.links.entry(host).or_default();
            link.channel = Some(channel);
            Rc::clone(&link.full)
        };
        let why = loop {
            let flushed = self.get().flush(host);
            tokio::select! {
                ready = socket.readable() => {
                    ready.into_iter().for_each(|mut ready| ready.clear_ready());
                    let mut daemon = self.get();
                    let read = daemon.read(host);
                    daemon.commit_quietly();
                    if let Err(why) = read {
                        break why;
                    }
                }
                ready = socket.writable(), if !flushed => ready.into_iter().for_each(|mut ready| ready.clear_ready()),
                () = full.notified() => {}
            }
        };
        let mut daemon = self.get();
        let link = daemon.links.entry(host).or_default();
        let listed = link.is_ready();
        (link.channel, link.welcome, link.listing, link.epoch) = (None, None, None, link.epoch + 1);
        link.outgoing.clear();
        (why, listed)
    }
}
