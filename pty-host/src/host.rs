//! The event loop: one thread, and no timer while nothing is waited for.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use mio::{Events, Poll};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::lock::Lock;
use ptykeep_shared::sys::{awake_ms, raise_descriptor_limit, session_capacity};
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::Channel;
use ptykeep_shared::wire::control::Notice;
use ptykeep_shared::wire::handshake::{CAN_ADOPT, CAN_PAUSE, CAN_SET_ERASE, CAN_UPGRADE, Welcome};
use ptykeep_shared::wire::stream::{Closed, FromHost};
use ptykeep_shared::{socket, step};

use crate::connection::{ControlConnection, PendingConnection, Purpose};
use crate::handover::Handover;
use crate::log;
use crate::session::{Context, Session};
use crate::source::{Key, Source, unwatch};
use crate::version::version;

/// More connections than this that have not said what they are for cost the oldest its place.
const MAX_PENDING: usize = ptykeep_shared::wire::handshake::MOST_PENDING;

pub struct Host {
    pub dir: Dir,
    pub id: HostId,
    pub lock: Lock,
    listener: UnixListener,
    /// Readable after SIGUSR1, with which control says that the socket or the lock has been deleted.
    signals: UnixStream,
    poll: Poll,
    pub context: Context,
    last_key: Key,
    pending: BTreeMap<Key, PendingConnection>,
    pub sessions: HashMap<Key, Session>,
    pub keys: HashMap<Incarnation, Key>,
    /// The sessions that have work to do now.
    pub due: BTreeSet<Key>,
    /// The few that wait for a time.
    timers: BTreeMap<Key, u64>,
    /// Set while connections wait that there was no descriptor for.
    accept_at: Option<u64>,
    pub capacity: usize,
    pub control: Option<ControlConnection>,
    /// The command that starts control, and when to run it.
    pub revive: Vec<Bytes>,
    pub revive_at: Option<u64>,
    pub retiring: bool,
}

impl Host {
    pub fn new(dir: Dir, id: HostId, handover: Option<Handover>) -> io::Result<Host> {
        let (signals, wake) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        // Before the lock, which tells control that the signal may be sent.
        signal_hook::low_level::pipe::register(libc::SIGUSR1, wake)?;
        let Handover { lock, sessions, revive } = match handover {
            Some(handover) => handover,
            None => {
                let lock = Lock::try_take(&dir.host_lock(id))?.ok_or(io::ErrorKind::AddrInUse)?;
                Handover { lock, sessions: Vec::new(), revive: Vec::new() }
            }
        };
        lock.sign(version());
        step!("host-starting");
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        let poll = Poll::new()?;
        Source::Listener.watch(poll.registry(), &listener)?;
        Source::Signal.watch(poll.registry(), &signals)?;
        let (registry, now) = (poll.registry().try_clone()?, awake_ms());
        let mut host = Host {
            dir,
            id,
            lock,
            listener,
            signals,
            poll,
            context: Context { registry, now, typed_at: 0, echo_from: None, notices: VecDeque::new() },
            last_key: 0,
            pending: BTreeMap::new(),
            sessions: HashMap::new(),
            keys: HashMap::new(),
            due: BTreeSet::new(),
            timers: BTreeMap::new(),
            accept_at: None,
            capacity: session_capacity(raise_descriptor_limit()),
            control: None,
            // Control may have died while this process was between builds.
            revive_at: if revive.is_empty() { None } else { Some(now + 2000) },
            revive,
            retiring: false,
        };
        for descriptors in sessions {
            host.insert(|key, context| Session::adopt(key, descriptors, context))?;
        }
        log::info(&format!("serving host={id} version={:?} sessions={}", version(), host.sessions.len()));
        Ok(host)
    }

    pub fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(256);
        while !(self.retiring && self.sessions.is_empty()) {
            match self.poll.poll(&mut events, self.timeout()) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => self.context.now = awake_ms(),
            }
            for event in &events {
                match Source::from(event.token()) {
                    Source::Listener => self.accept(),
                    Source::Signal => self.remake_files(),
                    Source::Control => self.read_control(),
                    Source::Pending(key) => self.read_pending(key),
                    Source::Session(key, part) => {
                        self.sessions.entry(key).and_modify(|session| session.handle(part, event, &mut self.context));
                        self.due.insert(key);
                    }
                }
            }
            self.expire();
            self.work();
            self.write_control();
        }
        log::info(&format!("retired host={}", self.id));
        let _ = std::fs::remove_file(self.dir.host_socket(self.id));
        Ok(())
    }

    fn timeout(&self) -> Option<Duration> {
        if !self.due.is_empty() {
            return Some(Duration::ZERO);
        }
        let connection = self.pending.values().next().map(|connection| connection.deadline);
        let next = self.timers.values().copied().chain(connection).chain(self.accept_at).chain(self.revive_at).min()?;
        Some(Duration::from_millis(next.saturating_sub(self.context.now)))
    }

    fn expire(&mut self) {
        let now = self.context.now;
        self.due.extend(self.timers.iter().filter(|(_, at)| **at <= now).map(|(key, _)| *key));
        while let Some(oldest) = self.pending.first_entry().filter(|oldest| oldest.get().deadline <= now) {
            unwatch(&self.context.registry, oldest.remove().channel);
        }
        if self.accept_at.take_if(|at| *at <= now).is_some() {
            self.accept();
        }
        if self.revive_at.take_if(|at| *at <= now).is_some() {
            self.revive_control();
        }
    }

    /// Gives each session that is due one turn, so that a flood delays the others by no more than that.
    fn work(&mut self) {
        self.due.retain(|key| {
            self.timers.remove(key);
            let Some(session) = self.sessions.get_mut(key) else { return false };
            let again = session.work(&mut self.context);
            self.timers.extend(session.deadline(self.context.now).map(|at| (*key, at)));
            again
        });
    }

    pub fn insert(&mut self, make: impl FnOnce(Key, &mut Context) -> io::Result<Session>) -> io::Result<()> {
        self.last_key += 1;
        let session = make(self.last_key, &mut self.context)?;
        self.context.notices.push_back(Notice::Held(session.incarnation()));
        self.keys.insert(session.incarnation(), self.last_key);
        self.sessions.insert(self.last_key, session);
        self.due.insert(self.last_key);
        Ok(())
    }

    fn accept(&mut self) {
        loop {
            let stream = match self.listener.accept().and_then(|(stream, _)| socket::admit(stream)) {
                Ok(stream) => stream,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
                Err(_) => return self.accept_at = Some(self.context.now + 100),
            };
            if self.pending.len() >= MAX_PENDING
                && let Some((_, oldest)) = self.pending.pop_first()
            {
                unwatch(&self.context.registry, oldest.channel);
            }
            self.last_key += 1;
            if Source::Pending(self.last_key).watch(&self.context.registry, &stream).is_ok() {
                self.pending.insert(self.last_key, PendingConnection::new(Channel::new(stream), self.context.now));
                self.read_pending(self.last_key);
            }
        }
    }

    fn read_pending(&mut self, key: Key) {
        let Some(mut connection) = self.pending.remove(&key) else { return };
        let purpose = connection.read(&Welcome {
            range: Range::HOST,
            capabilities: CAN_ADOPT | CAN_UPGRADE | CAN_PAUSE | CAN_SET_ERASE,
            host: self.id,
            pid: std::process::id(),
            sessions: self.sessions.len() as u32,
            version: version().to_owned(),
        });
        if let Ok(Purpose::Undecided) = purpose {
            self.pending.insert(key, connection);
            return;
        }
        let mut channel = connection.channel;
        unwatch(&self.context.registry, &channel);
        match purpose {
            Ok(Purpose::Control) => self.connect_control(key, channel),
            Ok(Purpose::Attach(attach)) => match self.session(attach.incarnation) {
                Some((session, context)) => session.attach(channel, attach, context),
                None => {
                    FromHost::Closed(Closed::NotMine).encode(&mut channel.outbox);
                    let _ = channel.flush();
                }
            },
            Ok(Purpose::Undecided | Purpose::None) => {}
            Err(error) => log::warn(&format!("dropped a connection: {error}")),
        }
    }

    /// A session that is about to be changed, and so is due.
    pub fn session(&mut self, incarnation: Incarnation) -> Option<(&mut Session, &mut Context)> {
        let key = *self.keys.get(&incarnation)?;
        self.due.insert(key);
        Some((self.sessions.get_mut(&key)?, &mut self.context))
    }

    fn remake_files(&mut self) {
        while (&self.signals).read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        let mut remake = || -> io::Result<()> {
            if !self.lock.is_at(&self.dir.host_lock(self.id)) {
                self.lock = Lock::try_take(&self.dir.host_lock(self.id))?.ok_or(io::ErrorKind::AddrInUse)?;
                self.lock.sign(version());
            }
            let listener = socket::listen(&self.dir.host_socket(self.id))?;
            Source::Listener.watch(&self.context.registry, &listener)?;
            rustix::stdio::dup2_stdin(&listener)?;
            self.accept();
            unwatch(&self.context.registry, std::mem::replace(&mut self.listener, listener));
            Ok(())
        };
        match remake() {
            Ok(()) => log::info("made the socket again"),
            Err(error) => log::warn(&format!("cannot make the socket again: {error}")),
        }
    }
}
