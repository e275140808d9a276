//! Starts and stops control, from outside it. Whoever does either holds the start lock, so racers yield one control.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, bail};
use ptykeep_api::{Code, Error, Stop};
use ptykeep_client::{Client, Need};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder, Lock};
use ptykeep_shared::log::LogFile;
use ptykeep_shared::sys::{ProcessInfo, awake_ms, open_process};

use super::generation::{Generation, MAX_FAILURES, Release, same_file};
use super::plain_journals;
use super::probe::{Probe, check_can_talk, check_reads_store};
use super::process::{daemon_command, first_line, lift_file_size_limit, poll_until, stop_child};
use super::readiness::{NotReady, READY, READY_TIMEOUT};
use super::status::{has_dead_host, is_running};
use super::systemd::{Manager, Scope, Service, start};

/// Longer than control waits for a host before it refuses to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than an upgrade that fails at each step.
const START_LOCK_TIMEOUT: Duration = Duration::from_secs(90);
/// Crashes count against a new release if they all fall within this time.
const CRASH_WINDOW_MS: u64 = 120_000;
/// Between starts, once control crashes as fast as it can be started.
const CRASH_PAUSE: Duration = Duration::from_millis(500);
/// How long a running control may take to make its deleted files again.
const REMAKE_TIMEOUT: Duration = Duration::from_secs(3);

/// The right to start and stop control.
pub struct Launcher {
    pub dir: Dir,
    _lock: Lock,
}

fn still_locked() -> anyhow::Error {
    Code::Unverifiable.error("another command is still starting or upgrading control").into()
}

impl Launcher {
    /// Makes the directory if need be, and waits for the start lock.
    pub fn new(dir: &Dir) -> anyhow::Result<Launcher> {
        lift_file_size_limit();
        dir.prepare()?;
        poll_until(START_LOCK_TIMEOUT, || Launcher::try_new(dir).transpose()).unwrap_or_else(|| Err(still_locked()))
    }

    /// `None` while another process is the launcher.
    fn try_new(dir: &Dir) -> anyhow::Result<Option<Launcher>> {
        let path = dir.path().join("start.lock");
        let Some(lock) = Lock::try_take(&path).with_context(|| format!("cannot lock {}", path.display()))? else {
            return Ok(None);
        };
        // No control removes its lock. If that has been deleted, one may be running that nothing else shows.
        if dir.log("control").exists() && !dir.stopped_mark().exists() {
            poll_until(REMAKE_TIMEOUT, || dir.control_lock().exists().then_some(()));
        }
        Ok(Some(Launcher { dir: dir.clone(), _lock: lock }))
    }

    fn log(&self, message: &str) {
        let line = format!("{}  WARN {message}\n", crate::time::rfc3339(crate::time::now().wall));
        let _ = io::Write::write_all(&mut LogFile(self.dir.log("control")), line.as_bytes());
    }

    /// Starts one control, and waits until it is ready. One of a generation that is not current makes it current.
    pub(super) fn run(&self, generation: &Generation) -> Result<(), NotReady> {
        if Generation::current(&self.dir).is_some_and(|current| !same_file(&current.control(), &generation.control())) {
            plain_journals::prepare_for(&self.dir, generation);
        }
        let Some(unit) = Service::installed(&self.dir).map(|service| service.unit()) else {
            return self.run_as_child(generation);
        };
        let Some(manager) = Manager::find() else { return self.run_as_child(generation) };
        if let Some(outcome) = start::run(&manager, &unit, &self.dir, generation) {
            return outcome;
        }
        self.log(&format!("{unit} does not start, so control is started outside it"));
        let replaces = Generation::current(&self.dir).as_ref() != Some(generation);
        self.run_as_child(generation)?;
        // The unit runs the current executable, which may be what was broken. With this one it can take over.
        if replaces {
            start::request(&manager, &unit);
        }
        Ok(())
    }

    fn run_as_child(&self, generation: &Generation) -> Result<(), NotReady> {
        let mut command = daemon_command(&generation.control(), &self.dir);
        command.args(["control", "serve", &generation.number.to_string()]).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(|error| NotReady::Died(format!("it cannot be run: {error}")))?;
        let unmoved = Scope::for_control(&self.dir, child.id()).and_then(|scope| scope.enter().err());
        let line = first_line(&mut child, Instant::now() + READY_TIMEOUT);
        if let Some(why) = unmoved {
            self.log(&why);
        }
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

    /// Makes this process the current control. Returns only on a failure.
    pub fn become_control(self) -> anyhow::Result<()> {
        if is_running(&self.dir) {
            bail!(Code::Conflict.error("control is running already: `ptykeep control stop` stops it"));
        }
        let current = Generation::current_or_install(&self.dir)?;
        let _ = fs::remove_file(self.dir.stopped_mark());
        let mut serve = Command::new(current.control());
        serve.args(["control", "serve", &current.number.to_string()]).env("PTYKEEP_DIR", self.dir.path());
        Err(serve.exec()).context("cannot run control")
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
        let fallen = self.bring_back(current, &previous, &notice);
        self.log(&fallen.as_ref().map_or_else(|error| format!("cannot roll back: {error:#}"), |()| notice));
        fallen.is_ok()
    }

    /// Brings back the previous control, with no control running, in place of one that fails. The host stays.
    fn bring_back(&self, current: &Generation, previous: &Generation, notice: &str) -> anyhow::Result<()> {
        let control = Probe::control(&previous.control())?;
        check_reads_store(&control, current)?;
        if let Ok(host) = Probe::host(&current.host()) {
            check_can_talk(&control, &host)?;
        }
        let release = Release { notice: Some(notice.to_owned()), ..Release::default() };
        let result = self.run(&current.stage(&previous.control(), None, &release)?);
        if let Some(now) = Generation::current(&self.dir) {
            now.prune_others();
        }
        Ok(result?)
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
        let handle = pid.and_then(ProcessInfo::of).and_then(|info| open_process(info.id));
        let handle = if holder() == Holder::Alive(pid) { handle } else { None };
        let is_gone = || (holder() != Holder::Alive(pid)).then_some(());
        // One that is frozen may hold the only descriptors of a host that has died, and has to pass them on first.
        if let Some(handle) = &handle {
            let _ = handle.signal(libc::SIGCONT);
        }
        let asked = match self.ask_to_stop(successor) {
            Err(refusal) if refusal.code == Code::Conflict => bail!(refusal),
            asked => asked,
        };
        if poll_until(if asked.is_ok() { STOP_TIMEOUT } else { Duration::ZERO }, is_gone).is_none() {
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
            poll_until(READY_TIMEOUT, is_gone).context("control does not stop")?;
        }
        Ok(())
    }

    fn ask_to_stop(&self, successor: bool) -> Result<(), Error> {
        let mut client =
            Client::with_starter(self.dir.clone(), |_, _| Err(Code::NotFound.error("control has stopped")));
        match client.call_until(&Stop { successor }, Need::Command, Some(Instant::now() + STOP_TIMEOUT)) {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

/// For the unit's process: serves a launcher, or else is the launcher, and then gives what it is to serve itself.
pub fn take_turn(dir: &Dir) -> anyhow::Result<(Generation, Launcher)> {
    dir.prepare()?;
    let turn = || start::answer(dir).map(Err).or_else(|| Launcher::try_new(dir).transpose());
    let launcher: Launcher = poll_until(START_LOCK_TIMEOUT, turn).unwrap_or_else(|| Err(still_locked()))?;
    let current = Generation::current_or_install(dir)?;
    launcher.stop(true).context("cannot stop the control that runs outside the unit")?;
    let _ = fs::remove_file(dir.stopped_mark());
    // An upgrade may have ended while this process waited.
    if !same_file(&crate::sys::own_executable(), &current.control()) {
        return Err(start::exec(&current, Stdio::inherit()));
    }
    Ok((current, launcher))
}

/// Starts control for a client. It does so in a process of its own, which ends: a long attach would otherwise
/// be control's parent, and leave it a zombie.
pub fn start_control(dir: &Dir, need: Need) -> Result<(), Error> {
    #[derive(serde::Deserialize)]
    struct Failure {
        error: Error,
    }
    let mut command = Command::new(crate::sys::own_executable());
    command.args(["control", "start", "--json"]).args((need == Need::Reconnect).then_some("--unless-stopped"));
    command.env("PTYKEEP_STARTED_BY", std::process::id().to_string());
    let warnings = if need == Need::Command { Stdio::inherit() } else { Stdio::null() };
    let output = command.env("PTYKEEP_DIR", dir.path()).stdin(Stdio::null()).stderr(warnings).output();
    let output = output.map_err(|error| Code::Failed.error(format!("cannot start control: {error}")))?;
    serde_json::from_slice(&output.stdout).map_or(Ok(()), |failure: Failure| Err(failure.error))
}
