//! Other machines. The executable's `bridge` keeps the link, and offers the far sockets on one of its own.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ptykeep_api::{Code, Error};
use ptykeep_shared::socket;
use serde::Deserialize;

/// An installation on another machine, which is reached with the user's own `ssh`. See [`crate::Client::ssh`].
#[derive(Clone, Debug)]
pub struct Ssh {
    destination: String,
    remote_bin: Option<PathBuf>,
    remote_dir: Option<PathBuf>,
    batch: bool,
}

impl Ssh {
    /// A destination as `ssh` takes it: `host`, `user@host` or `ssh://user@host:port`.
    pub fn new(destination: impl Into<String>) -> Ssh {
        Ssh { destination: destination.into(), remote_bin: None, remote_dir: None, batch: false }
    }

    /// The path of `ptykeep` there, if it is not on the `PATH`.
    pub fn remote_bin(self, path: impl Into<PathBuf>) -> Ssh {
        Ssh { remote_bin: Some(path.into()), ..self }
    }

    /// The installation's directory there, if it is not the account's own.
    pub fn remote_dir(self, path: impl Into<PathBuf>) -> Ssh {
        Ssh { remote_dir: Some(path.into()), ..self }
    }

    /// Forbids even the first login to ask for a password, or anything else. Later ones never do.
    pub fn batch(self, batch: bool) -> Ssh {
        Ssh { batch, ..self }
    }

    /// The flags that name it to the CLI.
    #[doc(hidden)]
    pub fn flags(&self) -> Vec<OsString> {
        let paths = [("--remote-bin=", &self.remote_bin), ("--remote-dir=", &self.remote_dir)];
        let paths = paths.into_iter().filter_map(|(flag, path)| {
            Some([flag.as_ref(), path.as_ref()?.as_os_str()].into_iter().collect::<OsString>())
        });
        paths
            .chain([format!("--ssh={}", self.destination).into()])
            .chain(self.batch.then(|| "--batch".into()))
            .collect()
    }
}

#[derive(Debug)]
struct Running {
    child: Child,
    folder: PathBuf,
}

/// The end of its input ends it, so it also goes when this process is killed.
impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Bridge {
    ssh: Ssh,
    executable: PathBuf,
    running: Mutex<Option<Running>>,
}

/// The first line that a bridge prints.
#[derive(Deserialize)]
struct Started {
    folder: Option<PathBuf>,
    error: Option<Error>,
}

impl Bridge {
    pub fn new(ssh: Ssh, executable: PathBuf) -> Bridge {
        Bridge { ssh, executable, running: Mutex::new(None) }
    }

    fn running(&self) -> MutexGuard<'_, Option<Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Never blocks. What is sent first has to be the connection's purpose.
    pub fn connect(&self) -> io::Result<UnixStream> {
        socket::connect(&self.running().as_ref().ok_or(io::ErrorKind::NotFound)?.folder.join("socket"))
    }

    /// Starts the bridge unless it serves. That does not wait for the other machine.
    pub fn start(&self) -> Result<(), Error> {
        let mut running = self.running();
        if running.as_ref().is_some_and(|it| socket::connect(&it.folder.join("socket")).is_ok()) {
            return Ok(());
        }
        let failed = |why: &dyn std::fmt::Display| {
            Code::Failed.error(format!("cannot run {}: {why}", self.executable.display()))
        };
        let mut command = Command::new(&self.executable);
        command.arg("--json").args(self.ssh.clone().batch(self.ssh.batch || running.is_some()).flags()).arg("bridge");
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(|error| failed(&error))?;
        let (mut next, mut line) = (Running { child, folder: PathBuf::new() }, String::new());
        if let Some(stdout) = next.child.stdout.take() {
            drop(BufReader::new(stdout).read_line(&mut line));
        }
        let started: Started = serde_json::from_str(&line).map_err(|_| failed(&"it did not start a bridge"))?;
        next.folder = started.folder.ok_or_else(|| started.error.unwrap_or_else(|| failed(&"it gave no folder")))?;
        // One that was killed has left its files.
        if let Some(last) = running.replace(next) {
            for name in ["socket", "outage"] {
                drop(std::fs::remove_file(last.folder.join(name)));
            }
            let _ = std::fs::remove_dir(&last.folder);
        }
        Ok(())
    }

    pub fn outage(&self) -> Option<String> {
        std::fs::read_to_string(self.running().as_ref()?.folder.join("outage")).ok()
    }
}
