//! The `agent` commands.

use std::io::Read;

use ptykeep_client::api::{self, Code, Conversation};
use serde_json::Value;

use super::policy_args::{AgentCommand, inside};
use super::{Context, display, launch, policy, warn};

pub fn run(context: &mut Context, command: AgentCommand) -> anyhow::Result<()> {
    match command {
        AgentCommand::Report { kind, payload } => report(context, kind, payload),
        AgentCommand::Find { kind, cwd, text } => {
            let cwd = cwd.map(|cwd| cwd.canonicalize().or_else(|_| std::path::absolute(cwd))).transpose()?;
            let cwd = cwd.map(|cwd| cwd.to_string_lossy().into_owned());
            let request = api::FindConversations { kind, cwd, text, env: launch::process().env };
            let found = context.client.call_until(&request, ptykeep_client::Need::Command, None)?;
            found.warnings.iter().for_each(|warning| warn(display::printable(warning)));
            context.print(&found.conversations, |found| conversations(found))
        }
        AgentCommand::Sync { caller, all_apps } => {
            let synced = context.client.call(&api::SyncAgents { caller: caller.into(), all_apps })?;
            context.print(&synced, |synced| policy::placed(&synced.views))
        }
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
        let conversation = ["session_id", "thread-id"].iter().find_map(|field| json[field].as_str());
        let conversation = conversation
            .ok_or_else(|| Code::BadInput.error("the hook's JSON has neither `session_id` nor `thread-id`"))?;
        let transcript = json["transcript_path"].as_str().unwrap_or_default();
        let by_store =
            ["claude", "codex", "gemini"].into_iter().find(|kind| transcript.contains(&format!("/.{kind}/")));
        let likely_kind = by_store.or(json.get("thread-id").map(|_| "codex")).map(str::to_owned);
        let (pid, conversation) = (std::process::id(), conversation.to_owned());
        context.client.call(&api::Report { session, pid, conversation, kind, likely_kind })?;
    }
    context.print(&api::Done {}, |_| String::new())
}

fn conversations(found: &[Conversation]) -> String {
    let entry = |it: &Conversation| {
        let open = it.session.as_ref().map(|name| format!("open as {name}"));
        let facts =
            [Some(it.kind.clone()), it.time.as_deref().map(display::ago), it.cwd.clone(), it.model.clone(), open];
        let facts = facts.into_iter().flatten().collect::<Vec<String>>().join(", ");
        let lines =
            [it.title.clone().unwrap_or_else(|| "(no title)".to_owned()), facts, display::command_line(&it.command)];
        lines.map(|line| display::printable(&line)).join("\n  ")
    };
    if found.is_empty() {
        "No conversations.".to_owned()
    } else {
        found.iter().map(entry).collect::<Vec<String>>().join("\n\n")
    }
}
