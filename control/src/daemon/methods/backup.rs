//! `backup.save` and `backup.load`. The files are another thread's work, and there is one backup at a time.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use ptykeep_api::{Backup, Code, Error, LoadBackup, SaveBackup};
use ptykeep_migration::backup::{self as format, Header, Member};
use ptykeep_migration::migrations::Format;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::step;

use super::Key;
use crate::backup::{self, Piece, Unpacked, Writer};
use crate::core::Transfer;
use crate::daemon::timers::Timer;
use crate::daemon::{Daemon, Handle};
use crate::time::{Now, rfc3339_seconds};
use crate::{file, history};

/// A screen gets this many turns to catch up. What it then lacks is in the journal.
const TURNS: usize = 5;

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

impl Daemon {
    /// The header and the records as of this moment, and the histories that they name.
    fn records_to_save(&mut self, key: Key<'_>) -> (Header, Vec<u8>, Vec<Incarnation>) {
        // A session's size and directory are otherwise recorded only once it is quiet.
        let sizes = self.terminals.iter().filter_map(|(&it, terminal)| Some((it, terminal.ring()?.state().size)));
        for (incarnation, size) in sizes.collect::<Vec<_>>() {
            let cwd = self.directory(incarnation).or_else(|| self.real_directory(incarnation));
            self.core.handle_seen(incarnation, size, cwd);
        }
        self.commit_quietly();
        let contents = self.store.contents();
        let is_new = |record: &&SessionRecord| record.starting.as_ref().is_some_and(|it| it.before.is_none());
        let sessions = || self.core.sessions().filter(|record| !is_new(record));
        let header = Header {
            backup: format::VERSION,
            format: contents.manifest.format,
            release: crate::version().to_owned(),
            created_at: rfc3339_seconds(Now::read().wall),
            directory: self.dir.path().to_string_lossy().into_owned(),
            sessions: sessions().count(),
            seq: contents.manifest.seq,
            request: key.cloned(),
        };
        (header, format::encode_records(contents), sessions().flat_map(SessionRecord::incarnations).collect())
    }

    /// Stores the records in one commit.
    fn admit(&mut self, transfer: Transfer, format: Format, (key, reply): (Key<'_>, &Backup)) -> Result<(), Error> {
        self.commit()?;
        let changes = self.core.admit(transfer, (key, reply), Now::read())?;
        self.store.require(format);
        self.changed.notify_waiters();
        self.measure_disk_soon();
        self.store_changes(changes)
    }
}

impl Handle {
    /// A history's files, once they have what its ring has. A ring's marks go nowhere but into the checkpoint.
    async fn pieces_of(&self, incarnation: Incarnation, warnings: &mut Vec<String>) -> Result<Vec<Piece>, Error> {
        if self.get().terminals.get(&incarnation).is_some_and(|terminal| terminal.held.is_some()) {
            self.get().catch_up(incarnation);
            self.get().commit_quietly();
        }
        for _ in 0..TURNS {
            let settle = |(history, ring): (&mut history::History, _)| history.settle(ring);
            if self.get().terminals.get_mut(&incarnation).is_none_or(|it| it.held.is_none() || settle(it.parts())) {
                break;
            }
            tokio::task::yield_now().await;
        }
        let daemon = self.get();
        daemon.archive.refusal(incarnation).map_or(Ok(()), |why| Err(Code::Unsupported.error(why)))?;
        if let Some(why) = daemon.terminals.get(&incarnation).and_then(|terminal| terminal.history.failure.as_ref())
            && let Some(record) = daemon.core.session_of(incarnation)
        {
            warnings.push(format!("the latest output of {} is left out: {why}", record.name));
        }
        backup::pieces_in(&daemon.archive.folder(incarnation), incarnation).map_err(failed)
    }

    async fn save(&self, params: &SaveBackup, key: Key<'_>) -> Result<Backup, Error> {
        let (path, force, archive) = (absolute(&params.path)?, params.force, Rc::clone(&self.get().archive));
        let _turn = archive.backup.lock().await;
        let (earlier, request) = (path.clone(), key.cloned());
        // A control before this one may have written it, for this same request.
        let done = off_thread(move || {
            let header = request.and_then(|key| backup::header_of(&earlier).filter(|it| it.request == Some(key)));
            header.map(|header| describe(earlier, header, Vec::new())).transpose()
        });
        if let Some(done) = done.await? {
            return Ok(done);
        }
        let _sparing = archive.spare();
        let (header, lines, incarnations) = self.get().records_to_save(key);
        let (json, to, root) = (format!("{:#}\n", serde_json::json!(header)), path.clone(), archive.root.clone());
        let begun = off_thread(move || {
            let mut writer = Writer::begin(destination(&to, force)?, &root, Now::read().wall / 1000).map_err(failed)?;
            writer.add(Member::Header, json.len() as u64, json.as_bytes()).map_err(failed)?;
            writer.add(Member::Records, lines.len() as u64, &lines[..]).map(|()| writer).map_err(failed)
        });
        let (mut writer, mut warnings): (Writer, Vec<String>) = (begun.await?, Vec::new());
        step!("backup-begun");
        for incarnation in incarnations {
            let pieces = self.pieces_of(incarnation, &mut warnings).await?;
            writer = off_thread(move || writer.add_pieces(pieces).map(|()| writer).map_err(failed)).await?;
        }
        off_thread(move || writer.finish(force).map_err(failed).and_then(|()| describe(path, header, warnings))).await
    }

    /// Until the commit, no record names what this has written, so after a crash the next control removes it.
    async fn load(&self, path: PathBuf, scratch: PathBuf, key: Key<'_>) -> Result<Backup, Error> {
        let archive = Rc::clone(&self.get().archive);
        let _turn = archive.backup.lock().await;
        let earlier = self.get().core.reply(key);
        if let Some(reply) = earlier {
            return self.get().commit().map(|()| reply);
        }
        self.get().core.check_empty()?;
        self.get().store.failure.clone().map_or(Ok(()), |why| Err(Code::Failed.error(why)))?;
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
            result = result.and_then(|()| self.get().core.check_empty()).and_then(|()| {
                let take = |&it| archive.take_in(&scratch, it).map(|is_taken| moved.extend(is_taken.then_some(it)));
                some.iter().try_for_each(take).map_err(failed)
            });
            tokio::task::yield_now().await;
        }
        step!("load-moved");
        let result = result.and_then(|()| self.get().admit(transfer, format, (key, &reply)));
        step!("load-stored");
        let named: HashSet<Incarnation> = self.get().core.sessions().flat_map(SessionRecord::incarnations).collect();
        moved.into_iter().filter(|it| !named.contains(it)).for_each(|it| archive.delete(it));
        for run in self.get().core.sessions().flat_map(|record| &record.earlier) {
            archive.mark_earlier(run.incarnation);
        }
        result.map(|()| reply)
    }

    fn release_memory_soon(&self) {
        self.get().timers.no_later_than(Timer::Memory, Now::read().awake + 500);
    }
}

pub async fn save(handle: &Handle, params: SaveBackup, key: Key<'_>) -> Result<Backup, Error> {
    let saved = handle.save(&params, key).await;
    handle.release_memory_soon();
    saved.map_err(|error| about("save", &params.path, error))
}

pub async fn load(handle: &Handle, params: LoadBackup, key: Key<'_>) -> Result<Backup, Error> {
    let scratch = handle.get().scratch();
    let loaded = async { handle.load(absolute(&params.path)?, scratch.clone(), key).await }.await;
    let _ = off_thread(|| fs::remove_dir_all(scratch).map_err(failed)).await;
    handle.release_memory_soon();
    loaded.map_err(|error| about("load", &params.path, error))
}
