//! `session.wait` and `session.wait_many`.

use std::time::Duration;

use ptykeep_api::limits::PATTERN;
use ptykeep_api::name::Target;
use ptykeep_api::{Code, Error, Match, Session, Until, Wait, WaitMany, WaitTarget, Waited, WaitedMany};
use ptykeep_engine::hosts::find::{Find, FindHistory};
use ptykeep_engine::hosts::verify::{Scope, Verify};
use ptykeep_engine::input::quiet::Quiet;
use ptykeep_engine::record::Found;
use ptykeep_engine::requests::waiting::{AwaitCondition, Condition};
use ptykeep_engine::state::State;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::Offset;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::daemon::reads::text_search::Search;
use crate::daemon::reads::{output, text_search};
use crate::daemon::rings::cwd;
use crate::daemon::{call, show};

pub async fn wait(call: &Call, params: Wait) -> Result<Waited, Error> {
    if matches!(&params.until, Until::Text(pattern) | Until::Regex(pattern) if pattern.len() > PATTERN.most) {
        return Err(Code::BadInput.error(format!("what is to be waited for is too long {PATTERN}")));
    }
    let deadline: Option<Instant> = params.timeout_ms.and_then(|timeout| call::after(Duration::from_millis(timeout)));
    let found: Found = match params.until {
        Until::Exit => call.run(Find::new(params.which)).await?,
        _ => call.run(FindHistory::new(params.which)).await?,
    };
    let begin = move |daemon: &mut Daemon| match params.since {
        Some(since) => output::check_offset(daemon, found, since),
        None => output::head(daemon, found),
    };
    let since: Offset = call.with(begin).await?;
    let left_ms: Option<u64> =
        deadline.map(|deadline| deadline.duration_since(Instant::now()).as_micros().div_ceil(1000) as u64);
    let await_state = async |condition: Condition| call.run(AwaitCondition::new(found, condition, left_ms)).await;
    let mut matched: Option<Match> = None;
    let mut await_text = async |pattern: &str| {
        let search: Search = Search::new(pattern, &call.budget)?;
        let screen: bool = params.screen.unwrap_or(params.since.is_none());
        matched = text_search::wait_for_text(call, found, search, since, screen, deadline).await?;
        Ok::<bool, Error>(matched.is_some())
    };
    let happened: bool = match params.until {
        Until::Text(text) => await_text(&regex::escape(&text.replace('\r', ""))).await?,
        Until::Regex(pattern) => await_text(&pattern).await?,
        Until::IdleMs(quiet) => call.run(Quiet::new(found, quiet, left_ms)).await?,
        Until::Exit => await_state(Condition::Exit).await?,
        Until::State(states) if states.is_empty() => return Err(Code::BadInput.error("there is no state to wait for")),
        Until::State(states) => await_state(Condition::State(states, since)).await?,
        Until::Turn(id) => await_state(Condition::Turn(id)).await?,
        Until::Settled => await_state(Condition::Settled).await?,
    };
    if happened {
        call.run(Verify::new(Scope::Owners(vec![found.id]))).await;
    }
    let session: Session =
        cwd::with_directories(call, move |daemon| (show::show(daemon, found.id, happened), vec![found.id])).await?;
    Ok(Waited { happened, since, session, found: matched })
}

fn children_of(state: &State, parent: Target) -> Result<Vec<WaitTarget>, Error> {
    let parent: &SessionRecord = state.find(&parent.into())?;
    let mut children =
        Vec::from_iter(state.sessions.all().filter(|it| it.parent == Some(parent.id) && it.closed.is_none()));
    if children.is_empty() {
        return Err(Code::NotFound.error(format!("{} has no children to wait for", parent.name)));
    }
    children.sort_by_key(|child| child.order);
    Ok(children.into_iter().map(|child| WaitTarget::new(child.id)).collect())
}

pub async fn wait_many(call: &Call, params: WaitMany) -> Result<WaitedMany, Error> {
    let mut targets: Vec<WaitTarget> = params.sessions;
    if let Some(parent) = params.children_of {
        targets.extend(call.with(|daemon| children_of(daemon.state(), parent)).await?);
    }
    if targets.is_empty() {
        return Err(Code::BadInput.error("there is no session to wait for"));
    }
    // A wrong name fails the whole request at once, whatever becomes of the others.
    for target in &mut targets {
        target.which = call.run(Find::new(target.which.clone())).await?.pinned();
    }
    let mut waits: JoinSet<(usize, Result<Waited, Error>)> = JoinSet::new();
    for (index, WaitTarget { which, since }) in targets.into_iter().enumerate() {
        let (call, one) = (
            call.clone(),
            Wait { which, until: params.until.clone(), since, screen: params.screen, timeout_ms: params.timeout_ms },
        );
        waits.spawn_local(async move { (index, wait(&call, one).await) });
    }
    let (mut results, mut ended): (Vec<(usize, Waited)>, Option<Error>) = Default::default();
    while let Some(joined) = waits.join_next().await {
        match joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) {
            (_, Ok(waited)) if params.any && waited.happened => {
                return Ok(WaitedMany { happened: true, sessions: vec![waited] });
            }
            (index, Ok(waited)) => results.push((index, waited)),
            // It may still happen to another.
            (_, Err(error)) if params.any && error.code == Code::Ended => ended = Some(error),
            (_, Err(error)) => return Err(error),
        }
    }
    if results.is_empty()
        && let Some(error) = ended
    {
        return Err(error);
    }
    results.sort_by_key(|(index, _)| *index);
    let sessions: Vec<Waited> = results.into_iter().map(|(_, waited)| waited).collect();
    Ok(WaitedMany { happened: sessions.iter().all(|waited| waited.happened), sessions })
}
