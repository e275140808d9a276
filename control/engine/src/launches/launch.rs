//! The one way in which any session is started or opened.

use std::rc::Rc;
use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Launch};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, Incarnation, SessionId};
use ptykeep_shared::wire::handshake::CAN_SET_ERASE;

use crate::effect::{Effect, SpawnOrder};
use crate::hosts::serving;
use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::kills::sweeper::AwaitKilled;
use crate::launches::comeback::Comeback;
use crate::launches::decision::{Decision, Intent};
use crate::launches::prepare::{Findings, Preparation};
use crate::launches::program::Account;
use crate::launches::{claim, comeback, decision, holders, prepare, program};
use crate::observer::Observer;
use crate::policy::blank::Program;
use crate::policy::{liveness, starts, stops, views};
use crate::record::{Due, Found, binding_of, deadlines_of};
use crate::shell::{is_shell, shell_line};
use crate::state::State;
use crate::state::connection::{Connection, Route};
use crate::state::receipts::Remembered;
use crate::state::storage::Commit;
use crate::state::waits::Topic;

/// For a program to be executed, which a slow disk can hold up.
const SPAWN_TIMEOUT_MS: u64 = 5000;
/// Each further attempt needs another crash of a host, or another caller's failure.
const ATTEMPTS: usize = 50;

/// One request to start or open a session.
pub struct Order {
    pub intent: Intent,
    pub launch: Rc<Launch>,
    pub account: Account,
    /// The caller's. The program inherits it from its host.
    pub context: String,
    /// A client that is about to attach, and drives from the first byte.
    pub driver: Option<ClientId>,
    /// The request's idempotency key.
    pub key: Option<String>,
}

/// How a request has come by its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// It has started a new program.
    Started,
    /// It has brought back a lost session.
    Restored,
    /// It did one of those two when it was first made.
    Repeated,
    /// The session was there.
    Existing,
}

#[derive(Clone, Copy, Debug)]
pub struct Opened {
    pub id: SessionId,
    pub how: Opening,
}

/// A start whose claim has been made.
struct Claim {
    found: Found,
    route: Route,
    with_prompt: Option<Vec<Bytes>>,
    how: Opening,
}

enum Stage {
    Begin,
    /// Ask the owners of the sessions that the decision depends on, and then make it.
    Decide(Verify),
    /// Until a session that is going to sleep, or being restarted, has ended.
    AwaitStop(AwaitKilled),
    Prepare(Box<Preparation>),
    /// The claim is on its way to the store.
    Claim(Claim, Commit),
    /// Until the start of this session has succeeded or failed. `own` is set if it is this request's.
    AwaitStart {
        id: SessionId,
        own: Option<(Incarnation, Opening)>,
        deadline: u64,
    },
    /// The answer waits for this commit, without which the next control would find the session closed, and reap it.
    StoreUndo(SessionId, Commit),
    Done(Opened),
}

/// Gives the session that an order comes to, and starts it if need be.
pub struct Launching {
    order: Order,
    /// What runs if a new program is started.
    fresh: Program,
    attempts: usize,
    stage: Stage,
}

impl Launching {
    pub fn new(order: Order) -> Launching {
        Launching { order, fresh: Program::default(), attempts: 0, stage: Stage::Begin }
    }

    /// Whether it has made a claim that no host has been asked to carry out yet.
    pub fn is_claiming(&self) -> bool {
        matches!(self.stage, Stage::Claim(..))
    }

    /// A request that has started nothing has its receipt under this key, since one under its own says that it has.
    fn key_of_existing(&self) -> Option<String> {
        self.order.key.as_ref().map(|key| format!("existing/{key}"))
    }

    fn next_attempt(&mut self, state: &State) -> Result<Stage, Error> {
        self.attempts += 1;
        if self.attempts > ATTEMPTS {
            return Err(
                Code::Failed.error("the session could not be started, as its host keeps dying: see `ptykeep logs`")
            );
        }
        Ok(Stage::Decide(Verify::new(Scope::Sessions(decision::subjects(
            state,
            &self.order.intent,
            &self.order.launch,
        )))))
    }

    fn decide(&self, state: &mut State) -> Result<Stage, Error> {
        let Order { intent, launch, key, .. } = &self.order;
        if let Some(id) = state.receipts.session(self.key_of_existing().as_ref()) {
            return Ok(self.answer_with_existing(state, id));
        }
        Ok(match decision::decide(state, intent, launch, key.as_ref())? {
            Decision::Done(id) if state.receipts.session(key.as_ref()).is_some() => {
                Stage::Done(Opened { id, how: Opening::Repeated })
            }
            Decision::Done(id) => {
                state.receipts.remember(self.key_of_existing().as_ref(), Remembered::Session(id), &mut state.ids);
                self.answer_with_existing(state, id)
            }
            Decision::Existing(id) | Decision::Restore(id) | Decision::Restart(id) if stops::is_stopping(state, id) => {
                Stage::AwaitStop(AwaitKilled::new(state, id))
            }
            Decision::Existing(id) => self.open_existing(state, id)?,
            Decision::Starting(id) => await_start(state, id, None),
            start => Stage::Prepare(Box::new(Preparation::new(
                state,
                Rc::clone(launch),
                self.order.context.clone(),
                start,
                intent,
            ))),
        })
    }

    /// A full disk keeps nobody from a session that runs, so only an undo waits for its commit.
    fn answer_with_existing(&self, state: &mut State, id: SessionId) -> Stage {
        if matches!(self.order.intent, Intent::Open(_)) && state.storage.is_undo_unstored(id) {
            return Stage::StoreUndo(id, state.storage.demand_commit());
        }
        Stage::Done(Opened { id, how: Opening::Existing })
    }

    fn open_existing(&self, state: &mut State, id: SessionId) -> Result<Stage, Error> {
        if !matches!(self.order.intent, Intent::Restore(_)) {
            let (wanted, is_attach) =
                (claim::wanted_view(state, &self.order.launch)?, matches!(self.order.intent, Intent::Attach(_)));
            views::check_opening(state, id, &wanted, is_attach)?;
            if !is_attach && state.find_id(id)?.closed.is_some() {
                state.storage.note_undo(id);
            }
            views::open_existing(state, id, &wanted, is_attach);
            state.receipts.remember(self.key_of_existing().as_ref(), Remembered::Session(id), &mut state.ids);
        }
        Ok(self.answer_with_existing(state, id))
    }

    /// Checks once more that the start is right, and claims it in the same step.
    fn claim(
        &self,
        state: &mut State,
        observer: &dyn Observer,
        prepared: &Preparation,
        route: Route,
    ) -> Result<Option<Stage>, Error> {
        let (Order { intent, launch, key, .. }, decision, findings) =
            (&self.order, prepared.decision(), prepared.findings());
        let is_same: bool = decision::decide(state, intent, launch, key.as_ref())? == *decision;
        if !is_same || serving::route_for_new_sessions(state, route.host) != Some(route) {
            return Ok(None);
        }
        let holder: Result<Option<SessionId>, Error> = match decision::resumed_by(state, decision, launch) {
            Some(conversation) => holders::session_running(state, observer, &conversation, &findings.holders),
            None => Ok(None),
        };
        let is_typed: bool =
            matches!(decision, Decision::Restore(id) if state.sessions.get(*id).and_then(binding_of).is_some());
        let comeback: Result<Comeback, Error> = match &holder {
            Ok(Some(holder)) if !is_typed && !matches!(intent, Intent::New(_)) => {
                return self.open_existing(state, *holder).map(Some);
            }
            Ok(Some(holder)) => {
                Err(Code::Conflict.error(format!("{} runs that conversation", state.find_id(*holder)?.name)))
            }
            Ok(None) => findings.comeback.clone(),
            Err(error) => Err(error.clone()),
        };
        let (program, how): (Program, Opening) = match decision {
            Decision::Restore(id) => {
                let record: &SessionRecord = state.find_id(*id)?;
                // Who opens a shell gets it; a restore leaves it lost until its agent can come back too, or runs here.
                let may_lack_agent: bool = is_typed
                    && is_shell(&record.run)
                    && (matches!(holder, Ok(Some(_))) || !matches!(intent, Intent::Restore(_)));
                let comeback: Comeback =
                    if may_lack_agent { comeback.unwrap_or(Comeback::WithoutAgent) } else { comeback? };
                (self.program_to_restore(state, observer, record, comeback, findings)?, Opening::Restored)
            }
            _ => (comeback.map(|_| self.fresh.clone())?, Opening::Started),
        };
        prepare::check_serving(state)?;
        observer.check_room_for_terminal(state.running())?;
        findings.disk.clone()?;
        let found: Found =
            claim::begin_launch(state, intent, decision.clone(), launch, &program, route.host, key.as_ref())?;
        state.pin(found.id);
        Ok(Some(Stage::Claim(
            Claim { found, route, with_prompt: program.with_prompt, how },
            state.storage.demand_commit(),
        )))
    }

    fn program_to_restore(
        &self,
        state: &State,
        observer: &dyn Observer,
        record: &SessionRecord,
        comeback: Comeback,
        findings: &Findings,
    ) -> Result<Program, Error> {
        let mut program: Program = comeback::program_to_restore(state, record, comeback)?;
        if !is_shell(&record.run)
            && let Some(survivor) = liveness::survivor_of(state, observer, record.id)
        {
            return Err(Code::Conflict.error(format!(
                "the process {} of {} has outlived its terminal, and still runs",
                survivor.pid, record.name
            )));
        }
        if program.agent.is_none()
            && let Some(cwd) = &findings.other_directory
        {
            program.cwd = cwd.clone();
        }
        program.env.extend(self.order.launch.stored_env.clone());
        // A line that is typed into a shell has to load the plugin too, if a resume is not safe without it.
        let settings =
            findings.resume_variables.iter().map(|(name, value)| Bytes([name.as_bytes(), b"=", &value.0].concat()));
        let words: Vec<Bytes> = std::iter::once("env".into()).chain(settings).collect();
        if words.len() > 1
            && let Some(start) = shell_line(&words)
            && let Some(line) = &mut program.resume_line
        {
            *line = Bytes([&start.0[..], b" ", &line.0].concat());
        }
        Ok(program)
    }

    /// Has the host asked, once a commit of the claim has been tried. Gives `None` if the claim had to be given up.
    fn spawn(&self, state: &mut State, claim: &Claim) -> Result<Option<Stage>, Error> {
        let Claim { found, route, .. } = *claim;
        if let Some(why) = state.storage.failure().cloned() {
            starts::handle_not_launched(state, found.incarnation);
            return Err(Code::Failed.error(format!("{why}. Nothing was started")));
        }
        // A host's list settles the claims before it, so none may be sent on a later connection than it was made for. Nor may
        // one that is overdue: the question whose answer ends it may be on its way to the host already.
        let is_valid: bool = state
            .sessions
            .of_incarnation(found.incarnation)
            .is_some_and(|record| deadlines_of(record).all(|(due, at)| due != Due::Claim || at > state.now.awake));
        if state.hosts.route(route.host) != Some(route) || !is_valid {
            starts::handle_not_launched(state, found.incarnation);
            return Ok(None);
        }
        let can_set_erase: bool = state.hosts.connection(route.host).is_some_and(|it| it.can(CAN_SET_ERASE));
        state.terminals.begin_spawn(found.incarnation, route);
        state.outbox.push(Effect::Spawn(Box::new(SpawnOrder {
            host: route.host,
            incarnation: found.incarnation,
            launch: Rc::clone(&self.order.launch),
            with_prompt: claim.with_prompt.clone(),
            driver: self.order.driver,
            keeps_first_screen: matches!(self.order.intent, Intent::Attach(_)),
            erase: if can_set_erase { self.order.launch.process.erase } else { None },
        })));
        Ok(Some(await_start(state, found.id, Some((found.incarnation, claim.how)))))
    }

    /// Takes one step from `stage`. Gives the next stage, or `None` if the decision has to be made again.
    fn advance(
        &self,
        stage: &mut Stage,
        state: &mut State,
        observer: &mut dyn Observer,
    ) -> Poll<Result<Option<Stage>, Error>> {
        Poll::Ready(match stage {
            Stage::Begin | Stage::Done(_) => Ok(None),
            Stage::Decide(verify) => {
                ready!(verify.poll(state, observer));
                self.decide(state).map(Some)
            }
            Stage::AwaitStop(killed) => ready!(killed.poll(state, observer)).map(|()| None),
            Stage::Prepare(preparation) => {
                let route: Route = ready!(preparation.poll(state, observer))?;
                self.claim(state, observer, preparation, route)
            }
            Stage::Claim(claim, commit) => {
                let _ = ready!(state.stored(*commit));
// The next control finds the claim, and the caller asks that one again.
if state.hosts.is_leaving() { return state.wait_for(Topic::Owners); }
                self.spawn(state, claim)
            }
            &mut Stage::AwaitStart { id, own, deadline } => match own {
                Some((incarnation, _)) if state.sessions.of_incarnation(incarnation).is_none() => {
                    state.terminals.take_refusal(incarnation).map_or(Ok(None), Err)
                }
                _ if state.sessions.get(id).is_none_or(|record| record.starting.is_none()) => {
                    Ok(own.map(|(_, how)| Stage::Done(Opened { id, how })))
                }
                _ if state.has_passed(deadline) => Err(Code::OutcomeUnknown
                    .error(format!("{id} has not started yet, and still may: its directory, its program or its host does not answer. See `ptykeep ls`"))),
                _ => return state.wait_for(Topic::Session(id)),
            },
            Stage::StoreUndo(id, commit) => {
                ready!(state.stored(*commit)).map(|()| Some(Stage::Done(Opened { id: *id, how: Opening::Existing })))
            }
        })
    }
}

fn await_start(state: &State, id: SessionId, own: Option<(Incarnation, Opening)>) -> Stage {
    let connection: Option<&Connection> =
        state.sessions.get(id).and_then(|record| state.hosts.connection(record.run.host()?));
    let timeout: u64 = if connection.is_some_and(Connection::is_silent) { 0 } else { SPAWN_TIMEOUT_MS };
    Stage::AwaitStart { id, own, deadline: state.now.awake + timeout }
}

impl Job for Launching {
    type Output = Result<Opened, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        let mut stage: Stage = std::mem::replace(&mut self.stage, Stage::Begin);
        if matches!(stage, Stage::Begin) {
            self.fresh = program::of_request(state, &self.order.launch, &self.order.account)?;
            claim::wanted_view(state, &self.order.launch)?;
        }
        while let Poll::Ready(next) = self.advance(&mut stage, state, observer) {
            stage = match next? {
                Some(Stage::Done(opened)) => {
                    state.pin(opened.id);
                    return Poll::Ready(Ok(opened));
                }
                Some(next) => next,
                None => self.next_attempt(state)?,
            };
        }
        self.stage = stage;
        Poll::Pending
    }
}
