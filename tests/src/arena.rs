//! A private installation, and the processes that came from it. No other process is ever signalled.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, ensure};
use ptykeep_shared::sys::{ProcessId, ProcessInfo, environment, isolate, open_process, pids};

use crate::{keeper, wait};

const PREFIX: &str = "ptykeep-drill-";
const OWN_COPY: &str = "ptykeep-drill";
/// A ring much smaller than a flood's lead, so that it wraps, fills and pushes back all the time.
const RING_SIZE: &str = "256KiB";
/// Unless a scenario has another.
pub const HISTORY_SIZE: u64 = 4 << 20;

/// The private directory's paths and processes.
#[derive(Clone)]
pub struct Root(PathBuf);

impl Root {
    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// `PTYKEEP_DIR`.
    pub fn state(&self) -> PathBuf {
        self.join("state")
    }

    /// Writes config.toml anew.
    pub fn configure(&self, history_size: u64, scrollback_lines: Option<usize>) -> io::Result<()> {
        let lines: String = scrollback_lines.map_or(String::new(), |lines| format!("scrollback_lines = {lines}\n"));
        let text: String = format!("ring_size = \"{RING_SIZE}\"\nhistory_size = \"{history_size}B\"\n{lines}");
        fs::write(self.state().join("config.toml"), text)
    }

    /// The drill's own executable, safe from a rebuild.
    pub fn drill(&self) -> PathBuf {
        self.join(OWN_COPY)
    }

    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let path: OsString = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let (state, home): (OsString, OsString) = (self.state().into(), self.join("home").into());
        vec![("PTYKEEP_DIR", state), ("HOME", home), ("PATH", path), ("TERM", "xterm-256color".into())]
    }

    /// The directory's name is random, so only a process that was started from here has it in its environment.
    fn owns(&self, pid: u32) -> bool {
        let marks: [Vec<u8>; 2] = [("PTYKEEP_DIR=", self.state()), ("HOME=", self.join("home"))]
            .map(|(name, path)| [name.as_bytes(), path.as_os_str().as_bytes()].concat());
        environment(pid).iter().any(|variable| marks.contains(&variable.0))
    }

    pub fn processes(&self) -> Vec<u32> {
        pids().into_iter().filter(|&pid| self.owns(pid)).collect()
    }

    /// Signals a process if it is this installation's, whatever ptykeep has said about the pid.
    pub fn signal(&self, pid: u32, signal: i32) -> Option<ProcessId> {
        let process: ProcessId = ProcessInfo::of(pid)?.id;
        let handle = open_process(process).filter(|_| self.owns(pid))?;
        handle.signal(signal).ok().map(|()| process)
    }

    fn clear(&self) {
        // Stopped first, or each daemon would bring the other back. One in the middle of an exec shows only later.
        let mut clean_looks: u32 = 0;
        wait::holds(Duration::from_secs(60), || {
            let processes: Vec<u32> = self.processes();
            for signal in [libc::SIGSTOP, libc::SIGKILL] {
                processes.iter().for_each(|&pid| _ = self.signal(pid, signal));
            }
            clean_looks = if processes.is_empty() { clean_looks + 1 } else { 0 };
            clean_looks == 4
        });
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Owns the directory. When it is dropped, or the drill is killed, all of its processes and files go.
pub struct Arena {
    pub root: Root,
    janitor: Child,
}

impl Arena {
    pub fn new() -> anyhow::Result<Arena> {
        let made = tempfile::Builder::new().prefix(PREFIX).rand_bytes(12).tempdir();
        let folder: tempfile::TempDir = made.context("cannot make a private directory: set TMPDIR")?;
        let root: Root = Root(folder.path().canonicalize()?);
        let fill = || -> io::Result<Child> {
            fs::create_dir(root.state()).and_then(|()| fs::create_dir(root.join("home")))?;
            root.configure(HISTORY_SIZE, None)?;
            fs::copy(std::env::current_exe()?, root.drill())?;
            let mut janitor: Command = Command::new(root.drill());
            janitor.arg("janitor").arg(&root.0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            keeper::spawn(isolate(&mut janitor))
        };
        let janitor: Child = fill().with_context(|| format!("cannot work in {}: set TMPDIR", root.0.display()))?;
        let _ = folder.keep();
        Ok(Arena { root, janitor })
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.root.clear();
        let _ = (self.janitor.kill(), self.janitor.wait());
    }
}

/// Waits for the end of standard input, which comes when the drill dies, and then clears up after it.
pub fn be_janitor(root: &Path) -> anyhow::Result<()> {
    let is_arena: bool = root.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()));
    let is_home: bool = std::env::current_exe()? == root.join(OWN_COPY) && root.join("state/config.toml").exists();
    ensure!(is_arena && is_home, "only the drill starts its janitor");
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    Root(root.to_owned()).clear();
    Ok(())
}
