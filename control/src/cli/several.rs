//! A command on several sessions, which are named or have a label; and `kill`.

use clap::Args;
use ptykeep_api::name::Target;
use ptykeep_client::api::{Code, Error, Get, Kill, List, Session, Which};
use ptykeep_shared::ids::Incarnation;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{pair, resolved};
use super::context::{Context, warn};
use super::{fleet, sessions};
use crate::quoting::printable;

/// A kill may take seconds, so this many are under way together.
const AT_ONCE: usize = 64;

#[derive(Args)]
pub struct KillArgs {
    /// Each session's exact name, or its id
    #[arg(value_name = "NAME", required_unless_present = "label")]
    sessions: Vec<Target>,
    /// The open sessions that have all of these labels
    #[arg(long, value_name = "K=V", value_parser = pair)]
    label: Vec<(String, String)>,
    /// End with 4 if the session has moved on from this incarnation
    #[arg(long, value_name = "ID", conflicts_with = "label")]
    incarnation: Option<Incarnation>,
}

/// Finds them all, each once, before anything is done to one.
pub fn select(context: &mut Context, names: &[Target], labels: &[(String, String)]) -> Result<Vec<Session>, Error> {
    let mut found: Vec<Session> = Vec::new();
    if !labels.is_empty() {
        found = context.client.call(&List { labels: labels.iter().cloned().collect(), ..List::default() })?;
        // A key that is given twice has to have both values.
        found.retain(|session| labels.iter().all(|(key, value)| session.labels.get(key) == Some(value)));
        if found.is_empty() {
            return Err(Code::NotFound.error("no session has those labels"));
        }
    }
    for name in names {
        let session: Session = context.client.call(&Get::new(resolved(name.clone())))?;
        if found.iter().all(|other| other.id != session.id) {
            found.push(session);
        }
    }
    Ok(found)
}

/// Prints each session's result or error, and gives the exit status.
pub fn report<T: Serialize>(
    context: &Context,
    results: &[(&Session, Result<T, Error>)],
    for_people: impl Fn(&Session, &T) -> String,
) -> anyhow::Result<u8> {
    let element = |(session, result): &(&Session, Result<T, Error>)| json!({"name": session.name, "id": session.id, "result": result.as_ref().ok(), "error": result.as_ref().err()});
    if context.json {
        context.print(&results.iter().map(element).collect::<Vec<Value>>(), |_| String::new())?;
    }
    for (session, result) in results.iter().filter(|_| !context.json) {
        match result {
            Ok(result) => context.print(&(), |()| for_people(session, result))?,
            Err(error) => warn(printable(&format!("{}: {error}", session.name))),
        }
    }
    Ok(fleet::worst(&Vec::from_iter(results.iter().filter_map(|(_, it)| Some(it.as_ref().err()?.code.exit_status())))))
}

pub fn kill(context: &mut Context, args: KillArgs) -> anyhow::Result<u8> {
    if let ([session], []) = (&args.sessions[..], &args.label[..]) {
        let which: Which = Which { session: resolved(session.clone()), incarnation: args.incarnation };
        return sessions::silently(context, &Kill::new(which)).map(|()| 0);
    } else if args.incarnation.is_some() {
        return Err(Code::BadInput.error("--incarnation takes one NAME").into());
    }
    let chosen: Vec<Session> = select(context, &args.sessions, &args.label)?;
    // This process ends with the session that it runs in.
    let (own, others): (Vec<&Session>, Vec<&Session>) =
        chosen.iter().partition(|it| Some(it.id) == super::args::inside());
    let mut results: Vec<(&Session, Result<Session, Error>)> = Vec::new();
    for some in others.chunks(AT_ONCE).chain([&own[..]]) {
        std::thread::scope(|scope| {
            let start = |session: &&Session| {
                let (mut client, request) = (context.client.clone(), Kill::new(session.id));
                scope.spawn(move || client.call(&request))
            };
            let kills = some.iter().map(start).collect::<Vec<_>>().into_iter();
            results.extend(
                some.iter().copied().zip(kills.map(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))),
            );
        });
    }
    report(context, &results, |session, _| format!("{}: killed", session.name))
}
