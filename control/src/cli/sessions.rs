//! The commands that make one request about sessions.

use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use ptykeep_client::Need;
use ptykeep_client::api::{self, Code, Error, Method, Sent, Session, Which};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::limits::{INPUT_ID, SEND_PIECE};

use super::args::SendArgs;
use super::{Context, display};

/// Longer input goes as several requests.
const PIECE: u64 = SEND_PIECE.most as u64;

pub fn briefly(context: &mut Context, request: &impl Method<Reply = Session>) -> anyhow::Result<()> {
    let session = context.client.call(request)?;
    context.print(&session, display::brief)
}

pub fn silently(context: &mut Context, request: &impl Method) -> anyhow::Result<()> {
    let reply = context.client.call(request)?;
    context.print(&reply, |_| String::new())
}

pub fn show(context: &mut Context, which: Which) -> anyhow::Result<()> {
    let session = context.client.call(&api::Get { which })?;
    context.print(&session, display::session)
}

pub fn read(context: &mut Context, request: &api::Read) -> anyhow::Result<()> {
    let screen = context.client.call(request)?;
    context.print(&screen, |screen| screen.text.clone())
}

pub fn keys(context: &mut Context, which: Which, keys: Vec<String>) -> anyhow::Result<()> {
    silently(context, &api::Send { which, text: Bytes::default(), paste: false, keys, id: None })
}

pub fn send(context: &mut Context, args: SendArgs) -> anyhow::Result<()> {
    if let Some(id) = args.id.as_ref().filter(|id| id.is_empty() || id.len() > INPUT_ID.most) {
        return Err(Code::BadInput.error(format!("bad --id {id:?}: it is empty, or too long {INPUT_ID}")).into());
    }
    let mut input: Box<dyn Read> = match &args.text {
        Some(text) => Box::new(text.as_bytes()),
        None if args.enter && io::stdin().is_terminal() => Box::new(io::empty()),
        None => Box::new(io::stdin().lock()),
    };
    let (mut which, mut first, mut before): (Which, Option<Sent>, u64) = (args.which.into(), None, 0);
    let mut deadline: Option<Instant> = None;
    loop {
        let mut text: Vec<u8> = Vec::new();
        // Queued input cannot be split, so one byte more tells whether it fits.
        let most = PIECE + u64::from(args.when_idle.is_some());
        let is_last = (&mut input).take(most).read_to_end(&mut text)? < most as usize;
        deadline = deadline.or_else(|| Some(Instant::now() + args.timeout?));
        let id = args.id.as_ref().map(|id| if before == 0 { id.clone() } else { format!("{id}\0{before}") });
        let keys = if is_last && args.enter { vec!["Enter".to_owned()] } else { Vec::new() };
        let paste = args.paste && (before == 0 || !text.is_empty());
        let request = api::Send { which: which.clone(), text: Bytes(text), paste, keys, id };
        if let Some(idle) = args.when_idle {
            if !is_last {
                return Err(Code::BadInput.error(format!("that is too much to queue at once {SEND_PIECE}")).into());
            }
            let queued = context.client.call_until(
                &api::Queue { input: request, idle_ms: idle.as_millis() as u64 },
                Need::Command,
                deadline,
            )?;
            return context.print(&queued, |queued| {
                serde_json::json!({"offset": queued.sent.offset, "id": queued.id}).to_string()
            });
        }
        let sent =
            context.client.call_until(&request, Need::Command, deadline).map_err(|error| explain(error, before))?;
        // The rest goes to the same program or nowhere.
        which.incarnation = Some(sent.incarnation);
        let first = first.get_or_insert(sent);
        if is_last {
            return context.print(first, |sent| format!(r#"{{"offset": {}}}"#, sent.offset));
        }
        before += PIECE;
    }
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
