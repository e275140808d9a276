//! What the kernel has to give: its features, descriptors and pseudo-terminals.

use anyhow::Context;
use ptykeep_shared::sys::session_capacity;
use rustix::process::{Resource, getrlimit};

use super::{Fault, Installation, Report, Severity};
use crate::sys::machine::{self, PtySupply, Supply};

/// A limit that allows fewer sessions is in the way of ordinary use.
const FEW_SESSIONS: u64 = 100;
const RAISE: &str =
    "raise the hard limit (`ulimit -Hn`; `nofile` in /etc/security/limits.conf, or LimitNOFILE= under systemd)";

impl Supply {
    fn is_short(self) -> bool {
        self.used.saturating_mul(10) >= self.limit.saturating_mul(9)
    }
}

pub fn check_kernel(_: &Installation, report: &mut Report) -> anyhow::Result<()> {
    if !machine::keeps_exit_statuses() {
        let note = "a program that has lived through a crash of the host may end without a status: Linux 6.15 keeps it";
        report.notes.push(note.to_owned());
    }
    for (what, error, remedy) in machine::missing_features()? {
        report.danger(Fault::KernelFeature, format!("the daemons need {what}, which cannot be used: {error}"), remedy);
    }
    Ok(())
}

pub fn check_ptys(_: &Installation, report: &mut Report) -> anyhow::Result<()> {
    for PtySupply { supply, raised_by } in machine::pty_supplies()? {
        let Supply { used, limit } = supply;
        if supply.is_short() || limit < FEW_SESSIONS {
            let message = format!("{used} of {limit} pseudo-terminals are in use, and each session takes one");
            let remedy = format!("end terminals that nobody needs, or run as root `{raised_by}{}`", 2 * limit + 4096);
            report.find(Severity::danger_if(used >= limit), Fault::PtyLimit, message, remedy);
        }
    }
    Ok(())
}

pub fn check_descriptors(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let capacity = |limit: u64| session_capacity(limit as usize) as u64;
    let daemons = installation.daemons();
    let ours = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    if daemons.is_empty() && capacity(ours) < FEW_SESSIONS {
        let message =
            format!("daemons started from here could open {ours} files, enough for {} sessions", capacity(ours));
        report.find(Severity::danger_if(capacity(ours) == 0), Fault::DescriptorLimit, message, RAISE);
    }
    for (name, pid) in daemons {
        let pid = pid.with_context(|| format!("{name} is in another pid namespace"))?;
        let files = machine::descriptors_of(pid)?;
        let own: Option<u32> =
            installation.status().hosts.iter().find(|host| host.pid == Some(pid)).and_then(|host| host.sessions);
        let sessions = Supply { used: own.map_or(installation.terminals(), u64::from), limit: capacity(files.limit) };
        if !files.is_short() && !sessions.is_short() && sessions.limit >= FEW_SESSIONS {
            continue;
        }
        let message = format!(
            "{name} has {} of its {} files open; that limit allows {} sessions, and there are {}",
            files.used, files.limit, sessions.limit, sessions.used
        );
        let wanted = files.limit.saturating_mul(2).max(16384);
        let remedy = match name.as_str() {
            "control" => format!("{RAISE}, and run `ptykeep control restart` from there"),
            _ => format!(
                "run as root `prlimit --pid {pid} --nofile={wanted}`, then `ptykeep upgrade --host`; for later hosts, {RAISE}"
            ),
        };
        // A session's three descriptors have to fit, or it is neither started nor protected.
        let is_spent = sessions.used >= sessions.limit || files.used + 3 > files.limit;
        report.find(Severity::danger_if(is_spent), Fault::DescriptorLimit, message, remedy);
    }
    Ok(())
}
