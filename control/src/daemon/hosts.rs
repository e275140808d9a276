//! Starts hosts, keeps connecting to them, and passes on to the engine what they say.

use std::io;
use std::path::PathBuf;
use std::process::Child;
use std::sync::atomic::Ordering::Relaxed;

use ptykeep_api::{Code, Error};
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::contact::{HostFiles, HostNews};
use ptykeep_engine::hosts::deaths::SignsOfLife;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::state::hosts::Silence;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::size::Size;
use ptykeep_shared::step;
use ptykeep_shared::sys::{ProcessId, awake_ms, open_process};
use ptykeep_shared::wire::Descriptors;
use ptykeep_shared::wire::control::{Notice, Request};
use ptykeep_shared::wire::handshake::Welcome;
use rustix::process::{Pid, Signal};

use crate::context;
use crate::daemon::links::{Heard, holder_of};
use crate::daemon::parts::{Daemon, Handle, Timer};
use crate::daemon::{mailbox, scopes};
use crate::installation::{Probe, spawn_host, systemd};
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
    // systemd sends each process one SIGTERM. A host that is started after that would hold up the shutdown until it is killed.
    let started: io::Result<Child> = if daemon.is_signalled.load(Relaxed) && systemd::is_machine_stopping() {
        Err(io::Error::other("the machine is shutting down"))
    } else {
        spawn_host(&daemon.dir, &daemon.generation, host)
    };
    let result: Result<(), Error> =
        started.as_ref().map(drop).map_err(|error| Code::Failed.error(format!("cannot start a host: {error}")));
    daemon.links.add(host, started.ok());
    let (handle, dir): (Handle, Dir) = (daemon.handle.clone(), daemon.dir.clone());
    mailbox::spawn(async move {
        scopes::move_host(dir, host).await;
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

/// A host's standby, if it lives.
pub fn standby_of(daemon: &Daemon, host: HostId) -> Option<ProcessId> {
    let recorded = || daemon.state().hosts.get(host)?.standby.filter(|standby| standby.is_running());
    holder_of(&daemon.dir.standby_lock(host)).or_else(recorded)
}

/// They are one process group, so the standby cannot start another host meanwhile.
pub fn kill_with_standby(daemon: &Daemon, host: HostId) {
    if let Some(standby) = standby_of(daemon, host).and_then(|it| Pid::from_raw(it.pid as i32))
        && rustix::process::getpgid(Some(standby)) == Ok(standby)
    {
        let _ = rustix::process::kill_process_group(standby, Signal::KILL);
    }
}

fn handle_welcome(daemon: &mut Daemon, host: HostId, welcome: Welcome) -> Result<(), Silence> {
    if welcome.host != host {
        return Err(Silence::WrongHost(welcome.host));
    }
    let mismatch: Option<String> = welcome.mismatch(crate::version());
    let [process, standby] = [daemon.dir.host_lock(host), daemon.dir.standby_lock(host)].map(|lock| holder_of(&lock));
    let context: Option<String> = process.and_then(|it| context::of_visible(it.pid, daemon.state().hosts.all()));
    daemon.tell(Input::Host(host, HostNews::Welcome { welcome, process, standby, context }));
    if let Some(mismatch) = mismatch {
        return Err(Silence::Incompatible(mismatch));
    }
    daemon.links.push(host, Request::Revive(revive_command(daemon, host, process)));
    Ok(())
}

/// Control gets the context of the host that starts it again, so a caller's host lets one of control's own go first.
fn revive_command(daemon: &Daemon, host: HostId, process: Option<ProcessId>) -> Vec<Bytes> {
    let own: Option<HostId> = daemon.state().hosts.serving(&daemon.state().settings.context);
    let gives_way: bool = (own.is_some_and(|own| own != host) && daemon.state().hosts.is_serving(host))
        || process.is_some_and(|process| context::is_freer_than(process.pid));
    let pause: &[&str] = if gives_way { &["/bin/sh", "-c", r#"sleep 1; exec "$0" "$@""#] } else { &[] };
    let start = ["control", "start", "--unless-stopped"].map(Bytes::from);
    pause.iter().map(|&word| Bytes::from(word)).chain([daemon.generation.reviver().into()]).chain(start).collect()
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
    let leader: ProcessId = held.leader;
    let (clients, missed_signs) = (held.clients(), held.ring.has_missed_signs().then(|| held.ring.scanned()));
    // The replies to queries go again on a new connection. Those that did arrive are dropped as repeats.
    let young = terminal.replies.iter().filter(|reply| reply.sequence > held.ring.recent(awake_ms()));
    for request in
        young.map(|reply| Request::Reply((incarnation, reply.sequence, reply.bytes.clone()))).collect::<Vec<Request>>()
    {
        daemon.links.push(host, request);
    }
    scopes::move_session_soon(daemon, incarnation, leader);
    daemon.tell(Input::Host(host, HostNews::Held { incarnation, clients, missed_signs }));
}

/// Signals a host, if it can be proven which process that is.
pub fn signal(daemon: &Daemon, host: HostId, signal: i32) {
    // The recorded one may have become the standby since.
    let recorded = || daemon.state().hosts.get(host)?.process.filter(|&it| Some(it) != standby_of(daemon, host));
    if let Some(process) = holder_of(&daemon.dir.host_lock(host)).or_else(recorded).and_then(open_process) {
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
        if !daemon.dir.standby_lock(host).exists() {
            nudge_standby(daemon, host);
        }
    }
}

pub fn nudge_standby(daemon: &Daemon, host: HostId) {
    if let Some(standby) = standby_of(daemon, host).and_then(open_process) {
        let _ = standby.signal(libc::SIGUSR1);
    }
}

/// Puts the previous executable in the place of a new one that keeps crashing, if there is one.
pub fn fall_back(daemon: &mut Daemon) {
    let Some(notice) = daemon.generation.fall_back_to_previous_host() else { return };
    tracing::warn!("{notice}");
    let (handle, executable): (Handle, PathBuf) = (daemon.handle.clone(), daemon.generation.host());
    mailbox::spawn(async move {
        let keeps_standby: bool = knows_of_standbys(executable.clone()).await;
        handle.post(move |daemon| {
            daemon.tell(Input::RolledBack { notice, executable: executable.into(), keeps_standby })
        });
    });
}

pub async fn knows_of_standbys(executable: PathBuf) -> bool {
    tokio::task::spawn_blocking(move || Probe::host(&executable).is_ok_and(|it| it.standby)).await.unwrap_or(false)
}
