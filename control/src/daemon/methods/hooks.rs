//! What agents' hooks report, and `agent.find`.

use std::sync::Arc;
use std::time::Duration;

use ptykeep_api as api;
use ptykeep_api::limits::NOTIFICATION;
use ptykeep_api::{ActivityState, Code, Conversation, Conversations, Done, Error, FindConversations};
use ptykeep_engine::agents::kind::check_conversation;
use ptykeep_engine::hosts::find::Find;
use ptykeep_engine::policy::conversations;
use ptykeep_engine::policy::conversations::AgentReport;
use ptykeep_engine::record::{Found, agent_of};
use ptykeep_engine::requests::change;
use ptykeep_engine::requests::change::{Change, ChangeSession, HookOrigin};
use ptykeep_engine::requests::commands::{ReportAgent, RunCommand};
use ptykeep_engine::state::State;
use ptykeep_migration::record::{SessionRecord, Status};

use crate::agents::processes::Ancestor;
use crate::agents::{Kinds, processes};
use crate::config::Config;
use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::{probe, sys};

/// A hook and its ancestors up to the session's leader, if it runs inside that session.
fn ancestry(record: &SessionRecord, hook: u32) -> Option<Vec<Ancestor>> {
    if record.run.ended.is_some() { None } else { processes::ancestry(hook, record.run.leader?) }
}

/// The number that a hook in another pid namespace gives means another process here.
fn hook_pid(call: &Call, given: u32) -> u32 {
    if crate::context::shares_our_pids(call.peer) { given } else { call.peer.unwrap_or(0) }
}

pub async fn report_state(call: &Call, mut params: api::ReportState) -> Result<Done, Error> {
    params.pid = hook_pid(call, params.pid);
    if params.state == ActivityState::Unknown {
        return Err(Code::BadInput.error("bad state: give idle, working, blocked, done or error"));
    }
    let one_line =
        |text: String| text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(NOTIFICATION.most).collect();
    let status: Status = Status { state: params.state, message: params.message.map(one_line), ..Status::default() };
    let found: Found = call.run(Find::new(params.session.into())).await?;
    let origin = move |daemon: &mut Daemon| match daemon
        .state()
        .sessions
        .of_incarnation(found.incarnation)
        .and_then(|record| ancestry(record, params.pid))
    {
        None => HookOrigin::Outside,
        Some(chain) if processes::reporter(&chain, &daemon.config.agents).is_some_and(|it| it.nested) => {
            HookOrigin::Nested
        }
        Some(_) => HookOrigin::Own,
    };
    let change: Change = Change::ReportState(status, call.with(origin).await);
    call.run(ChangeSession::new(found.pinned(), change, call.key.clone())).await.map(|_| Done {})
}

/// There is no report if the hook's agent is a nested one.
fn read_report(daemon: &Daemon, params: api::Report) -> Result<Option<AgentReport>, Error> {
    let (record, kinds): (&SessionRecord, &Kinds) = (daemon.state().find_id(params.session)?, &daemon.config.agents);
    let chain: Vec<Ancestor> = ancestry(record, params.pid).ok_or_else(|| change::outside_error(record))?;
    let reporter = processes::reporter(&chain, kinds).ok_or_else(|| change::outside_error(record))?;
    if reporter.nested {
        return Ok(None);
    }
    // Two kinds may share a program, and then the session's own is meant.
    let own: Option<String> = agent_of(record).map(|agent| agent.kind);
    let is_seen = |kind: &String| {
        chain.iter().any(|process| kinds.get(kind).is_some_and(|kind| kind.is_program_of(&process.argv)))
    };
    let kind: Option<String> =
        params.kind.or(own.clone().filter(is_seen)).or(reporter.kind).or(own).or(params.likely_kind);
    let kind: String =
        kind.ok_or_else(|| Code::BadInput.error("cannot tell which kind of agent this is: give `--kind`"))?;
    let (conversation, cwd) = (
        Some(params.conversation).filter(|id| !id.is_empty()),
        sys::directory_of(reporter.process.pid).map(Into::into),
    );
    Ok(Some(AgentReport { kind, conversation, process: reporter.process, cwd }))
}

pub async fn report(call: &Call, mut params: api::Report) -> Result<Done, Error> {
    params.pid = hook_pid(call, params.pid);
    if !params.conversation.is_empty() {
        check_conversation(&params.conversation)?;
    }
    let found: Found = call.run(Find::new(params.session.into())).await?;
    let report: Result<Option<AgentReport>, Error> = call.with(|daemon| read_report(daemon, params)).await;
    call.run(RunCommand::new(ReportAgent { found, report }, call.key.clone())).await
}

/// All of a user's stores together may have tens of thousands of files.
const FIND_TIMEOUT: Duration = Duration::from_secs(120);

/// Adds the session that has a conversation, and the command that opens it.
fn add_command(state: &State, it: &mut Conversation) {
    let mut sessions = conversations::with_conversation(state, (it.kind.clone(), it.conversation.clone()));
    it.session = sessions.find(|record| record.closed.is_none()).map(|record| record.name.clone());
    // An id's end, since its start may be a time.
    let short: &str = &it.conversation[it.conversation.ceil_char_boundary(it.conversation.len().saturating_sub(8))..];
    let name: Option<String> = it.session.as_ref().map(ToString::to_string).filter(|name| !name.starts_with('-'));
    let name: String = name.unwrap_or_else(|| format!("{}-{short}", it.kind));
    let cwd = it.cwd.iter().filter(|cwd| cwd.starts_with('/')).flat_map(|cwd| ["--cwd", cwd]);
    let words = ["ptykeep", "open", &name, "--agent", &it.kind, "--conversation", &it.conversation];
    it.command = words.into_iter().chain(cwd).map(str::to_owned).collect();
}

pub async fn find(call: &Call, params: FindConversations) -> Result<Conversations, Error> {
    let config: Arc<Config> = call.with(|daemon| Arc::clone(&daemon.config)).await;
    let found = probe::search(probe::Lane::AllStores, FIND_TIMEOUT, move || {
        crate::agents::find::conversations(&config.agents, &params)
    })
    .await;
    let mut found: Conversations = found.ok_or_else(|| Code::Failed.error("the agents' stores do not answer"))??;
    let complete = move |daemon: &mut Daemon| {
        for it in found.conversations.iter_mut() {
            add_command(daemon.state(), it);
        }
        found
    };
    Ok(call.with(complete).await)
}
