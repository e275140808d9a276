//! Starting control as the main process of its systemd unit.
//!
//! A unit has one fixed command, and a launcher has to choose the generation and hear why it fails. So the launcher
//! listens at `start.sock` while it starts the unit. The unit's process learns the generation there, and becomes its
//! control, with that connection for standard output. If nobody listens, systemd has started it of its own accord.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ptykeep_shared::dir::Dir;
use ptykeep_shared::socket;
use ptykeep_shared::sys::{ProcessHandle, ProcessInfo, open_process};

use super::manager::Manager;
use crate::installation::generation::Generation;
use crate::installation::process::{poll_until, read_line};
use crate::installation::readiness::{NotReady, READY, READY_TIMEOUT};
use crate::sys;

/// How long the manager has to start a process. After that control is started without it.
const MANAGER_TIMEOUT: Duration = Duration::from_secs(3);
/// Before each attempt. A start does nothing while the manager has yet to see the last control's end.
const PAUSES_MS: [u64; 4] = [0, 5, 25, 100];

fn socket_of(dir: &Dir) -> PathBuf {
    dir.path().join("start.sock")
}

/// A `systemctl start`, which ends when the unit is ready or has failed.
struct Job(Child);

impl Job {
    fn begin(manager: &Manager, arguments: &[&str]) -> Option<Job> {
        manager.systemctl().arg("start").args(arguments).stderr(Stdio::null()).spawn().ok().map(Job)
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    fn finish(mut self) {
        poll_until(MANAGER_TIMEOUT, || self.has_ended().then_some(()));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

/// Has the manager start the unit's process, and waits for its call.
fn summon(manager: &Manager, unit: &str, listener: &UnixListener) -> Option<(Job, UnixStream)> {
    for pause in PAUSES_MS {
        thread::sleep(Duration::from_millis(pause));
        let mut job = Job::begin(manager, &[unit])?;
        let call = poll_until(MANAGER_TIMEOUT, || match listener.accept() {
            Ok((stream, _)) => socket::admit(stream).ok().map(Some),
            Err(_) => job.has_ended().then_some(None),
        })?;
        if let Some(stream) = call {
            return Some((job, stream));
        }
    }
    None
}

fn direct(mut stream: UnixStream, generation: &Generation) -> Result<(), NotReady> {
    // It waits for our line, so its pid is still its own if that can be written.
    let process = sys::peer_pid(&stream).and_then(ProcessInfo::of).and_then(|info| open_process(info.id));
    let process: Option<ProcessHandle> = writeln!(stream, "{}", generation.number).ok().and(process);
    match read_line(&stream, Instant::now() + READY_TIMEOUT) {
        Some(line) if line == READY => Ok(()),
        Some(line) if line.is_empty() => Err(NotReady::Died("the unit's journal says how".to_owned())),
        Some(line) => Err(NotReady::Refused(line)),
        None => {
            if let Some(process) = process {
                let _ = process.signal(libc::SIGKILL);
            }
            Err(NotReady::Hung)
        }
    }
}

/// Starts a generation's control in the unit, and waits until it is ready. `None` if the unit does not start.
pub fn run(manager: &Manager, unit: &str, dir: &Dir, generation: &Generation) -> Option<Result<(), NotReady>> {
    let path = socket_of(dir);
    let summoned = socket::listen(&path).ok().and_then(|listener| summon(manager, unit, &listener));
    let _ = fs::remove_file(path);
    let (job, stream) = summoned?;
    let outcome = direct(stream, generation);
    job.finish();
    Some(outcome)
}

/// Has the manager start the unit, and does not wait for its control.
pub fn request(manager: &Manager, unit: &str) {
    if let Some(job) = Job::begin(manager, &["--no-block", unit]) {
        job.finish();
    }
}

/// Becomes a generation's control. Returns only on a failure.
pub fn exec(generation: &Generation, output: Stdio) -> anyhow::Error {
    let mut command = Command::new(generation.control());
    let error = command.args(["control", "serve", &generation.number.to_string()]).stdout(output).exec();
    anyhow::Error::new(error).context("cannot run control")
}

/// Becomes the control that a launcher asks for, if one does.
pub fn answer(dir: &Dir) -> Option<anyhow::Error> {
    let stream = socket::connect(&socket_of(dir)).ok()?;
    let number: u64 = read_line(&stream, Instant::now() + MANAGER_TIMEOUT)?.parse().ok()?;
    Some(exec(&Generation::numbered(dir, number), OwnedFd::from(stream).into()))
}
