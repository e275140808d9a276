//! `events`: the log, and each event in words.

use clap::Args;
use ptykeep_api::name::Target;
use ptykeep_client::Need;
use ptykeep_client::api::{Cause, Code, Error, Event, Exit, Get, ListEvents};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::context::{Context, warn};
use super::display;
use crate::quoting::printable;

#[derive(Args)]
pub struct EventsArgs {
    /// Only the events of each session that has had this name or id, and of the daemons while it ran
    #[arg(long, value_name = "NAME")]
    session: Option<Target>,
    /// Only those of this type, such as exited or killed; may be repeated
    #[arg(long = "type", value_name = "T")]
    types: Vec<String>,
    /// Only the events after this one
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
    /// Only those that concern this app
    #[arg(long)]
    app: Option<String>,
    /// Go on with new events
    #[arg(long, short)]
    follow: bool,
}

/// Whether a record or the log knows a session, so that a mistyped name does not pass for one to which nothing happened.
fn is_known(context: &mut Context, target: &Target) -> Result<bool, Error> {
    let mut request = ListEvents::default().session(target.clone());
    loop {
        let piece = context.client.call(&request)?;
        if !piece.events.is_empty() {
            return Ok(true);
        }
        if !piece.more {
            break;
        }
        request.since = piece.next;
    }
    match context.client.call(&Get::new(target.clone())) {
        Err(error) if error.code == Code::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

pub fn events(context: &mut Context, args: EventsArgs) -> anyhow::Result<()> {
    let EventsArgs { session, types, since, app, follow } = args;
    let mut request = ListEvents { since: since.unwrap_or(0), app, session: session.clone(), types, wait: false };
    let mut piece = context.client.call(&request)?;
    if let Some(target) = session.as_ref()
        && piece.events.is_empty()
        && !is_known(context, target)?
    {
        let unknown = format!("no session is {:?}, and none was as far as the event log goes back", target.to_string());
        if !follow {
            return Err(Code::NotFound.error(unknown).into());
        }
        warn(format!("{unknown}; waiting for one"));
    }
    let is_whole = piece.events.iter().find(|it| it.session.is_some()).is_some_and(|first| first.kind == "started");
    if piece.gap && since.is_none() && session.is_some() && !is_whole {
        warn("the oldest events are no longer kept, so some of this session's may be missing");
    }
    if let Some(since) = since.filter(|&since| since > piece.next) {
        warn(format!("gap: this log ends at {}, before {since}", piece.next));
    }
    piece.gap &= since.is_some_and(|since| since < piece.next);
    loop {
        if piece.gap {
            warn(format!("gap: some events after {} are no longer kept", request.since));
        }
        piece.events.iter().try_for_each(|event| context.print(event, |event| line(event, session.is_some())))?;
        (request.since, request.wait) = (piece.next, follow);
        piece = match (follow, piece.more) {
            (true, _) => context.client.call_until(&request, Need::Reconnect, None)?,
            (false, true) => context.client.call(&request)?,
            (false, false) => return Ok(()),
        };
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn ending(exit: &Exit) -> String {
    match (exit.cause, exit.code, &exit.signal) {
        (Cause::HostLost, ..) => "its host died, and control did not hold its terminal".to_owned(),
        (Cause::Rebooted, ..) => "the machine was started again".to_owned(),
        (_, Some(code), _) => format!("with status {code}"),
        (_, _, Some(signal)) => format!("on {signal}"),
        _ => "with a status that is not known".to_owned(),
    }
}

/// One of an event's details in words, if it has any.
fn phrase(kind: &str, key: &str, value: &Value) -> Option<String> {
    Some(match (kind, key, value) {
        (_, _, Value::Null) | (_, "lost", Value::Bool(false)) => return None,
        (_, "lost", _) => "`restore` brings it back".to_owned(),
        (_, "title" | "body", _) if value == "" => return None,
        ("activity", "activity", _) => plain(value.get("message").filter(|message| !message.is_null())?),
        ("activity", "state", _) | (_, "reason" | "host" | "signal", _) => plain(value),
        (_, "exit", _) => Exit::deserialize(value).map_or_else(|_| plain(value), |exit| ending(&exit)),
        (_, "by", _) => {
            let inside = value.get("name").map(|name| format!(" in the session {}", plain(name)));
            format!("by {} (pid {}){}", plain(&value["program"]), value["pid"], inside.unwrap_or_default())
        }
        (_, "agent", _) => Deserialize::deserialize(value).map_or_else(|_| plain(value), |it| display::agent(&it)),
        (_, "reap_in_ms", _) => format!("reaped in {} unless undone", display::span(value.as_u64()?.div_ceil(1000))),
        ("renamed", "from", _) => format!("it was {}", plain(value)),
        ("host-died", "sessions", _) => format!("it held {value} session{}", if *value == 1 { "" } else { "s" }),
        _ => format!("{} {}", key.replace('_', " "), plain(value)),
    })
}

fn details(event: &Event) -> String {
    let mut details: Map<String, Value> = event.details.clone();
    if event.kind.starts_with("view-") {
        details.extend(event.app.clone().map(|app| ("app".to_owned(), app.into())));
    }
    // A session that is being killed cannot be undone.
    details.retain(|key, _| {
        key != "reap_in_ms" || event.details.get("reason").is_none_or(|it| it != "requested" && it != "shutdown")
    });
    let mut details: Vec<(&String, &Value)> = details.iter().collect();
    details.sort_by_key(|(key, _)| {
        ["state", "reason", "host", "exit", "signal", "by"].iter().position(|first| first == key).unwrap_or(usize::MAX)
    });
    details.into_iter().filter_map(|(key, value)| phrase(&event.kind, key, value)).collect::<Vec<String>>().join(", ")
}

/// `with_id` tells apart the sessions that have had one name.
fn line(event: &Event, with_id: bool) -> String {
    let id = match event.session {
        Some(id) if with_id => format!(" ({id})"),
        _ => String::new(),
    };
    let subject = event.name.as_ref().map(|name| format!("{name}{id}"));
    let subject = subject.or_else(|| event.app.as_ref().map(|app| format!("the app {app}")));
    let about =
        subject.into_iter().chain(Some(details(event)).filter(|text| !text.is_empty())).collect::<Vec<String>>();
    printable(format!("{:>5}  {}  {:<16} {}", event.seq, event.time, event.kind, about.join(": ")).trim_end())
}
