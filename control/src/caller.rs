//! What a new session takes from the process that asks for it: a command, or a login over SSH.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use ptykeep_client::api::{DRIVER_VARIABLES, Process};
use ptykeep_shared::dir::Dir;
use rustix::fs::Mode;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, SpecialCodeIndex, Termios};

use crate::agents::{Environment, inherited, processes};
use crate::config::Config;

/// This process's directory, spelled as its shell spells it.
pub fn here() -> Option<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let spelled = std::env::var_os("PWD").map(PathBuf::from).filter(|pwd| pwd.is_absolute());
    spelled
        .filter(|pwd| identity(pwd).is_some_and(|it| Some(it) == identity(Path::new("."))))
        .or_else(|| std::env::current_dir().ok())
}

/// An absolute path without `.` and `..`. Its symbolic links stay, unless `..` has followed one.
pub fn as_cd_would(path: &Path) -> PathBuf {
    let mut spelled: PathBuf = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = spelled.pop() } else { spelled.push(part) }
    }
    match path.canonicalize() {
        Ok(real) if spelled.canonicalize().is_ok_and(|it| it == real) => spelled,
        Ok(real) => real,
        Err(_) => path.to_owned(),
    }
}

/// This process's umask, limits and environment, without what belongs to its terminal or to an agent's tool call.
pub fn process() -> Process {
    let named = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into())));
    let mut env: Environment = named.filter(|(name, _)| !name.is_empty() && !name.contains('=')).collect();
    let config = Dir::from_env().map(|dir| Config::read_or_last_good(&dir).0).unwrap_or_default();
    inherited::clean(&mut env, &config.agents, processes::ancestors_environments(&config.agents));
    inherited::forget_terminal(&mut env);
    if let (Ok(dir), Some(path)) = (Dir::from_env(), env.get_mut("PATH")) {
        // Only a pane finds our tmux.
        let ours: PathBuf = ptykeep_tmux::link_folder_of(&dir);
        let others = path.0.split(|&byte| byte == b':').filter(|folder| *folder != ours.as_os_str().as_encoded_bytes());
        path.0 = others.collect::<Vec<&[u8]>>().join(&b':');
    }
    let umask = rustix::process::umask(Mode::empty());
    rustix::process::umask(umask);
    #[allow(clippy::useless_conversion, reason = "the type differs between systems")]
    Process { env, umask: Some(umask.bits().into()), limits: crate::sys::soft_limits(), erase: erase() }
}

/// The terminal's erase character, if there is a terminal and it has one.
fn erase() -> Option<u8> {
    let settings: Termios = [stdin(), stdout(), stderr()].into_iter().find_map(|fd| termios::tcgetattr(fd).ok())?;
    Some(settings.special_codes[SpecialCodeIndex::VERASE]).filter(|&erase| erase != libc::_POSIX_VDISABLE)
}

/// This process's `DISPLAY` and the like.
pub fn driver_env() -> BTreeMap<String, String> {
    DRIVER_VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))).collect()
}
