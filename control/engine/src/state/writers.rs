//! Whose turn it is to write control's input to each terminal.

use std::collections::{BTreeMap, VecDeque};

use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::ring::Typing;

use crate::effect::JobId;

#[derive(Default)]
struct Turns {
    /// The first has the turn.
    jobs: VecDeque<JobId>,
    /// The length of the line that control has typed and not finished.
    line: usize,
}

/// A ring counts one piece of control's input, so one job at a time writes to a terminal, in the order in which they asked.
#[derive(Default)]
pub struct Writers {
    turns: BTreeMap<Incarnation, Turns>,
    /// As a ring has it for a client's keys.
    last_inputs: BTreeMap<Incarnation, Typing>,
}

impl Writers {
    /// Puts a job in line, unless it is. Gives whether it has the turn.
    pub(crate) fn join(&mut self, incarnation: Incarnation, job: JobId) -> bool {
        let jobs: &mut VecDeque<JobId> = &mut self.turns.entry(incarnation).or_default().jobs;
        if !jobs.contains(&job) {
            jobs.push_back(job);
        }
        jobs.front() == Some(&job)
    }

    /// Takes a job out of every line. Gives the jobs whose turn has come by that.
    pub(crate) fn leave(&mut self, job: JobId) -> Vec<JobId> {
        let mut next: Vec<JobId> = Vec::new();
        self.turns.retain(|_, turns| {
            let had_turn: bool = turns.jobs.front() == Some(&job);
            turns.jobs.retain(|&other| other != job);
            if had_turn {
                next.extend(turns.jobs.front());
            }
            !turns.jobs.is_empty() || turns.line > 0
        });
        next
    }

    pub fn last_input(&self, incarnation: Incarnation) -> Option<Typing> {
        self.last_inputs.get(&incarnation).copied()
    }

    pub(crate) fn set_last_input(&mut self, incarnation: Incarnation, input: Option<Typing>) {
        match input {
            Some(input) => self.last_inputs.insert(incarnation, input),
            None => self.last_inputs.remove(&incarnation),
        };
    }

    pub fn unfinished_line(&self, incarnation: Incarnation) -> usize {
        self.turns.get(&incarnation).map_or(0, |turns| turns.line)
    }

    pub(crate) fn set_unfinished_line(&mut self, incarnation: Incarnation, length: usize) {
        if let Some(turns) = self.turns.get_mut(&incarnation) {
            turns.line = length;
        }
    }
}
