//! What a new session takes from the command that makes it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use ptykeep_client::api::{Code, Error, Launch, Process};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use rustix::fs::Mode;

use super::args::LaunchArgs;
use crate::agents::{Environment, inherited, processes};
use crate::config::Config;

/// This process's directory, spelled as its shell spells it.
fn here() -> Option<PathBuf> {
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
    let umask = rustix::process::umask(Mode::empty());
    rustix::process::umask(umask);
    #[allow(clippy::useless_conversion, reason = "the type differs between systems")]
    Process { env, umask: Some(umask.bits().into()), limits: crate::sys::soft_limits(), erase: super::tty::erase() }
}

impl LaunchArgs {
    /// For another machine, which has a directory and an environment of its own. It learns only what the terminal is.
    pub fn resolve_there(mut self) -> Result<Launch, Error> {
        let cwd = self.cwd.take().map(Bytes::from);
        let mut launch = self.resolve()?;
        launch.process.env.retain(|name, _| name == "TERM" || name == "COLORTERM");
        let process = Process { env: launch.process.env, erase: launch.process.erase, ..Process::default() };
        Ok(Launch { cwd, process, ..launch })
    }

    pub fn resolve(self) -> Result<Launch, Error> {
        let mut stored_env: BTreeMap<String, Bytes> = BTreeMap::new();
        for variable in &self.env {
            let mut parts = variable.as_bytes().splitn(2, |&byte| byte == b'=');
            match (parts.next().map(str::from_utf8), parts.next()) {
                (Some(Ok(name)), Some(value)) if !name.is_empty() => {
                    stored_env.insert(name.to_owned(), Bytes(value.to_vec()))
                }
                _ => return Err(Code::BadInput.error(format!("bad --env {variable:?}: give KEY=VALUE"))),
            };
        }
        let cwd = match self.cwd {
            Some(cwd) if cwd.is_relative() => {
                let here =
                    here().ok_or_else(|| Code::BadInput.error(format!("bad --cwd {cwd:?}: this directory is gone")))?;
                // The caller's shell could not expand this machine's home, which is where a link begins.
                let cwd = here
                    .join(cwd.strip_prefix("~").ok().filter(|_| super::remote::LINKED.get().is_some()).unwrap_or(&cwd));
                Some(as_cd_would(&cwd))
            }
            cwd => cwd.or_else(here),
        };
        Ok(Launch {
            command: self.command.into_iter().map(Bytes::from).collect(),
            cwd: cwd.map(Bytes::from),
            process: process(),
            stored_env,
            size: self.size,
            colors: BTreeMap::new(),
            labels: self.label.into_iter().collect(),
            workspace: self.workspace,
            project: self.project,
            caller: self.caller.into(),
            view_key: self.view_key,
            focus: false,
            keep_exited: false,
            discard: false,
            parent: self.parent,
            agent: self.agent,
            conversation: self.conversation,
            prompt: self.prompt.map(Bytes::from),
        })
    }
}
