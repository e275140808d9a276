//! The file that stands for one of tmux's sockets.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ptykeep_client::Dir;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::args::Global;
use crate::failure::Failure;
use crate::model::Model;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    model: T,
}

pub struct Store {
    dir: Dir,
    /// What callers know it by. No socket is made there. For `-L` it is not tmux's path, so that a real tmux in one of our panes
    /// cannot reach a real server by `$TMUX`.
    pub socket: String,
    /// Names its files, and is in its sessions' labels.
    pub key: String,
    lock: Option<File>,
}

/// Without `..` and symbolic links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let real =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?).components().collect());
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}

/// The folder that has our `tmux`, and nothing else.
pub fn link_folder_of(dir: &Dir) -> PathBuf {
    dir.path().join("tmux/bin")
}

impl Store {
    fn at(dir: &Dir, socket: String) -> Store {
        // The key stays the same if the installation is moved.
        let (path, root): (PathBuf, PathBuf) = (resolved(Path::new(&socket)), resolved(dir.path()));
        let within: &Path = path.strip_prefix(root).unwrap_or(&path);
        let hash = Sha256::digest(within.as_os_str().as_encoded_bytes());
        Store {
            dir: dir.clone(),
            key: hash[..6].iter().map(|byte| format!("{byte:02x}")).collect(),
            socket,
            lock: None,
        }
    }

    pub fn of(dir: &Dir, global: &Global) -> Store {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let folder: PathBuf =
            variable("TMUX_TMPDIR").map_or(dir.path().join("tmux"), |folder| Path::new(&folder).join("ptykeep"));
        let named = |name: &str| Store::at(dir, format!("{}/{name}", folder.display()));
        match (&global.socket_path, &global.socket_name) {
            (Some(path), _) => {
                Store::at(dir, std::path::absolute(path).map_or(path.clone(), |path| path.display().to_string()))
            }
            (None, Some(name)) => named(name),
            // Inside a real tmux, the variable names nothing of ours.
            (None, None) => variable("TMUX")
                .and_then(|value| Some(Store::at(dir, value.split(',').next()?.to_owned())))
                .filter(|store| store.path("lock").exists())
                .unwrap_or_else(|| named("default")),
        }
    }

    fn folder(&self) -> PathBuf {
        self.dir.path().join("tmux")
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder().join(format!("{}.{ending}", self.key))
    }

    pub fn is_default(&self) -> bool {
        Path::new(&self.socket) == self.folder().join("default")
    }

    pub fn exists(&self) -> bool {
        self.path("json").exists()
    }

    /// Whether ptykeep has ever run here.
    pub fn is_installed(&self) -> bool {
        self.dir.current_cli().exists()
    }

    fn failed(&self, error: impl std::fmt::Display) -> Failure {
        Failure { status: 5, ..format!("ptykeep: cannot use {}: {error}", self.path("json").display()).into() }
    }

    fn open_lock(&self, ending: &str) -> io::Result<File> {
        let open = || File::options().append(true).create(true).open(self.path(ending));
        open().or_else(|_| {
            self.dir.prepare().map_err(io::Error::other)?;
            fs::DirBuilder::new().recursive(true).mode(0o700).create(self.folder())?;
            open()
        })
    }

    /// Waits for other commands, and keeps them out until [`Store::unlock`]. A file that cannot be read counts as empty, since
    /// the panes are then found again by their labels.
    pub fn lock_and_load(&mut self) -> Result<Model, Failure> {
        let lock: File = self.open_lock("lock").map_err(|error| self.failed(error))?;
        lock.lock().map_err(|error| self.failed(error))?;
        self.lock = Some(lock);
        let json: Vec<u8> = match fs::read(self.path("json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Model::default()),
            json => json.map_err(|error| self.failed(error))?,
        };
        match serde_json::from_slice::<Stored<Model>>(&json) {
            Ok(Stored { format: FORMAT, model }) => Ok(model),
            _ if serde_json::from_slice::<Stored<serde::de::IgnoredAny>>(&json).is_ok_and(|it| it.format > FORMAT) => {
                Err(self.failed("it is from a newer release, and was left as it is"))
            }
            _ => fs::write(self.path("damaged"), json).map(|()| Model::default()).map_err(|error| self.failed(error)),
        }
    }

    pub fn save(&self, model: &Model) -> Result<(), Failure> {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(self.folder())?;
            file.write_all(&serde_json::to_vec(&Stored { format: FORMAT, model })?)?;
            Ok(file.persist(self.path("json")).map(drop)?)
        };
        write().map_err(|error| self.failed(error))
    }

    pub fn remove(&self) -> Result<(), Failure> {
        match fs::remove_file(self.path("json")) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.failed(error)),
            _ => Ok(()),
        }
    }

    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// While the file stays open, [`Store::is_present`] holds for this process.
    pub fn announce(&self) -> Result<File, Failure> {
        self.open_lock(&format!("{}.lock", std::process::id()))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| self.failed(error))
    }

    pub fn is_present(&self, pid: u32) -> bool {
        let path: PathBuf = self.path(&format!("{pid}.lock"));
        File::open(&path).is_ok_and(|file| file.try_lock_shared().is_err())
            || fs::remove_file(path).is_ok_and(|()| false)
    }

    /// Makes it, and the link, which follows upgrades.
    pub fn link_folder(&self) -> Result<PathBuf, Failure> {
        let folder: PathBuf = link_folder_of(&self.dir);
        match fs::create_dir_all(&folder)
            .and_then(|()| std::os::unix::fs::symlink("../../bin/current/ptykeep", folder.join("tmux")))
        {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(self.failed(error)),
            _ => Ok(folder),
        }
    }
}
