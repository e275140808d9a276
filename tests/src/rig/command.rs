//! Running commands.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::termios::{Winsize, tcsetwinsize};

use super::{sys, wait};

/// How long an executable may stay open for writing before starting it fails.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// A command that has ended.
pub struct Captured {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// From its start to its end.
    pub took: Duration,
}

impl Captured {
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }
}

/// Quotes a word for a shell.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

/// Starts a command, even if its executable has only just been written.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    // A file that was just copied is busy while a child that another thread forked meanwhile still has it open.
    wait::until(BUSY_TIMEOUT, || match command.spawn() {
        Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => Err(error),
        result => Ok(result),
    })?
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Runs a command to its end, or kills it at the timeout. Its output goes to files and not to pipes, which a daemon that
/// it starts might hold open.
pub fn capture(command: &mut Command, timeout: Duration) -> io::Result<Captured> {
    let file = || ptykeep_shared::sys::memory_file("ptykeep-drill-output").map(File::from);
    let (stdout, stderr): (File, File) = (file()?, file()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let began: Instant = Instant::now();
    let mut child: Child = spawn(command)?;
    if !ends_within(&mut child, timeout) {
        let _ = (child.kill(), child.wait());
        return Err(io::Error::other(format!("it did not end in {}", humantime::format_duration(timeout))));
    }
    let took: Duration = began.elapsed();
    Ok(Captured { status: child.wait()?, stdout: contents(stdout)?, stderr: contents(stderr)?, took })
}

/// Waits for a child's end, and says whether it came in time.
pub fn ends_within(child: &mut Child, timeout: Duration) -> bool {
    sys::await_exit(child, timeout).unwrap_or_else(|_| wait::holds(timeout, || !matches!(child.try_wait(), Ok(None))))
}

/// Gives a command a new terminal as its input and output. Returns the master, which does not block.
pub fn give_terminal(command: &mut Command, cols: u16, rows: u16) -> io::Result<File> {
    let (master, slave) = ptykeep_shared::sys::open_pty()?;
    tcsetwinsize(&master, Winsize { ws_col: cols, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 })?;
    rustix::io::ioctl_fionbio(&master, true)?;
    command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
    Ok(master.into())
}
