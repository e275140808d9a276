//! Control's life: start-up behind its barrier, the main loop, and the stop.

use std::cell::RefCell;
use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail};
use ptykeep_migration::record::Boot;
use ptykeep_shared::dir::{self, Dir};
use ptykeep_shared::log::LogFile;
use ptykeep_shared::step;
use ptykeep_shared::sys::{awake_ms, boot_id, raise_descriptor_limit};
use ptykeep_shared::wire::control::Request;
use rustix::fs::Mode;
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinHandle, LocalSet, spawn_local};

use super::files::Files;
use super::timers::Timer;
use super::{Daemon, Handle, Phase, after};
use crate::config::Config;
use crate::core::Core;
use crate::history::Archive;
use crate::installation::Generation;
use crate::installation::{Launcher, READY, READY_TIMEOUT};
use crate::probe;
use crate::store::{self, Store};
use crate::time::Now;

/// Less than systemd waits for a stop. After it has given a restart up, nothing would follow this control.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(10);
/// For work on control's own files, which no probe can take.
const OWN_THREADS: usize = 4;
/// Timers get so long before requests have their turn.
const SLICE: Duration = Duration::from_millis(2);

/// Runs control from a generation. One that is not current works on a copy of the store, and becomes current when it
/// is ready. A control that is its own launcher stays that until then. Returns only on a failure to start.
pub fn serve(dir: Dir, generation: Generation, launcher: Option<Launcher>) -> anyhow::Result<()> {
    // Should whoever started us die, nobody else would end a start that hangs.
    crate::sys::die_after(READY_TIMEOUT.as_secs() as u32 + 5);
    rustix::process::umask(Mode::from_bits_truncate(0o077));
    let log = LogFile(dir.log("control"));
    tracing_subscriber::fmt().with_target(false).with_writer(move || log.clone()).init();
    // A panic's message may quote terminal content.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panic")));
    let descriptors = raise_descriptor_limit();
    let files = Files::make(&dir)?;
    step!("control-locked");
    let (config, config_warning) = Config::take_into_use(&dir);
    let replaces = Generation::current(&dir).filter(|current| *current != generation);
    if let Some(current) = replaces.as_ref().filter(|current| current.store().exists()) {
        let _ = std::fs::remove_dir_all(generation.store());
        store::copy(&current.store(), &generation.store()).context("cannot copy the store")?;
        step!("store-copied");
    }
    let (store, damage) = Store::open(dir.path(), generation.store())?;
    let mut core = Core::new(Boot { machine: dir::machine(), id: boot_id() }, config.clone(), store.contents())?;
    core.handle_start(damage.is_some(), Now::read());
    if let Some(damage) = &damage {
        core.emit("store-recovered", None, json!({"reason": damage}), Now::read());
    }
    let warnings: Vec<String> = config_warning.into_iter().chain(damage).collect();
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let archive = Rc::new(Archive::new(dir.path().to_owned(), &config));
    let (links, terminals, orphans, host_deaths, sweeps, delivering, watched, timers, buffer, changed) =
        Default::default();
    let handle = Handle(Rc::new_cyclic(|me| {
        RefCell::new(Daemon {
            me: me.clone(),
            dir,
            generation,
            phase: Phase::Starting,
            core,
            store,
            archive,
            links,
            questions: Default::default(),
            terminals,
            orphans,
            recovering: false,
            dead_locks: Vec::new(),
            host_deaths,
            sweeps,
            delivering,
            watched,
            asking_stores: Default::default(),
            timers,
            descriptors,
            connections: 0,
            budget: Default::default(),
            warnings,
            buffer,
            changed,
            waiters: Default::default(),
            unstored_undos: Default::default(),
        })
    }));
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime
        .enable_all()
        .max_blocking_threads(probe::MOST_THREADS + OWN_THREADS)
        .thread_keep_alive(Duration::from_millis(100))
        .build()?;
    LocalSet::new().block_on(&runtime, run(handle, files, replaces.is_some(), launcher))
}

/// Runs a task whose panic ends control. Its state would be in doubt, and a new control loses nothing.
pub(super) fn spawn(task: impl Future<Output = ()> + 'static) {
    let task: JoinHandle<()> = spawn_local(task);
    spawn_local(async {
        if task.await.is_err_and(|error| error.is_panic()) {
            std::process::exit(70);
        }
    });
}

async fn run(handle: Handle, files: Files, is_candidate: bool, launcher: Option<Launcher>) -> anyhow::Result<()> {
    let mut stops = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    handle.ask_owners(is_candidate).await?;
    if is_candidate {
        handle.get().core.emit("control-upgraded", None, json!({"version": crate::version()}), Now::read());
        handle.get().commit().map_err(|error| anyhow::anyhow!(error.message))?;
        handle.get().store.sync_database().context("cannot write the store")?;
        step!("store-before-switch");
        handle.get().generation.make_current()?;
        step!("store-switched");
    }
    handle.get().begin_serving();
    handle.recover();
    spawn(files.serve(handle.clone()));
    spawn(handle.clone().keep_time());
    crate::sys::die_after(0);
    tracing::info!(version = crate::version(), pid = std::process::id(), "serving");
    crate::installation::systemd::notify_ready();
    let _ = writeln!(std::io::stdout(), "{READY}");
    drop(launcher);
    step!("control-ready");
    let [terminate, interrupt] = &mut stops;
    let is_stopping =
        |daemon: &mut Daemon| if let Phase::Stopping { goodbye } = daemon.phase { Some(goodbye) } else { None };
    let mut syncing: Option<JoinHandle<()>> = None;
    let goodbye = tokio::select! {
        () = handle.run_timers(&mut syncing) => true,
        goodbye = handle.until(None, is_stopping) => goodbye.unwrap_or(true),
        () = handle.await_signal(terminate) => true,
        () = handle.await_signal(interrupt) => true,
    };
    handle.get().phase = Phase::Stopping { goodbye };
    // Lets the answer to the request go out.
    tokio::task::yield_now().await;
    if let Some(syncing) = syncing {
        let _ = syncing.await;
    }
    handle.get().stop(goodbye)
}

impl Handle {
    /// The barrier. Callers wait in the socket's backlog meanwhile, so "not ready" is never taken for "none".
    async fn ask_owners(&self, is_candidate: bool) -> anyhow::Result<()> {
        self.find_hosts();
        self.get().commit_quietly();
        let hosts: Vec<_> = self.get().links.keys().copied().collect();
        self.verify(&hosts).await;
        // A host that is in the middle of a long list is not silent.
        let is_listing = |daemon: &Daemon| daemon.links.values().any(|link| link.is_listing());
        self.until(after(Duration::from_secs(5)), |daemon| (!is_listing(daemon)).then_some(())).await;
        if self.get().links.is_empty()
            && let Err(error) = self.serving_host().await
            && is_candidate
        {
            bail!(error);
        }
        step!("control-listed");
        Ok(())
    }

    /// A signal to stop is put off while this process alone keeps terminals open, and dropped if that lasts.
    async fn await_signal(&self, signal: &mut Signal) {
        loop {
            signal.recv().await;
            self.look_for_dead_hosts().await;
            if !self.get().orphans.is_empty() {
                tracing::warn!("not stopping until a host has taken over the terminals of the one that died");
            }
            if self.until(after(SIGNAL_PATIENCE), |daemon| daemon.orphans.is_empty().then_some(())).await.is_some() {
                return;
            }
            tracing::warn!("the signal to stop is dropped: no host has taken the terminals over");
        }
    }

    async fn run_timers(&self, syncing: &mut Option<JoinHandle<()>>) {
        let moved = Rc::clone(&self.get().timers.moved);
        loop {
            self.get().fire_timers(syncing);
            let next = self.get().timers.next();
            match next.map(|at| at.saturating_sub(awake_ms())) {
                Some(0) => tokio::task::yield_now().await,
                Some(wait) => drop(tokio::time::timeout(Duration::from_millis(wait), moved.notified()).await),
                None => moved.notified().await,
            }
        }
    }
}

impl Daemon {
    fn begin_serving(&mut self) {
        self.phase = Phase::Serving;
        self.timers.set(Timer::Sweep, 0);
        let killed = self.core.sessions().filter(|record| Core::is_being_killed(record));
        for id in killed.map(|record| record.id).collect::<Vec<_>>() {
            self.begin_sweep(id);
        }
        for id in self
            .core
            .sessions()
            .filter(|record| Core::binding(record).is_some())
            .map(|record| record.id)
            .collect::<Vec<_>>()
        {
            self.watch_agent(id);
        }
        // The last control may have ended before it had written the backup.
        self.store.unsynced |= self.store.has_backup_log();
        let changes = self.core.poll_changes();
        let _ = self.store_changes(changes);
        self.core.sessions().for_each(|record| self.write_note(record));
        self.remove_leftovers();
        self.measure_disk_soon();
    }

    fn fire_timers(&mut self, syncing: &mut Option<JoinHandle<()>>) {
        let (began, mut fired) = (std::time::Instant::now(), false);
        while began.elapsed() < SLICE
            && let Some(timer) = self.timers.take_due(awake_ms())
        {
            fired = true;
            match timer {
                Timer::Terminal(incarnation) => self.poll_terminal(incarnation, Now::read()),
                Timer::Agent(id) => self.watch_agent(id),
                Timer::Sweep => self.sweep(Now::read()),
                Timer::Store => self.sync_store(syncing),
                Timer::Scrub => self.scrub_store(syncing),
                Timer::Disk if self.phase == Phase::Serving => self.make_room(),
                Timer::Disk => {}
                Timer::Memory => {
                    self.buffer = Vec::new();
                    self.store.release_memory();
                    crate::sys::release_memory();
                }
            }
        }
        if fired {
            self.commit_quietly();
        }
    }

    /// Screens and journals need nothing: the next control goes on from wherever they are.
    fn stop(&mut self, goodbye: bool) -> ! {
        let _ = std::fs::remove_file(self.dir.control_socket());
        if goodbye {
            let _ = std::fs::OpenOptions::new().append(true).create(true).open(self.dir.stopped_mark());
            for host in self.links.keys().copied().collect::<Vec<_>>() {
                self.ask(host, Request::Revive(Vec::new()));
            }
        }
        self.commit_quietly();
        // With a successor, the pause counts, and that control scrubs.
        self.store.close(goodbye);
        tracing::info!("stopped");
        std::process::exit(0)
    }
}
