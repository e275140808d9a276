//! The private directory of one installation, and where things are in it.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::ids::{HostId, stable_hash};
use crate::sys;

/// The directory that holds an installation's state and sockets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dir(PathBuf);

/// A directory that cannot be found or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DirError {
    /// There is no default.
    #[error("cannot tell where to keep state: set HOME or PTYKEEP_DIR")]
    NoHome,
    /// Another user could read or replace what is in it.
    #[error("{0} is shared or belongs to another user: set PTYKEEP_DIR to a directory of your own")]
    NotPrivate(PathBuf),
    /// The system refused.
    #[error("cannot use the directory {0}: {1}")]
    Io(PathBuf, io::Error),
}

/// Names this machine without giving away its system-wide id.
pub fn machine() -> String {
    format!("m_{:016x}", stable_hash(&[b"ptykeep ", &sys::machine_id()[..]].concat()))
}

fn user_dir(variable: &str, under_home: &str) -> Option<PathBuf> {
    let given = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("ptykeep"))
}

fn default_path() -> Option<PathBuf> {
    Some(user_dir("XDG_STATE_HOME", ".local/state")?.join(machine()))
}

impl Dir {
    /// `PTYKEEP_DIR`, or else the user's state directory for this machine.
    pub fn from_env() -> Result<Dir, DirError> {
        let given = std::env::var_os("PTYKEEP_DIR").filter(|path| !path.is_empty());
        Dir::at(given.map(PathBuf::from).or_else(default_path).ok_or(DirError::NoHome)?)
    }

    /// The installation at `path`, which need not exist yet.
    pub fn at(path: impl AsRef<Path>) -> Result<Dir, DirError> {
        std::path::absolute(&path).map(Dir).map_err(|error| DirError::Io(path.as_ref().to_owned(), error))
    }

    /// The directory itself.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

/// What is where in it is for our own crates to know.
#[doc(hidden)]
impl Dir {
    /// Makes the directory if it is missing, and sees that only this user can enter it.
    pub fn prepare(&self) -> Result<(), DirError> {
        let failed = |error: io::Error| DirError::Io(self.0.clone(), error);
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(failed)?;
        let found = fs::metadata(&self.0).map_err(failed)?;
        // A sticky directory, such as /tmp, is meant for everybody; closing it would break them.
        if found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o1000 != 0 {
            return Err(DirError::NotPrivate(self.0.clone()));
        }
        if found.mode() & 0o077 != 0 {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700)).map_err(failed)?;
        }
        Ok(())
    }

    /// config.toml. Sessions always see `PTYKEEP_DIR`, so the default directory named that way is still the default.
    pub fn config(&self) -> PathBuf {
        let is_default = default_path().as_ref() == Some(&self.0);
        let user = if is_default { user_dir("XDG_CONFIG_HOME", ".config") } else { None };
        user.as_ref().unwrap_or(&self.0).join("config.toml")
    }

    /// Where control serves the API.
    pub fn control_socket(&self) -> PathBuf {
        self.0.join("control.sock")
    }

    /// Held by the running control.
    pub fn control_lock(&self) -> PathBuf {
        self.0.join("control.lock")
    }

    /// Exists while control is down on purpose.
    pub fn stopped_mark(&self) -> PathBuf {
        self.0.join("control.stopped")
    }

    /// Where a host serves.
    pub fn host_socket(&self, host: HostId) -> PathBuf {
        self.0.join(format!("{host}.sock"))
    }

    /// Held by a host for as long as it lives.
    pub fn host_lock(&self, host: HostId) -> PathBuf {
        self.0.join(format!("{host}.lock"))
    }

    /// Held by a host's standby for as long as it lives.
    pub fn standby_lock(&self, host: HostId) -> PathBuf {
        self.0.join(format!("standby-{host}.lock"))
    }

    /// The hosts that have a socket or a lock here, dead or alive.
    pub fn hosts(&self) -> Vec<HostId> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut hosts: Vec<HostId> =
            entries.filter_map(|entry| entry.file_name().to_str()?.split_once('.')?.0.parse().ok()).collect();
        hosts.sort();
        hosts.dedup();
        hosts
    }

    /// The log of `control` or of `host`.
    pub fn log(&self, daemon: &str) -> PathBuf {
        self.0.join(format!("{daemon}.log"))
    }

    /// The private copy of the CLI that is in use. The path survives updates.
    pub fn current_cli(&self) -> PathBuf {
        self.0.join("bin/current/ptykeep")
    }
}
