//! What can be learned about the daemons without starting them.

use std::fs;

use ptykeep_client::api::{Code, LogLine, Status, WarningKind};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};

use super::generation::Generation;

pub fn is_running(dir: &Dir) -> bool {
    matches!(lock::holder(&dir.control_lock()), Holder::Alive(_))
        || ptykeep_shared::socket::connect(&dir.control_socket()).is_ok()
}

/// Whether a host has died whose terminals no other has adopted yet. Control removes its lock after that.
pub fn has_dead_host(dir: &Dir) -> bool {
    dir.hosts().into_iter().any(|host| {
        lock::holder(&dir.host_lock(host)) == Holder::Free
            && !matches!(lock::holder(&dir.standby_lock(host)), Holder::Alive(_))
    })
}

/// The client library's status, and why control is not running if it is not.
pub fn full_status(dir: &Dir) -> Status {
    let mut status = ptykeep_client::status(dir);
    if status.control.is_none() {
        if let Ok(why) = fs::read_to_string(dir.stopped_mark())
            && !why.is_empty()
        {
            status.warn(WarningKind::Other.warning(why));
        }
        if let Some(notice) = Generation::current(dir).and_then(|current| current.release().notice) {
            status.warn(WarningKind::RolledBack.warning(notice));
        }
    }
    status
}

/// What a control that has just started has to say about its configuration and its store.
pub fn start_up_warnings(dir: &Dir) -> Vec<String> {
    let mut client = ptykeep_client::Client::with_starter(dir.clone(), |_, _| Err(Code::NotFound.error("")));
    let hello = ptykeep_client::api::Hello {
        protocol: ptykeep_shared::version::Range::API,
        version: crate::version().to_owned(),
    };
    client.call(&hello).map(|greeting| greeting.warnings).unwrap_or_default()
}

/// The lines of both daemons' logs, by time.
pub fn log_lines(dir: &Dir, last: Option<usize>) -> Vec<LogLine> {
    let mut lines: Vec<LogLine> = Vec::new();
    for daemon in ["control", "host"] {
        let path = dir.log(daemon);
        let text = [ptykeep_shared::log::older(&path), path].map(|path| fs::read(path).unwrap_or_default()).concat();
        let mut time = String::new();
        for line in String::from_utf8_lossy(&text).lines() {
            // A line that does not begin with a time goes on from the one before.
            let timed = line.split_once(' ').filter(|(first, _)| humantime::parse_rfc3339(first).is_ok());
            time = timed.map_or(time, |(first, _)| first.to_owned());
            let message = timed.map_or(line, |(_, rest)| rest).trim().to_owned();
            lines.push(LogLine { time: time.clone(), daemon: daemon.to_owned(), message });
        }
    }
    lines.sort_by(|one, other| one.time.cmp(&other.time));
    lines.drain(..lines.len().saturating_sub(last.unwrap_or(usize::MAX)));
    lines
}
