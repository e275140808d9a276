//! Puts the engine's questions to tmux servers.

use std::path::PathBuf;
use std::time::Duration;

use ptykeep_engine::effect::{TmuxAnswer, TmuxQuestion};
use ptykeep_engine::engine::Input;
use ptykeep_migration::record::Server;
use ptykeep_shared::bytes::Bytes;

use crate::daemon::mailbox;
use crate::daemon::parts::Handle;
use crate::{probe, tmux};

/// A question stays open for longer than its caller waits, so that a late answer still counts for the next.
const OPEN_FOR: Duration = Duration::from_secs(10);
/// A server closes its socket a moment before it ends.
const EXIT_TIMEOUT: Duration = Duration::from_millis(100);

async fn list_panes(server: &Server) -> TmuxAnswer {
    if !server.process.is_running() {
        return TmuxAnswer::Dead;
    }
    // The executable may have moved with an update.
    let path: PathBuf = server.program.as_os_str().into();
    let Some(is_there) = probe::run(OPEN_FOR, move || probe::resolve(&path).is_ok()).await else {
        return TmuxAnswer::Silent("has an executable that cannot be reached".to_owned());
    };
    let program: Bytes = if is_there { server.program.clone() } else { "tmux".into() };
    match tmux::list(&program, &server.socket, OPEN_FOR).await {
        Ok(listing) if listing.pid == server.process.pid && server.process.is_running() => {
            TmuxAnswer::Panes(listing.panes.into_iter().map(|pane| (pane.id, pane.state)).collect())
        }
        _ if tmux::ends_within(server.process, EXIT_TIMEOUT).await => TmuxAnswer::Dead,
        Ok(listing) => TmuxAnswer::Silent(format!(
            "still runs as the process {}, but another server, {}, has its socket",
            server.process.pid, listing.pid
        )),
        Err(why) => TmuxAnswer::Silent(why),
    }
}

pub fn ask(handle: Handle, question: TmuxQuestion) {
    mailbox::spawn(async move {
        let answer: TmuxAnswer = list_panes(&question.server).await;
        handle.post(move |daemon| daemon.tell(Input::Tmux(question, answer)));
    });
}
