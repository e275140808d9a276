//! Upgrades, rollbacks and bad builds. What runs is told from its executable, not from what it calls itself.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};

use super::player::{Played, Player, Trouble};
use crate::builds::{Build, HOST, fingerprint, write_script};
use crate::checks::Check;
use crate::keeper::{Daemon, Failure, Keeper, capture};

/// So many crashes soon after an upgrade make ptykeep go back by itself.
const CRASHES_TO_FALL_BACK: usize = 5;
/// ptykeep gives a new control 15 s. One that stands for longer was stopped too late, when it was already serving.
const LONGEST_HANG: Duration = Duration::from_secs(25);

/// The fingerprints of what control and the newest host run.
type Running = (Option<u32>, Option<u32>);

pub struct Releases {
    old: Build,
    new: Build,
    updater: Option<String>,
    /// Whether the last change was an upgrade.
    upgraded: bool,
    expected: Running,
    /// What a rollback may bring back. An upgrade that changes nothing may or may not count as the last one.
    previous: Vec<Running>,
    can_roll_back: bool,
    /// Since the builds last changed.
    pub(super) crashes: usize,
    /// Fingerprints by inode and time of change, since the executables are large.
    known: Vec<((u64, i64, i64), Option<u32>)>,
}

impl Releases {
    pub fn new(old: Build, new: Build, updater: Option<String>) -> Releases {
        let (upgraded, expected, previous, can_roll_back, crashes, known) = Default::default();
        Releases { old, new, updater, upgraded, expected, previous, can_roll_back, crashes, known }
    }

    fn fingerprint(&mut self, daemon: &Daemon) -> Option<u32> {
        let path: PathBuf = ptykeep_shared::sys::executable_of(daemon.pid?)?;
        let file = path.metadata().map(|file| (file.ino(), file.mtime(), file.mtime_nsec())).ok()?;
        if let Some((_, known)) = self.known.iter().find(|(known, _)| *known == file) {
            return *known;
        }
        fingerprint(&path).inspect(|&found| self.known.push((file, Some(found))))
    }

    pub(super) fn build_of(&mut self, control: &Daemon) -> Option<&Build> {
        let found: Option<u32> = self.fingerprint(control);
        [&self.new, &self.old].into_iter().find(|build| build.control.is(found, control.version.as_deref()))
    }

    pub(super) fn running(&self) -> &Build {
        if self.upgraded { &self.new } else { &self.old }
    }
}

fn broken<T>(why: String) -> Result<T, Trouble> {
    Err(Trouble::Broken(Check::Update, why))
}

impl Player {
    fn running_now(&mut self) -> Running {
        let (status, releases) = (&self.stage.judge.status, &mut self.releases);
        let control: Option<u32> = status.control.as_ref().and_then(|control| releases.fingerprint(control));
        (control, status.hosts.last().and_then(|host| releases.fingerprint(host)))
    }

    /// Takes what runs now for what should.
    pub fn accept_builds(&mut self) {
        self.releases.expected = self.running_now();
    }

    /// Only an upgrade, a rollback or repeated crashes may change what runs.
    pub(super) fn same_builds(&mut self) -> Result<(), Trouble> {
        if self.running_now() == self.releases.expected {
            return Ok(());
        }
        if self.releases.crashes < CRASHES_TO_FALL_BACK {
            return broken("a daemon runs another build than before, and nobody asked for that".to_owned());
        }
        (self.releases.upgraded, self.releases.can_roll_back) = (false, false);
        self.stage.judge.log.count(|figures| figures.fallbacks += 1);
        self.accept_builds();
        Ok(())
    }

    fn changed_builds(&mut self, upgraded: bool) {
        let (now, releases): (Running, &mut Releases) = (self.running_now(), &mut self.releases);
        if now != releases.expected {
            (releases.previous, releases.crashes) = (Vec::new(), 0);
        }
        releases.previous.push(releases.expected);
        (releases.upgraded, releases.can_roll_back, releases.expected) = (upgraded, true, now);
        self.stage.judge.log.judge(Check::Update, None, Ok(()));
    }

    fn run_updater(&self, updater: &str) -> Result<(), Trouble> {
        let root = self.stage.root();
        let (installed, download): (PathBuf, PathBuf) = (root.join("installed"), root.join("download"));
        self.releases.new.install(&download)?;
        let mut path: OsString = download.clone().into();
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        let mut command: Command = Command::new("/bin/sh");
        command.args(["-c", updater]).envs(root.environment()).env("PATH", path);
        // Each of these would lead it to the user's own installation.
        for name in ["PTYKEEP_BIN", "PTYKEEP_SESSION", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
            command.env_remove(name);
        }
        command.env("PTYKEEP_DRILL_NEW", download).env("PTYKEEP_DRILL_INSTALLED", installed);
        match capture(&mut command, self.stage.judge.patience()) {
            Ok(said) if said.status.success() => Ok(()),
            Ok(said) => {
                let last: &str = said.stderr.lines().last().or(said.stdout.lines().last()).unwrap_or("it said nothing");
                broken(format!("the updater ended with {}: {last}", said.status))
            }
            Err(error) => broken(format!("the updater failed: {error}")),
        }
    }

    /// Whether NEW runs, and if not, what does.
    fn runs_new(&mut self, control_before: Option<u32>) -> Result<(), String> {
        let (status, releases) = (&self.stage.judge.status, &mut self.releases);
        let version = |daemon: &Daemon| daemon.version.clone().unwrap_or_default();
        if let Some(control) = &status.control {
            let found: Option<u32> = releases.fingerprint(control);
            if !releases.new.control.is(found, control.version.as_deref()) {
                let wanted: &Path = &releases.new.control.path;
                return Err(format!("control ({}) does not run {}", version(control), wanted.display()));
            }
            if control.pid == control_before && !releases.upgraded {
                return Err("control is the same process as before: nothing was updated".to_owned());
            }
        }
        // A plain `ptykeep upgrade`, as an updater may run it, leaves a host that has the new one's version.
        let may_stay: bool = releases.updater.is_some();
        for host in &status.hosts {
            let (found, wanted) = (releases.fingerprint(host), &releases.new.host);
            if !(wanted.is(found, host.version.as_deref()) || (may_stay && version(host) == wanted.version)) {
                return Err(format!("the host ({}) does not run {}", version(host), wanted.path.display()));
            }
        }
        Ok(())
    }

    pub(super) fn upgrade(&mut self) -> Played {
        let control: Option<u32> = self.stage.judge.status.control.as_ref().and_then(|control| control.pid);
        if let Some(updater) = &self.releases.updater {
            self.run_updater(updater)?;
            // An updater may leave control stopped, for the app's next command to start.
            let installed: Keeper = self.stage.installed();
            let next: &Keeper = if installed.executable.exists() { &installed } else { &self.stage.judge.keeper };
            next.tell(&["control", "start"])?;
        } else {
            self.releases.new.install(&self.stage.root().join("installed"))?;
            self.stage
                .installed()
                .tell(&["upgrade", "--host", "--downgrade"])
                .or_else(|failure| broken(failure.message))?;
        }
        self.recover()?;
        self.runs_new(control).or_else(broken)?;
        self.changed_builds(true);
        Ok(None)
    }

    pub(super) fn roll_back(&mut self) -> Played {
        match self.stage.judge.keeper.tell(&["upgrade", "--rollback"]) {
            Err(failure) if failure.code == "not-found" && !self.releases.can_roll_back => {
                return Ok(Some("there was nothing to go back to".to_owned()));
            }
            Err(failure) if !failure.is_unsupported() => return broken(failure.message),
            result => result?,
        }
        self.recover()?;
        let now: Running = self.running_now();
        if self.releases.can_roll_back && !self.releases.previous.contains(&now) {
            return broken(
                "after the rollback, the daemons do not run what they ran before the last update".to_owned(),
            );
        }
        self.changed_builds(false);
        Ok(None)
    }

    fn judge_refusal(&mut self, failure: Failure) -> Played {
        if failure.is_unsupported() {
            return Err(failure.into());
        }
        if failure.code.is_empty() {
            return broken(format!("an upgrade to a bad build did not say why it failed: {failure}"));
        }
        self.stage.judge.log.judge(Check::Update, None, Ok(()));
        Ok(Some(failure.message))
    }

    /// Offers a host that passes the check before an upgrade, and fails when it has the terminals.
    pub(super) fn offer_bad_host(&mut self, hangs: bool) -> Played {
        self.expect_host_death()?;
        let folder: PathBuf = self.stage.root().join("installed");
        self.releases.new.install(&folder)?;
        let fail: &str = if hangs { "exec sleep 600" } else { "kill -KILL $$" };
        let script: String = format!("[ \"$1\" = serve ] && {fail}\nexec \"$real\" \"$@\"");
        write_script(&folder.join(HOST), &self.releases.new.host.path, &script)?;
        let result: Result<(), Failure> = self.stage.installed().tell(&["upgrade", "--host", "--downgrade"]);
        self.releases.running().install(&folder)?;
        match result {
            Ok(()) => broken("an upgrade to a host that cannot serve was said to have succeeded".to_owned()),
            Err(failure) => self.judge_refusal(failure),
        }
    }

    /// `upgrade` installs the very executable that runs it, so no script can stand in for a bad control. The real one
    /// is killed or stopped instead, as soon as it has taken its lock.
    pub(super) fn offer_bad_control(&mut self, hangs: bool) -> Played {
        let root = self.stage.root().clone();
        self.releases.new.install(&root.join("installed"))?;
        let lock: PathBuf = Dir::at(root.state()).map_err(std::io::Error::other)?.control_lock();
        let old: Option<u32> = self.stage.judge.status.control.as_ref().and_then(|control| control.pid);
        let installed: Keeper = self.stage.installed();
        let result: Result<(), Failure> = std::thread::scope(|scope| {
            let upgrade = scope.spawn(|| installed.tell(&["upgrade", "--downgrade"]));
            let mut struck: Option<(u32, Instant)> = None;
            while !upgrade.is_finished() && struck.is_none_or(|(_, at)| at.elapsed() < LONGEST_HANG) {
                if let (None, Holder::Alive(Some(pid))) = (struck, lock::holder(&lock))
                    && Some(pid) != old
                    && root.signal(pid, if hangs { libc::SIGSTOP } else { libc::SIGKILL }).is_some()
                {
                    struck = Some((pid, Instant::now()));
                }
                std::thread::sleep(Duration::from_micros(if struck.is_some() { 10_000 } else { 300 }));
            }
            struck.inspect(|(pid, _)| _ = root.signal(*pid, libc::SIGCONT));
            upgrade.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        self.releases.crashes += 1;
        self.releases.running().install(&root.join("installed"))?;
        let Err(failure) = result else {
            self.recover()?;
            self.changed_builds(false);
            self.releases.crashes += 1;
            return Ok(Some("it was ready before the drill could strike".to_owned()));
        };
        self.judge_refusal(failure)
    }
}
