//! Opens the store, whatever has happened to it.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, bail};
use ptykeep_migration::store::{Contents, Manifest, Unusable};
use ptykeep_shared::ids::ClientId;

use super::{Store, database};
use crate::core::Core;
use crate::file::draft_of;
use crate::time::Now;

/// Without a stamp, nothing says how many events were lost, and no `seq` may be used twice.
const SEQ_MARGIN: u64 = 1_000_000;

pub(super) fn backup_path(root: &Path) -> PathBuf {
    root.join("store.backup")
}

fn stamp(folder: &Path) -> Option<Result<Manifest, Unusable>> {
    fs::read(folder.join("stamp")).ok().map(|json| Manifest::parse(&json))
}

/// The format of the store in a folder, if its stamp tells.
pub fn format_of(folder: &Path) -> Option<u32> {
    match stamp(folder)? {
        Ok(Manifest { format, .. }) | Err(Unusable::Newer(format)) => Some(format),
        Err(Unusable::Damaged(_)) => None,
    }
}

/// Copies a store that nobody has open.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

/// The contents, and the database if it could be opened where it is.
type Found = (Option<sled::Db>, Contents);

/// sled writes when it opens a database, so on a full disk a copy in memory is read.
fn read_in_memory(path: &Path) -> io::Result<Result<Found, Unusable>> {
    let scratch = Path::new("/dev/shm").join(format!("ptykeep-{}", ClientId::random()));
    fs::DirBuilder::new().mode(0o700).create(&scratch)?;
    let read = copy(path, &scratch).and_then(|()| database::read(&scratch));
    let _ = fs::remove_dir_all(scratch);
    Ok(read?.map(|(_, contents)| (None, contents)))
}

/// Some damage makes sled abort or hang. If the last control did not come out of opening, another process tries first.
fn read_with_care(folder: &Path) -> anyhow::Result<Result<Found, Unusable>> {
    let (path, opening) = (folder.join("db"), folder.join("opening"));
    // A rebuild may have been cut short just before its last step.
    if !path.exists() && fs::rename(draft_of(&path), &path).is_err() {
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

impl Store {
    /// Opens the store in `folder`. If it was damaged, it is set aside and a warning is given with what took its place.
    pub fn open(root: &Path, folder: PathBuf) -> anyhow::Result<(Store, Option<String>)> {
        let refuse = |why: Unusable| {
            format!(
                "the store {} is from a newer ptykeep, and was left as it is: {why}. Use that release",
                folder.display()
            )
        };
        let stamp: Option<Manifest> = match stamp(&folder) {
            Some(Err(newer @ Unusable::Newer(_))) => bail!(refuse(newer)),
            stamp => stamp.and_then(Result::ok),
        };
        let (root, contents) = (root.to_owned(), Contents::default());
        let mut store =
            Store { root, folder: folder.clone(), contents, database: None, failure: None, unsynced: false };
        let read = read_with_care(&folder)?.and_then(|found| Core::can_load(&found.1).map(|()| found));
        let (why, older): (String, Option<Contents>) = match read {
            Ok((database, contents)) if stamp.is_none_or(|stamp| stamp.commits <= contents.manifest.commits) => {
                store.database = database.zip(store.open_stamp().ok());
                store.contents = contents;
                return Ok((store, None));
            }
            Ok((_, contents)) => ("its last changes are missing".to_owned(), Some(contents)),
            Err(newer @ Unusable::Newer(_)) => bail!(refuse(newer)),
            Err(Unusable::Damaged(why)) => (why, None),
        };
        let backup = fs::read(backup_path(&store.root)).ok().map(|bytes| Contents::from_backup(&bytes));
        if let Some(Err(newer @ Unusable::Newer(_))) = backup {
            bail!(refuse(newer));
        }
        if stamp.is_none() && backup.is_none() && !folder.join("stamp").exists() {
            // A new installation, or one whose first control died before its first commit.
            let _ = fs::remove_dir_all(&folder);
            return Ok((store, None));
        }
        let backup = backup.and_then(Result::ok).filter(|contents| Core::can_load(contents).is_ok());
        store.contents =
            backup.into_iter().chain(older).max_by_key(|contents| contents.manifest.commits).unwrap_or_default();
        let manifest = &mut store.contents.manifest;
        manifest.seq = stamp.map_or(manifest.seq + SEQ_MARGIN, |stamp| stamp.seq.max(manifest.seq));
        manifest.commits = manifest.commits.max(stamp.map_or(0, |stamp| stamp.commits));
        let aside = store.root.join(format!("store.damaged-{}", Now::read().wall));
        let kept = match fs::rename(&folder, &aside) {
            Ok(()) => format!("; it is kept as {}", aside.display()),
            Err(_) if !folder.exists() => String::new(),
            Err(error) => bail!("the store {} is damaged ({why}), and cannot be set aside: {error}", folder.display()),
        };
        Ok((store, Some(format!("the store was damaged ({why}), and was rebuilt from its backup and the hosts{kept}"))))
    }
}
