//! The state of the daemons, found without starting anything.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use ptykeep_api::{Code, ControlStatus, GetStatus, HostStatus, Standby, Status, Warning, WarningKind};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::socket;
use ptykeep_shared::sys::ProcessInfo;
use ptykeep_shared::wire::handshake::{self, Hello, Role, Welcome};
use ptykeep_shared::wire::{Channel, Received};

use crate::connection::{Connection, Outcome, wait_for};
use crate::rpc::Request;

/// Control itself waits two seconds for a silent host.
const STATUS_TIMEOUT: Duration = Duration::from_millis(2800);
const WELCOME_TIMEOUT: Duration = Duration::from_secs(1);

/// Asks control; if it does not answer, asks the hosts and the daemons' locks.
pub fn status(dir: &Dir) -> Status {
    let mut refusal: Option<Warning> = None;
    let request = Request::new(&GetStatus::default());
    match Connection::open(dir).map(|mut control| control.call(&request, Some(Instant::now() + STATUS_TIMEOUT))) {
        Ok(Outcome::Answered(Ok(status))) => return without_older_promise(dir, with_our_pids(dir, status)),
        Ok(Outcome::Answered(Err(error))) => {
            let kind = if error.code == Code::Unsupported { WarningKind::Incompatible } else { WarningKind::Other };
            refusal = Some(kind.warning(error.message));
        }
        _ => {}
    }
    let control = signature(&dir.control_lock()).map(|(pid, version)| {
        let mut control = ControlStatus::default();
        (control.pid, control.version) = (pid, version);
        control
    });
    let mut hosts: Vec<HostStatus> = dir.hosts().into_iter().filter_map(|host| host_status(dir, host)).collect();
    hosts.sort_by_cached_key(|host| host.pid.and_then(ProcessInfo::of).map(|info| (info.id.started, info.id.pid)));
    let mut status = Status::default();
    if let Some(refusal) = refusal {
        status.warn(refusal);
    } else if control.is_some() {
        status.warn(WarningKind::ControlSilent.warning("control runs, but does not answer"));
    }
    (status.control, status.hosts) = (control, hosts);
    status
}

/// Control 0.1.0 lists no standby, and its `protected` means only that one daemon may die.
fn without_older_promise(dir: &Dir, mut status: Status) -> Status {
    // The version of a host that feeds a standby ends in the hash of its sources.
    let feeds_standby = |host: &&mut HostStatus| host.version.as_ref().is_some_and(|version| version.contains('+'));
    for host in status.hosts.iter_mut().filter(|host| host.standby.is_none()).filter(feeds_standby) {
        host.standby = signature(&dir.standby_lock(host.incarnation)).and_then(|(pid, _)| pid).map(Standby::new);
    }
    let is_ours = |host: &&HostStatus| host.pid.is_some() && host.standby.is_none();
    if let Some(host) = status.hosts.iter().find(is_ours).map(|host| host.incarnation)
        && status.protected
    {
        let mut warning: Warning = WarningKind::NoStandby.warning(format!(
            "the host {host} is of a release without a standby, so its terminals would not outlast its death together with control's"
        ));
        (warning.host, status.protected) = (Some(host), false);
        status.warn(warning);
    }
    status
}

/// A control in a sandbox cannot say what the daemons are called outside it. Their locks can.
fn with_our_pids(dir: &Dir, mut status: Status) -> Status {
    let holder = |lock: std::path::PathBuf| signature(&lock)?.0;
    if let Some(control) = status.control.as_mut().filter(|control| control.pid.is_none()) {
        control.pid = holder(dir.control_lock());
        for host in &mut status.hosts {
            host.pid = holder(dir.host_lock(host.incarnation));
            host.standby = holder(dir.standby_lock(host.incarnation)).map(Standby::new);
        }
    }
    status
}

/// The pid and version of a lock's holder, if it has one.
fn signature(lock: &Path) -> Option<(Option<u32>, Option<String>)> {
    let Holder::Alive(pid) = lock::holder(lock) else { return None };
    Some((pid, fs::read_to_string(lock).ok().filter(|version| !version.is_empty())))
}

fn host_status(dir: &Dir, incarnation: HostId) -> Option<HostStatus> {
    let mut host = HostStatus::new(incarnation);
    let welcome: Option<Welcome> = greet(dir, incarnation);
    // A lock names its holder by the pid that it has in this namespace, which the host's own word may not.
    let [own, standby] = [dir.host_lock(incarnation), dir.standby_lock(incarnation)].map(|lock| signature(&lock));
    if welcome.is_none() && own.is_none() && standby.is_none() {
        return None;
    }
    host.standby = standby.and_then(|(pid, _)| pid).map(Standby::new);
    (host.pid, host.version) = own.unwrap_or((welcome.as_ref().map(|welcome| welcome.pid), None));
    if let Some(Welcome { version, sessions, .. }) = welcome {
        (host.version, host.sessions, host.answering) = (Some(version), Some(sessions), true);
    }
    Some(host)
}

fn greet(dir: &Dir, host: HostId) -> Option<Welcome> {
    let deadline = Instant::now() + WELCOME_TIMEOUT;
    let mut channel = Channel::new(socket::connect(&dir.host_socket(host)).ok()?);
    Hello::new(Role::Client).encode(&mut channel.outbox);
    channel.flush().ok()?;
    while wait_for(&channel, false, Some(deadline)) && channel.receive(handshake::LIMIT) != Received::End {
        if let Some(frame) = channel.inbox.next(handshake::LIMIT).ok()? {
            return Welcome::decode(frame).ok();
        }
    }
    None
}
