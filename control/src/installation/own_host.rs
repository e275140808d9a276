//! Starting a host, which control does for its own context, and a caller's child for any other.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Child;

use anyhow::Context;
use ptykeep_api::{AddHost, Code, Error};
use ptykeep_client::Client;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::socket;

use super::generation::Generation;
use super::launcher::Launcher;
use super::process::{daemon_command, stop_child};

/// Control may come upon a new host's files before it is told whose they are, and then retires it.
const ATTEMPTS: usize = 3;
/// Control waits two seconds for a host.
const ANSWER_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(4);

/// The child is the host's standby, where there can be one.
pub fn spawn_host(dir: &Dir, generation: &Generation, host: HostId) -> io::Result<Child> {
    // The socket exists before the process does, so there is no moment at which a living host looks dead.
    let listener: OwnedFd = socket::listen(&dir.host_socket(host))?.into();
    daemon_command(&generation.host(), dir).args(["serve", &host.to_string()]).stdin(listener).spawn()
}

fn add(dir: &Dir, host: Option<HostId>) -> Result<(), Error> {
    let mut client: Client =
        Client::with_starter(dir.clone(), |_, _| Err(Code::NotFound.error("control is not running")));
    // The libraries say so. Their children can differ from them, as under SCHED_RESET_ON_FORK.
    let parent: String = std::os::unix::process::parent_id().to_string();
    let for_parent: bool = std::env::var("PTYKEEP_STARTED_BY").is_ok_and(|pid| pid == parent);
    client.call_once(&AddHost { host, for_parent }, ANSWER_TIMEOUT).map(drop)
}

/// Whether control has no host for the sessions of this process and its likes.
pub fn lacks_host(dir: &Dir) -> bool {
    add(dir, None).is_err_and(|error| error.wants_host())
}

/// Sees to it that a host has this process's context. A control that is in a sandbox is replaced first, since it could neither see
/// that host's programs nor outlive the sandbox.
pub fn ensure_host(launcher: &Launcher) -> anyhow::Result<()> {
    let dir: &Dir = &launcher.dir;
    if !lacks_host(dir) {
        return Ok(());
    }
    if matches!(lock::holder(&dir.control_lock()), Holder::Alive(Some(pid)) if crate::context::is_freer_than(pid)) {
        launcher.restart().context("cannot replace the control that runs in a sandbox")?;
        if !lacks_host(dir) {
            return Ok(());
        }
    }
    let generation: Generation = Generation::current_or_install(dir)?;
    for attempt in 1.. {
        let host: HostId = HostId::random();
        let child: Child = spawn_host(dir, &generation, host).context("cannot start a host")?;
        let Err(error) = add(dir, Some(host)) else { break };
        // After any other error it may have been given sessions.
        if error.code == Code::OutcomeUnknown {
            return Err(error.into());
        }
        stop_child(child, false);
        if attempt == ATTEMPTS || error.code != Code::Conflict {
            return Err(error.into());
        }
    }
    Ok(())
}
