//! Starts hosts, keeps connecting to them, and passes on to the engine what they say.

use std::io;
use std::os::fd::OwnedFd;

use ptykeep_api::{Code, Error};
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::contact::{HostFiles, HostNews};
use ptykeep_engine::hosts::deaths::SignsOfLife;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::state::hosts::Silence;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::lock::Holder;
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, awake_ms, open_process};
use ptykeep_shared::wire::Descriptors;
use ptykeep_shared::wire::control::{Notice, Request};
use ptykeep_shared::wire::handshake::Welcome;
use ptykeep_shared::{lock, socket, step};

use crate::daemon::links::Heard;
use crate::daemon::mailbox;
use crate::daemon::parts::{Daemon, Handle, Timer};
use crate::installation::daemon_command;
use crate::installation::systemd::Scope;
use crate::terminals::terminal::Terminal;

/// A living host without a socket is asked to make it again once the pause between attempts has grown to this.
const NUDGE_AFTER_MS: u64 = 16;

/// Tells the engine which hosts have files.
pub fn find(daemon: &mut Daemon) {
    let files = daemon
        .dir
        .hosts()
        .into_iter()
        .map(|host| HostFiles { host, has_socket: daemon.dir.host_socket(host).exists() });
    daemon.tell(Input::HostFiles(files.collect()));
}

pub fn start(daemon: &mut Daemon, host: HostId) -> Result<(), Error> {
    step!("host-recorded");
    // The socket exists before the process does, so there is no moment at which a living host looks dead.
    let started = socket::listen(&daemon.dir.host_socket(host)).and_then(|listener| {
        let mut command = daemon_command(&daemon.generation.host(), &daemon.dir);
        command.args(["serve", &host.to_string()]).stdin(OwnedFd::from(listener)).spawn()
    });
    let result: Result<(), Error> =
        started.as_ref().map(drop).map_err(|error| Code::Failed.error(format!("cannot start a host: {error}")));
    let scope: Option<Scope> = started.as_ref().ok().and_then(|child| Scope::for_host(&daemon.dir, host, child.id()));
    daemon.links.add(host, started.ok());
    let handle: Handle = daemon.handle.clone();
    mailbox::spawn(async move {
        // Before it is asked for anything, since its children stay in the cgroup that they are born in.
        if let Some(scope) = scope
            && let Ok(Err(why)) = tokio::task::spawn_blocking(move || scope.enter()).await
        {
            tracing::warn!("{why}");
        }
        handle.post(move |daemon| connect(daemon, host));
    });
    result
}

pub fn connect(daemon: &mut Daemon, host: HostId) {
    if !daemon.links.has(host) {
        return;
    }
    match daemon.links.connect(host) {
        Ok(()) => {}
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
            let signs: SignsOfLife = daemon.links.signs_of_life(host);
            if disconnect(daemon, host, HostNews::Refused(signs)) >= NUDGE_AFTER_MS {
                signal(daemon, host, libc::SIGUSR1);
            }
        }
        Err(error) => drop(disconnect(daemon, host, HostNews::Disconnected(Silence::Unreachable(error.to_string())))),
    }
}

/// Gives the pause until the next attempt.
fn disconnect(daemon: &mut Daemon, host: HostId, news: HostNews) -> u64 {
    let pause: u64 = daemon.links.disconnect(host, daemon.engine.state().hosts.route(host).is_some());
    daemon.tell(Input::Host(host, news));
    daemon.timers.set(Timer::Connect(host), awake_ms() + pause);
    pause
}

/// Sends a request, if the host is connected.
pub fn send(daemon: &mut Daemon, host: HostId, request: Request) {
    daemon.links.push(host, request);
    flush(daemon, host);
}

/// Sends a request about a terminal to the host that holds it.
pub fn send_about(daemon: &mut Daemon, incarnation: Incarnation, request: Request) {
    if let Some(host) = daemon.state().terminals.host_of(incarnation) {
        send(daemon, host, request);
    }
}

/// Sends what is queued for a host, as far as its socket has room.
pub fn flush(daemon: &mut Daemon, host: HostId) {
    for incarnation in daemon.links.flush(host, &daemon.terminals) {
        daemon.tell(Input::Ring(incarnation, RingNews::NotOffered));
    }
}

/// Reads all that has come, and sends what has waited for room.
pub fn read_links(daemon: &mut Daemon) {
    for host in daemon.links.hosts() {
        match read(daemon, host) {
            Ok(()) => flush(daemon, host),
            Err(why) => drop(disconnect(daemon, host, HostNews::Disconnected(why))),
        }
    }
}

fn read(daemon: &mut Daemon, host: HostId) -> Result<(), Silence> {
    while let Some(heard) = daemon.links.hear(host)? {
        match heard {
            Heard::Welcome(welcome) => handle_welcome(daemon, host, welcome)?,
            Heard::Notice(Notice::Held(incarnation), descriptors) => {
                handle_held(daemon, host, incarnation, descriptors)
            }
            Heard::Notice(Notice::Changed(incarnation), _) => daemon.terminals.wake(incarnation),
            Heard::Notice(notice, _) => daemon.tell(Input::Host(host, HostNews::Notice(notice))),
        }
    }
    Ok(())
}

/// The pid of the process that holds a host's lock.
pub fn lock_holder(dir: &Dir, host: HostId) -> Option<u32> {
    if let Holder::Alive(pid) = lock::holder(&dir.host_lock(host)) { pid } else { None }
}

fn handle_welcome(daemon: &mut Daemon, host: HostId, welcome: Welcome) -> Result<(), Silence> {
    if welcome.host != host {
        return Err(Silence::WrongHost(welcome.host));
    }
    let mismatch: Option<String> = welcome.mismatch(crate::version());
    let process: Option<ProcessId> = lock_holder(&daemon.dir, host).and_then(ProcessInfo::of).map(|info| info.id);
    daemon.tell(Input::Host(host, HostNews::Welcome { welcome, process }));
    if let Some(mismatch) = mismatch {
        return Err(Silence::Incompatible(mismatch));
    }
    let arguments = ["control", "start", "--unless-stopped"].map(Bytes::from);
    daemon
        .links
        .push(host, Request::Revive(std::iter::once(daemon.generation.reviver().into()).chain(arguments).collect()));
    Ok(())
}

fn handle_held(daemon: &mut Daemon, host: HostId, incarnation: Incarnation, descriptors: Option<Descriptors>) {
    let recorded_size: Option<Size> = daemon.state().sessions.of_incarnation(incarnation).map(|record| record.run.size);
    let terminal: &mut Terminal = daemon.terminal(incarnation);
    if terminal.held.is_none()
        && let Some(descriptors) = descriptors
    {
        terminal.hold(incarnation, descriptors, recorded_size);
    }
    let Some(held) = &terminal.held else {
        match &terminal.too_new {
            Some(why) => tracing::error!("{why}"),
            None => tracing::error!(%incarnation, "a session's descriptors did not arrive: raise `ulimit -Hn`"),
        }
        return daemon.tell(Input::Host(host, HostNews::Notice(Notice::Held(incarnation))));
    };
    step!("spawn-held");
    let (clients, missed_signs) = (held.clients(), held.ring.has_missed_signs().then(|| held.ring.scanned()));
    // The replies to queries go again on a new connection. Those that did arrive are dropped as repeats.
    let young = terminal.replies.iter().filter(|reply| reply.sequence > held.ring.recent(awake_ms()));
    for request in
        young.map(|reply| Request::Reply((incarnation, reply.sequence, reply.bytes.clone()))).collect::<Vec<Request>>()
    {
        daemon.links.push(host, request);
    }
    daemon.tell(Input::Host(host, HostNews::Held { incarnation, clients, missed_signs }));
}

/// Signals a host, if it can be proven which process that is.
pub fn signal(daemon: &Daemon, host: HostId, signal: i32) {
    let by_lock = || {
        let info: ProcessInfo = ProcessInfo::of(lock_holder(&daemon.dir, host)?)?;
        let process = open_process(info.id)?;
        (lock_holder(&daemon.dir, host) == Some(info.id.pid)).then_some(process)
    };
    if let Some(process) =
        daemon.state().hosts.get(host).and_then(|record| open_process(record.process?)).or_else(by_lock)
    {
        let _ = process.signal(signal);
    }
}

/// Has each host whose socket or lock is gone make it again.
pub fn nudge(daemon: &Daemon) {
    for host in daemon.links.hosts() {
        let has_answered: bool = daemon.state().hosts.get(host).is_some_and(|record| record.version.is_some());
        if !daemon.dir.host_socket(host).exists() || (has_answered && !daemon.dir.host_lock(host).exists()) {
            signal(daemon, host, libc::SIGUSR1);
        }
    }
}
