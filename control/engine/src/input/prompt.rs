//! Whether a shell is at its prompt, and typing a line there only while it is.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Send, Sent};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Typing;

use crate::hosts::find::Find;
use crate::hosts::rings;
use crate::input::question::{Shown, doubt_about_prompt};
use crate::input::write::{Guard, Writing};
use crate::job::Job;
use crate::observer::{Effort, Observer};
use crate::policy::{foreground, liveness};
use crate::record::Found;
use crate::state::State;
use crate::state::sends::key_of_id;

/// For a shell to draw its prompt after the last command.
const PROMPT_TIMEOUT_MS: u64 = 1000;
/// For one that has had no input yet to read its startup files.
const FIRST_PROMPT_TIMEOUT_MS: u64 = 10_000;
/// Input that has had no echo for so long will have none.
const ECHO_TIMEOUT_MS: u64 = 200;
/// Enter, Ctrl-J, Ctrl-C, Ctrl-D, Ctrl-U and Ctrl-Z.
const ENDS_LINE: [u8; 6] = [b'\r', b'\n', 0x03, 0x04, 0x15, 0x1a];
/// A line editor asks for bracketed paste at each new prompt, and a full-screen program leaves the alternate screen.
const SIGNS_OF_NEW_LINE: [&[u8]; 2] = [b"\x1b[?2004h", b"\x1b[?1049l"];

const INTERRUPT: u8 = 0x03;
/// In both marks of a `run`. In the one at the end, the status comes just before it.
pub const OUR_MARK: &[u8] = b";aid=ptykeep-";

/// The language of a shell that commands can be run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Bash,
    Zsh,
    Fish,
    Posix,
}

/// The last key that a client has pressed, or that control has written.
pub fn last_input(state: &State, observer: &dyn Observer, incarnation: Incarnation) -> Option<Typing> {
    let typed: Option<Typing> = observer.ring(incarnation).and_then(|ring| ring.typing);
    typed.into_iter().chain(state.writers.last_input(incarnation)).max_by_key(|input| input.at)
}

pub fn leaves_line_open(input: Typing) -> bool {
    input.control_key.is_none_or(|key| !ENDS_LINE.contains(&key))
}

/// The shell that has a terminal and waits for input. An error says what is there instead.
pub fn waiting_shell(state: &State, observer: &dyn Observer, incarnation: Incarnation) -> Result<Dialect, String> {
    let reporter = foreground::occupant(state, observer, incarnation).ok_or("it has no terminal")?.reporter;
    let name: String = observer.name_of(reporter.group).unwrap_or_else(|| "a job".to_owned());
    let dialect: Dialect = match name.as_str() {
        _ if !reporter.is_shell => return Err(format!("{name} is running")),
        "bash" => Dialect::Bash,
        "zsh" => Dialect::Zsh,
        "fish" => Dialect::Fish,
        "sh" | "ash" | "dash" | "ksh" | "mksh" => Dialect::Posix,
        _ => return Err(format!("its shell is {name}, and not bash, zsh, fish or a POSIX sh")),
    };
    // A line editor turns canonical mode off for as long as it reads a command.
    let is_editing: bool = dialect == Dialect::Posix
        || observer.line_discipline(incarnation).canonical.is_none()
        || observer.command_line(reporter.group).iter().any(|word| word == "--noediting");
    let is_unechoed = |input: Typing| {
        observer.ring(incarnation).is_some_and(|ring| ring.head == input.offset)
            && state.now.awake < input.at + ECHO_TIMEOUT_MS
    };
    // In this order, so that a line which it has read but not yet begun is not missed.
    let is_waiting: bool = !last_input(state, observer, incarnation).is_some_and(is_unechoed)
        && observer.has_read_input(incarnation)
        && is_editing
        && observer.waits_for_input(reporter.group);
    if is_waiting { Ok(dialect) } else { Err(format!("{name} is busy")) }
}

/// `key` is that of the line which is to be typed.
fn check_at_prompt(state: &State, observer: &mut dyn Observer, found: Found, key: &String) -> Result<Dialect, Error> {
    let record = state.find(&found.pinned())?;
    liveness::check_live(state, record)?;
    let refuse =
        |why: String| Code::Conflict.error(format!("{} is not at its prompt: {why}. Nothing was typed", record.name));
    let dialect: Dialect = waiting_shell(state, observer, found.incarnation).map_err(refuse)?;
    let input: Option<Typing> = last_input(state, observer, found.incarnation);
    let printed: Vec<u8> = observer.printed_since(found.incarnation, input.map_or(Offset(0), |input| input.offset));
    let has_printed = |sign: &[u8]| memchr::memmem::find(&printed, sign).is_some();
    if input.is_some_and(leaves_line_open) && !SIGNS_OF_NEW_LINE.into_iter().any(has_printed) {
        return Err(refuse("a line has been begun there, which Ctrl-U would clear".to_owned()));
    }
    // No question outlasts Ctrl-C, and none follows a command of ours that has ended.
    let last_mark: Option<usize> = memchr::memmem::rfind(&printed, OUR_MARK);
    let follows_ours: bool = last_mark.is_some_and(|at| printed[..at].last().is_some_and(u8::is_ascii_digit));
    // An earlier control has looked, and died before it typed.
    let was_checked: bool = printed.is_empty() && state.sends.get(key).is_some();
    if follows_ours || was_checked || input.is_some_and(|input| input.control_key == Some(INTERRUPT)) {
        return Ok(dialect);
    }
    let screen: String = observer.cursor_text(found.incarnation, Effort::Answer).0.before;
    let has_bracketed_paste: bool = observer.modes(found.incarnation).bracketed_paste;
    match doubt_about_prompt(&Shown {
        printed: &printed,
        screen: &screen,
        has_bracketed_paste,
        has_had_input: input.is_some(),
    }) {
        Some(why) => Err(refuse(format!("{why}, which Ctrl-C would end"))),
        None => Ok(dialect),
    }
}

/// Gives the shell's dialect once it is at its prompt, or `None` if the line with this id has been typed before.
pub struct AwaitPrompt {
    found: Found,
    key: String,
    find: Option<Find>,
    began: Option<u64>,
}

impl AwaitPrompt {
    pub fn new(found: Found, id: &str) -> AwaitPrompt {
        AwaitPrompt { found, key: key_of_id(found.id, id), find: Some(Find::verified(found.pinned())), began: None }
    }
}

impl Job for AwaitPrompt {
    type Output = Result<Option<Dialect>, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        let (found, began): (Found, u64) = (self.found, *self.began.get_or_insert(state.now.awake));
        if let Some(find) = &mut self.find {
            ready!(find.poll(state, observer))?;
            self.find = None;
        }
        rings::record_input(state, observer, found.incarnation);
        if state.sends.get(&self.key).is_some_and(|send| send.taken > 0) {
            return Poll::Ready(Ok(None));
        }
        let is_new: bool = last_input(state, observer, found.incarnation).is_none()
            && state.sessions.get(found.id).is_some_and(|record| crate::shell::is_shell(&record.run));
        let waited: u64 = state.now.awake - began;
        match check_at_prompt(state, observer, found, &self.key) {
            Err(error)
                if error.code == Code::Conflict
                    && waited < if is_new { FIRST_PROMPT_TIMEOUT_MS } else { PROMPT_TIMEOUT_MS } =>
            {
                state.waits.add_time(state.now.awake + (waited / 4).clamp(1, 25));
                Poll::Pending
            }
            result => Poll::Ready(result.map(Some)),
        }
    }

    fn ends_with_request(&self) -> bool {
        true
    }
}

struct StillAtPrompt {
    found: Found,
    key: String,
    dialect: Option<Dialect>,
    refusal: Option<Error>,
}

impl Guard for StillAtPrompt {
    fn is_wanted(&mut self, state: &mut State, observer: &mut dyn Observer) -> bool {
        // Once it is recorded, the line itself counts as input that has had no echo.
        if let Some(wanted) = self.dialect.take() {
            self.refusal = match check_at_prompt(state, observer, self.found, &self.key) {
                Ok(dialect) if dialect == wanted => None,
                Ok(_) => Some(Code::Conflict.error("another shell has the terminal now. Nothing was typed")),
                Err(error) => Some(error),
            };
        }
        self.refusal.is_none()
    }
}

/// Types a line once for each id. With a dialect, it begins only while such a shell is at its prompt.
pub struct TypeAtPrompt(Writing, StillAtPrompt);

impl TypeAtPrompt {
    pub fn new(found: Found, id: &str, line: &Bytes, dialect: Option<Dialect>) -> TypeAtPrompt {
        // Ctrl-E and Ctrl-U clear a draft that was not noticed. On an empty line they would ring the bell.
        let input: Send = Send::new(found.pinned()).text(Bytes([b" \x05\x15 ", &line.0[..], b"\r"].concat()));
        TypeAtPrompt(
            Writing::new(found, key_of_id(found.id, id), input),
            StillAtPrompt { found, key: key_of_id(found.id, id), dialect, refusal: None },
        )
    }
}

impl Job for TypeAtPrompt {
    type Output = Result<Sent, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        let result: Result<Sent, Error> = ready!(self.0.poll(state, observer, &mut self.1));
        Poll::Ready(self.1.refusal.take().map_or(result, Err))
    }
}
