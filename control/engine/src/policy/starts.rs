//! The end of a start: the program runs, or all is as it was before the request.

use ptykeep_api::Send;
use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_migration::record::{SessionRecord, Starting};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::sys::ProcessId;

use crate::effect::Effect;
use crate::policy::{conversations, earlier, queue, retention, sync, tracking};
use crate::record::{Found, agent_of, is_put_to_sleep};
use crate::state::State;
use crate::state::receipts::Remembered;
use crate::state::sends::key_of_id;

/// A shell that has just started reads a line even while it prints its prompt; this only keeps the two apart.
const SHELL_QUIET_MS: u64 = 300;

fn reopen_displaced(state: &mut State, starting: &Starting) {
    if let Some(id) = starting.displaces {
        state.sessions.change(id, |record| record.closed.take_if(|closed| closed.seq == 0));
    }
}

/// The program runs. This ends the claim.
pub(crate) fn handle_launched(state: &mut State, incarnation: Incarnation, leader: ProcessId) {
    let Some(id) = state.sessions.of_incarnation(incarnation).map(|record| record.id) else { return };
    let Some(starting) = state.sessions.change(id, |record| record.starting.take()).flatten() else { return };
    state.sessions.change(id, |record| record.run.leader = Some(leader));
    state.receipts.remember(starting.key.as_ref(), Remembered::Session(id), &mut state.ids);
    if let Some(before) = &starting.before {
        earlier::keep_earlier(state, id, &before.run);
    }
    reopen_displaced(state, &starting);
    if let Some(displaced) = starting.displaces {
        retention::close_displaced(state, displaced, Reason::NameTaken);
    }
    let agent = state.sessions.get(id).and_then(agent_of);
    let pid: u32 = leader.pid;
    state.emit(
        Some(id),
        if starting.restores { EventData::Restored { pid, agent } } else { EventData::Started { pid, agent } },
    );
    tracking::restart_activity(state, id);
    // A close that came during the start is later than the request for a view.
    let closed_at = |record: &SessionRecord| record.closed.as_ref().map(|closed| closed.seq);
    let is_closed_since: bool =
        state.sessions.get(id).and_then(closed_at) > starting.before.as_ref().and_then(closed_at);
    if let Some(view) = starting.view
        && !is_closed_since
    {
        sync::place_new_session(state, id, view);
    }
    if let Some(line) = starting.resume_line {
        queue_resume(state, id, line);
    }
    if let Some(slept) = starting.before.as_ref().filter(|before| is_put_to_sleep(before)) {
        queue::carry_over(state, Found { id, incarnation }, slept.run.incarnation);
    }
    retention::review(state, id);
}

/// The program never ran, so all is as before the request. This ends the claim too.
pub(crate) fn handle_not_launched(state: &mut State, incarnation: Incarnation) {
    let Some(id) =
        state.sessions.of_incarnation(incarnation).filter(|record| record.starting.is_some()).map(|record| record.id)
    else {
        return;
    };
    let Some(SessionRecord { starting: Some(starting), name, workspace, views, dropped, closed, .. }) =
        state.sessions.take(id)
    else {
        return;
    };
    reopen_displaced(state, &starting);
    state.outbox.push(Effect::DiscardScreen(incarnation));
    match starting.before {
        // What has become of its views meanwhile has nothing to do with the start.
        Some(before) => state.sessions.put(SessionRecord { name, workspace, views, dropped, closed, ..before }),
        None => state.outbox.push(Effect::Deleted(id)),
    }
}

pub(crate) fn abandon_claim(state: &mut State, id: SessionId) {
    state.emit(Some(id), EventData::ClaimExpired { reason: Reason::ClaimExpired });
    if let Some(record) = state.sessions.get(id) {
        handle_not_launched(state, record.run.incarnation);
    }
}

pub(crate) fn queue_resume(state: &mut State, session: SessionId, text: Bytes) {
    let Some(incarnation) = state.sessions.get(session).map(|record| record.run.incarnation) else { return };
    let older: Vec<String> =
        state.queues.under(key_of_id(session, "resume-i_")).map(|input| input.key.clone()).collect();
    for key in older.iter() {
        drop(state.queues.remove(key));
    }
    let input = Send::new(session).text(text).keys(vec!["Enter".to_owned()]);
    if let Err(error) = queue::add(state, session, queue::id_of_resume_line(incarnation), &input, SHELL_QUIET_MS) {
        conversations::unbind(state, session, Reason::Failure(error.message));
    }
}
