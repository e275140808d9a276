//! Turns the arguments of a new session into a request.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;

use ptykeep_client::api::{Code, Error, Launch, Process};
use ptykeep_shared::bytes::Bytes;

use super::args::{LINKED, LaunchArgs};
use crate::caller::{as_cd_would, here, process};

impl LaunchArgs {
    /// For another machine, which has a directory and an environment of its own. It learns only what the terminal is.
    pub fn resolve_there(mut self) -> Result<Launch, Error> {
        if self.tmux {
            return Err(Code::BadInput.error("with --ssh, give --tmux to `open`, and then attach"));
        }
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
                let cwd = match cwd.strip_prefix("~") {
                    Ok(rest) if LINKED.get().is_some() => here.join(rest),
                    _ => here.join(&cwd),
                };
                Some(as_cd_would(&cwd))
            }
            cwd => cwd.or_else(here),
        };
        let mut launch: Launch = Launch {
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
        };
        if self.tmux {
            super::tmux::make_pane(&mut launch, self.opens)?;
        }
        Ok(launch)
    }
}
