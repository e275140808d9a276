//! What the tmux servers that own imported sessions have answered. It is never stored.

use std::collections::HashMap;

use ptykeep_migration::record::Server;

use crate::effect::TmuxAnswer;

/// Questions are numbered. An answer counts for all that were asked before its own was put.
#[derive(Default)]
struct Questions {
    asked: u64,
    answered: u64,
    /// It let the last deadline pass.
    is_silent: bool,
    /// That it answered the last question, or why not.
    contact: Option<Result<(), String>>,
}

/// At most one question to each server is under way.
#[derive(Default)]
pub struct TmuxServers(HashMap<Server, Questions>);

impl TmuxServers {
    fn of(&mut self, server: &Server) -> &mut Questions {
        self.0.entry(server.clone()).or_default()
    }

    pub fn contact(&self, server: &Server) -> Option<&Result<(), String>> {
        self.0.get(server)?.contact.as_ref()
    }

    pub fn is_silent(&self, server: &Server) -> bool {
        self.0.get(server).is_some_and(|questions| questions.is_silent)
    }

    pub fn has_answered(&self, server: &Server, number: u64) -> bool {
        self.0.get(server).is_some_and(|questions| questions.answered >= number)
    }

    /// Gives the question's number, and whether it can be put at once.
    pub(crate) fn new_question(&mut self, server: &Server) -> (u64, bool) {
        let questions: &mut Questions = self.of(server);
        questions.asked += 1;
        (questions.asked, questions.asked == questions.answered + 1)
    }

    pub(crate) fn handle_timeout(&mut self, server: &Server) {
        let questions: &mut Questions = self.of(server);
        (questions.is_silent, questions.contact) = (true, Some(Err("does not answer".to_owned())));
    }

    /// Gives the number of the question to put next, if others have been asked meanwhile.
    pub(crate) fn handle_answer(&mut self, server: &Server, number: u64, answer: &TmuxAnswer) -> Option<u64> {
        let questions: &mut Questions = self.of(server);
        questions.answered = number;
        questions.is_silent &= matches!(answer, TmuxAnswer::Silent(_));
        questions.contact = match answer {
            TmuxAnswer::Panes(_) => Some(Ok(())),
            TmuxAnswer::Silent(why) => Some(Err(why.clone())),
            TmuxAnswer::Dead => None,
        };
        (questions.asked > number).then_some(questions.asked)
    }
}
