//! `session.wait` and `session.wait_many`.

use std::time::Duration;

use ptykeep_api::limits::PATTERN;
use ptykeep_api::{ActivityState, Code, Error, Until, Wait, WaitMany, WaitTarget, Waited, WaitedMany};
use ptykeep_shared::ids::SessionId;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::text_search::Search;
use super::{Found, Key};
use crate::activity::{self, Tracker, TurnProgress};
use crate::core::Core;
use crate::daemon::waiters::Topic;
use crate::daemon::{Daemon, Handle, after};
use crate::time::Now;

/// How often a host that does not answer is asked again.
const RECHECK_MS: u64 = 100;
/// tmux tells of no exit by itself, so it is asked this often while somebody waits for one.
const TMUX_RECHECK: Duration = Duration::from_millis(500);
const ACTIVITY_RECHECK: Duration = Duration::from_millis(500);

/// Whether the turn that a message began has ended or is blocked.
fn has_turn_stopped(core: &Core, session: SessionId, id: &str, tracker: &Tracker, now: Now) -> Result<bool, Error> {
    let key = Core::key_of_id(session, id);
    if let Some(input) = core.queued_input(&key) {
        let failed = |why: String| Err(Code::Failed.error(format!("the message {id:?} was not submitted: {why}")));
        return core.held_because(input).map_or(Ok(false), failed);
    }
    let submission = core.send(&key).and_then(|send| send.submission);
    let submission =
        submission.ok_or_else(|| Code::NotFound.error(format!("there is no message {id:?}, or it was cancelled")))?;
    match activity::turn_progress(tracker, submission, now.awake) {
        TurnProgress::Running => Ok(false),
        TurnProgress::Stopped => Ok(true),
        TurnProgress::Unseen => {
            Err(Code::Unverifiable.error("the message was submitted, and the agent shows no state"))
        }
    }
}

impl Daemon {
    pub(super) fn has_ended(&self, found: Found) -> Result<bool, Error> {
        Ok(self.core.find(&found.pinned())?.run.ended.is_some())
    }
}

impl Handle {
    async fn wait_for_exit(&self, found: Found, deadline: Option<Instant>) -> Result<bool, Error> {
        let ended = |daemon: &mut Daemon| Some(daemon.has_ended(found)).filter(|ended| *ended != Ok(false));
        loop {
            self.verify_panes(&[found.id]).await;
            let is_pane = self.get().core.session(found.id).is_some_and(|record| record.run.pane().is_some());
            let next = after(TMUX_RECHECK).filter(|_| is_pane).into_iter().chain(deadline).min();
            match self.watch(Topic::Session(found.id), next, ended).await {
                None if next != deadline => {}
                ended => return ended.unwrap_or(Ok(false)),
            }
        }
    }

    /// Asks `look` at each change, and a few times a second, since an agent's failure to react is no change.
    async fn wait_for_activity(
        &self,
        found: Found,
        deadline: Option<Instant>,
        look: impl Fn(&Core, &Tracker, Option<u64>, Now) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let mut empty_since: Option<u64> = None;
        let mut has_happened = |daemon: &mut Daemon| {
            let (record, now) = (daemon.core.find(&found.pinned())?, Now::read());
            let is_silent = daemon.core.with_tracker(record, now, Tracker::state) == ActivityState::Unknown;
            let is_empty = is_silent && daemon.shows_empty_input(found.incarnation);
            empty_since = is_empty.then(|| empty_since.unwrap_or(now.awake));
            let record = daemon.core.find(&found.pinned())?;
            match daemon.core.with_tracker(record, now, |tracker| look(&daemon.core, tracker, empty_since, now))? {
                false if record.run.ended.is_some() => Err(Code::Ended.error(format!("{} has exited", record.name))),
                happened => Ok(happened),
            }
        };
        loop {
            let next = after(ACTIVITY_RECHECK).into_iter().chain(deadline).min();
            match self
                .watch(Topic::Session(found.id), next, |daemon| {
                    Some(has_happened(daemon)).filter(|result| *result != Ok(false))
                })
                .await
            {
                None if next != deadline => {}
                result => return result.unwrap_or(Ok(false)),
            }
        }
    }

    /// The quiet counts from the request at the earliest, since what was just sent may not have been answered yet.
    pub(super) async fn wait_for_quiet(
        &self,
        found: Found,
        quiet: u64,
        deadline: Option<Instant>,
    ) -> Result<bool, Error> {
        let began = Now::read().awake;
        loop {
            let last = self.get().terminal(found.incarnation).ring().and_then(|ring| ring.last_output()).unwrap_or(0);
            let left = last.max(began).saturating_add(quiet).saturating_sub(Now::read().awake);
            if self.get().has_ended(found)? {
                return Ok(true);
            }
            if left == 0 {
                // A program whose host stands still is not quiet, only unheard.
                self.verify_owner(&found.pinned()).await;
                let daemon = self.get();
                if daemon.core.check_live(daemon.core.find(&found.pinned())?).is_ok()
                    && daemon
                        .terminals
                        .get(&found.incarnation)
                        .and_then(|terminal| terminal.ring()?.last_output())
                        .unwrap_or(0)
                        == last
                {
                    return Ok(true);
                }
            }
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(false);
            }
            let next = after(Duration::from_millis(if left == 0 { RECHECK_MS } else { left }))
                .into_iter()
                .chain(deadline)
                .min();
            self.watch(Topic::Session(found.id), next, |daemon| (daemon.has_ended(found) != Ok(false)).then_some(()))
                .await;
        }
    }
}

pub async fn wait(handle: &Handle, params: Wait, _: Key<'_>) -> Result<Waited, Error> {
    if matches!(&params.until, Until::Text(pattern) | Until::Regex(pattern) if pattern.len() > PATTERN.most) {
        return Err(Code::BadInput.error(format!("what is to be waited for is too long {PATTERN}")));
    }
    let budget = handle.get().budget.clone();
    let deadline = params.timeout_ms.and_then(|timeout| after(Duration::from_millis(timeout)));
    let found = match params.until {
        Until::Exit => handle.find(&params.which).await?,
        _ => handle.find_with_history(&params.which).await?,
    };
    let since = match params.since {
        Some(since) => handle.get().check_offset(found, since)?,
        None => handle.get().head(found)?,
    };
    let from = (since, params.screen.unwrap_or(params.since.is_none()));
    let happened = match params.until {
        Until::Exit => handle.wait_for_exit(found, deadline).await?,
        Until::Text(text) => {
            handle
                .wait_for_text(found, Search::new(&regex::escape(&text.replace('\r', "")), &budget)?, from, deadline)
                .await?
        }
        Until::Regex(pattern) => handle.wait_for_text(found, Search::new(&pattern, &budget)?, from, deadline).await?,
        Until::IdleMs(quiet) => handle.wait_for_quiet(found, quiet, deadline).await?,
        Until::State(states) if states.is_empty() => return Err(Code::BadInput.error("there is no state to wait for")),
        Until::State(states) => {
            let look = |_: &Core, tracker: &Tracker, _: Option<u64>, now: Now| {
                Ok(activity::has_been_in(tracker, &states, since, now.awake))
            };
            handle.wait_for_activity(found, deadline, look).await?
        }
        Until::Turn(id) => {
            let look = |core: &Core, tracker: &Tracker, _: Option<u64>, now: Now| {
                has_turn_stopped(core, found.id, &id, tracker, now)
            };
            handle.wait_for_activity(found, deadline, look).await?
        }
        Until::Settled => {
            let look = |core: &Core, tracker: &Tracker, empty_since: Option<u64>, now: Now| {
                let has_ended = core.session(found.id).is_some_and(|record| record.run.ended.is_some());
                Ok(has_ended
                    || activity::is_settled(tracker, core.next_input(found.id).is_some(), empty_since, now.awake))
            };
            handle.wait_for_activity(found, deadline, look).await?
        }
    };
    if happened {
        handle.verify_owner(&found.pinned()).await;
    }
    let session = handle.with_directories(&[found.id], |daemon| daemon.show(found.id, happened)).await?;
    Ok(Waited { happened, since, session })
}

fn targets(core: &Core, params: &WaitMany) -> Result<Vec<WaitTarget>, Error> {
    let mut targets = params.sessions.clone();
    if let Some(parent) = &params.children_of {
        let parent = core.find(&parent.clone().into())?;
        let mut children =
            Vec::from_iter(core.sessions().filter(|it| it.parent == Some(parent.id) && it.closed.is_none()));
        if children.is_empty() {
            return Err(Code::NotFound.error(format!("{} has no children to wait for", parent.name)));
        }
        children.sort_by_key(|child| child.order);
        targets.extend(children.into_iter().map(|child| WaitTarget::new(child.id)));
    }
    if targets.is_empty() {
        return Err(Code::BadInput.error("there is no session to wait for"));
    }
    Ok(targets)
}

pub async fn wait_many(handle: &Handle, params: WaitMany, _: Key<'_>) -> Result<WaitedMany, Error> {
    let targets = targets(&handle.get().core, &params)?;
    let mut waits: JoinSet<(usize, Result<Waited, Error>)> = JoinSet::new();
    for (index, WaitTarget { which, since }) in targets.into_iter().enumerate() {
        // A wrong name fails the whole request at once, whatever becomes of the others.
        let which = handle.find(&which).await?.pinned();
        let one =
            Wait { which, until: params.until.clone(), since, screen: params.screen, timeout_ms: params.timeout_ms };
        let handle = handle.clone();
        waits.spawn_local(async move { (index, wait(&handle, one, None).await) });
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
    if let Some(error) = ended.filter(|_| results.is_empty()) {
        return Err(error);
    }
    results.sort_by_key(|(index, _)| *index);
    let sessions: Vec<Waited> = results.into_iter().map(|(_, waited)| waited).collect();
    Ok(WaitedMany { happened: sessions.iter().all(|waited| waited.happened), sessions })
}
