//! Everything that happens because time has passed. Only time awake counts.

use ptykeep_api::reason::Reason;
use ptykeep_migration::record::Deadline;
use ptykeep_shared::ids::SessionId;

use crate::policy::{conversations, earlier, exits, liveness, retention, starts, sync};
use crate::record::{Due, deadlines_of};
use crate::state::State;
use crate::time::Now;

fn may_act(state: &State, id: SessionId, due: Due) -> bool {
    state.sessions.get(id).is_some_and(|record| match due {
        Due::Reap | Due::Expiry => retention::reprieve(state, record).is_none() && !retention::is_pinned(state, record),
        Due::Outlived => true,
        Due::Earlier => record.starting.is_none(),
        Due::Binding => liveness::check_live(state, record).is_ok(),
        // Once its host has named the terminal, only the ring can say whether the program has run.
        Due::Claim => {
            liveness::has_answering_host(state, &record.run) && !state.terminals.is_listed(record.run.incarnation)
        }
    })
}

/// When [`handle_time`] next has something to do. What is overdue and has to wait sets no timer.
pub fn next_due(state: &State) -> Option<u64> {
    let now: Now = state.now;
    let session = state.sessions.index().due.iter().find(|&&(at, id, due)| at > now.awake || may_act(state, id, due));
    state.apps.rows().filter_map(|app| Some(app.barrier.as_ref()?.at)).chain(session.map(|(at, ..)| *at)).min()
}

/// Nothing says how long the machine was awake in another boot, so each deadline from one starts again.
pub(crate) fn restart_deadlines(state: &mut State) {
    let now: Now = state.now;
    let this_boot = state.boot.id.clone();
    let is_old = |deadline: &Deadline| deadline.boot != this_boot;
    let (window, keep) =
        (state.after(state.settings.undo_window + state.settings.reap_grace), state.after(state.settings.keep_exited));
    for id in state.sessions.ids() {
        let Some(mut record) = state.sessions.get(id).filter(|record| deadlines_of(record).next().is_some()).cloned()
        else {
            continue;
        };
        let was_shut_down =
            record.run.ended.as_mut().is_some_and(|ended| ended.in_doubt.take_if(|it| is_old(it)).is_some());
        let closed = record.closed.as_mut().and_then(|closed| closed.deadline.as_mut());
        let expires = record.run.ended.as_mut().and_then(|ended| ended.expires.as_mut());
        let earlier = record.earlier.iter_mut().map(|run| (run.ended.expires.as_mut(), &keep));
        for (deadline, fresh) in [(closed, &window), (expires, &keep)].into_iter().chain(earlier) {
            if let Some(deadline) = deadline
                && is_old(deadline)
            {
                *deadline = fresh.clone();
            }
        }
        // An agent that ended just before the machine went down had not been quit.
        if let Some(binding) = record.agent.as_mut().and_then(|agent| agent.by_hand.as_mut())
            && binding.until.take_if(|it| is_old(it)).is_some()
        {
            binding.ended = false;
        }
        if state.sessions.get(id) != Some(&record) {
            state.sessions.put(record);
        }
        if was_shut_down {
            exits::mark_lost(state, id, Reason::EndedBeforeMachine);
        }
    }
    for app in state.apps.keys() {
        if let Some(barrier) = state.apps.edit(&app).and_then(|app| app.barrier.as_mut())
            && is_old(barrier)
        {
            *barrier = Deadline { at: now.awake, boot: this_boot.clone() };
        }
    }
}

/// Acts on the deadlines that had passed at `by`, in milliseconds awake.
pub(crate) fn handle_time(state: &mut State, by: u64) {
    sync::expire_barriers(state);
    for (id, due) in overdue(state, by) {
        match due {
            _ if !may_act(state, id, due) => {}
            Due::Reap => retention::reap(state, id),
            Due::Expiry => retention::delete(state, id, Reason::ListedLongEnough),
            Due::Outlived => drop(state.sessions.change(id, |record| record.run.ended.as_mut()?.in_doubt.take())),
            Due::Binding => conversations::unbind(state, id, Reason::AgentNotRunning),
            Due::Claim => starts::abandon_claim(state, id),
            Due::Earlier => earlier::expire_earlier(state, id),
        }
    }
}

/// The sessions with a deadline that had passed at `by`.
pub fn overdue(state: &State, by: u64) -> Vec<(SessionId, Due)> {
    state.sessions.index().due.iter().take_while(|(at, ..)| *at <= by).map(|&(_, id, due)| (id, due)).collect()
}
