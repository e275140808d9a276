//! Owners that are no hosts of ours: other tools, tmux servers and other installations. Only tmux can be asked.

use std::collections::HashMap;

use ptykeep_api::{Cause, Code, Error, Exit, Liveness};
use ptykeep_migration::record::{Foreign, Pane, Run, Server, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::size::Size;

use super::Core;
use super::policy::shell_line;
use super::sessions::unverifiable;
use crate::time::Now;

/// What a tmux server says of a pane now.
#[derive(Clone, Debug)]
pub struct PaneState {
    pub size: Size,
    pub cwd: Option<Bytes>,
    /// Set if its program has ended, and tmux keeps the pane on show.
    pub exit: Option<Exit>,
}

/// What came of a question to a tmux server.
#[derive(Debug)]
pub enum Answer {
    /// That very server has listed all its panes, by their ids.
    Panes(HashMap<u32, PaneState>),
    /// It has not, for this reason.
    Silent(String),
    /// Its process is gone.
    Dead,
}

/// The command that shows a pane.
pub fn attach_command(pane: &Pane) -> Vec<Bytes> {
    let (socket, target) = (pane.server.socket.clone(), format!("%{}", pane.id));
    vec!["tmux".into(), "-S".into(), socket, "attach-session".into(), "-t".into(), target.as_str().into()]
}

impl Core {
    fn is_this_machine(&self, run: &Run) -> bool {
        run.boot.machine == self.boot.machine
    }

    /// The server to ask about an incarnation that may still run.
    pub fn server_of<'a>(&self, run: &'a Run) -> Option<&'a Server> {
        let is_here = self.is_this_machine(run) && self.is_this_boot(&run.boot);
        Some(&run.pane().filter(|_| is_here && run.ended.is_none())?.server)
    }

    pub(super) fn foreign_liveness(&self, run: &Run, owner: &Foreign) -> (Liveness, Option<String>) {
        let (name, remedy) = (&owner.name, "once it has stopped there, `restore --assume-stopped` takes it over");
        let why = match self.server_of(run).map(|server| self.servers.get(server)) {
            Some(Some(Ok(()))) => return (Liveness::Live, None),
            Some(Some(Err(why))) => format!("its tmux server at {name} {why}"),
            Some(None) => format!("its tmux server at {name} has not answered yet"),
            None if owner.pane.is_some() => format!("its tmux server is on another machine, {}", run.boot.machine),
            None if owner.is_installation() => {
                format!("its owner is another installation, {name} on {}; {remedy}", run.boot.machine)
            }
            None => format!("its owner is {name}, which cannot be asked; {remedy}"),
        };
        (Liveness::Unverifiable, Some(why))
    }

    /// Refuses whatever needs the terminal or the processes of a session that a foreign owner may still run.
    pub fn check_not_foreign(&self, record: &SessionRecord) -> Result<(), Error> {
        let Some(owner) = record.run.foreign() else { return Ok(()) };
        match (self.liveness(record), &owner.pane) {
            ((Liveness::Exited, _), _) => Ok(()),
            ((Liveness::Live, _), Some(pane)) => {
                let line = shell_line(&attach_command(pane)).map(|line| line.lossy());
                let line = line.unwrap_or_else(|| "the `owner.attach` of `ptykeep show --json`".to_owned());
                Err(Code::Conflict.error(format!(
                    "{} runs in tmux, and ptykeep leaves it alone until it has ended there. Reach it with\n{line}",
                    record.name
                )))
            }
            ((_, why), _) => Err(unverifiable(record, why)),
        }
    }

    /// The incarnations that a server is recorded to hold.
    pub fn held_by_server(&self, server: &Server) -> Vec<Incarnation> {
        let runs = self.sessions().map(|record| &record.run);
        runs.filter(|run| self.server_of(run) == Some(server)).map(|run| run.incarnation).collect()
    }

    /// `asked` were recorded before the question was put. A pane that is younger may be missing from the answer.
    pub fn handle_server(&mut self, server: &Server, asked: &[Incarnation], answer: Answer, now: Now) {
        let (panes, cause) = match answer {
            Answer::Panes(panes) => {
                self.servers.insert(server.clone(), Ok(()));
                (panes, Cause::Reported)
            }
            Answer::Silent(why) => return drop(self.servers.insert(server.clone(), Err(why))),
            Answer::Dead => {
                self.servers.remove(server);
                (HashMap::new(), Cause::HostLost)
            }
        };
        for &incarnation in asked {
            let Some(pane) = self.session_of(incarnation).and_then(|record| record.run.pane()) else { continue };
            match panes.get(&pane.id).cloned() {
                Some(PaneState { exit: None, size, cwd }) => self.handle_seen(incarnation, size, cwd),
                Some(PaneState { exit: Some(exit), .. }) => self.handle_exit(incarnation, exit, None, now),
                None => self.handle_exit(incarnation, Exit { cause, code: None, signal: None }, None, now),
            }
        }
    }

    /// A reboot ends a tmux server. It says nothing of another owner, which may have started its sessions again.
    pub(super) fn end_panes_of_other_boots(&mut self, now: Now) {
        let runs = self.sessions().map(|record| &record.run).filter(|run| run.ended.is_none() && run.pane().is_some());
        let ended = runs.filter(|run| self.is_this_machine(run) && !self.is_this_boot(&run.boot));
        for incarnation in ended.map(|run| run.incarnation).collect::<Vec<Incarnation>>() {
            self.handle_exit(incarnation, Exit { cause: Cause::Rebooted, code: None, signal: None }, None, now);
        }
    }
}
