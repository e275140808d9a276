//! The `agent` commands.

use std::io::Read;

use ptykeep_client::api::{self, Code, Conversation};
use serde_json::Value;

use super::args::inside;
use super::context::{Context, warn};
use super::policy_args::AgentCommand;
use super::{agent_setup, display};
use crate::agents::setup::Direction;
use crate::agents::{Kind, check_conversation};
use crate::caller;
use crate::quoting::{command_line, printable};

/// What the agents call a conversation's id in their hooks.
const ID_FIELDS: [&str; 4] = ["session_id", "sessionId", "conversation_id", TURN_ID_FIELD];
/// That of codex's `notify`, which runs when a turn has ended in any of its threads.
const TURN_ID_FIELD: &str = "thread-id";

pub fn run(context: &mut Context, command: AgentCommand) -> anyhow::Result<()> {
    match command {
        AgentCommand::Report { kind, payload } => report(context, kind, payload),
        AgentCommand::State { state, message } => {
            // The hook runs for agents outside ptykeep too.
            if let Some(session) = inside() {
                context.client.call(&api::ReportState { session, pid: std::process::id(), state, message })?;
            }
            context.print(&api::Done {}, |_| String::new())
        }
        AgentCommand::Setup { kind, remove, dry_run } => {
            agent_setup::run(context, kind, if remove { Direction::Remove } else { Direction::Add }, dry_run)
        }
        AgentCommand::Find { kind, cwd, text } => {
            let cwd = cwd.map(|cwd| cwd.canonicalize().or_else(|_| std::path::absolute(cwd))).transpose()?;
            let cwd = cwd.map(|cwd| cwd.to_string_lossy().into_owned());
            let request = api::FindConversations { kind, cwd, text, env: caller::process().env };
            let found = context.client.call_until(&request, ptykeep_client::Need::Command, None)?;
            for warning in found.warnings.iter() {
                warn(printable(warning));
            }
            context.print(&found.conversations, |found| conversations(found))
        }
        AgentCommand::Sync { caller, all_apps } => {
            let synced = context.client.call(&api::SyncAgents { caller: caller.into(), all_apps })?;
            context.print(&synced, |synced| display::placed(&synced.views))
        }
    }
}

/// It is empty if the agent says that it is in none.
fn conversation_in(json: &Value) -> Result<String, api::Error> {
    match ID_FIELDS.iter().find_map(|field| json[field].as_str()) {
        Some(id) => check_conversation(id).map(|()| id.to_owned()),
        None if json["no_conversation"] == true => Ok(String::new()),
        None => Err(Code::BadInput.error(format!("the hook's JSON has none of `{}`", ID_FIELDS.join("`, `")))),
    }
}

fn likely_kind(json: &Value) -> Option<String> {
    let transcript = json["transcript_path"].as_str().unwrap_or_default();
    let by_store = Kind::built_in().keys().find(|kind| transcript.contains(&format!("/.{kind}/")));
    by_store.cloned().or(json.get(TURN_ID_FIELD).map(|_| "codex".to_owned()))
}

/// Whether a hook has run for a sub-agent, or for a thread that the agent keeps to itself.
fn is_from_side_thread(json: &Value, kind: Option<&String>) -> bool {
    let store = kind.and_then(|kind| Kind::built_in().get(kind)?.store());
    match json[TURN_ID_FIELD].as_str().zip(store) {
        Some((id, store)) => store.is_side_thread(&caller::process().env, id),
        None => json["agent_id"].as_str().is_some_and(|id| !id.is_empty()),
    }
}

/// It prints nothing, as an agent may take what its hook prints for a prompt or an order.
fn report(context: &mut Context, kind: Option<String>, payload: Option<String>) -> anyhow::Result<()> {
    let mut text: Vec<u8> = payload.clone().unwrap_or_default().into_bytes();
    if payload.is_none() {
        std::io::stdin().take(api::LINE_LIMIT as u64).read_to_end(&mut text)?;
    }
    // The hook runs for agents outside ptykeep too.
    if let Some(session) = inside() {
        let json: Value = serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text))
            .map_err(|error| Code::BadInput.error(format!("the hook's input is not JSON: {error}")))?;
        let (conversation, likely_kind) = (conversation_in(&json)?, likely_kind(&json));
        if !is_from_side_thread(&json, kind.as_ref().or(likely_kind.as_ref())) {
            context.client.call(&api::Report { session, pid: std::process::id(), conversation, kind, likely_kind })?;
        }
    }
    context.print(&api::Done {}, |_| String::new())
}

fn conversations(found: &[Conversation]) -> String {
    let entry = |it: &Conversation| {
        let open = it.session.as_ref().map(|name| format!("open as {name}"));
        let facts =
            [Some(it.kind.clone()), it.time.as_deref().map(display::ago), it.cwd.clone(), it.model.clone(), open];
        let facts = facts.into_iter().flatten().collect::<Vec<String>>().join(", ");
        let lines = [it.title.clone().unwrap_or_else(|| "(no title)".to_owned()), facts, command_line(&it.command)];
        lines.map(|line| printable(&line)).join("\n  ")
    };
    if found.is_empty() {
        "No conversations.".to_owned()
    } else {
        found.iter().map(entry).collect::<Vec<String>>().join("\n\n")
    }
}
