//! Writes one piece of input exactly once, through any number of hosts and controls.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Send, Sent};
use ptykeep_migration::record::{PendingRecord, SendRecord};
use ptykeep_screen::Modes;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::ring::{SUSPEND, Typing, control_key};
use ptykeep_shared::step;
use ptykeep_shared::wire::control::{Request, Write};
use ptykeep_shared::wire::stream::CHUNK;

use crate::effect::{Effect, Probe, ProbeId};
use crate::hosts::find::Find;
use crate::hosts::rings;
use crate::input::encode;
use crate::job::Job;
use crate::observer::{LineDiscipline, Observer, RingState};
use crate::policy::liveness;
use crate::record::Found;
use crate::state::State;
use crate::state::connection::Route;
use crate::state::sends::{Encoding, key_of_request, new_send, writer_of};
use crate::state::storage::Commit;
use crate::state::waits::Topic;

/// Between two questions to a [`Guard`] that has said [`Piece::Later`].
const PACE_POLL_MS: u64 = 1;
/// A program that prints without a pause would otherwise never get its input.
const MOST_LAPSES: usize = 16;

/// How much of the rest of some input is to be written now.
pub enum Piece {
    Bytes(usize),
    /// Nothing yet.
    Later,
    /// Nothing, and no more at all.
    Never,
}

/// Has the last word on a write. Each question follows a reading of the ring.
pub trait Guard {
    /// Asked before the input is recorded, and again whenever its first byte is about to go to a host.
    fn is_wanted(&mut self, _state: &mut State, _observer: &mut dyn Observer) -> bool {
        true
    }

    /// Whether it goes by the output, so that its word lapses if more comes before the first byte is sent.
    fn goes_by_output(&self) -> bool {
        false
    }

    /// Asked before each write, with what is left.
    fn pace(&mut self, _state: &State, _observer: &dyn Observer, rest: &[u8]) -> Piece {
        Piece::Bytes(rest.len())
    }
}

/// Lets everything through.
pub struct Unguarded;

impl Guard for Unguarded {}

enum Stage {
    AwaitTurn,
    Verify(Find),
    /// The input's record is on its way to the store.
    Record(Commit),
    AwaitRoute,
    ReadRing(ProbeId),
    /// `written` is the terminal's count of the host's answers before this chunk.
    AwaitWritten {
        route: Route,
        written: Option<u64>,
    },
    Pause(u64),
}

pub struct Writing {
    found: Found,
    /// That of its record.
    key: String,
    input: Send,
    /// The input as encoded, once it is recorded.
    bytes: Vec<u8>,
    /// How often its first chunk has been sent only if no output had come.
    tries: usize,
    is_report: bool,
    stage: Stage,
}

fn outcome(send: &SendRecord) -> Result<Sent, Error> {
    let (taken, length, doubtful) = (send.taken, send.length, send.doubtful);
    if taken < length {
        let message: String = format!("the session ended after taking {taken} of {length} bytes");
        return Err(Error { count: Some(taken), ..Code::Ended.error(message) });
    }
    if doubtful > 0 {
        let message: String =
            format!("the host was killed while it wrote {doubtful} of the {length} bytes: those arrived at most once");
        return Err(Error { count: Some(length - doubtful), ..Code::OutcomeUnknown.error(message) });
    }
    Ok(Sent { offset: send.offset, incarnation: send.incarnation, queued: false, message_id: None })
}

impl Writing {
    pub fn new(found: Found, key: String, input: Send) -> Writing {
        Writing { found, key, input, bytes: Vec::new(), tries: 0, is_report: false, stage: Stage::AwaitTurn }
    }

    /// Once it is recorded, input goes on without its caller.
    pub fn is_recorded(&self) -> bool {
        !matches!(self.stage, Stage::AwaitTurn | Stage::Verify(_))
    }

    /// The outcome of an earlier attempt, if nothing is left for this one to do.
    fn earlier_outcome(&self, state: &State) -> Option<Result<Sent, Error>> {
        let send: &SendRecord = state.sends.get(&self.key)?;
        (send.taken >= send.length || send.incarnation != self.found.incarnation).then(|| outcome(send))
    }

    /// Records new input, or finds the record of a repeat. Gives the bytes.
    fn record(&self, state: &mut State, observer: &mut dyn Observer) -> Result<Vec<u8>, Error> {
        let incarnation: Incarnation = self.found.incarnation;
        let discipline: LineDiscipline = observer.line_discipline(incarnation);
        if let Some(&SendRecord { bracketed_paste, application_cursor, kitty_flags, length, .. }) =
            state.sends.get(&self.key)
        {
            let bytes: Vec<u8> = encode::bytes_of(
                &self.input,
                Encoding { bracketed_paste, application_cursor, kitty_flags },
                &discipline,
            )?;
            if bytes.len() as u64 != length {
                return Err(Code::Conflict.error("other input with this id is still unfinished"));
            }
            return Ok(bytes);
        }
        liveness::live_host(state, self.found)
            .map_err(|error| Error { count: (error.code == Code::Ended).then_some(0), ..error })?;
        let mut encoding: Encoding = Encoding::default();
        if self.input.paste || !self.input.keys.is_empty() {
            let Modes { bracketed_paste, application_cursor, kitty_flags, .. } = observer.modes(incarnation);
            encoding = Encoding { bracketed_paste, application_cursor, kitty_flags };
        }
        let bytes: Vec<u8> = encode::bytes_of(&self.input, encoding, &discipline)?;
        let ring: RingState = observer.ring(incarnation).ok_or_else(|| Code::Ended.error("the session has ended"))?;
        let line: usize = encode::check_lines(&discipline, &bytes, state.writers.unfinished_line(incarnation))?;
        state.writers.set_unfinished_line(incarnation, line);
        // A report, such as of the focus, is not typing.
        let typed: Option<(u64, Option<u8>)> =
            (!self.is_report && !bytes.is_empty()).then(|| (state.now.awake, control_key(&bytes)));
        if let Some((at, control_key)) = typed {
            state.writers.set_last_input(incarnation, Some(Typing { offset: ring.head, at, control_key }));
        }
        if control_key(&bytes) == Some(SUSPEND) {
            state.outbox.push(Effect::TypedSuspend(incarnation));
        }
        let send: SendRecord =
            new_send(&self.key, state.ids.take_order(), self.found, ring.head, encoding, bytes.len() as u64);
        state.sends.begin(SendRecord { typed, ..send }, &state.terminals);
        Ok(bytes)
    }

    /// The host that the session is recorded under, until it has ended.
    fn host(&self, state: &State) -> Option<HostId> {
        state.sessions.of_incarnation(self.found.incarnation).filter(|record| record.run.ended.is_none())?.run.host()
    }

    fn wait<T>(&self, state: &mut State) -> Poll<T> {
        state.waits.add_topic(Topic::Session(self.found.id));
        state.wait_for(Topic::Owners)
    }

    /// Asks the host to write the next chunk. Gives `None` when all is taken, none is wanted, or the session has ended.
    fn write_chunk(&mut self, state: &mut State, observer: &mut dyn Observer, guard: &mut dyn Guard) -> Option<Stage> {
        let incarnation: Incarnation = self.found.incarnation;
        rings::record_input(state, observer, incarnation);
        let position: u64 = state.sends.get(&self.key)?.taken;
        let rest: &[u8] = self.bytes.get(position as usize..).filter(|rest| !rest.is_empty())?;
        let Some(route) = state.hosts.route(self.host(state)?) else { return Some(Stage::AwaitRoute) };
        if position == 0 && !guard.is_wanted(state, observer) {
            return None;
        }
        match guard.pace(state, observer, rest) {
            Piece::Bytes(length) => {
                let bytes: Bytes = Bytes(rest[..length.min(CHUNK)].to_vec());
                let write: Write = Write { incarnation, writer: writer_of(&self.key), position, bytes };
                if position == 0 && guard.goes_by_output() && self.tries < MOST_LAPSES {
                    self.tries += 1;
                    state.outbox.push(Effect::WriteUnlessPrinted {
                        host: route.host,
                        write,
                        seen: observer.output_end(incarnation),
                    });
                } else {
                    state.ask(route.host, Request::Write(write));
                }
                Some(Stage::AwaitWritten { route, written: state.terminals.written(incarnation) })
            }
            Piece::Later => Some(Stage::Pause(state.now.awake + PACE_POLL_MS)),
            Piece::Never => None,
        }
    }

    pub(crate) fn poll(
        &mut self,
        state: &mut State,
        observer: &mut dyn Observer,
        guard: &mut dyn Guard,
    ) -> Poll<Result<Sent, Error>> {
        let result: Result<Sent, Error> = ready!(self.advance(state, observer, guard));
        state.leave_writers(state.waits.current());
        Poll::Ready(result)
    }

    fn advance(
        &mut self,
        state: &mut State,
        observer: &mut dyn Observer,
        guard: &mut dyn Guard,
    ) -> Poll<Result<Sent, Error>> {
        let incarnation: Incarnation = self.found.incarnation;
        let read_ring = |state: &mut State| Stage::ReadRing(state.probe(Probe::ReadRings(vec![incarnation])));
        loop {
            let route: Option<Route> = self.host(state).and_then(|host| state.hosts.route(host));
            self.stage = match &mut self.stage {
                Stage::AwaitTurn => match self.earlier_outcome(state) {
                    Some(outcome) => return Poll::Ready(outcome),
                    None if state.writers.join(incarnation, state.waits.current()) => {
                        Stage::Verify(Find::verified(self.found.pinned()))
                    }
                    None => return Poll::Pending,
                },
                Stage::Verify(find) => {
                    ready!(find.poll(state, observer))?;
                    rings::record_input(state, observer, incarnation);
                    if let Some(outcome) = self.earlier_outcome(state) {
                        return Poll::Ready(outcome);
                    }
                    if state.sends.get(&self.key).is_none_or(|send| send.taken == 0)
                        && !guard.is_wanted(state, observer)
                    {
                        return Poll::Ready(Err(Code::Conflict.error("the input has been cancelled")));
                    }
                    self.bytes = self.record(state, observer)?;
                    Stage::Record(state.storage.demand_commit())
                }
                Stage::Record(commit) => {
                    // A full disk keeps nobody from typing.
                    let _ = ready!(state.stored(*commit));
                    step!("send-recorded");
                    read_ring(state)
                }
                Stage::ReadRing(reading) => {
                    ready!(state.answer(*reading));
                    let Some(next) = self.write_chunk(state, observer, guard) else { break };
                    next
                }
                Stage::AwaitRoute => {
                    if route.is_none() && self.host(state).is_some() {
                        return self.wait(state);
                    }
                    read_ring(state)
                }
                Stage::AwaitWritten { route: used, written } => {
                    if route == Some(*used) && state.terminals.written(incarnation) == *written {
                        return self.wait(state);
                    }
                    // An ended terminal drops input at once; its end has to be seen, or this would ask for ever.
                    read_ring(state)
                }
                Stage::Pause(until) if state.has_passed(*until) => read_ring(state),
                Stage::Pause(_) => return Poll::Pending,
            };
        }
        step!("send-written");
        Poll::Ready(
            state
                .sends
                .get(&self.key)
                .map_or_else(|| Err(Code::OutcomeUnknown.error("the session has been deleted")), outcome),
        )
    }
}

/// Types a report that a program has asked its terminal for, once for each key.
pub struct TypeReport(Writing);

impl TypeReport {
    pub fn new(found: Found, key: &str, report: &str) -> TypeReport {
        let writing: Writing = Writing::new(found, key_of_request(key), Send::new(found.pinned()).text(report));
        TypeReport(Writing { is_report: true, ..writing })
    }
}

impl Job for TypeReport {
    type Output = Result<Sent, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        self.0.poll(state, observer, &mut Unguarded)
    }
}

/// The write of queued input as it is.
pub fn of_queued(input: &PendingRecord) -> Writing {
    let found: Found = Found { id: input.session, incarnation: input.incarnation };
    let text: Send = Send::new(found.pinned()).text(input.text.clone()).paste(input.paste).keys(input.keys.clone());
    Writing::new(found, input.key.clone(), text)
}
