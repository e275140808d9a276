//! A scope for each daemon, so that the end of whatever started it is not its own.

use std::io;
use std::time::{Duration, Instant};

use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::sys::ProcessInfo;

use super::bus::{self, Value};
use super::{Manager, Service, is_lingering};
use crate::sys;

/// Less than a new host has to answer in. A daemon that has not been moved by then works where it is.
const SCOPE_TIMEOUT: Duration = Duration::from_secs(1);

/// A scope that is yet to be made.
pub struct Scope {
    manager: Manager,
    name: String,
    description: String,
    pid: u32,
    /// `Before` or `After`, and these units. When the manager stops, control goes first, and sees no terminal end.
    order: (&'static str, Vec<String>),
}

/// The manager, unless a daemon lives longer where it is: a login's own scope can outlast the logout, and a manager
/// without lingering does not.
fn manager_to_move_to() -> Option<Manager> {
    let ours = format!("/user@{}.service/", rustix::process::geteuid().as_raw());
    let manager = Manager::find()?;
    (sys::cgroups_of(std::process::id()).contains(&ours) || is_lingering()).then_some(manager)
}

fn control_name(pid: u32) -> Option<String> {
    Some(format!("ptykeep-control-{pid}-{}.scope", ProcessInfo::of(pid)?.id.started))
}

pub fn host_name(host: HostId) -> String {
    format!("ptykeep-host-{host}.scope")
}

impl Scope {
    /// For a control that is this process's child, if it should have one.
    pub fn for_control(dir: &Dir, pid: u32) -> Option<Scope> {
        Some(Scope {
            manager: manager_to_move_to()?,
            name: control_name(pid)?,
            description: format!("ptykeep control for {:?}", dir.path()),
            pid,
            order: ("After", dir.hosts().into_iter().map(host_name).collect()),
        })
    }

    /// For a host that this control has started, if it should have one. Its sessions will be in it too.
    pub fn for_host(dir: &Dir, host: HostId, pid: u32) -> Option<Scope> {
        Some(Scope {
            manager: manager_to_move_to()?,
            name: host_name(host),
            description: format!("ptykeep host and terminals for {:?}", dir.path()),
            pid,
            order: ("Before", Service::possible_units(dir).chain(control_name(std::process::id())).collect()),
        })
    }

    /// Blocks until the daemon is in it. The error is for the log.
    pub fn enter(&self) -> Result<(), String> {
        let properties: [(&str, Value<'_>); 7] = [
            ("Description", Value::Text(&self.description)),
            ("PIDs", Value::Pid(self.pid)),
            (self.order.0, Value::Texts(&self.order.1)),
            ("CollectMode", Value::Text("inactive-or-failed")),
            ("TasksMax", Value::Count(u64::MAX)),
            // Shells ignore SIGTERM, and would hold up the machine's shutdown.
            ("SendSIGHUP", Value::Flag(true)),
            // Or one program that runs out of memory would stop the scope, with every terminal in it.
            ("OOMPolicy", Value::Text("continue")),
        ];
        let deadline = Instant::now() + SCOPE_TIMEOUT;
        let start = |properties| bus::start_unit(&self.manager.socket(), &self.name, properties, deadline);
        match start(&properties) {
            // Where scopes do not know the last property, they behave as it asks.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => start(&properties[..6]),
            started => started,
        }
        .map_err(|error| format!("cannot make {}, so that daemon may stay in its starter's cgroup: {error}", self.name))
    }
}
