//! Questions to the tmux servers that own imported sessions. One is put only when a caller wants to know.

use std::collections::HashMap;

use ptykeep_api::{Cause, Exit};
use ptykeep_migration::record::Server;
use ptykeep_shared::ids::Incarnation;

use crate::effect::{Effect, PaneState, TmuxAnswer, TmuxQuestion};
use crate::policy::{edits, exits, liveness};
use crate::state::State;
use crate::state::waits::Topic;

/// The incarnations that a server is recorded to hold.
pub fn held_by_server(state: &State, server: &Server) -> Vec<Incarnation> {
    let runs = state.sessions.all().map(|record| &record.run);
    runs.filter(|run| liveness::server_of(state, run) == Some(server)).map(|run| run.incarnation).collect()
}

/// A reboot ends a tmux server. It says nothing of another owner, which may have started its sessions again.
pub(crate) fn end_panes_of_other_boots(state: &mut State) {
    let runs = state.sessions.all().map(|record| &record.run).filter(|run| run.ended.is_none() && run.pane().is_some());
    let ended = runs.filter(|run| liveness::is_this_machine(state, run) && !state.is_this_boot(&run.boot));
    for incarnation in ended.map(|run| run.incarnation).collect::<Vec<Incarnation>>() {
        exits::handle_exit(state, incarnation, Exit { cause: Cause::Rebooted, code: None, signal: None }, None);
    }
}

/// Has a server asked for its panes, and gives the number of the answer to wait for.
pub(crate) fn ask(state: &mut State, server: &Server) -> u64 {
    let (number, is_next) = state.tmux.new_question(server);
    if is_next {
        put_question(state, server, number);
    }
    number
}

fn put_question(state: &mut State, server: &Server, number: u64) {
    let asked: Vec<Incarnation> = held_by_server(state, server);
    state.outbox.push(Effect::AskTmux(TmuxQuestion { server: server.clone(), number, asked }));
}

pub(crate) fn handle_answer(state: &mut State, question: TmuxQuestion, answer: TmuxAnswer) {
    let next: Option<u64> = state.tmux.handle_answer(&question.server, question.number, &answer);
    match answer {
        TmuxAnswer::Panes(panes) => update_panes(state, &question.asked, &panes, Cause::Reported),
        TmuxAnswer::Dead => update_panes(state, &question.asked, &HashMap::new(), Cause::HostLost),
        TmuxAnswer::Silent(_) => {}
    }
    if let Some(number) = next {
        put_question(state, &question.server, number);
    }
    state.waits.wake(Topic::Owners);
}

/// A pane that is missing has ended, with `cause`.
fn update_panes(state: &mut State, asked: &[Incarnation], panes: &HashMap<u32, PaneState>, cause: Cause) {
    for &incarnation in asked {
        let Some(pane) = state.sessions.of_incarnation(incarnation).and_then(|record| record.run.pane()) else {
            continue;
        };
        match panes.get(&pane.id).cloned() {
            Some(PaneState { exit: None, size, cwd }) => edits::handle_seen(state, incarnation, size, cwd),
            Some(PaneState { exit: Some(exit), .. }) => exits::handle_exit(state, incarnation, exit, None),
            None => exits::handle_exit(state, incarnation, Exit { cause, code: None, signal: None }, None),
        }
    }
}
