//! Acts on deadlines, with fresh word from the owners.

use std::task::{Poll, ready};

use ptykeep_shared::ids::SessionId;

use crate::effect::{Answer, Probe, ProbeId};
use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::{conversations, deadlines};
use crate::record::Due;
use crate::state::waits::Topic;
use crate::state::{Phase, State};

#[derive(Default)]
enum Stage {
    #[default]
    Sleep,
    Verify(Verify),
    WatchAgents(Vec<SessionId>, ProbeId),
}

/// It runs for as long as control does.
#[derive(Default)]
pub struct Clock {
    stage: Stage,
    /// Only the deadlines up to this time awake have had their sessions looked at.
    verified_to: u64,
}

impl Job for Clock {
    type Output = ();

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Sleep => {
                    // Nothing is decided that could not be stored.
                    let may_act: bool = state.storage.failure().is_none() && state.phase == Phase::Serving;
                    if !may_act || !deadlines::next_due(state).is_some_and(|due| state.has_passed(due)) {
                        return state.wait_for(Topic::Deadlines);
                    }
                    self.verified_to = state.now.awake;
                    let overdue = deadlines::overdue(state, self.verified_to).into_iter().map(|(id, _)| id);
                    Stage::Verify(Verify::new(Scope::Sessions(overdue.collect())))
                }
                Stage::Verify(verify) => {
                    ready!(verify.poll(state, observer));
                    let bound =
                        deadlines::overdue(state, self.verified_to).into_iter().filter(|(_, due)| *due == Due::Binding);
                    let bound: Vec<SessionId> = bound.map(|(id, _)| id).collect();
                    Stage::WatchAgents(bound.clone(), state.probe(Probe::WatchAgents(bound)))
                }
                Stage::WatchAgents(bound, watching) => {
                    if let Answer::TimedOut = ready!(state.answer(*watching)) {
                        for &id in bound.iter() {
                            conversations::expect_for_longer(state, id);
                        }
                    }
                    deadlines::handle_time(state, self.verified_to);
                    Stage::Sleep
                }
            };
        }
    }
}
