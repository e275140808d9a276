//! Starts and stops control, from outside it. Whoever does either holds the start lock, so racers yield one control.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, bail};
use ptykeep_api::Code;
use ptykeep_client::api::Stop;
use ptykeep_client::{Client, Need};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder, Lock};
use ptykeep_shared::log::LogFile;
use ptykeep_shared::sys::{ProcessInfo, awake_ms, open_process};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::{Generation, MAX_FAILURES, same_file, unit, upgrade};
use crate::systemd::Scope;

/// How long a control has to become ready.
pub const READY_PATIENCE: Duration = Duration::from_secs(15);
/// Longer than control waits for a host before it refuses to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than an upgrade that fails at each step.
pub(super) const LOCK_PATIENCE: Duration = Duration::from_secs(90);
/// Crashes count against a new release if they all fall within this time.
const CRASH_WINDOW_MS: u64 = 120_000;
/// Between starts, once control crashes as fast as it can be started.
const CRASH_PAUSE: Duration = Duration::from_millis(500);
/// How long a running control may take to make its deleted files again.
const REMAKE_PATIENCE: Duration = Duration::from_secs(3);
/// What a control prints once it serves. Any other line is the reason why it does not.
pub const READY: &str = "ready";

/// The right to start and stop control.
pub struct Launcher {
    pub dir: Dir,
    _lock: Lock,
}

/// Why a control did not become ready.
#[derive(Debug, thiserror::Error)]
pub enum NotReady {
    /// It said why, and would say the same again.
    #[error("{0}")]
    Refused(String),
    #[error("control ended before it was ready ({0})")]
    Died(String),
    #[error("control hangs: it was not ready in {} s", READY_PATIENCE.as_secs())]
    Hung,
}

/// Looks every few milliseconds, since locks cannot be waited for with a deadline.
pub fn poll_until<T>(patience: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        if let found @ Some(_) = look() {
            return found;
        }
        if began.elapsed() > patience {
            return None;
        }
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}

/// A child's first line, or all that it printed before it ended. `None` at the deadline.
pub fn first_line(child: &mut Child, deadline: Instant) -> Option<String> {
    read_line(child.stdout.take()?, deadline)
}

pub(super) fn read_line(mut pipe: impl Read + AsFd, deadline: Instant) -> Option<String> {
    let mut line: Vec<u8> = Vec::new();
    while !line.contains(&b'\n') && line.len() < 1 << 16 {
        let left = Timespec::try_from(deadline.checked_duration_since(Instant::now())?).ok()?;
        if rustix::event::poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&left)) == Ok(1) {
            let mut piece = [0; 4096];
            match pipe.read(&mut piece) {
                Ok(0) | Err(_) => break,
                Ok(count) => line.extend(&piece[..count]),
            }
        }
    }
    Some(String::from_utf8_lossy(&line).trim().to_owned())
}

/// Ends an isolated child with all that it has started in its process group, and says how it ended.
pub fn stop_child(mut child: Child, is_leaving: bool) -> String {
    let has_ended = || ProcessInfo::of(child.id()).is_none_or(|info| info.ended).then_some(());
    poll_until(Duration::from_millis(if is_leaving { 500 } else { 0 }), has_ended);
    // It has not been reaped, so its number still names its own group.
    if ProcessInfo::of(child.id()).is_some() {
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&child),
            rustix::process::Signal::KILL,
        );
    }
    child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
}

/// A command for a daemon, which keeps nothing of its starter's environment but where things are.
pub fn daemon_command(program: &std::path::Path, dir: &Dir) -> Command {
    const KEPT: [&str; 6] = ["HOME", "PATH", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "RUST_BACKTRACE"];
    let mut command = Command::new(program);
    command.env_clear().envs(KEPT.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("PTYKEEP_DIR", dir.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    ptykeep_shared::sys::isolate(&mut command);
    command
}

pub fn is_running(dir: &Dir) -> bool {
    matches!(lock::holder(&dir.control_lock()), Holder::Alive(_))
        || ptykeep_shared::socket::connect(&dir.control_socket()).is_ok()
}

/// Whether a host has died whose terminals no other has adopted yet. Control removes its lock after that.
pub fn has_dead_host(dir: &Dir) -> bool {
    dir.hosts().into_iter().any(|host| lock::holder(&dir.host_lock(host)) == Holder::Free)
}

pub(super) fn still_locked() -> anyhow::Error {
    Code::Unverifiable.error("another command is still starting or upgrading control").into()
}

impl Launcher {
    pub fn new(dir: &Dir) -> anyhow::Result<Launcher> {
        poll_until(LOCK_PATIENCE, || Launcher::try_new(dir).transpose()).unwrap_or_else(|| Err(still_locked()))
    }

    /// `None` while another process is the launcher.
    pub(super) fn try_new(dir: &Dir) -> anyhow::Result<Option<Launcher>> {
        let path = dir.path().join("start.lock");
        let Some(lock) = Lock::try_take(&path).with_context(|| format!("cannot lock {}", path.display()))? else {
            return Ok(None);
        };
        // No control removes its lock. If that has been deleted, one may be running that nothing else shows.
        if dir.log("control").exists() && !dir.stopped_mark().exists() {
            poll_until(REMAKE_PATIENCE, || dir.control_lock().exists().then_some(()));
        }
        Ok(Some(Launcher { dir: dir.clone(), _lock: lock }))
    }

    pub(super) fn log(&self, message: &str) {
        let line = format!("{}  WARN {message}\n", crate::time::rfc3339(crate::time::Now::read().wall));
        let _ = io::Write::write_all(&mut LogFile(self.dir.log("control")), line.as_bytes());
    }

    /// Starts one control, and waits until it is ready. One of a generation that is not current makes it current.
    pub(super) fn run(&self, generation: &Generation) -> Result<(), NotReady> {
        unit::run(self, generation).unwrap_or_else(|| self.run_as_child(generation))
    }

    pub(super) fn run_as_child(&self, generation: &Generation) -> Result<(), NotReady> {
        let mut command = daemon_command(&generation.control(), &self.dir);
        command.args(["control", "serve", &generation.number.to_string()]).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(|error| NotReady::Died(format!("it cannot be run: {error}")))?;
        let unmoved = Scope::for_control(&self.dir, child.id()).and_then(|scope| scope.enter().err());
        let line = first_line(&mut child, Instant::now() + READY_PATIENCE);
        unmoved.inspect(|why| self.log(why));
        match line {
            Some(line) if line == READY => Ok(()),
            Some(line) if line.is_empty() => Err(NotReady::Died(stop_child(child, true))),
            Some(line) => Err(NotReady::Refused(line)).inspect_err(|_| drop(stop_child(child, true))),
            None => Err(NotReady::Hung).inspect_err(|_| drop(stop_child(child, false))),
        }
    }

    /// Starts the current control, unless one runs. One that keeps failing gives way to the previous release. Gives
    /// whether this call started one.
    pub fn start(&self, need: Need) -> anyhow::Result<bool> {
        let was_stopped = self.dir.stopped_mark().exists();
        // A control that is on its way out may still have its socket, or its lock, but does not have both.
        let serves = || {
            lock::holder(&self.dir.control_lock()) != Holder::Free
                && ptykeep_shared::socket::connect(&self.dir.control_socket())
                    .map_or_else(|e| e.kind() == io::ErrorKind::WouldBlock, |_| true)
        };
        poll_until(Duration::from_secs(1), || (serves() || !is_running(&self.dir)).then_some(()));
        if is_running(&self.dir) || (need == Need::Reconnect && self.dir.stopped_mark().exists()) {
            return Ok(false);
        }
        let current = Generation::current_or_install(&self.dir)?;
        let span = if was_stopped { None } else { self.count_crash(&current) };
        if span.is_some() && current.is_on_probation() && self.fall_back(&current, "it kept crashing") {
            return Ok(true);
        }
        if span.is_some_and(|span| span < CRASH_PAUSE) {
            std::thread::sleep(CRASH_PAUSE);
        }
        self.start_current(&current).map(|()| true)
    }

    pub fn restart(&self) -> anyhow::Result<()> {
        let current = Generation::current_or_install(&self.dir)?;
        self.stop(true)?;
        self.start_current(&current)
    }

    pub(super) fn start_current(&self, current: &Generation) -> anyhow::Result<()> {
        let _ = fs::remove_file(self.dir.stopped_mark());
        let mut failures: usize = 0;
        let failure = loop {
            let Err(failure) = self.run(current) else { return Ok(()) };
            if is_running(&self.dir) {
                return Ok(());
            }
            failures += 1;
            self.log(&format!("start {failures} failed: {failure}"));
            if failures == MAX_FAILURES || matches!(failure, NotReady::Refused(_)) {
                break failure;
            }
        };
        if self.fall_back(current, &failure.to_string()) {
            return Ok(());
        }
        let _ = fs::write(self.dir.stopped_mark(), format!("control could not be started: {failure}"));
        bail!("cannot start control: {failure}")
    }

    /// If control keeps crashing, gives the time that its last few crashes took.
    fn count_crash(&self, current: &Generation) -> Option<Duration> {
        let (path, now) = (current.folder().join("crashes"), awake_ms());
        let earlier = fs::read(&path).ok().and_then(|json| serde_json::from_slice::<Vec<u64>>(&json).ok());
        let mut times: Vec<u64> =
            earlier.into_iter().flatten().filter(|at| now.abs_diff(*at) < CRASH_WINDOW_MS).collect();
        times.push(now);
        times.drain(..times.len().saturating_sub(MAX_FAILURES));
        let _ = fs::write(path, serde_json::to_vec(&times).unwrap_or_default());
        (times.len() == MAX_FAILURES).then(|| Duration::from_millis(now.abs_diff(times[0])))
    }

    /// Whether the previous release now serves in place of a failing one.
    fn fall_back(&self, current: &Generation, why: &str) -> bool {
        let differs = |previous: &Generation| !same_file(&previous.control(), &current.control());
        let Some(previous) = current.previous().filter(differs) else { return false };
        let notice = format!("control was rolled back to the previous release, because of the last one: {why}");
        let fallen = upgrade::fall_back(self, current, &previous, &notice);
        self.log(&fallen.as_ref().map_or_else(|error| format!("cannot roll back: {error:#}"), |()| notice));
        fallen.is_ok()
    }

    /// Stops control, if one runs. With a `successor` the host starts the next one, should this process fail to.
    pub fn stop(&self, successor: bool) -> anyhow::Result<()> {
        if successor {
            return self.end_control(true);
        }
        // On a full disk, control's goodbye alone keeps the host from starting it again.
        let _ = fs::write(self.dir.stopped_mark(), "");
        self.end_control(false).inspect_err(|_| drop(fs::remove_file(self.dir.stopped_mark())))
    }

    fn end_control(&self, successor: bool) -> anyhow::Result<()> {
        let holder = || lock::holder(&self.dir.control_lock());
        let Holder::Alive(pid) = holder() else {
            return if is_running(&self.dir) { Ok(self.ask_to_stop(successor)?) } else { Ok(()) };
        };
        // The lock, still held after the handle was opened, proves that the handle is control's.
        let handle = pid
            .and_then(ProcessInfo::of)
            .and_then(|info| open_process(info.id))
            .filter(|_| holder() == Holder::Alive(pid));
        let is_gone = || (holder() != Holder::Alive(pid)).then_some(());
        // One that is frozen may hold the only descriptors of a host that has died, and has to pass them on first.
        handle.iter().for_each(|handle| drop(handle.signal(libc::SIGCONT)));
        let asked = match self.ask_to_stop(successor) {
            Err(refusal) if refusal.code == Code::Conflict => bail!(refusal),
            asked => asked,
        };
        if poll_until(if asked.is_ok() { STOP_PATIENCE } else { Duration::ZERO }, is_gone).is_none() {
            // Control is made to be killed at any moment, but for one.
            if asked.is_err() && has_dead_host(&self.dir) {
                bail!(Code::Unverifiable.error(format!(
                    "control does not answer and a host has died, so control alone may hold its terminals. Remove what \
                     blocks control, such as a disk that hangs; `kill -KILL {}` would end them",
                    pid.map_or_else(|| "PID".to_owned(), |pid| pid.to_string())
                )));
            }
            let handle = handle.context("control does not stop, and its process cannot be seen from here")?;
            handle.signal(libc::SIGKILL).context("cannot stop control")?;
            poll_until(READY_PATIENCE, is_gone).context("control does not stop")?;
        }
        Ok(())
    }

    fn ask_to_stop(&self, successor: bool) -> Result<(), ptykeep_client::api::Error> {
        let mut client =
            Client::with_starter(self.dir.clone(), |_, _| Err(Code::NotFound.error("control has stopped")));
        match client.call_until(&Stop { successor }, Need::Command, Some(Instant::now() + STOP_PATIENCE)) {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}
