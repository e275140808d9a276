//! Finding the user's service manager, and talking to it.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ptykeep_api::Code;

use crate::installation::process::{first_line, stop_child};
use crate::sys;

/// A running `systemd --user`.
pub struct Manager {
    runtime: PathBuf,
}

/// Whether the user's manager runs on after the last logout.
pub fn is_lingering() -> bool {
    sys::account_name().is_some_and(|name| Path::new("/var/lib/systemd/linger").join(name.as_os_str()).exists())
}

/// Tells the unit that this process is the main one of, if there is one, that control serves.
pub fn notify_ready() {
    let Some(address) = std::env::var_os("NOTIFY_SOCKET") else { return };
    let message = format!("READY=1\nSTATUS=Control {} serves", crate::version());
    let sent = sys::socket_address(address.as_bytes())
        .and_then(|address| UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &address));
    if let Err(error) = sent {
        tracing::warn!("cannot tell systemd that control is ready: {error}");
    }
}

/// Whether the system's manager is shutting the machine down.
pub fn is_machine_stopping() -> bool {
    let mut command = Command::new("systemctl");
    command.arg("is-system-running").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let Ok(mut child) = ptykeep_shared::sys::isolate(&mut command).spawn() else { return false };
    let state: Option<String> = first_line(&mut child, Instant::now() + Duration::from_secs(3));
    stop_child(child, false);
    state.as_deref() == Some("stopping")
}

fn runtime_folder() -> PathBuf {
    let given = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
    given.unwrap_or_else(|| format!("/run/user/{}", rustix::process::geteuid().as_raw()).into())
}

impl Manager {
    /// A quick look, which touches only memory.
    pub fn may_be_there() -> bool {
        Manager { runtime: runtime_folder() }.socket().exists()
    }

    /// The manager, unless a daemon lives longer where it is: a login's own scope can outlast the logout, and a manager
    /// without lingering does not.
    pub fn to_move_to() -> Option<Manager> {
        let ours = format!("/user@{}.service/", rustix::process::geteuid().as_raw());
        let manager = Manager::find()?;
        (sys::cgroups_of(std::process::id()).contains(&ours) || is_lingering()).then_some(manager)
    }

    /// The manager goes with the account's home. A process that has been given another, as in a test or a sandbox,
    /// leaves it alone.
    pub fn find() -> Option<Manager> {
        let manager = Some(Manager { runtime: runtime_folder() }).filter(|manager| manager.socket().exists())?;
        let (home, (_, account_home)) = (PathBuf::from(std::env::var_os("HOME")?), sys::account()?);
        let is_ours = home.canonicalize().ok()? == Path::new(account_home.as_os_str()).canonicalize().ok()?;
        (is_ours && ptykeep_shared::socket::connect(&manager.socket()).is_ok()).then_some(manager)
    }

    pub fn require() -> anyhow::Result<Manager> {
        Ok(Manager::find().ok_or_else(|| {
            Code::Unsupported.error(
                "no systemd user manager runs for this user and this HOME: log in, or have root run `loginctl \
                 enable-linger USER`. ptykeep works without one",
            )
        })?)
    }

    /// Where systemctl reaches it too. It needs no message bus, which a server may not have.
    pub(super) fn socket(&self) -> PathBuf {
        self.runtime.join("systemd/private")
    }

    pub fn systemctl(&self) -> Command {
        let mut command = Command::new("systemctl");
        command.args(["--user", "--no-ask-password"]).env("XDG_RUNTIME_DIR", &self.runtime);
        command.env_remove("DBUS_SESSION_BUS_ADDRESS").env_remove("NOTIFY_SOCKET");
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    /// Runs a systemctl that has to succeed.
    pub fn order(&self, verb: &str, files: &[PathBuf]) -> anyhow::Result<()> {
        let output = self.systemctl().arg(verb).args(files).output().context("cannot run systemctl")?;
        if !output.status.success() {
            bail!("`systemctl --user {verb}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(())
    }
}
