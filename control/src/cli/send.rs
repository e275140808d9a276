//! `send`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use clap::Args;
use ptykeep_api::limits::{INPUT_ID, SEND_PIECE};
use ptykeep_api::name::Target;
use ptykeep_client::Need;
use ptykeep_client::api::{self, ActivityState, Code, Error, Sent, Session, Until, Which};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use serde_json::{Value, json};

use super::args::{pair, resolved};
use super::context::Context;
use super::{display, several, wait};
use crate::time::parse_duration;

/// Longer input goes as several requests.
const PIECE: u64 = SEND_PIECE.most as u64;

#[derive(Args)]
pub struct SendArgs {
    /// The session's exact name, or its id. With --to or --label there is none
    #[arg(value_name = "NAME", required_unless_present_any = ["to", "label"])]
    session: Option<OsString>,
    /// Written as it is; by default standard input
    #[arg(conflicts_with_all = ["to", "label"])]
    text: Option<OsString>,
    /// Send it to this session; may be repeated
    #[arg(long, value_name = "NAME")]
    to: Vec<Target>,
    /// Send it to the open sessions that have all of these labels
    #[arg(long, value_name = "K=V", value_parser = pair)]
    label: Vec<(String, String)>,
    /// End with 4 if the session has moved on from this incarnation
    #[arg(long, value_name = "ID", conflicts_with_all = ["to", "label"])]
    incarnation: Option<Incarnation>,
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

impl SendArgs {
    fn is_for_several(&self) -> bool {
        !self.to.is_empty() || !self.label.is_empty()
    }

    pub fn text(&self) -> Option<&OsString> {
        if self.is_for_several() { self.session.as_ref() } else { self.text.as_ref() }
    }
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

pub fn send(context: &mut Context, args: SendArgs) -> anyhow::Result<u8> {
    if let Some(id) = args.id.as_ref().filter(|id| id.is_empty() || id.len() > INPUT_ID.most) {
        return Err(Code::BadInput.error(format!("bad --id {id:?}: it is empty, or too long {INPUT_ID}")).into());
    }
    let mut input: Box<dyn io::BufRead> = match args.text() {
        Some(text) => Box::new(text.as_bytes()),
        None if args.enter && io::stdin().is_terminal() => Box::new(io::empty()),
        None => Box::new(io::stdin().lock()),
    };
    let mut deadline: Option<Instant> = None;
    if !args.is_for_several() {
        let name: Option<&str> = args.session.as_ref().and_then(|name| name.to_str());
        let name: Target = name
            .ok_or_else(|| Code::BadInput.error("bad name: it is not UTF-8"))?
            .parse()
            .map_err(|error| Code::BadInput.error(error))?;
        let which: Which = Which { session: resolved(name), incarnation: args.incarnation };
        let sent: Sent = send_to(context, &args, which.clone(), &mut input, &mut deadline)?;
        let (result, words) = finish(context, &args, which.session, sent, deadline)?;
        return context.print(&result, |_| words).map(|()| 0);
    }
    let (chosen, mut text): (Vec<Session>, Vec<u8>) = (several::select(context, &args.to, &args.label)?, Vec::new());
    if input.take(PIECE + 1).read_to_end(&mut text)? > PIECE as usize {
        return Err(Code::BadInput.error(format!("that is too much for several sessions {SEND_PIECE}")).into());
    }
    // All have it before the first is waited for.
    let sent: Vec<Result<Sent, Error>> =
        chosen.iter().map(|it| send_to(context, &args, it.id.into(), &mut &text[..], &mut deadline)).collect();
    let mut results: Vec<(&Session, Result<Value, Error>)> = Vec::new();
    let mut words: HashMap<SessionId, String> = HashMap::new();
    for (session, sent) in chosen.iter().zip(sent) {
        let result = sent.and_then(|sent| finish(context, &args, session.id.into(), sent, deadline));
        words.extend(
            result.iter().map(|(_, said)| {
                (session.id, if args.wait { said.clone() } else { format!("{}: {said}", session.name) })
            }),
        );
        results.push((session, result.map(|(result, _)| result)));
    }
    several::report(context, &results, |session, _| words[&session.id].clone())
}

/// The deadline is set once the first piece has been read.
fn send_to(
    context: &mut Context,
    args: &SendArgs,
    mut which: Which,
    input: &mut dyn io::BufRead,
    deadline: &mut Option<Instant>,
) -> Result<Sent, Error> {
    let (mut first, mut before): (Option<Sent>, u64) = (None, 0);
    let unreadable = |error: io::Error| Code::Failed.error(format!("cannot read the input: {error}"));
    loop {
        let mut text: Vec<u8> = Vec::new();
        let is_last = input.take(PIECE).read_to_end(&mut text).map_err(unreadable)? < PIECE as usize
            || input.fill_buf().map_err(unreadable)?.is_empty();
        *deadline = deadline.or_else(|| Some(Instant::now() + args.timeout?));
        let id = args.id.as_ref().map(|id| if before == 0 { id.clone() } else { format!("{id}\0{before}") });
        let keys = if is_last && args.enter { vec!["Enter".to_owned()] } else { Vec::new() };
        let (now, command) = (args.now || before > 0, args.command);
        let request = api::Send { which: which.clone(), text: Bytes(text), paste: args.paste, keys, id, now, command };
        if args.when_idle.is_some() && !is_last {
            return Err(Code::BadInput.error(format!("that is too much to queue at once {SEND_PIECE}")));
        }
        if before == 0 {
            check(context, args, &request, is_last)?;
        }
        if let Some(idle) = args.when_idle {
            let request = api::Queue { input: request, idle_ms: idle.as_millis() as u64 };
            let queued = context.client.call_until(&request, Need::Command, *deadline)?;
            return Ok(Sent { message_id: Some(queued.id), ..queued.sent });
        }
        let sent =
            context.client.call_until(&request, Need::Command, *deadline).map_err(|error| explain(error, before))?;
        // The rest goes to the same program or nowhere.
        which.incarnation = Some(sent.incarnation);
        let first = first.get_or_insert(sent);
        if is_last {
            return Ok(first.clone());
        }
        before += PIECE;
    }
}

/// Waits for the message's turn if that is asked for. Gives the result, as JSON and for people.
fn finish(
    context: &mut Context,
    args: &SendArgs,
    session: Target,
    sent: Sent,
    deadline: Option<Instant>,
) -> Result<(Value, String), Error> {
    let Sent { offset, incarnation, queued, message_id } = sent;
    let Some(id) = message_id else {
        if args.wait {
            return Err(Code::Conflict.error("the input was not a message, so there is no turn to wait for"));
        }
        let result = json!({"offset": offset, "incarnation": incarnation, "queued": queued});
        return Ok((result, format!(r#"{{"offset": {offset}}}"#)));
    };
    if !args.wait {
        let result = json!({"offset": offset, "incarnation": incarnation, "queued": queued, "id": id});
        return Ok((result, json!({"offset": offset, "queued": queued, "id": id}).to_string()));
    }
    let which = Which { session, incarnation: Some(incarnation) };
    let waited =
        wait::for_one(context, api::Wait::new(which.clone(), Until::Turn(id.clone())), deadline).map_err(|error| {
            let is_asleep = |it: &Session| it.asleep && it.queued > 0;
            match (error.code != Code::Timeout)
                .then(|| context.client.call(&api::Get::new(which)).ok())
                .flatten()
                .filter(is_asleep)
            {
                Some(Session { name, .. }) => error
                    .code
                    .error(format!("{name} is asleep again, and keeps its queue: `ptykeep read` shows what it said")),
                None => error,
            }
        })?;
    if !waited.happened {
        let state = waited.session.held.as_deref().unwrap_or(waited.session.activity.state.as_str());
        let message =
            format!("timed out ({state}). The message stays; `wait {} --turn {id}` goes on", waited.session.name);
        return Err(Code::Timeout.error(message));
    }
    Ok((json!(waited.session), display::brief(&waited.session)))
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
