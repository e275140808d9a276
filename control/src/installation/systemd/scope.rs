//! A scope for each daemon, so that the end of whatever started it is not its own; and one for each session, so that what kills a
//! whole cgroup for its memory takes one session.

use std::io;
use std::time::{Duration, Instant};

use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::sys::{ProcessId, ProcessInfo, parent_of};

use super::bus::{self, Value};
use super::{Manager, Service};
use crate::sys;

/// Less than a new host has to answer in. A daemon that has not been moved by then works where it is.
const SCOPE_TIMEOUT: Duration = Duration::from_secs(1);

/// A scope that is yet to be made.
pub struct Scope {
    manager: Manager,
    name: String,
    description: String,
    pids: Vec<u32>,
    /// `Before` or `After`, and these units. When the manager stops, control goes first, and sees no terminal end.
    order: (&'static str, Vec<String>),
}

fn control_name(pid: u32) -> Option<String> {
    Some(format!("ptykeep-control-{pid}-{}.scope", ProcessInfo::of(pid)?.id.started))
}

pub fn host_name(host: HostId) -> String {
    format!("ptykeep-host-{host}.scope")
}

fn before_control(dir: &Dir) -> (&'static str, Vec<String>) {
    ("Before", Service::possible_units(dir).chain(control_name(std::process::id())).collect())
}

/// Its path in the unified hierarchy.
fn cgroup_of(pid: u32) -> Option<String> {
    sys::cgroups_of(pid).lines().find_map(|line| line.strip_prefix("0::")).map(str::to_owned)
}

/// Moves what the leader had started before it was moved itself. Those may start more meanwhile.
fn follow_leader(leader: u32, from: &str, to: &str) {
    let members = |cgroup: &str| format!("/sys/fs/cgroup{cgroup}/cgroup.procs");
    let is_its = |&pid: &u32| {
        let mut line = std::iter::successors(Some(pid), |&pid| parent_of(pid)).take(64);
        line.any(|pid| ProcessInfo::of(pid).is_some_and(|info| info.session == leader))
    };
    for _ in 0..8 {
        let listed: String = std::fs::read_to_string(members(from)).unwrap_or_default();
        let left = listed.lines().filter_map(|line| line.parse().ok()).filter(is_its);
        if left.filter(|pid| std::fs::write(members(to), pid.to_string()).is_ok()).count() == 0 {
            return;
        }
    }
}

impl Scope {
    /// For a control that is this process's child, if it should have one.
    pub fn for_control(dir: &Dir, pid: u32) -> Option<Scope> {
        Some(Scope {
            manager: Manager::to_move_to()?,
            name: control_name(pid)?,
            description: format!("ptykeep control for {:?}", dir.path()),
            pids: vec![pid],
            order: ("After", dir.hosts().into_iter().map(host_name).collect()),
        })
    }

    /// For a new host and its standby. Its sessions will begin in it.
    pub fn for_host(manager: Manager, dir: &Dir, host: HostId, pids: Vec<u32>) -> Scope {
        Scope {
            manager,
            name: host_name(host),
            description: format!("ptykeep host for {:?}", dir.path()),
            pids,
            order: before_control(dir),
        }
    }

    /// Gives a session that is in a host's scope one of its own. The error is for the log.
    pub fn move_session(dir: &Dir, incarnation: Incarnation, leader: ProcessId) -> Result<(), String> {
        let Some(before) = cgroup_of(leader.pid).filter(|cgroup| cgroup.contains("/ptykeep-host-")) else {
            return Ok(());
        };
        let Some(manager) = Manager::find() else { return Ok(()) };
        let (name, description) =
            (format!("ptykeep-session-{incarnation}.scope"), format!("ptykeep terminal for {:?}", dir.path()));
        let scope: Scope = Scope { manager, name, description, pids: vec![leader.pid], order: before_control(dir) };
        if leader.is_running()
            && let Err(why) = scope.enter()
            && leader.is_running()
        {
            return Err(why);
        }
        if let Some(now) = cgroup_of(leader.pid).filter(|cgroup| cgroup.ends_with(&scope.name)) {
            follow_leader(leader.pid, &before, &now);
        }
        Ok(())
    }

    /// Blocks until the daemon is in it. The error is for the log.
    pub fn enter(&self) -> Result<(), String> {
        let properties: [(&str, Value<'_>); 7] = [
            ("Description", Value::Text(&self.description)),
            ("PIDs", Value::Pids(&self.pids)),
            (self.order.0, Value::Texts(&self.order.1)),
            ("CollectMode", Value::Text("inactive-or-failed")),
            ("TasksMax", Value::Count(u64::MAX)),
            // Shells ignore SIGTERM, and would hold up the machine's shutdown.
            ("SendSIGHUP", Value::Flag(true)),
            // Or one program that runs out of memory would stop the scope, with every terminal in it.
            ("OOMPolicy", Value::Text("continue")),
        ];
        let deadline = Instant::now() + SCOPE_TIMEOUT;
        let ask = |properties| bus::start_unit(&self.manager.socket(), &self.name, properties, deadline);
        let start = |properties| match ask(properties) {
            // A busy manager has been seen to hang up without an answer.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => ask(properties),
            asked => asked,
        };
        match start(&properties) {
            // Where scopes do not know the last property, they behave as it asks.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => start(&properties[..6]),
            started => started,
        }
        .map_err(|error| {
            format!("cannot make {}, so its processes may stay in their starter's cgroup: {error}", self.name)
        })
    }
}
