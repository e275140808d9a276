//! Opens the store, whatever has happened to it.

use std::io::BufRead;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, anyhow, bail};
use ptykeep_migration::migrations::Format;
use ptykeep_migration::store::{Contents, Manifest, Unusable};
use ptykeep_shared::ids::ClientId;

use super::database::Database;
use super::{Residue, Sizes, Store, backup, database, event_copy, recent, scrub};
use crate::file::temporary_path;
use ptykeep_engine::engine::Engine;

/// Without a stamp, nothing says how many events were lost, and no `seq` may be used twice.
const SEQ_MARGIN: u64 = 1_000_000;

pub const SET_ASIDE: &str = "store.damaged-";

fn stamp(folder: &Path) -> Option<Result<Manifest, Unusable>> {
    fs::read(folder.join("stamp")).ok().map(|json| Manifest::parse(&json))
}

/// The format of the store in a folder, if its stamp tells.
pub fn format_of(folder: &Path) -> Option<Format> {
    Format::of(&fs::read(folder.join("stamp")).ok()?)
}

/// Copies a store that nobody has open. The copy counts as not scrubbed, since another release may have had it.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()))?;
        } else if entry.file_name() != scrub::MARK {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// The contents, and the database if it could be opened where it is.
type Found = (Option<Database>, Contents);

/// sled writes when it opens a database, so on a full disk a copy in memory is read.
fn read_in_memory(path: &Path) -> io::Result<Result<Found, Unusable>> {
    let scratch = crate::sys::spare_folder().join(format!("ptykeep-{}", ClientId::random()));
    fs::DirBuilder::new().mode(0o700).create(&scratch)?;
    let read = copy(path, &scratch).and_then(|()| database::read(&scratch));
    let _ = fs::remove_dir_all(scratch);
    Ok(read?.map(|(_, contents)| (None, contents)))
}

/// Some damage makes sled abort or hang. If the last control did not come out of opening, another process tries first.
fn read_with_care(folder: &Path) -> anyhow::Result<Result<Found, Unusable>> {
    let (path, opening) = (folder.join("db"), folder.join("opening"));
    // A rebuild may have been cut short just before its last step.
    if !path.exists() && fs::rename(temporary_path(&path), &path).is_err() {
        return Ok(Err(Unusable::Damaged("it is missing".to_owned())));
    }
    if opening.exists() {
        let mut check = Command::new(crate::sys::own_executable());
        let status = check.args(["control", "check-store"]).arg(&path).stdout(Stdio::null()).status();
        // A SIGKILL comes from outside.
        if status.is_ok_and(|status| {
            std::os::unix::process::ExitStatusExt::signal(&status).is_some_and(|s| s != libc::SIGKILL)
        }) {
            return Ok(Err(Unusable::Damaged("opening it crashes or hangs".to_owned())));
        }
    }
    let _ = fs::write(&opening, "");
    let read =
        match database::read(&path) {
            // If even that fails, the backup is better than no control.
            Err(error) if database::is_no_room(&error) => Ok(read_in_memory(&path)
                .unwrap_or_else(|_| Err(Unusable::Damaged(format!("it cannot be opened: {error}"))))),
            read => read.map(|found| found.map(|(database, contents)| (Some(database), contents))),
        };
    let _ = fs::remove_file(opening);
    read.with_context(|| format!("cannot open the store {}", path.display()))
}

/// Contents in this build's format, with every record readable. It is a copy in memory that is migrated.
fn usable(contents: Contents) -> Result<Contents, Unusable> {
    let newer = contents.manifest.format.newer("store");
    let contents = contents.migrated()?;
    // What a later release has written and this one cannot read is no damage.
    Engine::can_load(&contents).map_err(|damage| newer.map_or(damage, Unusable::Newer))?;
    Ok(contents)
}

/// Gives damage back, and makes an error of all else.
fn unless_refused<T>(path: &Path, found: Result<T, Unusable>) -> anyhow::Result<Result<T, String>> {
    let path = path.display();
    match found {
        Ok(found) => Ok(Ok(found)),
        Err(Unusable::Damaged(why)) => Ok(Err(why)),
        Err(Unusable::Newer(why)) => {
            Err(anyhow!("the store {path} is from a newer ptykeep, and was left as it is: {why}. Use that release"))
        }
        Err(Unusable::Unmigrated(why)) => Err(anyhow!("the store {path} was left as it is: {why}")),
    }
}

/// The backup's manifest is looked at even if the database is sound, since the next commit would replace it.
fn check_backup(path: &Path) -> anyhow::Result<()> {
    let mut line: Vec<u8> = Vec::new();
    let _ = fs::File::open(path).and_then(|file| io::BufReader::new(file).read_until(b'\n', &mut line));
    unless_refused(path, Manifest::parse(&line)).map(drop)
}

impl Store {
    /// Whether a damaged store has been set aside, and is still there.
    pub fn has_damaged_copy(&self) -> bool {
        let mut entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().starts_with(SET_ASIDE))
    }

    /// Opens the store in `folder`. If it was damaged, it is set aside and a warning is given with what took its place.
    pub fn open(root: &Path, folder: PathBuf) -> anyhow::Result<(Store, Option<String>)> {
        let stamp = stamp(&folder).map(|stamp| unless_refused(&folder, stamp)).transpose()?.and_then(Result::ok);
        check_backup(&backup::path(root))?;
        let (root, contents, sizes) = (root.to_owned(), Contents::default(), Sizes::default());
        let mut store = Store {
            locked_root: Some(fs::File::open(&root)?),
            backup: Default::default(),
            residue: Residue::of(folder.clone()),
            root,
            folder: folder.clone(),
            contents,
            sizes,
            keys_written: 0,
            bytes_written: 0,
            database: None,
            failure: None,
            unsynced: false,
        };
        let read = read_with_care(&folder)?.and_then(|(database, contents)| {
            // Without a database, the first commit writes a whole new one, and swaps it for the old.
            let is_current = contents.manifest.format == contents.manifest.format.taken_over();
            Ok((if is_current { database } else { None }, usable(contents)?))
        });
        let (why, older): (String, Option<Contents>) = match unless_refused(&folder, read)? {
            Ok((database, contents)) if stamp.is_none_or(|stamp| stamp.commits <= contents.manifest.commits) => {
                database::remove_spares(&folder.join("db"));
                // A crash may have come between a migration's database and its stamp.
                let is_stamped = stamp.is_none_or(|stamp| stamp.format == contents.manifest.format);
                let database = if is_stamped { database } else { None };
                store.database = database.zip(store.open_stamp().ok());
                (store.sizes, store.contents) = (Sizes::of(&contents), contents);
                store.contents.manifest.seq = store.contents.manifest.seq.max(stamp.map_or(0, |stamp| stamp.seq));
                return Ok((store, None));
            }
            Ok((_, contents)) => ("its last changes are missing".to_owned(), Some(contents)),
            Err(why) => (why, None),
        };
        let path = backup::path(&store.root);
        let backup = backup::read(&store.root).map(|backup| backup.and_then(usable));
        let backup = backup.map(|backup| unless_refused(&path, backup)).transpose()?;
        if stamp.is_none() && backup.is_none() && !folder.join("stamp").exists() {
            // A new installation, or one whose first control died before its first commit.
            let _ = fs::remove_dir_all(&folder);
            return Ok((store, None));
        }
        let backup = backup.and_then(Result::ok);
        store.contents =
            backup.into_iter().chain(older).max_by_key(|contents| contents.manifest.commits).unwrap_or_default();
        recent::apply(&folder, &mut store.contents);
        let manifest = &mut store.contents.manifest;
        manifest.seq = stamp.map_or(manifest.seq + SEQ_MARGIN, |stamp| stamp.seq.max(manifest.seq));
        manifest.commits = manifest.commits.max(stamp.map_or(0, |stamp| stamp.commits));
        event_copy::restore(&folder, &mut store.contents);
        store.sizes = Sizes::of(&store.contents);
        let aside = store.root.join(format!("{SET_ASIDE}{}", crate::time::now().wall));
        let kept = match fs::rename(&folder, &aside) {
            Ok(()) => format!("; it is kept as {}", aside.display()),
            Err(_) if !folder.exists() => String::new(),
            Err(error) => bail!("the store {} is damaged ({why}), and cannot be set aside: {error}", folder.display()),
        };
        Ok((store, Some(format!("the store was damaged ({why}), and was rebuilt from its backup and the hosts{kept}"))))
    }
}
