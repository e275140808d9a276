//! The event loop: one thread, and no timer while nothing is waited for.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::Duration;

use mio::{Events, Poll};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::lock::Lock;
use ptykeep_shared::sys::{ProcessInfo, awake_ms, raise_descriptor_limit, session_capacity};
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::Channel;
use ptykeep_shared::wire::control::{Notice, Request};
use ptykeep_shared::wire::handshake::{CAN_ADOPT, CAN_PAUSE, CAN_SET_ERASE, CAN_STAND_BY, CAN_UPGRADE, Welcome};
use ptykeep_shared::wire::stream::{Closed, FromHost};
use ptykeep_shared::{socket, step};

use crate::connection::{ControlConnection, PendingConnection, Purpose};
use crate::handover::{Handover, borrow};
use crate::session::{Context, Session};
use crate::source::{Key, Source, unwatch};
use crate::standby::LISTENER;
use crate::standby_link::StandbyLink;
use crate::version::version;
use crate::{log, spare, sys};

/// More connections than this that have not said what they are for cost the oldest its place.
const MAX_PENDING: usize = ptykeep_shared::wire::handshake::MOST_PENDING;
/// Longer than control takes to hang up the programs and to save their last output.
const STOP_MS: u64 = 5000;

pub struct Host {
    pub dir: Dir,
    pub id: HostId,
    /// There is none while the directory is gone.
    lock: Option<Lock>,
    listener: UnixListener,
    /// Readable after SIGUSR1, with which control says that the socket or the lock has been deleted.
    signals: UnixStream,
    /// Readable after SIGTERM, SIGINT or SIGHUP, where the system tells who has sent them.
    stop_signals: Option<OwnedFd>,
    /// Set once the service manager is stopping this process: when it exits at the latest.
    stop_at: Option<u64>,
    pub standby: Option<StandbyLink>,
    pub lifeline: [Option<OwnedFd>; 2],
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
    pub fn new(dir: Dir, id: HostId, handover: Handover) -> io::Result<Host> {
        let (signals, wake) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        // Before the lock, which tells control that the signal may be sent.
        signal_hook::low_level::pipe::register(libc::SIGUSR1, wake)?;
        sys::unblock_signal(libc::SIGUSR1);
        sys::set_name(c"ptykeep-host");
        let Handover { lock, sessions, revive, link, lifeline, number } = handover;
        let lock: Option<Lock> = match lock {
            Some(lock) => Some(lock.into()),
            None => Lock::take_over(&dir.host_lock(id))?,
        };
        if let Some(lock) = &lock {
            lock.sign(version());
        }
        step!("host-starting");
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        let poll = Poll::new()?;
        Source::Listener.watch(poll.registry(), &listener)?;
        Source::Signal.watch(poll.registry(), &signals)?;
        let stop_signals: Option<OwnedFd> = sys::watch_signals(sys::STOP_SIGNALS).ok();
        if let Some(signals) = &stop_signals {
            Source::Stop.watch(poll.registry(), signals)?;
        }
        let (registry, now) = (poll.registry().try_clone()?, awake_ms());
        let mut host = Host {
            dir,
            id,
            lock,
            listener,
            signals,
            stop_signals,
            stop_at: None,
            standby: None,
            lifeline,
            poll,
            context: Context { registry, now, typed_at: 0, echo_from: None, standby: None, notices: VecDeque::new() },
            last_key: 0,
            pending: BTreeMap::new(),
            sessions: HashMap::new(),
            keys: HashMap::new(),
            due: BTreeSet::new(),
            timers: BTreeMap::new(),
            accept_at: None,
            capacity: session_capacity(raise_descriptor_limit()),
            control: None,
            // Control may have died while there was no host to notice. One that lives connects at once.
            revive_at: if revive.is_empty() { None } else { Some(now + 250) },
            revive,
            retiring: false,
        };
        host.context.standby = link.as_ref().and(rustix::process::getppid());
        for descriptors in sessions {
            host.insert(|key, context| Session::adopt(key, descriptors, context))?;
        }
        // It has these sessions already.
        host.standby = link.map(|link| StandbyLink::new(link, number, &host.context.registry)).transpose()?;
        if host.revive.is_empty() {
            spare::start(id, host.handover());
        }
        log::info(&format!("serving host={id} version={:?} sessions={}", version(), host.sessions.len()));
        Ok(host)
    }

    pub fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(256);
        self.write_standby();
        while !self.is_done() {
            match self.poll.poll(&mut events, self.timeout()) {
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => self.context.now = awake_ms(),
            }
            for event in &events {
                match Source::from(event.token()) {
                    Source::Listener => self.accept(),
                    Source::Signal => self.remake_files(),
                    Source::Stop => self.read_stop_signals(),
                    Source::Standby => self.read_standby(),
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
            // No gate opens for a terminal that the standby is about to get.
            if self.write_standby() || self.awaits_standby().is_none() {
                self.write_control();
            }
        }
        spare::dismiss(&self.lifeline);
        log::info(&format!("retired host={}", self.id));
        let _ = std::fs::remove_file(self.dir.host_socket(self.id));
        Ok(())
    }

    /// A signal from anybody else ends nothing. The service manager's is followed by SIGKILL, and waiting for that would hold up a
    /// logout or the machine's shutdown.
    fn read_stop_signals(&mut self) {
        for (signal, sender) in self.stop_signals.iter().flat_map(sys::take_signals) {
            if ProcessInfo::of(sender).is_some_and(|sender| sender.name.starts_with("systemd")) {
                self.stop_at.get_or_insert(self.context.now + STOP_MS);
                self.revive.clear();
            } else {
                log::info(&format!("ignored the signal {signal} from {sender}: `ptykeep shutdown` stops the host"));
            }
        }
    }

    /// A control that is there has until the deadline to take the last output.
    fn is_done(&self) -> bool {
        (self.sessions.is_empty() && (self.retiring || self.stop_at.is_some()))
            || self.stop_at.is_some_and(|at| self.control.is_none() || at <= self.context.now)
    }

    pub fn tell_standby(&mut self, request: Request) {
        if let Some(standby) = &mut self.standby {
            standby.tell(request);
        }
    }

    /// Gives whether there is a standby that has been sent everything.
    fn write_standby(&mut self) -> bool {
        let find = |incarnation: Incarnation| match incarnation {
            LISTENER => Some([self.listener.as_fd(); 3]),
            _ => Some(self.sessions.get(self.keys.get(&incarnation)?)?.descriptors()),
        };
        self.standby.as_mut().is_some_and(|standby| standby.flush(&self.context.registry, find))
    }

    /// Until when, if the standby is behind and still reads.
    fn awaits_standby(&self) -> Option<u64> {
        self.standby.as_ref()?.full_until.filter(|&until| until > awake_ms())
    }

    /// If the standby has died, this process becomes the next, since it is the programs' parent. A new child serves.
    fn read_standby(&mut self) {
        match self.standby.as_mut().map_or(Ok(Vec::new()), StandbyLink::hear) {
            Ok(ended) => {
                for incarnation in ended {
                    self.with(incarnation, Session::check_leader);
                }
            }
            Err(failures) => {
                log::warn(&format!("the standby has died host={}", self.id));
                (self.standby, self.context.standby) = (None, None);
                sys::block_signals();
                let handover = Handover { lock: None, number: failures, ..self.handover() };
                let Err(error) = handover.give(sys::own_command(), ("serve", self.id), sys::exec);
                sys::unblock_signal(libc::SIGUSR1);
                log::error(&format!("no standby: {error}"));
            }
        }
    }

    pub fn handover(&self) -> Handover<BorrowedFd<'_>> {
        Handover {
            lock: borrow(&self.lock),
            sessions: self.sessions.values().map(Session::descriptors).collect(),
            revive: self.revive.clone(),
            link: self.standby.as_ref().map(|standby| standby.channel.as_fd()),
            lifeline: self.lifeline.each_ref().map(borrow),
            number: 0,
        }
    }

    /// Returns only on failure. A standby that the new build does not know of, or that lacks news, would later start a host with
    /// the wrong sessions, so it is ended.
    pub fn upgrade(&mut self, path: &Bytes, keeps_standby: bool) -> io::Error {
        log::info("upgrading in place");
        while keeps_standby && !self.write_standby() && self.awaits_standby().is_some() {
            std::thread::sleep(Duration::from_millis(1));
        }
        let keeps_standby: bool = keeps_standby && self.write_standby();
        if let (false, Some(standby)) = (keeps_standby, &mut self.standby) {
            spare::dismiss(&self.lifeline);
            standby.kill();
            let _ = std::fs::remove_file(self.dir.standby_lock(self.id));
        }
        let mut handover: Handover<BorrowedFd<'_>> = self.handover();
        if !keeps_standby {
            (handover.link, handover.lifeline) = (None, [None, None]);
        }
        step!("host-upgrade-before-exec");
        let Err(error) = handover.give(Command::new(path.as_os_str()), ("serve", self.id), sys::exec);
        error
    }

    pub fn with(&mut self, incarnation: Incarnation, act: impl FnOnce(&mut Session, &mut Context)) {
        if let Some((session, context)) = self.session(incarnation) {
            act(session, context);
        }
    }

    fn timeout(&self) -> Option<Duration> {
        if !self.due.is_empty() {
            return Some(Duration::ZERO);
        }
        let connection = self.pending.values().next().map(|connection| connection.deadline);
        let next = self
            .timers
            .values()
            .copied()
            .chain(connection)
            .chain(self.accept_at)
            .chain(self.revive_at)
            .chain(self.stop_at)
            .chain(self.standby.as_ref().and_then(|it| it.full_until).filter(|&until| until > self.context.now))
            .min()?;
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
        self.tell_standby(Request::Adopt(session.incarnation()));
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
            capabilities: CAN_ADOPT | CAN_UPGRADE | CAN_PAUSE | CAN_SET_ERASE | CAN_STAND_BY,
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
            if !self.lock.as_ref().is_some_and(|lock| lock.is_at(&self.dir.host_lock(self.id))) {
                let lock: Lock = Lock::try_take(&self.dir.host_lock(self.id))?.ok_or(io::ErrorKind::AddrInUse)?;
                self.lock.insert(lock).sign(version());
            }
            let listener = socket::listen(&self.dir.host_socket(self.id))?;
            Source::Listener.watch(&self.context.registry, &listener)?;
            rustix::stdio::dup2_stdin(&listener)?;
            self.accept();
            unwatch(&self.context.registry, std::mem::replace(&mut self.listener, listener));
            Ok(())
        };
        match remake() {
            Ok(()) => {
                self.tell_standby(Request::Adopt(LISTENER));
                log::info("made the socket again");
            }
            Err(error) => log::warn(&format!("cannot make the socket again: {error}")),
        }
    }
}
