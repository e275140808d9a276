//! The path by which a shell knows its directory. The system gives only the one without symbolic links.
//!
//! So paths that the shell has shown are tried. One counts only as far as it leads to the same directory.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use ptykeep_shared::bytes::Bytes;

use crate::probe;

/// What a shell has last printed of its directory.
#[derive(Default)]
pub struct Hints {
    /// By OSC 7.
    reported: Option<PathBuf>,
    /// In a title such as `user@host: ~/project`, which most distributions' prompts set.
    titled: Option<PathBuf>,
}

impl Hints {
    pub fn handle_url(&mut self, url: &[u8]) {
        let place: Option<&[u8]> = memchr::memmem::find(url, b"://").map(|at| &url[at + 3..]);
        let path: Option<&[u8]> = place.and_then(|place| Some(&place[memchr::memchr(b'/', place)?..]));
        self.reported = path.map(|path| OsString::from_vec(percent_encoding::percent_decode(path).collect()).into());
    }

    pub fn handle_title(&mut self, title: &str) {
        let path: Option<&str> = title.split_once(':').map(|(_, path)| path.trim_start());
        self.titled = path.filter(|path| path.starts_with(['/', '~'])).map(PathBuf::from);
    }

    /// `home` gives what `~` stands for.
    pub fn paths(&self, home: impl Fn() -> Option<Bytes>) -> Vec<PathBuf> {
        let titled = self.titled.as_ref().and_then(|path| match path.strip_prefix("~") {
            Ok(rest) => Some(Path::new(home()?.as_os_str()).join(rest)),
            Err(_) => Some(path.clone()),
        });
        self.reported.iter().cloned().chain(titled).collect()
    }
}

/// The directory `real`, spelled as the first of `known` that is it, or else from the nearest folder above it that one passes.
/// It may block.
pub fn spell(real: &Path, known: &[PathBuf]) -> PathBuf {
    let is_plain = |path: &&PathBuf| path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    let below = |folder: &Path| Some((folder.to_owned(), real.strip_prefix(probe::resolve(folder).ok()?).ok()?));
    let ways = known.iter().filter(is_plain).filter_map(|path| path.ancestors().find_map(below));
    let nearest: Option<(PathBuf, &Path)> = ways.min_by_key(|(_, rest)| rest.components().count());
    nearest.map_or_else(|| real.to_owned(), |(folder, rest)| folder.join(rest).components().collect())
}
