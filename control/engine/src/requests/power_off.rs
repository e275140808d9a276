//! The machine is going down. The programs are hung up on while control can still save what they print.

use std::task::{Poll, ready};

use ptykeep_shared::wire::control::Request;

use crate::effect::{Probe, ProbeId};
use crate::job::Job;
use crate::observer::Observer;
use crate::state::waits::Topic;
use crate::state::{Phase, State};

const SIGHUP: u8 = 1;
/// For an agent to save its conversation. A host that the service manager is stopping waits longer.
const HANGUP_TIMEOUT_MS: u64 = 3000;

/// Nothing is closed or killed: an exit so shortly before another boot counts as a loss, and `restore` brings it back.
#[derive(Default)]
pub struct PowerOff {
    deadline: Option<u64>,
    reading: Option<ProbeId>,
}

impl Job for PowerOff {
    type Output = ();

    fn poll(&mut self, state: &mut State, _: &mut dyn Observer) -> Poll<()> {
        if self.deadline.is_none() {
            state.set_phase(Phase::ShuttingDown);
            for incarnation in state.terminals.all() {
                if let Some(host) = state.terminals.host_of(incarnation) {
                    state.ask(host, Request::Signal((incarnation, SIGHUP)));
                }
            }
        }
        let deadline: u64 = *self.deadline.get_or_insert(state.now.awake + HANGUP_TIMEOUT_MS);
        if self.reading.is_none() && state.terminals.count() > 0 && !state.has_passed(deadline) {
            return state.wait_for(Topic::Owners);
        }
        let reading: ProbeId =
            *self.reading.get_or_insert_with(|| state.probe(Probe::ReadRings(state.terminals.all())));
        ready!(state.answer(reading));
        Poll::Ready(())
    }
}
