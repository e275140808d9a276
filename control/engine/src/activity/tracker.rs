//! One session's state, turns and attention.

use ptykeep_api::ActivityState::{Blocked, Done, Error, Idle, Unknown, Working};
use ptykeep_api::limits::STATUS_RECORDS;
use ptykeep_api::{Activity, ActivitySource, ActivityState, Attention, AttentionKind};
use ptykeep_migration::record::{ActivityRecord, AttentionRecord, Reporter, Status, Submission, WorkCounts};
use ptykeep_screen::{Sign, StatusReport};
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Typing;

use super::{InputLine, Signals};
use crate::time::{Now, rfc3339_seconds};

/// So many updates may follow each other at once. After that there is one in each [`UPDATE_EVERY_MS`].
const UPDATE_BURST: u64 = 32;
const UPDATE_EVERY_MS: u64 = 250;
/// How long a report may lag behind the screen: if that shows a finished turn, and if it only shows an empty input line.
const SHORT_TURN_SHOWN_MS: u64 = 1000;
const SHORT_TURN_ASSUMED_MS: u64 = 15_000;
/// An agent rings or notifies this soon after a change of state, about that very change.
const ECHO_MS: u64 = 2000;
/// Of the message of a record below the root, so that all of a session's records stay small.
const CHILD_MESSAGE_BYTES: usize = 512;

/// The process group that has the terminal.
#[derive(Clone, Copy, Debug)]
pub struct Foreground<'a> {
    pub reporter: Reporter,
    /// Those of the kind of agent that it runs.
    pub signals: Option<&'a Signals>,
}

/// What has changed since the last update.
#[derive(Debug)]
pub struct Update {
    /// To be stored.
    pub record: ActivityRecord,
    /// The state, or what it is blocked on, or the turns.
    pub has_new_state: bool,
    /// The attention is another, or is gone.
    pub has_new_attention: bool,
}

/// Call the `handle_` methods as things happen, and then [`Tracker::poll_update`], again at [`Tracker::update_due`].
#[derive(Debug)]
pub struct Tracker {
    record: ActivityRecord,
    /// As of the last update.
    published: ActivityRecord,
    is_dirty: bool,
    /// When the next burst of updates would be whole again, in milliseconds awake.
    refilled_at: u64,
    /// When the state last changed, in milliseconds awake.
    changed_at: u64,
    /// Since when the input line has been empty again after the last message.
    emptied_at: Option<u64>,
}

/// The report that counts, from the best source. Of the program's records a blocked one wins, and otherwise the root
/// speaks for those below it.
fn winner(record: &ActivityRecord) -> Option<(&Status, ActivitySource)> {
    let rank = |(id, status): &(&String, &Status)| {
        let urgency = [Idle, Done, Error, Working].iter().position(|state| *state == status.state);
        (status.state == Blocked, id.is_empty(), urgency)
    };
    let program = record.program.iter().max_by_key(rank).map(|(_, status)| (status, ActivitySource::Program));
    let title = record.title.as_ref().map(|status| (status, ActivitySource::Title));
    program.or(title).or(record.hook.as_ref().map(|status| (status, ActivitySource::Hook)))
}

fn state_of(record: &ActivityRecord) -> ActivityState {
    winner(record).map_or(Unknown, |(status, _)| status.state)
}

impl Tracker {
    pub fn new(record: ActivityRecord, now: Now) -> Tracker {
        Tracker {
            published: record.clone(),
            record,
            is_dirty: false,
            refilled_at: 0,
            changed_at: now.awake,
            emptied_at: None,
        }
    }

    pub fn state(&self) -> ActivityState {
        state_of(&self.record)
    }

    pub fn turns(&self) -> u64 {
        self.record.turns
    }

    pub fn counts(&self) -> WorkCounts {
        self.record.counts
    }

    pub fn activity(&self) -> Activity {
        let Some((status, source)) = winner(&self.record) else { return Activity::default() };
        Activity {
            state: status.state,
            kind: status.kind.clone(),
            message: status.message.clone(),
            progress: status.progress,
            since: self.record.since.map(rfc3339_seconds),
            source: Some(source),
        }
    }

    pub fn attention(&self) -> Option<Attention> {
        let AttentionRecord { kind, title, body, time, .. } = self.record.attention.clone()?;
        Some(Attention { kind, title, body, time: rfc3339_seconds(time) })
    }

    /// The process group that has reported, while it is not known to have ended.
    pub fn reporter(&self) -> Option<Reporter> {
        self.record.reporter
    }

    /// Whether a program reports its activity and has the terminal. A shell at its prompt takes commands, whatever has
    /// been printed there.
    pub fn is_reporting(&self, foreground: Reporter) -> bool {
        !foreground.is_shell && self.record.reporter.is_some_and(|reporter| reporter.group == foreground.group)
    }

    pub(super) fn record(&self) -> &ActivityRecord {
        &self.record
    }

    pub(super) fn changed_at(&self) -> u64 {
        self.changed_at
    }

    /// Begins again for a new program, unless this is the incarnation that it follows.
    pub fn handle_incarnation(&mut self, incarnation: Incarnation) {
        if self.record.incarnation == Some(incarnation) {
            return;
        }
        let ActivityRecord { turns, counts, attention, unknown, .. } = std::mem::take(&mut self.record);
        let attention = attention.filter(|it| !matches!(it.kind, AttentionKind::Failed | AttentionKind::Blocked));
        let attention = attention.map(|it| AttentionRecord { offset: Offset(0), awake: None, ..it });
        let incarnation = Some(incarnation);
        self.record = ActivityRecord { turns, counts, attention, unknown, incarnation, ..ActivityRecord::default() };
        self.is_dirty = self.published != ActivityRecord::default();
    }

    /// Takes a sign that ends at `end`, unless a control before this one has. Gives whether it was new.
    pub fn handle_sign(&mut self, sign: Sign, end: Offset, foreground: Foreground<'_>, now: Now) -> bool {
        if end <= self.record.offset {
            return false;
        }
        let is_of_state = |it: &AttentionRecord| !matches!(it.kind, AttentionKind::Bell | AttentionKind::Notification);
        let is_echo = self.record.attention.as_ref().is_some_and(|it| is_of_state(it) && now.wall < it.time + ECHO_MS);
        match sign {
            Sign::Bell | Sign::Notification(_) if is_echo => self.is_dirty = true,
            Sign::Bell => self.call(AttentionKind::Bell, String::new(), String::new(), end, now),
            Sign::Notification(it) => self.call(AttentionKind::Notification, it.title, it.body, end, now),
            Sign::Status(report) => self.report(end, foreground, now, |record| apply(record, report)),
            Sign::Title(title) => {
                let state = foreground.signals.and_then(|signals| signals.state_of_title(&title));
                let shown = self.record.title.as_ref().map(|status| status.state);
                let is_ready = state == Some(Idle);
                let has_reporter = self.record.reporter.is_some();
                if foreground.signals.is_none() || (has_reporter && is_ready && shown == Some(Done)) {
                    return false;
                }
                if state == shown && (has_reporter || state.is_none()) {
                    return false;
                }
                self.report(end, foreground, now, |record| {
                    // A title does not tell `done` from `idle`.
                    let has_worked = record.in_turn && (record.prompted || !works_at_start(foreground));
                    let state = if is_ready && has_worked { Some(Done) } else { state };
                    record.title = state.map(|state| Status { state, ..Status::default() });
                });
            }
        }
        self.record.offset = end;
        true
    }

    /// Takes a hook's report, which came when the output had reached `head`.
    pub fn handle_hook(&mut self, status: Status, head: Offset, foreground: Foreground<'_>, now: Now) {
        let before = self.record.attention.clone();
        self.report(head, foreground, now, |record| record.hook = Some(status));
        if let Some(attention) = self.record.attention.as_mut().filter(|it| Some(&**it) != before.as_ref()) {
            attention.awake = Some(now.awake);
        }
    }

    /// Takes the last typing of the session's clients, which may have been given before.
    pub fn handle_typing(&mut self, typing: Typing) {
        let has_seen =
            |it: &AttentionRecord| typing.offset >= it.offset && it.awake.is_none_or(|awake| typing.at > awake);
        // Nothing can be typed into a program that has failed, so that typing came before.
        if self.record.attention.as_ref().is_some_and(|it| it.kind != AttentionKind::Failed && has_seen(it)) {
            self.handle_seen();
        }
        let first_report = self.record.entered.iter().filter(|(state, _)| **state != Unknown).map(|(_, at)| *at).min();
        if !self.record.prompted && first_report.is_some_and(|first| typing.offset >= first) {
            (self.record.prompted, self.is_dirty) = (true, true);
        }
    }

    /// Control has typed into the session.
    pub fn handle_input(&mut self) {
        self.handle_seen();
        if !self.record.prompted && self.state() != Unknown {
            (self.record.prompted, self.is_dirty) = (true, true);
        }
    }

    /// A message has been submitted. Its turn may be over already, if that was while control was away.
    pub fn handle_submission(&mut self, submission: Submission) {
        self.emptied_at = None;
        if self.record.counts == submission.before {
            self.handle_seen();
        }
        (self.record.submitted, self.record.prompted, self.is_dirty) = (Some(submission), true, true);
    }

    /// Whether the program that reports has been given any input.
    pub fn was_prompted(&self) -> bool {
        self.record.prompted
    }

    /// Whether this incarnation's program has had no message from ptykeep yet.
    pub fn has_had_no_message(&self) -> bool {
        self.record.submitted.is_none()
    }

    /// Whether a message has been submitted, and the program has reported nothing since.
    pub fn awaits_report(&self) -> bool {
        let is_unanswered = |it: Submission| !it.is_command && it.before == self.record.counts;
        self.record.submitted.is_some_and(is_unanswered) && matches!(self.state(), Idle | Done | Error)
    }

    /// Shows the screen of an agent that skips short turns, while [`Tracker::awaits_report`]. A message that has left the
    /// input line without a report has had its turn, if the screen says so too, or if that has lasted.
    pub fn handle_screen(&mut self, line: InputLine, shows_finished_turn: bool, head: Offset, now: Now) {
        if line != InputLine::Empty || !self.awaits_report() {
            return self.emptied_at = None;
        }
        let empty_for = now.awake - *self.emptied_at.get_or_insert(now.awake);
        if empty_for >= if shows_finished_turn { SHORT_TURN_SHOWN_MS } else { SHORT_TURN_ASSUMED_MS } {
            for state in [Working, Done] {
                let status = Status { state, ..Status::default() };
                self.change(head, false, now, |record| drop(record.program.insert(String::new(), status)));
            }
        }
    }

    pub fn handle_seen(&mut self) {
        self.is_dirty |= self.record.attention.take().is_some();
    }

    /// Output before `end` was lost, and a report may have been in it.
    pub fn handle_gap(&mut self, end: Offset, now: Now) {
        if end > self.record.offset && self.record.reporter.is_some() {
            self.change(end, false, now, |record| (record.program, record.title, record.hook) = Default::default());
            self.record.offset = end;
        }
    }

    /// The reporter has ended. Its last result stays, and nothing else of its reports holds any more.
    pub fn handle_reporter_ended(&mut self, head: Offset, now: Now) {
        let has_finished = matches!(self.state(), Done | Error);
        let is_result = |status: &Status| has_finished && matches!(status.state, Done | Error);
        self.change(head, false, now, |record| {
            record.program.retain(|_, status| is_result(status));
            record.title.take_if(|status| !is_result(status));
            record.hook.take_if(|status| !is_result(status));
            (record.reporter, record.submitted) = (None, None);
        });
    }

    /// The session's program has ended. `failure` says how, if that was a failure.
    pub fn handle_exit(&mut self, failure: Option<String>, now: Now) {
        if self.record.reporter.is_some() {
            self.handle_reporter_ended(self.record.offset, now);
        }
        if let Some(failure) = failure {
            self.call(AttentionKind::Failed, String::new(), failure, self.record.offset, now);
        }
    }

    /// When there will be an update, in milliseconds awake.
    pub fn update_due(&self) -> Option<u64> {
        self.is_dirty.then(|| self.refilled_at.saturating_sub(UPDATE_BURST * UPDATE_EVERY_MS))
    }

    /// What has changed, unless updates have come too fast and this one is not `urgent`.
    pub fn poll_update(&mut self, is_urgent: bool, now: Now) -> Option<Update> {
        if self.update_due()? > now.awake && !is_urgent {
            return None;
        }
        self.refilled_at =
            self.refilled_at.clamp(now.awake, now.awake + UPDATE_BURST * UPDATE_EVERY_MS) + UPDATE_EVERY_MS;
        self.is_dirty = false;
        let before = std::mem::replace(&mut self.published, self.record.clone());
        let gist = |record: &ActivityRecord| {
            let asked = winner(record).filter(|(status, _)| status.state == Blocked);
            (state_of(record), record.turns, asked.map(|(status, _)| (status.kind.clone(), status.message.clone())))
        };
        Some(Update {
            has_new_state: gist(&before) != gist(&self.record),
            has_new_attention: before.attention != self.record.attention,
            record: self.record.clone(),
        })
    }

    fn call(&mut self, kind: AttentionKind, title: String, body: String, offset: Offset, now: Now) {
        self.record.attention = Some(AttentionRecord { kind, title, body, time: now.wall, offset, awake: None });
        self.is_dirty = true;
    }

    /// Takes evidence from the program in the foreground.
    fn report(&mut self, end: Offset, foreground: Foreground<'_>, now: Now, edit: impl FnOnce(&mut ActivityRecord)) {
        let (old, new) = (self.record.reporter, foreground.reporter);
        // What is read after a job has given the terminal back is still that job's.
        let is_other = !new.is_shell && old.is_none_or(|old| old.group != new.group);
        self.change(end, works_at_start(foreground), now, |record| {
            if is_other && (foreground.signals.is_some() || !old.is_some_and(|old| old.is_shell)) {
                (record.program, record.title, record.hook, record.entered) = Default::default();
                (record.in_turn, record.prompted) = (false, record.submitted.is_some() && old.is_none());
            }
            if !new.is_shell || old.is_none() {
                record.reporter = Some(new);
            }
            edit(record);
        });
    }

    /// Edits the evidence, and draws the conclusions.
    fn change(&mut self, at: Offset, works_at_start: bool, now: Now, edit: impl FnOnce(&mut ActivityRecord)) {
        let before = winner(&self.record).map(|(status, _)| status.clone()).unwrap_or_default();
        edit(&mut self.record);
        let after = winner(&self.record).map(|(status, _)| status.clone()).unwrap_or_default();
        self.is_dirty = true;
        let is_new_question =
            after.state == Blocked && (&before.kind, &before.message) != (&after.kind, &after.message);
        if before.state == after.state && !is_new_question {
            return;
        }
        let ends_turn = count_work(&mut self.record, before.state, after.state, works_at_start);
        let record = &mut self.record;
        (record.since, self.changed_at) = (Some(now.wall), now.awake);
        record.entered.insert(after.state, at);
        if after.state == Working || before.state == Blocked {
            record.typing_consumed = at;
        }
        record.attention.take_if(|attention| attention.kind == AttentionKind::Blocked);
        let kind = match after.state {
            Blocked => AttentionKind::Blocked,
            Done => AttentionKind::Done,
            Error => AttentionKind::Error,
            // A turn that ends at a dialog was refused by somebody who is there.
            Idle if ends_turn && before.state == Working => AttentionKind::Done,
            _ => return,
        };
        self.call(kind, after.title.unwrap_or_default(), after.message.unwrap_or_default(), at, now);
    }
}

/// Counts a change of state, and gives whether it ends a turn. A program may skip the report of short work, and go from
/// rest straight to a dialog or to its result.
fn count_work(record: &mut ActivityRecord, before: ActivityState, after: ActivityState, works_at_start: bool) -> bool {
    let (was_busy, is_busy) = (matches!(before, Working | Blocked), matches!(after, Working | Blocked));
    let is_result = matches!(after, Done | Error) && !was_busy && record.reporter.is_some();
    let follows_message = record.submitted.is_some_and(|it| it.before == record.counts && !it.is_command);
    let is_start = works_at_start && after == Idle && !record.prompted;
    let ends_turn = is_result || (record.in_turn && matches!(after, Idle | Done | Error) && !is_start);
    record.counts.starts += u64::from((is_busy && !was_busy) || is_result);
    record.counts.stops += u64::from(after == Blocked || (was_busy && !is_busy) || is_result);
    record.turns += u64::from(ends_turn);
    record.in_turn = match after {
        Working => true,
        Blocked => record.in_turn || follows_message,
        Unknown => record.in_turn,
        _ => false,
    };
    ends_turn
}

fn works_at_start(foreground: Foreground<'_>) -> bool {
    foreground.signals.is_some_and(|signals| signals.works_at_start)
}

/// Applies an OSC 7501 report to the records.
fn apply(record: &mut ActivityRecord, StatusReport { id, status, is_hook }: StatusReport) {
    match status {
        _ if is_hook => record.hook = status,
        Some(mut status) => {
            if let Some(message) = &mut status.message
                && !id.is_empty()
            {
                message.truncate(message.floor_char_boundary(CHILD_MESSAGE_BYTES));
            }
            record.program.insert(id, status);
            if record.program.len() > STATUS_RECORDS.most {
                let importance = |status: &Status| (status.state == Blocked, status.state == Working);
                let children = record.program.iter().filter(|(id, _)| !id.is_empty());
                if let Some(least) = children.min_by_key(|(_, status)| importance(status)).map(|(id, _)| id.clone()) {
                    record.program.remove(&least);
                }
            }
        }
        None => {
            let is_below =
                |other: &str| other.strip_prefix(&id).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            record.program.retain(|other, _| !id.is_empty() && !is_below(other));
        }
    }
    // A program that has taken back all its reports no longer reports.
    if winner(record).is_none() {
        record.reporter = None;
    }
}
