//! `wait`. It goes on through control's restarts, and never starts one that was stopped.

use std::time::{Duration, Instant};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use ptykeep_api::name::Target;
use ptykeep_client::Need;
use ptykeep_client::api::{
    ActivityState, Code, Error, Match, Method, Session, Until, Wait, WaitMany, WaitTarget, Waited, Which,
};
use ptykeep_engine::activity::REDRAW_MS;
use ptykeep_shared::ids::{Incarnation, Offset};

use super::args::{pair, resolved};
use super::context::Context;
use super::{display, several};
use crate::quoting::printable;
use crate::time::parse_duration;

/// For control to say itself that the time is up.
const GRACE: Duration = Duration::from_millis(250);
/// However short the timeout, what has happened already is found.
const FIRST_LOOK: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(group(ArgGroup::new("until")))]
pub struct WaitArgs {
    /// Each session's exact name, or its id. With no condition: until it is blocked, at rest or has ended
    #[arg(value_name = "NAME", required_unless_present = "label")]
    sessions: Vec<Target>,
    /// The open sessions that have all of these labels
    #[arg(long, value_name = "K=V", value_parser = pair, conflicts_with_all = ["children", "since", "incarnation"])]
    label: Vec<(String, String)>,
    /// Wait for the children of NAME, and not for NAME
    #[arg(long)]
    children: bool,
    /// Wait for the first of several sessions, and print that one
    #[arg(long)]
    any: bool,
    /// End with 4 if the session has moved on from this incarnation
    #[arg(long, value_name = "ID", conflicts_with = "children")]
    incarnation: Option<Incarnation>,
    /// Until the program has ended
    #[arg(long, group = "until")]
    exit: bool,
    /// End with the program's own status; of several, with the first that is not 0
    #[arg(long, requires = "exit")]
    check: bool,
    /// Until the state is one of these
    #[arg(long, group = "until", value_name = "S[,S]", value_delimiter = ',', value_parser = states())]
    state: Vec<ActivityState>,
    /// Until the turn of the message with this id has ended or is blocked
    #[arg(long, group = "until", value_name = "KEY")]
    turn: Option<String>,
    /// Until this text is on the screen or in new output
    #[arg(long, group = "until", value_name = "S", allow_hyphen_values = true)]
    text: Option<String>,
    /// Until this regular expression matches there
    #[arg(long, group = "until", value_name = "R", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Until there has been no output for so long
    #[arg(long, group = "until", value_name = "D", value_parser = parse_duration)]
    idle: Option<Duration>,
    /// Look only at what came from this offset on
    #[arg(long, value_name = "OFFSET", conflicts_with = "children")]
    since: Option<u64>,
    /// End with 124 after so long
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub fn states() -> impl TypedValueParser<Value = ActivityState> {
    PossibleValuesParser::new(["unknown", "idle", "working", "blocked", "done", "error"])
        .try_map(|name| serde_json::from_value::<ActivityState>(name.into()))
}

impl WaitArgs {
    fn until(&self) -> Until {
        let conditions = [
            self.exit.then_some(Until::Exit),
            (!self.state.is_empty()).then(|| Until::State(self.state.clone())),
            self.turn.clone().map(Until::Turn),
            self.text.clone().map(Until::Text),
            self.regex.clone().map(Until::Regex),
            self.idle.map(|idle| Until::IdleMs(idle.as_millis() as u64)),
        ];
        conditions.into_iter().flatten().next().unwrap_or(Until::Settled)
    }
}

/// A first look fixes the sessions and their offsets, so that a repeat after a restart misses nothing.
fn first_look<M: Method>(context: &mut Context, request: &M, deadline: Option<Instant>) -> Result<M::Reply, Error> {
    let deadline = deadline.map(|deadline| (deadline + GRACE).max(Instant::now() + FIRST_LOOK));
    context.client.call_until(request, Need::Command, deadline)
}

fn time_left_ms(deadline: Option<Instant>) -> Option<u64> {
    deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).as_millis() as u64 + 1)
}

/// Gives `None` if control was away when the time ran out.
fn long_look<M: Method>(
    context: &mut Context,
    request: &M,
    deadline: Option<Instant>,
) -> Result<Option<M::Reply>, Error> {
    let deadline = deadline.map(|deadline| deadline.max(Instant::now()) + GRACE);
    match context.client.call_until(request, Need::Reconnect, deadline) {
        Err(error) if error.code == Code::Timeout => Ok(None),
        reply => reply.map(Some),
    }
}

/// A first look leaves an agent no time to draw the end of its turn. Gives the deadline of a second one, if that may be needed.
fn redraw_deadline(until: &Until, found: &[Waited], deadline: Option<Instant>) -> Option<Instant> {
    let is_done = |waited: &Waited| waited.happened && waited.session.activity.state == ActivityState::Done;
    let latest: Instant = Instant::now() + Duration::from_millis(REDRAW_MS);
    (matches!(until, Until::Turn(_) | Until::Settled) && found.iter().any(is_done))
        .then(|| deadline.map_or(latest, |deadline| deadline.min(latest)))
}

pub fn for_one(context: &mut Context, mut request: Wait, deadline: Option<Instant>) -> Result<Waited, Error> {
    (request.screen, request.timeout_ms) = (Some(request.since.is_none()), Some(0));
    let first = first_look(context, &request, deadline)?;
    (request.which, request.since) = (Which::from(&first.session), Some(first.since));
    if first.happened {
        let Some(deadline) = redraw_deadline(&request.until, std::slice::from_ref(&first), deadline) else {
            return Ok(first);
        };
        request.timeout_ms = time_left_ms(Some(deadline));
        return Ok(long_look(context, &request, Some(deadline))
            .ok()
            .flatten()
            .filter(|second| second.happened)
            .unwrap_or(first));
    }
    request.timeout_ms = time_left_ms(deadline);
    Ok(long_look(context, &request, deadline)?.unwrap_or(first))
}

fn for_many(context: &mut Context, mut request: WaitMany, deadline: Option<Instant>) -> Result<Vec<Waited>, Error> {
    request.timeout_ms = Some(0);
    let first = first_look(context, &request, deadline)?;
    if first.happened {
        let Some(deadline) = redraw_deadline(&request.until, &first.sessions, deadline) else {
            return Ok(first.sessions);
        };
        request.timeout_ms = time_left_ms(Some(deadline));
        let second = long_look(context, &request, Some(deadline)).ok().flatten().filter(|second| second.happened);
        return Ok(second.unwrap_or(first).sessions);
    }
    let joined = match long_look(context, &request.rest(&first, time_left_ms(deadline)), deadline)? {
        Some(rest) => request.join(first, rest),
        None => first,
    };
    Ok(joined.sessions)
}

/// The first status that is not 0.
fn status_of(sessions: &[Outcome]) -> Result<u8, Error> {
    for Outcome { session, .. } in sessions {
        let unknown = || Code::Unverifiable.error(format!("the exit status of {} is not known", session.name));
        match session.exit.as_ref().and_then(|exit| exit.shell_status()).ok_or_else(unknown)? {
            0 => {}
            status => return Ok(status),
        }
    }
    Ok(0)
}

/// A session, with what has matched in it.
#[derive(serde::Serialize)]
struct Outcome {
    #[serde(flatten)]
    session: Session,
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    found: Option<Match>,
}

impl Outcome {
    fn words(&self) -> String {
        let found = |it: &Match| format!("\nfound before offset {}: {}", it.offset, printable(it.line.trim_end()));
        display::brief(&self.session) + &self.found.as_ref().map(found).unwrap_or_default()
    }
}

pub fn wait(context: &mut Context, mut args: WaitArgs) -> anyhow::Result<u8> {
    let deadline = args.timeout.map(|timeout| Instant::now() + timeout);
    let is_one = args.sessions.len() == 1 && !args.children && args.label.is_empty();
    args.sessions = match args.label.is_empty() {
        true => args.sessions.into_iter().map(resolved).collect(),
        false => several::select(context, &args.sessions, &args.label)?.iter().map(|it| it.id.into()).collect(),
    };
    let waited = match &args.sessions[..] {
        [session] if is_one => {
            let which = Which { session: session.clone(), incarnation: args.incarnation };
            vec![for_one(context, Wait { since: args.since.map(Offset), ..Wait::new(which, args.until()) }, deadline)?]
        }
        [_, _, ..] if args.children || args.since.is_some() || args.incarnation.is_some() => {
            return Err(Code::BadInput.error("--children, --since and --incarnation take one NAME").into());
        }
        sessions => {
            let mut request = WaitMany::new(args.until()).any(args.any).screen(true);
            match sessions {
                [parent] if args.children => request.children_of = Some(parent.clone()),
                _ => request.sessions = sessions.iter().cloned().map(WaitTarget::new).collect(),
            }
            for_many(context, request, deadline)?
        }
    };
    let late: Vec<&str> = waited.iter().filter(|it| !it.happened).map(|it| it.session.name.as_str()).collect();
    if !late.is_empty() {
        let timeout = humantime::format_duration(args.timeout.unwrap_or_default());
        return Err(Code::Timeout
            .error(format!("timed out after {timeout} of waiting for {}", late.join(", ")))
            .into());
    }
    let sessions: Vec<Outcome> =
        waited.into_iter().map(|Waited { session, found, .. }| Outcome { session, found }).collect();
    let status = if args.check { status_of(&sessions)? } else { 0 };
    match &sessions[..] {
        [session] if is_one || args.any => context.print(session, Outcome::words)?,
        _ => context.print(&sessions, |all| all.iter().map(Outcome::words).collect::<Vec<String>>().join("\n"))?,
    }
    Ok(status)
}
