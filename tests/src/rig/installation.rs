//! A private installation, and the processes that came from it. No other process is ever signalled.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use ptykeep_shared::sys::{ProcessId, ProcessInfo, environment, open_process, pids};

use super::process;

/// A directory with a `PTYKEEP_DIR` and a home, and the environment that leads commands to them.
///
/// A clone refers to the same directory. Whoever made the installation calls [`Installation::remove`].
#[derive(Clone)]
pub struct Installation {
    root: PathBuf,
    /// `PTYKEEP_DIR`.
    pub dir: PathBuf,
    pub home: PathBuf,
    /// Where commands run: at first the home.
    pub cwd: PathBuf,
    /// Variables that commands get besides the usual ones, or in their place.
    pub env: Vec<(String, String)>,
}

impl Installation {
    /// Makes one in `parent`, under a random name that begins with `prefix`. Nothing is started.
    pub fn create(parent: &Path, prefix: &str) -> io::Result<Installation> {
        let folder: tempfile::TempDir = tempfile::Builder::new().prefix(prefix).rand_bytes(10).tempdir_in(parent)?;
        let installation: Installation = Installation::at(folder.path().canonicalize()?);
        fs::create_dir(&installation.dir)?;
        fs::create_dir(&installation.home)?;
        let _ = folder.keep();
        Ok(installation)
    }

    /// The one that [`Installation::create`] has made at `root`.
    pub fn at(root: PathBuf) -> Installation {
        let home: PathBuf = root.join("home");
        Installation { dir: root.join("state"), cwd: home.clone(), home, root, env: Vec::new() }
    }

    /// The directory that holds everything else.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Gives commands this process's `PATH`, in place of the system's folders alone.
    pub fn inherit_path(&mut self) {
        if let Ok(path) = std::env::var("PATH") {
            self.env.push(("PATH".to_owned(), path));
        }
    }

    /// Writes `config.toml` anew.
    pub fn configure(&self, text: &str) -> io::Result<()> {
        fs::write(self.dir.join("config.toml"), text)
    }

    /// Turns on a crash point or a planted bug, in a ptykeep that was built with the feature `faults`.
    pub fn set_fault(&self, name: &str, order: &str) -> io::Result<()> {
        fs::create_dir_all(self.dir.join("faults"))?;
        fs::write(self.dir.join("faults").join(name), order)
    }

    /// A command for any program, with the installation's environment alone.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command: Command = Command::new(program);
        command.env_clear().current_dir(&self.cwd).stdin(Stdio::null());
        command.env("PTYKEEP_DIR", &self.dir).env("HOME", &self.home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.env("SHELL", "/bin/sh").env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        command.envs(self.env.iter().cloned());
        command
    }

    /// The root's name is random, so only a process that was started from here has it in its environment.
    fn owns(&self, pid: u32) -> bool {
        environment(pid).iter().any(|variable| {
            let value: Option<&[u8]> = variable.0.strip_prefix(b"PTYKEEP_DIR=").or(variable.0.strip_prefix(b"HOME="));
            value.is_some_and(|value| Path::new(OsStr::from_bytes(value)).starts_with(&self.root))
        })
    }

    /// The running processes that were started from here.
    pub fn processes(&self) -> Vec<u32> {
        pids().into_iter().filter(|&pid| self.owns(pid)).collect()
    }

    /// Signals a process if it was started from here, whatever ptykeep has said about the pid. Returns it if so.
    pub fn signal(&self, pid: u32, signal: i32) -> Option<ProcessId> {
        let process: ProcessId = ProcessInfo::of(pid)?.id;
        let handle = open_process(process)?;
        (self.owns(pid) && handle.signal(signal).is_ok()).then_some(process)
    }

    /// Kills all of its processes, and then deletes its files.
    pub fn remove(&self) {
        process::kill_all(|| self.processes(), |pid, signal| _ = self.signal(pid, signal));
        let _ = fs::remove_dir_all(&self.root);
    }
}
