//! Questions to the tmux servers that own imported sessions. One is put only when a caller wants to know.

use std::collections::HashSet;
use std::time::Duration;

use ptykeep_migration::record::Server;
use ptykeep_shared::ids::SessionId;

use super::hosts::{PATIENCE, SECOND_PATIENCE};
use super::start::spawn;
use super::{Daemon, Handle, after};
use crate::core::Answer;
use crate::time::Now;
use crate::tmux;

/// A question stays open for longer than its caller waits, so that a late answer still counts for the next.
const OPEN_FOR: Duration = Duration::from_secs(10);
/// A server closes its socket a moment before it ends.
const EXIT: Duration = Duration::from_millis(100);

/// The questions to one server. One at a time is under way, and it answers all that were asked before it began.
#[derive(Default)]
pub struct Questions {
    asked: u64,
    answered: u64,
    /// It let the last deadline pass.
    silent: bool,
}

async fn ask(server: &Server) -> Answer {
    if !server.process.is_running() {
        return Answer::Dead;
    }
    // The executable may have moved with an update.
    let is_there = std::path::Path::new(server.program.as_os_str()).exists();
    let program = if is_there { server.program.clone() } else { "tmux".into() };
    match tmux::list(&program, &server.socket, OPEN_FOR).await {
        Ok(listing) if listing.pid == server.process.pid && server.process.is_running() => {
            Answer::Panes(listing.panes.into_iter().map(|pane| (pane.id, pane.state)).collect())
        }
        _ if tmux::ends_within(server.process, EXIT).await => Answer::Dead,
        Ok(listing) => Answer::Silent(format!(
            "still runs as the process {}, but another server, {}, has its socket",
            server.process.pid, listing.pid
        )),
        Err(why) => Answer::Silent(why),
    }
}

impl Daemon {
    fn questions(&mut self, server: &Server) -> &mut Questions {
        self.questions.entry(server.clone()).or_default()
    }

    /// Gives the number of the answer to wait for, and how long to wait.
    fn put_question(&mut self, server: &Server) -> (u64, Duration) {
        let handle = self.handle();
        let questions = self.questions(server);
        if questions.asked == questions.answered {
            spawn(handle.answer_questions(server.clone()));
        }
        questions.asked += 1;
        (questions.asked, if questions.silent { SECOND_PATIENCE } else { PATIENCE })
    }
}

impl Handle {
    async fn answer_questions(self, server: Server) {
        loop {
            let (number, held) = {
                let mut daemon = self.get();
                (daemon.questions(&server).asked, daemon.core.held_by_server(&server))
            };
            let answer = ask(&server).await;
            let mut daemon = self.get();
            let questions = daemon.questions(&server);
            questions.silent &= matches!(answer, Answer::Silent(_));
            questions.answered = number;
            let is_last = questions.asked == number;
            daemon.core.handle_server(&server, &held, answer, Now::read());
            daemon.commit_quietly();
            if is_last {
                return;
            }
        }
    }

    pub(super) async fn verify_all_panes(&self) {
        let in_tmux = Vec::from_iter(self.get().core.sessions().filter(|it| it.run.pane().is_some()).map(|it| it.id));
        self.verify_panes(&in_tmux).await;
    }

    /// Asks the tmux servers that own any of these sessions, all at once.
    pub(super) async fn verify_panes(&self, ids: &[SessionId]) {
        let servers: HashSet<Server> = {
            let core = &self.get().core;
            ids.iter().filter_map(|id| core.server_of(&core.session(*id)?.run)).cloned().collect()
        };
        let put = |server: Server| {
            let (number, patience) = self.get().put_question(&server);
            (server, number, after(patience))
        };
        for (server, number, deadline) in servers.into_iter().map(put).collect::<Vec<_>>() {
            let is_answered = |daemon: &mut Daemon| (daemon.questions(&server).answered >= number).then_some(());
            if self.until(deadline, is_answered).await.is_none() {
                let mut daemon = self.get();
                daemon.questions(&server).silent = true;
                daemon.core.handle_server(&server, &[], Answer::Silent("does not answer".to_owned()), Now::read());
            }
        }
    }
}
