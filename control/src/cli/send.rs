//! `send`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use clap::Args;
use ptykeep_api::limits::{INPUT_ID, SEND_PIECE};
use ptykeep_client::Need;
use ptykeep_client::api::{self, ActivityState, Code, Error, Sent, Until, Which};
use ptykeep_shared::bytes::Bytes;
use serde_json::json;

use super::args::WhichArgs;
use super::context::Context;
use super::{display, wait};
use crate::time::parse_duration;

/// Longer input goes as several requests.
const PIECE: u64 = SEND_PIECE.most as u64;

#[derive(Args)]
pub struct SendArgs {
    #[command(flatten)]
    which: WhichArgs,
    /// Written as it is; by default standard input
    pub text: Option<OsString>,
    /// Press Enter after it. An agent gets it as one message when it is ready; 4 if it is blocked
    #[arg(long)]
    pub enter: bool,
    /// Write at once, in any state, and not as a message; this answers a dialog
    #[arg(long, conflicts_with_all = ["when_idle", "wait", "command"])]
    now: bool,
    /// Let the agent take a message that begins with / or ! for one of its own commands
    #[arg(long, requires = "enter")]
    command: bool,
    /// Wait until the message's turn has ended or is blocked, and print the session
    #[arg(long, requires = "enter")]
    wait: bool,
    /// Mark it as a paste, if the program has asked for that
    #[arg(long)]
    paste: bool,
    /// Send nothing if input with this key has been sent to the session before
    #[arg(long, value_name = "KEY")]
    id: Option<String>,
    /// Queue it, durably, until the output has been quiet for so long and an agent is ready
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    when_idle: Option<Duration>,
    /// End with 124 after so long; the input may still arrive, so repeat it with its --id
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

/// Refuses what a single request could not: input that is too long or too short to be a message, and a wait for a turn
/// that nothing will show.
fn check(context: &mut Context, args: &SendArgs, request: &api::Send, is_whole: bool) -> Result<(), Error> {
    let is_odd = args.enter && !args.now && (request.text.0.is_empty() || !is_whole);
    if !is_odd && !args.wait {
        return Ok(());
    }
    let session = context.client.call(&api::Get::new(request.which.clone()))?;
    let name = &session.name;
    match session.takes_messages {
        false if args.wait && session.liveness == api::Liveness::Live => Err(Code::Conflict.error(format!(
            "{name} runs no program that shows its activity, so there is no turn to wait for. Nothing was sent"
        ))),
        true if is_odd && session.activity.state == ActivityState::Blocked => Err(Code::Conflict
            .error(format!("{name} is blocked, so nothing was sent. Answer it with `keys` or `send --now`"))),
        true if is_odd && is_whole => {
            Err(Code::BadInput.error("the message is empty. To press Enter, use `keys` or `send --now`"))
        }
        true if is_odd => Err(Code::BadInput.error(format!("that is too much for one message {SEND_PIECE}"))),
        _ => Ok(()),
    }
}

pub fn send(context: &mut Context, args: SendArgs) -> anyhow::Result<()> {
    if let Some(id) = args.id.as_ref().filter(|id| id.is_empty() || id.len() > INPUT_ID.most) {
        return Err(Code::BadInput.error(format!("bad --id {id:?}: it is empty, or too long {INPUT_ID}")).into());
    }
    let mut input: Box<dyn io::BufRead> = match &args.text {
        Some(text) => Box::new(text.as_bytes()),
        None if args.enter && io::stdin().is_terminal() => Box::new(io::empty()),
        None => Box::new(io::stdin().lock()),
    };
    let named = Which { session: args.which.session.clone(), incarnation: args.which.incarnation };
    let (mut which, mut first, mut before): (Which, Option<Sent>, u64) = (named, None, 0);
    let mut deadline: Option<Instant> = None;
    loop {
        let mut text: Vec<u8> = Vec::new();
        let is_last = (&mut input).take(PIECE).read_to_end(&mut text)? < PIECE as usize || input.fill_buf()?.is_empty();
        deadline = deadline.or_else(|| Some(Instant::now() + args.timeout?));
        let id = args.id.as_ref().map(|id| if before == 0 { id.clone() } else { format!("{id}\0{before}") });
        let keys = if is_last && args.enter { vec!["Enter".to_owned()] } else { Vec::new() };
        let (now, command) = (args.now || before > 0, args.command);
        let request = api::Send { which: which.clone(), text: Bytes(text), paste: args.paste, keys, id, now, command };
        if args.when_idle.is_some() && !is_last {
            return Err(Code::BadInput.error(format!("that is too much to queue at once {SEND_PIECE}")).into());
        }
        if before == 0 {
            check(context, &args, &request, is_last)?;
        }
        if let Some(idle) = args.when_idle {
            let request = api::Queue { input: request, idle_ms: idle.as_millis() as u64 };
            let queued = context.client.call_until(&request, Need::Command, deadline)?;
            return finish(context, &args, Sent { message_id: Some(queued.id), ..queued.sent }, deadline);
        }
        let sent =
            context.client.call_until(&request, Need::Command, deadline).map_err(|error| explain(error, before))?;
        // The rest goes to the same program or nowhere.
        which.incarnation = Some(sent.incarnation);
        let first = first.get_or_insert(sent);
        if is_last {
            return finish(context, &args, first.clone(), deadline);
        }
        before += PIECE;
    }
}

/// Prints the result, or waits for the message's turn.
fn finish(context: &mut Context, args: &SendArgs, sent: Sent, deadline: Option<Instant>) -> anyhow::Result<()> {
    let Sent { offset, incarnation, queued, message_id } = sent;
    let Some(id) = message_id else {
        if args.wait {
            return Err(Code::Conflict.error("the input was not a message, so there is no turn to wait for").into());
        }
        let result = json!({"offset": offset, "incarnation": incarnation, "queued": queued});
        return context.print(&result, |_| format!(r#"{{"offset": {offset}}}"#));
    };
    if !args.wait {
        let result = json!({"offset": offset, "incarnation": incarnation, "queued": queued, "id": id});
        return context.print(&result, |_| json!({"offset": offset, "queued": queued, "id": id}).to_string());
    }
    let which = Which { session: args.which.session.clone(), incarnation: Some(incarnation) };
    let waited = wait::for_one(context, api::Wait::new(which, Until::Turn(id.clone())), deadline)?;
    if !waited.happened {
        let state = waited.session.held.as_deref().unwrap_or(waited.session.activity.state.as_str());
        let message =
            format!("timed out ({state}). The message stays; `wait {} --turn {id}` goes on", waited.session.name);
        return Err(Code::Timeout.error(message).into());
    }
    context.print(&waited.session, display::brief)
}

/// Words a failure for the whole input, of which `before` bytes had been taken.
fn explain(error: Error, before: u64) -> Error {
    match (error.code, error.count.map(|count| count + before)) {
        (Code::Timeout, _) => {
            Code::Timeout.error("timed out: the input may still arrive. A repeat with the same --id is safe")
        }
        (Code::Ended, Some(count)) => {
            Error { count: Some(count), ..Code::Ended.error(format!("the session ended after taking {count} bytes")) }
        }
        _ if before > 0 => {
            Error { message: format!("after {before} bytes had been taken: {error}"), count: Some(before), ..error }
        }
        _ => error,
    }
}
