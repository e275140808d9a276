//! The plan of a restore: which lost sessions come back, and in which order.

use std::collections::HashSet;

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Action, Cause, Code, Error, Exit, Liveness, Restore, Restored};
use ptykeep_migration::record::{AgentRecord, SessionRecord};
use ptykeep_shared::ids::SessionId;

use crate::agents::kind::AgentKind;
use crate::launches::comeback::{unknown_kind, unreported};
use crate::policy::conversations::Holder;
use crate::policy::routing::MAIN;
use crate::policy::{checks, conversations, exits, lineage, liveness};
use crate::record::{binding_of, bound_agent, conversation_of, is_put_to_sleep};
use crate::shell::is_shell;
use crate::state::State;

/// One line of a plan.
#[derive(Clone, Debug)]
pub struct Planned {
    pub line: Restored,
    /// The nearest ancestor that the plan starts too.
    pub after: Option<SessionId>,
}

impl Planned {
    pub fn starts(&self) -> bool {
        matches!(self.line.action, Action::Started | Action::Resumed)
    }
}

/// Whether a session's command is an agent that has reported, with flags that its resume command does not have.
pub fn has_own_flags(state: &State, record: &SessionRecord) -> bool {
    let kind = record
        .agent
        .as_ref()
        .filter(|agent| agent.by_hand.is_some())
        .and_then(|agent| state.settings.agents.get(&agent.kind));
    let Some(kind) = kind else { return false };
    let usual = [false, true].map(|resume| kind.command(resume, "", &[], None)).concat();
    !is_shell(&record.run) && record.run.command.iter().any(|word| word.0.starts_with(b"-") && !usual.contains(word))
}

fn judge(
    state: &State,
    record: &SessionRecord,
    request: &Restore,
    claimed: &mut HashSet<(String, String)>,
) -> (Action, String) {
    let skipped = |reason: &str| (Action::Skipped, reason.to_owned());
    match liveness::of(state, record) {
        _ if record.closed.is_some() => return skipped("it is closed"),
        _ if is_put_to_sleep(record) && request.sessions.is_empty() => return skipped("it is asleep"),
        (Liveness::Live, _) => return (Action::Kept, "it is live".to_owned()),
        (Liveness::Unverifiable, _)
            if record.starting.is_some() && liveness::has_answering_host(state, &record.run) =>
        {
            return (Action::Kept, "it is being started".to_owned());
        }
        (Liveness::Unverifiable, why) if !request.assume_stopped || record.starting.is_some() => {
            return skipped(&format!("it is unverifiable: {}", why.unwrap_or_default()));
        }
        (Liveness::Exited, _) if record.run.ended.as_ref().is_some_and(|ended| !ended.lost) => {
            return skipped("it exited by itself");
        }
        _ => {}
    }
    let shell = (Action::Started, "its shell starts again in its last directory".to_owned());
    let can_resume = |agent: &&AgentRecord| state.settings.agents.get(&agent.kind).is_none_or(AgentKind::can_resume);
    let Some(agent) = bound_agent(record).filter(can_resume) else {
        return match (is_shell(&record.run), request.sessions.is_empty()) {
            (true, _) => shell,
            (false, false) => (Action::Started, "it was named, so its command runs again".to_owned()),
            (false, true) if record.agent.is_some() => {
                skipped("its kind of agent cannot resume, and starts afresh only when it is named")
            }
            (false, true) => {
                skipped("its command is neither a shell nor an agent, and runs again only when it is named")
            }
        };
    };
    if !state.settings.agents.contains_key(&agent.kind) {
        return (Action::Failed, unknown_kind(agent).message);
    }
    if agent.conversation.is_none() && agent.unused_since.is_none() {
        return (Action::Failed, unreported().message);
    }
    if has_own_flags(state, record) && request.sessions.is_empty() {
        return skipped(
            "its agent was started without `--agent`, so a resume lacks its flags, and happens only when it is named",
        );
    }
    let Some(conversation) = conversation_of(record) else {
        return (Action::Resumed, format!("{} starts afresh, as it had no conversation yet", agent.kind));
    };
    let held = match conversations::holder(state, conversation.clone()) {
        Ok(Some(Holder::Runs(id) | Holder::Claims(id))) => {
            state.sessions.get(id).map(|holder| format!("{} runs its conversation", holder.name))
        }
        Err(error) if !request.assume_stopped => return skipped(&error.message),
        _ => (!claimed.insert(conversation.clone())).then(|| "another session resumes its conversation".to_owned()),
    };
    match held {
        Some(why) if binding_of(record).is_some() && is_shell(&record.run) => (shell.0, format!("{}; {why}", shell.1)),
        Some(why) => (Action::Kept, why),
        None => {
            let unless = if agent.unused_since.is_some() { ", or starts afresh if that has no message" } else { "" };
            (Action::Resumed, format!("{} resumes the conversation {}{unless}", conversation.0, conversation.1))
        }
    }
}

fn in_scope<'a>(state: &'a State, request: &Restore) -> Result<Vec<&'a SessionRecord>, Error> {
    let app = checks::app_of(state, &request.caller)?;
    let is_there = |record: &SessionRecord| {
        let workspaces = || record.views.values().map(|view| &view.workspace).chain([&record.workspace]);
        request.workspace.as_ref().is_none_or(|wanted| workspaces().any(|workspace| workspace == wanted))
    };
    let mut records: Vec<&SessionRecord> = match (&request.sessions[..], &request.workspace) {
        ([], Some(workspace)) => state.sessions.in_workspace(workspace).collect(),
        ([], None) => state.sessions.all().collect(),
        (named, _) => named.iter().map(|target| state.find(&target.clone().into())).collect::<Result<_, _>>()?,
    };
    // A name is taken at its word, unless the caller says that it acts for one app.
    let any_app = request.all_apps || (!request.sessions.is_empty() && request.caller.app.is_none());
    let is_ours = |record: &SessionRecord| any_app || record.app == app || record.views.contains_key(&app);
    if let Some(other) = records.iter().find(|record| !request.sessions.is_empty() && !is_ours(record)) {
        return Err(Code::NotFound.error(format!("{} is not a session of the app {app}", other.name)));
    }
    records.retain(|record| {
        is_ours(record) && is_there(record) && (record.closed.is_none() || !request.sessions.is_empty())
    });
    Ok(records)
}

/// Visible sessions before stashed ones, and each after its ancestors, even if those are stashed.
pub fn plan_restore(state: &State, request: &Restore) -> Result<Vec<Planned>, Error> {
    let mut records = in_scope(state, request)?;
    records.sort_by_key(|record| (record.views.values().all(|view| view.window != MAIN), record.order));
    let mut waiting: HashSet<SessionId> = records.iter().map(|record| record.id).collect();
    let (mut plan, mut started, mut claimed): (Vec<Planned>, HashSet<SessionId>, _) = Default::default();
    for record in records {
        let line: Vec<&SessionRecord> =
            lineage::ancestry(state, record).filter(|ancestor| waiting.remove(&ancestor.id)).collect();
        for record in line.into_iter().rev() {
            let (action, reason) = judge(state, record, request, &mut claimed);
            let after =
                lineage::ancestry(state, record).skip(1).map(|ancestor| ancestor.id).find(|id| started.contains(id));
            let planned =
                Planned { line: Restored { id: record.id, name: record.name.clone(), action, reason }, after };
            started.extend(planned.starts().then_some(record.id));
            plan.push(planned);
        }
    }
    Ok(plan)
}

/// Takes a caller's word that a session which is unverifiable has ended.
pub(crate) fn assume_stopped(state: &mut State, id: SessionId) {
    if let Some(record) =
        state.sessions.get(id).filter(|record| liveness::of(state, record).0 == Liveness::Unverifiable)
    {
        let incarnation = record.run.incarnation;
        state.emit(Some(id), EventData::AssumedStopped { reason: Reason::AssumedStopped });
        exits::handle_exit(state, incarnation, Exit { cause: Cause::HostLost, code: None, signal: None }, None);
    }
}
