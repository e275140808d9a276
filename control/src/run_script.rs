//! The file that a shell reads in order to run one command, and the marks (OSC 133) that it prints around the output.
//!
//! Only the short line that sources this file is typed. So no command is too long for the terminal, is changed by the line editor, or
//! leaves the shell waiting for the rest of a quotation.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ptykeep_engine::input::prompt::{Dialect, OUR_MARK};
use ptykeep_shared::dir::Dir;

use crate::file;
use crate::quoting::printable;

const FOLDER: &str = "run";
const PREFIX: &str = "ptykeep-";
/// Of the command, for whoever watches the terminal.
const LINES_SHOWN: usize = 10;
/// A shell that has not read its file by then never will.
const LEFT_OVER_AFTER: Duration = Duration::from_secs(600);
const MARK_START: &[u8] = b"\x1b]133;";

/// More than any mark has.
pub const LONGEST_MARK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Began,
    Ended(u8),
    /// That of another command.
    Foreign,
}

pub struct Script {
    /// In its marks, so that no other output is taken for them.
    token: String,
    root: PathBuf,
    pub path: PathBuf,
}

/// The same to POSIX shells and to fish.
fn quoted(text: &[u8]) -> Vec<u8> {
    let escape = |&byte: &u8| if byte == b'\'' || byte == b'\\' { vec![b'\'', b'\\', byte, b'\''] } else { vec![byte] };
    [b'\''].into_iter().chain(text.iter().flat_map(escape)).chain([b'\'']).collect()
}

/// A shell has its script open for as long as the command runs, and closes it however that ends.
pub fn is_script(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with(FOLDER))
        && path.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()))
}

pub fn remove_leftovers(dir: &Dir) {
    for entry in fs::read_dir(dir.path().join(FOLDER)).into_iter().flatten().flatten() {
        let age: Option<Duration> =
            entry.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > LEFT_OVER_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

impl Script {
    pub fn new(dir: &Dir, token: u64) -> Script {
        let token: String = format!("{PREFIX}{token:016x}");
        Script { path: dir.path().join(FOLDER).join(&token), root: dir.path().to_owned(), token }
    }

    /// The file reads itself once more for the command, so that a `return` there still leads to the last mark. The inner
    /// redirection keeps the descriptor from the command and its children.
    fn text(&self, dialect: Dialect, command: &[u8]) -> Vec<u8> {
        let builtin: &str = if dialect == Dialect::Posix { "command" } else { "builtin" };
        let [if_inner, end_inner, read_inner, keep_status, give_status] = match dialect {
            Dialect::Fish => [
                "if set -q __ptykeep_inner; set -e __ptykeep_inner",
                "return $status; end",
                "begin; begin; set -g __ptykeep_inner; source",
                "set -l __ptykeep $status",
                "return $__ptykeep\nend 7<&-; end",
            ],
            _ => [
                "case ${__ptykeep-} in inner) unset __ptykeep",
                "return $?;; esac",
                "{ { __ptykeep=inner; .",
                "__ptykeep=$?",
                "eval \"unset __ptykeep; return $__ptykeep\"\n} 7<&-; }",
            ],
        };
        let lines: Vec<String> = String::from_utf8_lossy(command).lines().take(LINES_SHOWN).map(printable).collect();
        let shown: String = lines.join("\n").chars().take(LINES_SHOWN * 200).collect();
        let (token, path): (&str, Vec<u8>) = (&self.token, quoted(self.path.as_os_str().as_bytes()));
        [
            format!("{if_inner}\n{builtin} printf '\\033[2m%s\\033[m\\n\\033]133;C;aid={token}\\007' ").as_bytes(),
            &quoted(shown.as_bytes()),
            format!(" >/dev/tty\n{builtin} eval ").as_bytes(),
            &quoted(&[b" ", command].concat()),
            format!("\n{end_inner}\n{read_inner} ").as_bytes(),
            &path,
            format!("\n{keep_status}\n{builtin} printf '\\033]133;D;%s;aid={token}\\007' $__ptykeep >/dev/tty\n{give_status} 7<").as_bytes(),
            &path,
            b"\n",
        ]
        .concat()
    }

    pub fn write(&self, dialect: Dialect, command: &[u8]) -> io::Result<()> {
        file::make_folder(&self.root, &self.root.join(FOLDER))?;
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&self.path)?;
        file.write_all(&self.text(dialect, command))
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }

    /// The marks of `run` in some output, each with where it is.
    pub fn marks(&self, output: &[u8]) -> Vec<(Mark, std::ops::Range<usize>)> {
        let ending: String = format!(";aid={}\x07", self.token);
        let read = |at: usize| {
            let start: usize = memchr::memmem::rfind(&output[..at], MARK_START)?;
            let mark: Mark = match str::from_utf8(&output[start + MARK_START.len()..at]).ok()? {
                _ if output.get(at..at + ending.len())? != ending.as_bytes() => Mark::Foreign,
                "C" => Mark::Began,
                other => Mark::Ended(other.strip_prefix("D;")?.parse::<i32>().ok()? as u8),
            };
            Some((mark, start..at + ending.len()))
        };
        memchr::memmem::find_iter(output, OUR_MARK).filter_map(read).collect()
    }
}
