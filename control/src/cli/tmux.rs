//! `tmux`, and `--tmux`.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use ptykeep_client::api::{self, Code, Error, Launch, Process};
use ptykeep_client::{Client, SessionId, Target};
use ptykeep_shared::dir::Dir;
use ptykeep_tmux::Surroundings;

use super::attach::{Ending, Visitor};
use super::context::Context;
use crate::installation::start_control;

struct ThisProcess {
    context: Context,
    visitor: Option<Visitor>,
}

impl Surroundings for ThisProcess {
    fn process(&self) -> Process {
        crate::caller::process()
    }

    fn ignore_hangups(&self) {
        let _ = signal_hook::flag::register(libc::SIGHUP, Arc::default());
    }

    fn attach(&mut self, session: SessionId, read_only: bool, prefix: Option<u8>) -> Result<Option<u8>, Error> {
        let is_first_visit: bool = self.visitor.is_none();
        let visitor: &mut Visitor = self.visitor.get_or_insert_with(|| Visitor::new(&self.context, read_only));
        (visitor.read_only, visitor.is_quiet, visitor.wants_all_history) = (read_only, true, is_first_visit);
        visitor.prefix = prefix;
        // One that is lost or asleep is brought back, and a shell that has just ended is not.
        let now: api::Session = self.context.client.call(&api::Get::new(session))?;
        let open: Option<Launch> =
            (now.lost || now.asleep).then(|| Launch { process: crate::caller::process(), ..Launch::default() });
        let visited = visitor.visit(&mut self.context, session.into(), open.filter(|_| !read_only), None);
        let visited = visited.map_err(|error| error.downcast().unwrap_or_else(|other| Code::Failed.error(other)))?;
        match visited.ending {
            _ if visited.is_restarted => self.attach(session, read_only, prefix),
            Ending::HungUp | Ending::Signalled(_) => Ok(Some(1)),
            // Control may not have recorded the end yet.
            Ending::Exited(_) => self
                .context
                .client
                .call(&api::Wait::new(session, api::Until::Exit).timeout_ms(2000u64))
                .map(|_| None)
                .or(Ok(None)),
            Ending::Detached | Ending::Switched(_) => Ok(None),
        }
    }
}

fn this_process() -> anyhow::Result<ThisProcess> {
    let dir: Dir = Dir::from_env()?;
    Ok(ThisProcess {
        context: Context { json: false, client: Client::with_starter(dir.clone(), start_control), dir, ssh: None },
        visitor: None,
    })
}

/// The words for tmux, if this was called as that. They are none of clap's business, and a script makes many such calls.
pub fn own_words() -> Option<Vec<OsString>> {
    let mut words = std::env::args_os();
    let is_link: bool =
        words.next().is_some_and(|program| Path::new(&program).file_name().is_some_and(|name| name == "tmux"));
    (is_link || words.next().is_some_and(|first| first == "tmux")).then(|| words.collect())
}

pub fn tmux(words: Vec<OsString>) -> anyhow::Result<u8> {
    let words: Result<Vec<String>, OsString> = words.into_iter().map(OsString::into_string).collect();
    let words: Vec<String> = words
        .map_err(|word| Code::Failed.error(format!("an argument that is not UTF-8 is not supported: {word:?}")))?;
    let mut this: ThisProcess = this_process()?;
    Ok(ptykeep_tmux::run(this.context.client.clone(), &this.context.dir.clone(), &mut this, &words))
}

/// `opens` is the session that is meant if it exists.
pub fn make_pane(launch: &mut Launch, opens: Option<Target>) -> Result<(), Error> {
    let mut this: ThisProcess = this_process().map_err(|error| Code::Failed.error(error))?;
    let known: Option<api::Session> = match opens.map(|target| this.context.client.call(&api::Get::new(target))) {
        Some(Err(error)) if error.code == Code::NotFound => None,
        found => found.transpose()?,
    };
    match known {
        Some(known) if known.exit.is_none() && ptykeep_tmux::pane_id_of(&known).is_none() => {
            return Err(Code::Conflict.error(format!("{} runs, and was not started with --tmux", known.name)));
        }
        // A login shell would set PATH anew, as Debian's does. The caller's environment has been through a login.
        None if launch.command.is_empty() && launch.agent.is_none() => {
            launch.command.extend(launch.process.env.get("SHELL").cloned());
        }
        _ => {}
    }
    ptykeep_tmux::make_pane(this.context.client.clone(), &this.context.dir.clone(), &mut this, launch)
        .map_err(|why| Code::Failed.error(why))
}
