//! Under systemd, a process ends with the unit whose cgroup it is in, whatever its parent and its process session.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use ptykeep_migration::record::SessionRecord;

use super::logind::{Ending, Policy};
use super::phrases::some_of;
use super::{Fault, Installation, Report, Severity};
use crate::installation::systemd::{Manager, Service, is_lingering};
use crate::installation::{first_line, stop_child};

const SYSTEMCTL_TIMEOUT: Duration = Duration::from_secs(2);

/// Where a cgroup is among systemd's units.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// It is below `user@UID.service`.
    is_under_user_manager: bool,
    unit: Option<String>,
}

/// The processes in one place.
#[derive(Default)]
struct Occupants {
    names: Vec<String>,
    /// A host is among them, and stays there as long as it runs.
    has_host: bool,
    has_terminals: bool,
}

impl Place {
    fn of(pid: u32) -> anyhow::Result<Place> {
        let all = crate::sys::cgroups_of(pid);
        anyhow::ensure!(!all.is_empty(), "the cgroup of the process {pid} cannot be read");
        // The unified hierarchy, or on an older system systemd's own.
        let path_in = |wanted: &str| all.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(wanted));
        let cgroup = path_in(":").filter(|&path| path != "/").or_else(|| path_in("name=systemd:")).unwrap_or_default();
        let mut units = cgroup.split('/').filter(|name| name.ends_with(".service") || name.ends_with(".scope"));
        let first = units.next();
        let is_under_user_manager = first.is_some_and(|name| name.starts_with("user@"));
        let unit = if is_under_user_manager { units.next() } else { first };
        Ok(Place { is_under_user_manager, unit: unit.map(str::to_owned) })
    }

    fn is_login(&self) -> bool {
        !self.is_under_user_manager && self.unit.as_ref().is_some_and(|unit| unit.starts_with("session-"))
    }

    /// The unit, if it is there for another program's sake. `run-` is what `systemd-run --scope` makes.
    fn other_unit(&self) -> Option<&str> {
        let is_own = |unit: &str| unit.starts_with("ptykeep") || (unit.starts_with("run-") && unit.ends_with(".scope"));
        self.unit.as_deref().filter(|&unit| !is_own(unit) && unit != "init.scope" && !self.is_login())
    }

    /// Whether systemd says that stopping the unit leaves its other processes alone, as it does for sshd and cron.
    fn spares_processes(&self, unit: &str) -> bool {
        let mut command = Command::new("systemctl");
        command.args(self.is_under_user_manager.then_some("--user"));
        command.args(["show", "--property=KillMode", "--value", "--", unit]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let Ok(mut child) = ptykeep_shared::sys::isolate(&mut command).spawn() else { return false };
        let mode = first_line(&mut child, Instant::now() + SYSTEMCTL_TIMEOUT);
        stop_child(child, mode.is_some());
        matches!(mode.as_deref(), Some("process" | "none"))
    }
}

pub fn has_systemd() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// What a process's unit is, without its name, which may be made from a command line.
pub fn kind_of_unit(pid: u32) -> Option<String> {
    let place = Place::of(pid).ok()?;
    let kind = match place.other_unit() {
        Some(unit) if unit.ends_with(".service") => "another service",
        Some(_) => "another scope",
        None if place.is_login() => "login",
        None => place.unit.as_ref().map_or("none", |_| "own"),
    };
    Some(format!("{kind}{}", if place.is_under_user_manager { ", under the user's manager" } else { "" }))
}

/// The daemons and the sessions' leaders, by place. A leader stays where it was started when another host adopts it.
fn occupied(installation: &Installation) -> anyhow::Result<BTreeMap<Place, Occupants>> {
    let mut places: BTreeMap<Place, Occupants> = BTreeMap::new();
    for (name, pid) in installation.daemons() {
        let pid = pid.with_context(|| format!("{name} is in another pid namespace"))?;
        let occupants = places.entry(Place::of(pid)?).or_default();
        occupants.has_host |= name != "control";
        occupants.names.push(name);
    }
    for record in installation.records::<SessionRecord>().unwrap_or_default() {
        let leader = record.run.leader.filter(|leader| record.run.ended.is_none() && leader.is_running());
        let Some(Ok(place)) = leader.map(|leader| Place::of(leader.pid)) else { continue };
        // Programs such as browsers and container runtimes move themselves into a scope of their own.
        if places.contains_key(&place) || place.other_unit().is_none_or(|unit| unit.ends_with(".service")) {
            let occupants = places.entry(place).or_default();
            occupants.has_terminals = true;
            occupants.names.push(format!("the session {}", record.name));
        }
    }
    Ok(places)
}

/// Where daemons that were started now would be.
fn foreseen(installation: &Installation) -> anyhow::Result<(Place, Occupants)> {
    let here = Place::of(std::process::id())?;
    let would_move = here.is_under_user_manager || is_lingering() || Service::installed(&installation.dir).is_some();
    let moves = would_move && Manager::find().is_some();
    let place = if moves { Place { is_under_user_manager: true, unit: None } } else { here };
    Ok((place, Occupants { names: vec!["daemons that are started from here".to_owned()], ..Occupants::default() }))
}

impl Occupants {
    fn severity(&self) -> Severity {
        Severity::danger_if(self.has_host || self.has_terminals)
    }

    /// How to get them out of harm's way.
    fn remedy(&self, meanwhile: &str) -> String {
        let later = "run `loginctl enable-linger` and `ptykeep service install`";
        match (self.has_host, self.has_terminals) {
            (true, _) => {
                format!("{later}. The host and its terminals stay where they are until `ptykeep shutdown`; {meanwhile}")
            }
            (_, true) => format!("start those programs again in new sessions; {meanwhile}"),
            _ => format!("{later}, and then `ptykeep control restart`"),
        }
    }
}

pub fn check(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    if !has_systemd() {
        return Ok(());
    }
    let user = crate::sys::account_name().context("this user has no name")?.lossy();
    let mut places = occupied(installation)?;
    if places.is_empty() {
        places.extend([foreseen(installation)?]);
    }
    let managed = || places.iter().filter(|(place, _)| place.is_under_user_manager).map(|(_, occupants)| occupants);
    if let Some(severity) = managed().map(Occupants::severity).min()
        && !is_lingering()
    {
        let names = some_of(&managed().flat_map(|occupants| occupants.names.clone()).collect::<Vec<String>>());
        let message = format!("{user} does not linger, so the last logout stops the user's systemd, and ends {names}");
        report.find(severity, Fault::NotLingering, message, "run `loginctl enable-linger`");
    }
    for (place, occupants) in &places {
        if let Some(unit) = place.other_unit().filter(|unit| !place.spares_processes(unit)) {
            let message = format!("stopping or restarting {unit} ends {}, in its cgroup", some_of(&occupants.names));
            let remedy = occupants.remedy("until then leave that unit running, or give it KillMode=process");
            report.find(occupants.severity(), Fault::InOtherUnit, message, remedy);
        }
    }
    for (place, occupants) in places.iter().filter(|(place, _)| place.is_login()) {
        let (when, cause, meanwhile) = match Policy::read()?.ending_for(&user)? {
            Some(Ending::AtLogout(cause)) => ("at its logout", cause, format!("add {user} to KillExcludeUsers")),
            Some(Ending::WhenIdle(cause)) => ("once it is idle", cause, "remove StopIdleSessionSec".to_owned()),
            None => continue,
        };
        let (unit, names) = (place.unit.as_deref().unwrap_or_default(), some_of(&occupants.names));
        let message = format!("logind stops the login {unit} {when}, because of {cause}, and that ends {names}");
        let remedy = occupants.remedy(&format!("to keep them, have root {meanwhile} and restart systemd-logind"));
        report.find(occupants.severity(), Fault::KilledAtLogout, message, remedy);
    }
    Ok(())
}
