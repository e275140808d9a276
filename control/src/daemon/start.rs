//! Control's life: start-up behind its barrier, and the stop.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ptykeep_api::{Warning, WarningKind};
use ptykeep_engine::engine::{Engine, Input};
use ptykeep_engine::hosts::leaving::PrepareToLeave;
use ptykeep_engine::requests::power_off::PowerOff;
use ptykeep_engine::requests::startup::AskHosts;
use ptykeep_engine::settings::Settings;
use ptykeep_migration::record::{Boot, HostRecord};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::log::LogFile;
use ptykeep_shared::sys::{boot_id, raise_descriptor_limit};
use ptykeep_shared::wire::control::Request;
use ptykeep_shared::{dir, step};
use rustix::fs::Mode;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::daemon::call::Call;
use crate::daemon::files::Files;
use crate::daemon::links::Links;
use crate::daemon::parts::{AgentLooks, Daemon, Handle};
use crate::daemon::rings::{disk, lifetime, pump};
use crate::daemon::{hosts, leftovers, mailbox, notify, turn};
use crate::history::Archive;
use crate::installation::{Generation, Launcher, READY, READY_TIMEOUT, systemd};
use crate::store::{self, Store};
use crate::terminals::capacity::Capacity;
use crate::terminals::table::Terminals;
use crate::timers::Timers;
use crate::{context, probe, sys, time};

/// Less than systemd waits for a stop. After it has given a restart up, nothing would follow this control.
const SIGNAL_TIMEOUT_MS: u64 = 10_000;
/// For work on control's own files, which no probe can take.
const OWN_THREADS: usize = 4;

/// Runs control from a generation. One that is not current works on a copy of the store, and becomes current when it
/// is ready. A control that is its own launcher stays that until then. Returns only on a failure to start.
pub fn serve(dir: Dir, generation: Generation, launcher: Option<Launcher>) -> anyhow::Result<()> {
    // Should whoever started us die, nobody else would end a start that hangs.
    sys::die_after(READY_TIMEOUT.as_secs() as u32 + 5);
    rustix::process::umask(Mode::from_bits_truncate(0o077));
    let log: LogFile = LogFile(dir.log("control"));
    tracing_subscriber::fmt().with_target(false).with_writer(move || log.clone()).init();
    // A panic's message may quote terminal content.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panic")));
    let capacity: Capacity = Capacity::new(raise_descriptor_limit());
    let files: Files = Files::make(&dir)?;
    step!("control-locked");

    let replaces: Option<Generation> = Generation::current(&dir).filter(|current| *current != generation);
    if let Some(current) = replaces.as_ref().filter(|current| current.store().exists()) {
        let _ = std::fs::remove_dir_all(generation.store());
        store::copy(&current.store(), &generation.store()).context("cannot copy the store")?;
        step!("store-copied");
    }
    let (handle, mut inbox) = Handle::open();
    let mut daemon: Daemon = load(dir, generation, capacity, handle.clone())?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(probe::MOST_THREADS + OWN_THREADS)
        .thread_keep_alive(Duration::from_millis(100))
        .build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let goodbye: bool = tokio::select! {
        biased;
        Err(error) = start_and_await_signal(handle, files, replaces.is_some(), launcher) => return Err(error),
        goodbye = turn::run(&mut daemon, &mut inbox) => goodbye,
        };
        // Lets the answer to the request go out.
        tokio::task::yield_now().await;
        if let Some(upkeep) = daemon.upkeep.take() {
            let _ = upkeep.await;
        }
        stop(&mut daemon, goodbye)
    })
}

fn load(dir: Dir, generation: Generation, capacity: Capacity, handle: Handle) -> anyhow::Result<Daemon> {
    let (config, bad_config): (Config, Option<String>) = Config::take_into_use(&dir);
    let (store, damage): (Store, Option<String>) = Store::open(dir.path(), generation.store())?;
    let found = [(WarningKind::BadConfig, bad_config), (WarningKind::StoreRecovered, damage.clone())];
    let warnings: Vec<Warning> = found.into_iter().filter_map(|(kind, message)| Some(kind.warning(message?))).collect();
    for warning in warnings.iter() {
        tracing::warn!("{}", warning.message);
    }
    let boot: Boot = Boot { machine: dir::machine(), id: boot_id() };
    let hosts: Vec<HostRecord> = store.contents().table()?;
    let context: String = context::of(Some(std::process::id()), hosts.iter());
    let mut archive: Archive = Archive::new(dir.path().to_owned(), &config);
    archive.plain_copies_until = generation.plain_journals_until();
    crate::history::rollback::take_back(&archive);
    Ok(Daemon {
        engine: Engine::new(
            boot,
            Settings { context, ..config.settings() },
            store.contents(),
            damage,
            Box::new(|| SessionId::random().0),
            time::now(),
        )?,
        store,
        terminals: Terminals::new(archive, capacity),
        links: Links::new(dir.clone()),
        handle,
        dir,
        generation,
        is_signalled: Arc::default(),
        config: Arc::new(config),
        warnings,
        timers: Timers::new(),
        replies: HashMap::new(),
        waiters: HashMap::new(),
        agent_looks: AgentLooks::default(),
        switches: HashMap::new(),
        unscoped: Vec::new(),
        upkeep: None,
        buffer: Vec::new(),
    })
}

async fn start_and_await_signal(
    handle: Handle,
    files: Files,
    is_candidate: bool,
    launcher: Option<Launcher>,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Nothing hangs up a daemon on purpose, and this one may be the last holder of terminals.
    let _ignored = signal(SignalKind::hangup())?;
    let call: Call = Call::new(&handle);
    signal_hook::flag::register(libc::SIGTERM, call.with(|daemon| Arc::clone(&daemon.is_signalled)).await)?;
    // Callers wait in the socket's backlog meanwhile.
    handle.post(|daemon| notify::start(daemon));
    handle.post(hosts::find);
    call.run(AskHosts::new(is_candidate.then(|| crate::version().to_owned()))).await?;
    if is_candidate {
        call.with(take_over).await?;
    }
    call.with(begin_serving).await;
    // After the commit of that turn, which tells whether the store works.
    call.with(|daemon| leftovers::remove(daemon)).await;
    mailbox::spawn(files.serve(handle.clone()));
    sys::die_after(0);
    tracing::info!(version = crate::version(), pid = std::process::id(), "serving");
    systemd::notify_ready();
    let _ = writeln!(std::io::stdout(), "{READY}");
    drop(launcher);
    step!("control-ready");

    loop {
        tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        }
        if tokio::task::spawn_blocking(systemd::is_machine_stopping).await.unwrap_or(false) {
            call.run(PowerOff::default()).await;
            handle.post(|daemon| daemon.tell(Input::Stop { goodbye: true }));
            return Ok(());
        }
        // The rings may not outlast this signal's cause, such as a logout.
        call.with(|daemon| {
            daemon.state().terminals.all().into_iter().map(|it| pump::catch_up(daemon, it)).sum::<usize>()
        })
        .await;
        // A signal to stop is put off while this process alone keeps terminals open, and dropped if that lasts.
        if call.run(PrepareToLeave::new(SIGNAL_TIMEOUT_MS)).await {
            handle.post(|daemon| daemon.tell(Input::Stop { goodbye: true }));
            return Ok(());
        }
        tracing::warn!("the signal to stop is dropped: no host has taken the terminals over");
    }
}

/// Makes a candidate's generation the current one.
fn take_over(daemon: &mut Daemon) -> anyhow::Result<()> {
    daemon.store.sync_database().context("cannot write the store")?;
    step!("store-before-switch");
    daemon.generation.make_current()?;
    step!("store-switched");
    Ok(())
}

fn begin_serving(daemon: &mut Daemon) {
    daemon.tell(Input::Serve);
    // The last control may have ended before it had written the backup.
    daemon.store.unsynced |= daemon.store.has_backup_log();
    for incarnation in daemon.state().terminals.all() {
        daemon.terminals.wake(incarnation);
        if let Some(record) = daemon.state().sessions.of_incarnation(incarnation) {
            lifetime::write_note(daemon, record.id);
        }
    }
    disk::measure_soon(daemon);
}

/// Screens and journals need nothing: the next control goes on from wherever they are.
fn stop(daemon: &mut Daemon, goodbye: bool) -> ! {
    let _ = std::fs::remove_file(daemon.dir.control_socket());
    if goodbye {
        let _ = std::fs::OpenOptions::new().append(true).create(true).open(daemon.dir.stopped_mark());
        for host in daemon.links.hosts() {
            hosts::send(daemon, host, Request::Revive(Vec::new()));
        }
    }
    // With a successor, the pause counts, and that control scrubs.
    daemon.store.close(goodbye);
    if !goodbye {
        crate::installation::prepare_for_successor(&daemon.dir, &daemon.generation);
    }
    tracing::info!("stopped");
    std::process::exit(0)
}
