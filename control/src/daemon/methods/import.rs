//! `session.import`: reads a source on another thread, and has the core take it in one step.

use std::path::PathBuf;

use ptykeep_api::{Code, Error, Import, ImportFormat, Imported, Launch, Process};
use ptykeep_migration::import::{ImportedTerminal as Terminal, Inventory};
use ptykeep_shared::bytes::Bytes;
use tokio::sync::Mutex;

use super::Key;
use crate::core::{Arrival, CLI, Program, Whereabouts, check_tag};
use crate::daemon::timers::Timer;
use crate::daemon::{Handle, environment};
use crate::import::{self, Survey};
use crate::time::Now;

/// An answer is stored for a repeat of its request, but not a list longer than this.
const ENTRIES_KEPT: usize = 1000;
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
    let unknown = || vec![Whereabouts::Unknown; inventory.terminals.len()];
    let whereabouts = survey.map_or_else(unknown, |survey| survey.locate(&inventory));
    let is_missing =
        |(terminal, at): &(&Terminal, &Whereabouts)| terminal.tmux.is_some() && matches!(at, Whereabouts::Unknown);
    let missing = inventory.terminals.iter().zip(&whereabouts).filter(is_missing).count();
    if params.tmux_socket.is_some() && missing > 0 {
        inventory.warnings.push(format!(
            "that tmux server lacks {missing} of these terminals. They may run under another name or in another server"
        ));
    }
    let (app, shell) = (params.app.as_deref().unwrap_or(CLI).to_owned(), defaults.command.into_iter().next());
    Ok(Arrival { inventory, whereabouts, app, shell: shell.unwrap_or_default() })
}

pub async fn import(handle: &Handle, params: Import, key: Key<'_>) -> Result<Imported, Error> {
    params.app.iter().try_for_each(|app| check_tag("app", app))?;
    if let Some(path) = params.tmux_socket.iter().chain([&params.path]).find(|path| !path.0.starts_with(b"/")) {
        return Err(Code::BadInput.error(format!("bad path {:?}: give an absolute one", path.lossy())));
    }
    let launch = Launch { process: Process { env: params.env.clone(), ..Process::default() }, ..Launch::default() };
    let defaults = environment::program(&launch, &Default::default())?;
    let _turn = TURN.lock().await;
    let earlier = handle.get().core.reply(key);
    if let Some(reply) = earlier {
        return handle.get().commit().map(|()| reply);
    }
    let scratch = handle.get().dir.path().join("import.draft");
    let arrival = read(&params, defaults, scratch).await;
    // A record follows its terminal into a new pane only once the old one is known to have ended.
    handle.verify_all_panes().await;
    let mut daemon = handle.get();
    let imported = arrival.and_then(|arrival| {
        let mut imported = daemon.core.import(&arrival, params.dry_run, Now::read())?;
        // A repeat of one that has changed nothing finds the same by itself.
        if imported.imported > 0 && !params.dry_run {
            let long = (imported.entries.len() > ENTRIES_KEPT).then(|| std::mem::take(&mut imported.entries));
            daemon.core.keep_reply(key, &imported);
            imported.entries.extend(long.into_iter().flatten());
        }
        daemon.commit().map(|()| imported)
    });
    daemon.timers.set(Timer::Memory, Now::read().awake + RELEASE_AFTER_MS);
    ptykeep_shared::step!("import-recorded");
    imported
}
