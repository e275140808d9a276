//! `backup.save` and `backup.load`. The files are another thread's work, and there is one backup at a time.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use ptykeep_api::{Backup, Code, Error, LoadBackup, SaveBackup};
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::requests::commands::{KeepReply, RunCommand};
use ptykeep_engine::requests::transfer;
use ptykeep_engine::requests::transfer::{Admit, Transfer};
use ptykeep_engine::time::rfc3339_seconds;
use ptykeep_migration::backup::{self as format, Header, Member};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::size::Size;
use ptykeep_shared::step;

use crate::backup::{self, Piece, Unpacked, Writer};
use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::{cwd, disk, pump};
use crate::history::Archive;
use crate::terminals::terminal::Terminal;
use crate::{file, probe, time};

/// A screen gets this many turns to catch up. What it then lacks is in the journal.
const TURNS: usize = 5;
/// A disk may have to spin up.
const PATH_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
/// By then the answer has gone out, and its memory is free too.
const RELEASE_AFTER_MS: u64 = 500;

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(Code::Failed.error("see `ptykeep logs`")))
}

fn failed(error: io::Error) -> Error {
    Code::Failed.error(error)
}

fn absolute(path: &Bytes) -> Result<PathBuf, Error> {
    let path = PathBuf::from(path.as_os_str());
    if path.is_absolute() { Ok(path) } else { Err(Code::BadInput.error("the path is not absolute")) }
}

/// A file in a mount that hangs would keep every other backup waiting.
async fn check_answers(path: &Bytes) -> Result<(), Error> {
    let path: PathBuf = absolute(path)?;
    let answers = move || !probe::resolve(&path).is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
    match probe::run(PATH_TIMEOUT, answers).await {
        Some(true) => Ok(()),
        _ => Err(Code::Failed.error("its file system does not answer")),
    }
}

fn describe(path: PathBuf, header: Header, warnings: Vec<String>) -> Result<Backup, Error> {
    let bytes = path.metadata().map_err(failed)?.len();
    Ok(Backup { path: path.into(), bytes, created_at: header.created_at, sessions: header.sessions, warnings })
}

/// Says which file an error is about.
fn about(verb: &str, path: &Bytes, error: Error) -> Error {
    let outcome = if error.code == Code::OutcomeUnknown { "" } else { ". Nothing was changed" };
    Error { message: format!("cannot {verb} {}: {error}{outcome}", path.lossy()), ..error }
}

/// Where the backup goes: a link is followed, and only a file is ever replaced.
fn destination(path: &Path, force: bool) -> Result<PathBuf, Error> {
    match path.metadata() {
        Ok(found) if !found.is_file() => Err(Code::BadInput.error("it is not a file")),
        Ok(_) if !force => Err(Code::Conflict.error("it exists; `--force` replaces it, and `--load` loads it")),
        Ok(_) => path.canonicalize().map_err(failed),
        Err(_) if path.is_symlink() => Err(Code::BadInput.error("it is a link that leads nowhere")),
        Err(_) => Ok(path.to_owned()),
    }
}

/// A session's size and directory are otherwise recorded only once it is quiet.
fn record_sizes(daemon: &mut Daemon) {
    let sizes = daemon.terminals.iter().filter_map(|(it, terminal)| Some((it, terminal.ring()?.state().size)));
    for (incarnation, size) in sizes.collect::<Vec<(Incarnation, Size)>>() {
        let cwd: Option<Bytes> =
            cwd::directory(daemon, incarnation).or_else(|| cwd::real_directory(daemon, incarnation));
        daemon.tell(Input::Ring(incarnation, RingNews::Seen { size, cwd }));
    }
}

/// The header and the records as of the last commit, and the histories that they name.
fn records_to_save(daemon: &Daemon, request: Option<String>) -> (Header, Vec<u8>, Vec<Incarnation>) {
    let contents = daemon.store.contents();
    let is_new = |record: &&SessionRecord| record.starting.as_ref().is_some_and(|it| it.before.is_none());
    // The engine may be ahead of the store.
    let stored: Vec<SessionRecord> = contents.table().unwrap_or_default();
    let sessions = || stored.iter().filter(|record| !is_new(record));
    let header = Header {
        backup: format::VERSION,
        format: contents.manifest.format,
        release: crate::version().to_owned(),
        created_at: rfc3339_seconds(time::now().wall),
        directory: daemon.dir.path().to_string_lossy().into_owned(),
        sessions: sessions().count(),
        seq: contents.manifest.seq,
        request,
    };
    (header, format::encode_records(contents), sessions().flat_map(SessionRecord::incarnations).collect())
}

/// A history's files, once they have what its ring has, and a warning if they cannot. A ring's marks go nowhere but into the checkpoint.
async fn pieces_of(call: &Call, incarnation: Incarnation) -> Result<(Vec<Piece>, Option<String>), Error> {
    call.with(move |daemon| pump::catch_up(daemon, incarnation)).await;
    let settle = move |daemon: &mut Daemon| match daemon.terminals.get_mut(incarnation).map(Terminal::parts) {
        Some((history, ring @ Some(_))) => history.settle(ring),
        _ => true,
    };
    for _ in 0..TURNS {
        if call.with(settle).await {
            break;
        }
    }
    let open = move |daemon: &mut Daemon| {
        let archive: &Archive = &daemon.terminals.archive;
        archive.refusal(incarnation).map_or(Ok(()), |why| Err(Code::Unsupported.error(why)))?;
        let failure: Option<&String> =
            daemon.terminals.get(incarnation).and_then(|terminal| terminal.history.failure());
        let record: Option<&SessionRecord> = daemon.state().sessions.of_incarnation(incarnation);
        let warning: Option<String> =
            failure.zip(record).map(|(why, record)| format!("the latest output of {} is left out: {why}", record.name));
        Ok((backup::pieces_in(&archive.folder(incarnation), incarnation).map_err(failed)?, warning))
    };
    call.with(open).await
}

async fn archive_of(call: &Call) -> Rc<Archive> {
    call.with(|daemon| Rc::clone(&daemon.terminals.archive)).await
}

async fn write(call: &Call, params: &SaveBackup) -> Result<Backup, Error> {
    let (path, force, archive) = (absolute(&params.path)?, params.force, archive_of(call).await);
    let _turn = archive.backup.lock().await;
    let (earlier, request) = (path.clone(), call.key.clone());
    // A control before this one may have written it, for this same request.
    let done = off_thread(move || {
        let header = request.and_then(|key| backup::header_of(&earlier).filter(|it| it.request == Some(key)));
        header.map(|header| describe(earlier, header, Vec::new())).transpose()
    });
    if let Some(done) = done.await? {
        return Ok(done);
    }
    let _sparing = archive.spare();
    call.with(record_sizes).await;
    let request: Option<String> = call.key.clone();
    let (header, lines, incarnations) = call.with(|daemon| records_to_save(daemon, request)).await;
    let (json, to, root) = (format!("{:#}\n", serde_json::json!(header)), path.clone(), archive.root.clone());
    let begun = off_thread(move || {
        let mut writer = Writer::begin(destination(&to, force)?, &root, time::now().wall / 1000).map_err(failed)?;
        writer.add(Member::Header, json.len() as u64, json.as_bytes()).map_err(failed)?;
        writer.add(Member::Records, lines.len() as u64, &lines[..]).map(|()| writer).map_err(failed)
    });
    let (mut writer, mut warnings): (Writer, Vec<String>) = (begun.await?, Vec::new());
    step!("backup-begun");
    for incarnation in incarnations {
        let (pieces, warning) = pieces_of(call, incarnation).await?;
        warnings.extend(warning);
        writer = off_thread(move || writer.add_pieces(pieces).map(|()| writer).map_err(failed)).await?;
    }
    off_thread(move || writer.finish(force).map_err(failed).and_then(|()| describe(path, header, warnings))).await
}

/// Until the commit, no record names what this has written, so after a crash the next control removes it.
async fn take_in(call: &Call, path: PathBuf, scratch: PathBuf) -> Result<Backup, Error> {
    let archive = archive_of(call).await;
    let _turn = archive.backup.lock().await;
    let key: Option<String> = call.key.clone();
    let earlier: Option<Backup> = call.with(move |daemon| daemon.state().receipts.reply(key.as_ref())).await;
    if let Some(reply) = earlier {
        return call.run(RunCommand::new(KeepReply(reply), call.key.clone())).await;
    }
    let check_room = |daemon: &mut Daemon| transfer::check_may_admit(daemon.state());
    call.with(check_room).await?;
    let (root, into) = (archive.root.clone(), scratch.clone());
    let unpacked = off_thread(move || {
        [&into, &root.join("history")].iter().try_for_each(|it| file::make_folder(&root, it)).map_err(failed)?;
        let Unpacked { header, contents, mut warnings } = backup::unpack(&path, &into)?;
        let origin = header.directory.chars().filter(|c| !c.is_control()).take(1024).collect();
        let transfer = Transfer::new(&contents, origin).map_err(Unpacked::refusal)?;
        let sessions = transfer.session_count();
        let differs = format!("it was saved with {} sessions, and has {sessions} now", header.sessions);
        match sessions {
            _ if sessions == header.sessions => {}
            0 => return Err(Code::BadInput.error(differs)),
            _ => warnings.push(differs),
        }
        Ok((transfer, header.format, Backup { sessions, ..describe(path, header, warnings)? }))
    });
    let (transfer, format, reply) = unpacked.await?;
    step!("load-unpacked");
    let (mut moved, mut result): (Vec<Incarnation>, Result<(), Error>) = (Vec::new(), Ok(()));
    let incarnations: Vec<Incarnation> = transfer.incarnations().collect();
    for some in incarnations.chunks(100) {
        let is_empty: Result<(), Error> = call.with(check_room).await;
        result = result.and(is_empty).and_then(|()| {
            let take = |&it| archive.take_in(&scratch, it).map(|is_taken| moved.extend(is_taken.then_some(it)));
            some.iter().try_for_each(take).map_err(failed)
        });
    }
    step!("load-moved");
    let admit = RunCommand::new(Admit { transfer, format, reply }, call.key.clone());
    let result: Result<Backup, Error> = async {
        result?;
        call.run(admit).await
    }
    .await;
    step!("load-stored");
    let tidy = move |daemon: &mut Daemon| {
        let (sessions, archive) = (&daemon.state().sessions, &daemon.terminals.archive);
        let named: HashSet<Incarnation> = sessions.all().flat_map(SessionRecord::incarnations).collect();
        moved.into_iter().filter(|it| !named.contains(it)).for_each(|it| archive.delete(it));
        sessions.all().flat_map(|record| &record.earlier).for_each(|run| archive.mark_earlier(run.incarnation));
        disk::measure_soon(daemon);
    };
    call.with(tidy).await;
    result
}

pub async fn save(call: &Call, params: SaveBackup) -> Result<Backup, Error> {
    let saved: Result<Backup, Error> = async {
        check_answers(&params.path).await?;
        write(call, &params).await
    }
    .await;
    call.with(|daemon| daemon.release_memory_after(RELEASE_AFTER_MS)).await;
    saved.map_err(|error| about("save", &params.path, error))
}

pub async fn load(call: &Call, params: LoadBackup) -> Result<Backup, Error> {
    let scratch: PathBuf = call.with(|daemon| daemon.scratch()).await;
    let loaded: Result<Backup, Error> = async {
        check_answers(&params.path).await?;
        take_in(call, absolute(&params.path)?, scratch.clone()).await
    }
    .await;
    let _ = off_thread(|| fs::remove_dir_all(scratch).map_err(failed)).await;
    call.with(|daemon| daemon.release_memory_after(RELEASE_AFTER_MS)).await;
    loaded.map_err(|error| about("load", &params.path, error))
}
