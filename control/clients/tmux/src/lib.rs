//! `ptykeep tmux`: tmux's command line for programs, on the public client.
//!
//! There is no server. Each pane is a ptykeep session, and what groups them is a file for each of tmux's sockets. A command
//! locks that file, catches up with what has become of the sessions, acts, and writes it back.

mod args;
mod commands;
mod failure;
mod format;
mod layout;
mod model;
mod options;
mod server;
mod spawn;
mod store;
mod target;

use std::io::{self, Write};

use args::{CommandLine, Global};
use failure::Failure;
use ptykeep_client::api::{Error, Launch, Process};
use ptykeep_client::{Client, Dir, SessionId};
use server::Server;
pub use spawn::pane_id_of;
use store::Store;
pub use store::link_folder_of;

/// The release whose behaviour this follows.
const VERSION: &str = "3.6a";

/// What the executable around this does for it.
pub trait Surroundings {
    /// What a new session inherits from this process.
    fn process(&self) -> Process;
    /// From now on, a SIGHUP does not end this process.
    fn ignore_hangups(&self);
    /// Shows a session on this terminal until it ends or is detached. Gives the exit status if this process has to end, as at a hangup.
    /// The byte `prefix` and then `d` detach it too.
    fn attach(&mut self, session: SessionId, read_only: bool, prefix: Option<u8>) -> Result<Option<u8>, Error>;
}

fn run_chain(client: Client, dir: &Dir, surroundings: &mut dyn Surroundings, words: &[String]) -> Result<u8, Failure> {
    let (global, rest): (Global, &[String]) = args::global(words)?;
    if global.wants_version {
        let _ = writeln!(io::stdout(), "tmux {VERSION}");
        return Ok(0);
    }
    let mut server: Server<'_> = Server::new(client, Store::of(dir, &global), surroundings);
    let chain: Result<Vec<CommandLine>, Failure> = match args::chain(rest) {
        Err(failure) if failure.is_unsupported => return Err(failure),
        chain => chain,
    };
    // tmux finds that there is no server before it reads a command that would not start one.
    server.may_start = chain.iter().flatten().any(|line| line.command.starts_server);
    server.open()?;
    let outcome: Result<(), Failure> = chain.and_then(|chain| {
        chain.iter().try_for_each(|line| server.open().and_then(|()| (line.command.run)(&mut server, line)))
    });
    let closed: Result<(), Failure> = server.finish();
    outcome.and(closed)?;
    match server.attachment.take() {
        Some(attachment) => commands::clients::stay_attached(&mut server, attachment),
        None => Ok(0),
    }
}

/// Acts as `tmux WORDS...`, and gives the exit status.
pub fn run(client: Client, dir: &Dir, surroundings: &mut dyn Surroundings, words: &[String]) -> u8 {
    run_chain(client, dir, surroundings, words).unwrap_or_else(|Failure { message, status, .. }| {
        let _ = writeln!(io::stderr(), "{message}");
        status
    })
}

/// Makes the session that this launch may start a pane of its own tmux session, with our `tmux` first on its `PATH`.
pub fn make_pane(
    client: Client,
    dir: &Dir,
    surroundings: &mut dyn Surroundings,
    launch: &mut Launch,
) -> Result<(), String> {
    let mut server: Server<'_> = Server::new(client, Store::of(dir, &Global::default()), surroundings);
    server.may_start = true;
    let mut reserve = || {
        server.open()?;
        server.model.reserved_until = model::now() + model::RESERVATION_SECONDS;
        let (pane, session) = (server.model.ids.take_pane(), server.model.ids.session);
        spawn::mark(&server.store, launch, pane, session)?;
        server.finish()
    };
    reserve().map_err(|failure| failure.message)
}
