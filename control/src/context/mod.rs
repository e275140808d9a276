//! A process's context: all that its children inherit from it and that no message can carry, such as `no_new_privs`, hard limits
//! and namespaces. A session is started by a host with its creator's context.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(target_os = "macos")]
use macos as system;
use ptykeep_migration::record::HostRecord;
use ptykeep_shared::ids::stable_hash;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, parent_of};
pub use system::{is_freer_than, pid_as_seen_by, pid_of_handle, shares_our_pids};

/// That of a caller outside control's pid namespace. No host has it.
pub const UNSEEN: &str = "unseen";

fn name_of(process: ProcessId) -> String {
    format!("{}@{}", process.pid, process.started)
}

/// The system does not say which filters a sandbox has, only how many. Two processes are known to have the same if they descend
/// from one that has that many, so this names the highest such ancestor. A host's children are in the host's sandbox.
fn sandbox_of<'a>(mut process: ProcessId, hosts: impl Iterator<Item = &'a HostRecord> + Clone) -> String {
    let Some(confinement) = system::confinement_of(process.pid) else { return String::new() };
    loop {
        let host = hosts.clone().find(|host| [host.process, host.standby].contains(&Some(process)));
        if let Some((_, sandbox)) = host.and_then(|host| host.context.as_ref()?.split_once('/')) {
            return sandbox.to_owned();
        }
        // What is started into a container has no parent there, and gets the sandbox of its first process.
        let parent: Option<u32> = parent_of(process.pid).map(|pid| pid.max(1)).filter(|_| process.pid != 1);
        match parent.and_then(ProcessInfo::of) {
            Some(parent) if system::confinement_of(parent.id.pid) == Some(confinement) => process = parent.id,
            _ => return name_of(process),
        }
    }
}

/// Gives `None` if the system does not show it.
pub fn of_visible<'a>(pid: u32, hosts: impl Iterator<Item = &'a HostRecord> + Clone) -> Option<String> {
    let (process, attributes): (ProcessId, String) = (ProcessInfo::of(pid)?.id, system::attributes_of(pid).ok()?);
    Some(format!("{:016x}/{}", stable_hash(attributes.as_bytes()), sandbox_of(process, hosts)))
}

/// Equal for processes whose children inherit the same. One that hides its attributes, as a setgid program does, has a context of
/// its own.
pub fn of<'a>(pid: Option<u32>, hosts: impl Iterator<Item = &'a HostRecord> + Clone) -> String {
    if cfg!(target_os = "macos") {
        return String::new();
    }
    let hidden = || Some(format!("hidden/{}", name_of(ProcessInfo::of(pid?)?.id)));
    pid.and_then(|pid| of_visible(pid, hosts)).or_else(hidden).unwrap_or_else(|| UNSEEN.to_owned())
}
