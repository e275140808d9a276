//! `session.import`: reads a source on another thread, and has the engine take it in one step.

use std::path::PathBuf;

use ptykeep_api::{Code, Error, Import, ImportFormat, Imported, Launch, Process};
use ptykeep_engine::hosts::verify::{Scope, Verify};
use ptykeep_engine::launches::program;
use ptykeep_engine::launches::program::Account;
use ptykeep_engine::policy::blank::Program;
use ptykeep_engine::policy::checks::check_tag;
use ptykeep_engine::policy::import::arrivals::Arrival;
use ptykeep_engine::policy::import::groups::PaneLocation;
use ptykeep_engine::record::CLI;
use ptykeep_engine::requests::commands::{ImportSessions, RunCommand};
use ptykeep_migration::import::{ImportedTerminal, Inventory};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::step;
use ptykeep_shared::sys::awake_ms;
use tokio::sync::Mutex;

use crate::daemon::call::Call;
use crate::daemon::environment;
use crate::daemon::parts::{Daemon, Timer};
use crate::import::{self, Survey};

/// By then the answer has gone out, and its memory is free too.
const RELEASE_AFTER_MS: u64 = 500;

/// One at a time, so that imports share one scratch folder, and take one thread and one file's worth of memory.
static TURN: Mutex<()> = Mutex::const_new(());

fn refuse(path: &Bytes, why: impl std::fmt::Display) -> Error {
    Code::BadInput.error(format!("cannot import {}: {why}. Nothing was changed", path.lossy()))
}

async fn read_file(params: &Import, scratch: PathBuf) -> Result<Inventory, Error> {
    let (path, from) = (PathBuf::from(params.path.as_os_str()), params.from);
    let read = tokio::task::spawn_blocking(move || import::read(&path, from, &scratch)).await;
    read.map_err(|_| Code::Failed.error("its reader has failed: see `ptykeep logs`"))?
        .map_err(|why| refuse(&params.path, why))
}

/// `defaults` is what the caller would get from a request for a session that says nothing.
async fn read(params: &Import, defaults: Program, scratch: PathBuf) -> Result<Arrival, Error> {
    let is_server = params
        .from
        .map_or_else(|| Survey::is_socket(params.path.as_os_str().as_ref()), |from| from == ImportFormat::Tmux);
    let (mut inventory, survey) = match (is_server, &params.tmux_socket) {
        (true, Some(_)) => return Err(refuse(&params.path, "`--tmux-socket` goes with a file, and not with a server")),
        (true, None) => Survey::take(&params.path, &params.env).await.map(|it| (it.inventory(), Some(it)))?,
        // The file first: a terminal that it lists has begun by then, so one that the server lacks has ended.
        (false, Some(socket)) => (read_file(params, scratch).await?, Some(Survey::take(socket, &params.env).await?)),
        (false, None) => (read_file(params, scratch).await?, None),
    };
    inventory.check().map_err(|why| refuse(&params.path, why))?;
    import::tidy(&mut inventory, &defaults.cwd);
    let unknown = || vec![PaneLocation::Unknown; inventory.terminals.len()];
    let locations = survey.map_or_else(unknown, |survey| survey.locate(&inventory));
    let is_missing = |(terminal, at): &(&ImportedTerminal, &PaneLocation)| {
        terminal.tmux.is_some() && matches!(at, PaneLocation::Unknown)
    };
    let missing = inventory.terminals.iter().zip(&locations).filter(is_missing).count();
    if params.tmux_socket.is_some() && missing > 0 {
        inventory.warnings.push(format!(
            "that tmux server lacks {missing} of these terminals. They may run under another name or in another server"
        ));
    }
    let (app, shell) = (params.app.as_deref().unwrap_or(CLI).to_owned(), defaults.command.into_iter().next());
    Ok(Arrival { inventory, locations, app, shell: shell.unwrap_or_default() })
}

pub async fn import(call: &Call, params: Import) -> Result<Imported, Error> {
    params.app.iter().try_for_each(|app| check_tag("app", app))?;
    if let Some(path) = params.tmux_socket.iter().chain([&params.path]).find(|path| !path.0.starts_with(b"/")) {
        return Err(Code::BadInput.error(format!("bad path {:?}: give an absolute one", path.lossy())));
    }
    let launch: Launch =
        Launch { process: Process { env: params.env.clone(), ..Process::default() }, ..Launch::default() };
    let account: Account = environment::account_for(&launch).await?;
    let prepare = move |daemon: &mut Daemon| {
        (program::of_request(daemon.state(), &launch, &account), daemon.dir.path().join("import.draft"))
    };
    let (defaults, scratch) = call.with(prepare).await;
    let (defaults, _turn) = (defaults?, TURN.lock().await);
    let arrival: Result<Arrival, Error> = read(&params, defaults, scratch).await;
    // A record follows its terminal into a new pane only once the old one is known to have ended.
    call.run(Verify::new(Scope::AllPanes)).await;
    let key: Option<String> = if params.dry_run { None } else { call.key.clone() };
    let imported = call.run(RunCommand::new(ImportSessions { arrival, dry_run: params.dry_run }, key)).await;
    step!("import-recorded");
    call.with(|daemon| daemon.timers.set(Timer::Memory, awake_ms() + RELEASE_AFTER_MS)).await;
    imported
}
