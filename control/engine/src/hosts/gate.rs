//! Whether a spawn has happened. A new process waits at a gate until control has its descriptors, and its ring says how far
//! it has come, so this can be settled whoever has died meanwhile.

use std::io;

use ptykeep_api::{Code, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::ring::Launch;
use ptykeep_shared::step;

use crate::effect::Effect;
use crate::hosts::notes;
use crate::observer::Observer;
use crate::policy::starts;
use crate::state::connection::{Connection, Route};
use crate::state::{Phase, State};

/// Between two looks at a process that is at its gate, if no host will announce that it has gone on.
const GATE_POLL_MS: u64 = 5;

fn launch_error(record: &SessionRecord, launch: Launch) -> Option<Error> {
    let program: String = record.run.command.first().map(|program| program.lossy()).unwrap_or_default();
    let (field, what, errno) = match launch {
        Launch::BadDirectory(errno) => ("cwd", format!("enter the directory {:?}", record.run.cwd.lossy()), errno),
        Launch::BadCommand(errno) => ("command", format!("run {program:?}"), errno),
        Launch::Gated | Launch::Executing => return None,
    };
    let message: String = format!("cannot {what}: {}", io::Error::from_raw_os_error(errno));
    Some(Error { field: Some(field.to_owned()), ..Code::Failed.error(message) })
}

/// Settles a terminal that is being started or has no record, as far as its ring tells.
pub(crate) fn settle(state: &mut State, observer: &mut dyn Observer, incarnation: Incarnation) {
    let record: Option<&SessionRecord> = state.sessions.of_incarnation(incarnation);
    if record.is_some_and(|record| record.starting.is_none()) {
        return;
    }
    let (Some(host), Some(ring)) = (state.terminals.host_of(incarnation), observer.ring(incarnation)) else { return };
    let connection: Option<&Connection> = state.hosts.connection(host);
    let will_hear: bool = connection
        .is_some_and(|it| state.terminals.will_hear_of_launch(incarnation, Route { host, epoch: it.epoch() }));
    match (record, ring.launch) {
        // The store's own word on each session comes first.
        (None, _) if connection.is_some_and(Connection::is_listing) => {}
        (_, Launch::Gated) if !ring.has_ended => {
            if !will_hear {
                state.outbox.push(Effect::ReadRing(incarnation, state.now.awake + GATE_POLL_MS));
            }
        }
        // The program may yet fail to be executed.
        (Some(_), Launch::Executing) if will_hear && !ring.has_ended => {}
        (Some(_), Launch::Executing) => {
            step!("spawn-launched");
            starts::handle_launched(state, incarnation, ring.leader);
            state.read_ring_soon(incarnation);
        }
        (Some(record), launch) => {
            if let Some(error) = launch_error(record, launch) {
                state.terminals.handle_refusal(incarnation, error);
            }
            starts::handle_not_launched(state, incarnation);
            state.read_ring_soon(incarnation);
        }
        (None, Launch::Executing) => notes::adopt_unrecorded(state, observer, host, incarnation, &ring),
        (None, _) if ring.has_ended && state.phase != Phase::Starting => {
            state.outbox.push(Effect::Abandon(incarnation))
        }
        (None, _) => {}
    }
}
