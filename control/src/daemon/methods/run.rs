//! `session.run`. All that it needs again after a restart of control is the record of the line that it has typed.

use std::time::Duration;

use ptykeep_api::limits::{COMMAND_SIZE, INPUT_ID};
use ptykeep_api::{Code, Error, Output, Ran, RestartSession, Run, Which};
use ptykeep_engine::hosts::find::Find;
use ptykeep_engine::input::prompt::{self, AwaitPrompt, Dialect, TypeAtPrompt};
use ptykeep_engine::launches::decision::Intent;
use ptykeep_engine::observer::Observer;
use ptykeep_engine::record::{Found, is_put_to_sleep};
use ptykeep_engine::shell::{is_shell, shell_line};
use ptykeep_engine::state::sends::key_of_id;
use ptykeep_engine::state::waits::Topic;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, Offset, stable_hash};
use tokio::time::Instant;

use crate::daemon::call::{self, Call};
use crate::daemon::methods::{sessions, sleep};
use crate::daemon::parts::Daemon;
use crate::daemon::reads::output;
use crate::run_script::{LONGEST_MARK, Mark, Script};

/// While a command prints nothing, the shell is looked at this often, since an interrupted command prints no last mark.
const LOOK_EVERY: Duration = Duration::from_millis(200);

fn input_id(id: &str) -> String {
    format!("run/{id}")
}

/// What there is to do for a request.
enum Beginning {
    /// Its line has been typed whole, at this offset.
    Typed(Found, Offset),
    Open,
    /// Its shell has ended.
    Restart,
    Find,
}

fn look(daemon: &Daemon, which: &Which, id: &str) -> Beginning {
    let Some(record): Option<&SessionRecord> = daemon.state().sessions.lookup(&which.session) else {
        return Beginning::Open;
    };
    match daemon.state().sends.get(&key_of_id(record.id, &input_id(id))) {
        Some(send)
            if send.taken >= send.length
                || send.incarnation != record.run.incarnation
                || record.run.ended.is_some() =>
        {
            Beginning::Typed(Found { id: record.id, incarnation: send.incarnation }, send.offset)
        }
        _ if record.run.ended.is_some() && record.closed.is_some() => Beginning::Open,
        // The result of another program that has ended is not replaced by a shell.
        _ if record.run.ended.is_some() && is_shell(&record.run) && !is_put_to_sleep(record) => Beginning::Restart,
        _ => Beginning::Find,
    }
}

async fn script_for(call: &Call, found: Found, id: &str) -> Script {
    let token: u64 = stable_hash(key_of_id(found.id, id).as_bytes());
    call.with(move |daemon| Script::new(&daemon.dir, token)).await
}

/// Gives the output offset before the line.
async fn type_command(call: &Call, found: Found, id: &str, text: Option<&Bytes>) -> Result<Offset, Error> {
    let script: Script = script_for(call, found, id).await;
    let line: Option<Bytes> = shell_line(&[".".into(), script.path.clone().into()]);
    let line: Bytes = line.ok_or_else(|| Code::Failed.error("the installation's path cannot be typed into a shell"))?;
    let unknown = || Code::NotFound.error(format!("no command with the id {id:?} has been run there"));
    let dialect: Option<Dialect> = match (call.run(AwaitPrompt::new(found, &input_id(id))).await, text) {
        (Ok(None), _) => None,
        (_, None) => return Err(unknown()),
        (dialect, Some(_)) => dialect?,
    };
    if let (Some(dialect), Some(text)) = (dialect, text) {
        let failed =
            |error| Code::Failed.error(format!("cannot write {}: {error}. Nothing was typed", script.path.display()));
        script.write(dialect, &text.0).map_err(failed)?;
    }
    match call.run(TypeAtPrompt::new(found, &input_id(id), &line, dialect)).await {
        Ok(sent) => Ok(sent.offset),
        // Whether a line that was in doubt has arrived shows in the output.
        Err(Error { code: Code::OutcomeUnknown, count: Some(_), .. }) => {
            let key: String = key_of_id(found.id, &input_id(id));
            call.with(move |daemon| daemon.state().sends.get(&key).map(|send| send.offset)).await.ok_or_else(unknown)
        }
        Err(error) => {
            script.remove();
            Err(error)
        }
    }
}

/// How far a command has come.
struct Progress {
    /// Just past its first mark.
    began: Option<Offset>,
    /// The end of its output so far.
    end: Offset,
    code: Option<u8>,
    is_running: bool,
    has_shell_ended: bool,
}

/// A mark alone may be an imitation.
fn has_later_run(daemon: &Daemon, found: Found, since: Offset) -> bool {
    let prefix: String = key_of_id(found.id, &input_id(""));
    daemon
        .state()
        .sends
        .all()
        .any(|send| send.incarnation == found.incarnation && send.offset > since && send.key.starts_with(&prefix))
}

/// Reads the output until the command has ended, or until the deadline.
async fn follow(
    call: &Call,
    found: Found,
    script: &Script,
    since: Offset,
    deadline: Option<Instant>,
) -> Result<Progress, Error> {
    let mut progress: Progress =
        Progress { began: None, end: since, code: None, is_running: false, has_shell_ended: false };
    // Where its output ends if its last mark never comes: at the echo of a Ctrl-C, or at another command.
    let (mut cut, mut has_successor): (Option<Offset>, bool) = (None, false);
    let (mut window, mut looks_at_prompt): (Vec<u8>, usize) = Default::default();
    loop {
        let from: Offset = progress.end;
        let piece: Output = call.with(move |daemon| output::piece(daemon, found, from)).await?;
        if piece.offset > from {
            progress.began.get_or_insert(from);
            window.clear();
        }
        window.drain(..window.len().saturating_sub(LONGEST_MARK));
        let window_start: Offset = piece.offset.back(window.len());
        window.extend(&piece.bytes.0);
        progress.end = piece.offset + piece.bytes.0.len();
        for (mark, place) in script.marks(&window) {
            match mark {
                Mark::Began => {
                    script.remove();
                    progress.began = Some(window_start + place.end);
                }
                Mark::Foreign if progress.began.is_some_and(|began| began < window_start + place.start) => {
                    has_successor = true;
                    cut.get_or_insert(window_start + place.start);
                }
                Mark::Foreign => {}
                Mark::Ended(code) => {
                    return Ok(Progress { end: window_start + place.start, code: Some(code), ..progress });
                }
            }
        }
        let interrupts = memchr::memmem::find_iter(&window, b"^C").map(|at| window_start + at);
        cut = interrupts.filter(|&at| progress.began.is_some_and(|began| began <= at)).chain(cut).min();
        if let Some(exit) = piece.exit {
            let (code, end) = (exit.shell_status().filter(|_| cut.is_none()), cut.unwrap_or(progress.end));
            return Ok(Progress { code, end, has_shell_ended: true, ..progress });
        }
        if has_successor
            && progress.end >= piece.head
            && call.with(move |daemon| has_later_run(daemon, found, since)).await
        {
            return Ok(Progress { end: cut.unwrap_or(progress.end), ..progress });
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) && piece.bytes.0.len() < output::PIECE {
            return Ok(Progress { is_running: true, ..progress });
        }
        let end: Offset = progress.end;
        let has_news = move |daemon: &mut Daemon| {
            let runs: bool = daemon.state().find(&found.pinned()).is_ok_and(|record| record.run.ended.is_none());
            (!runs || output::head(daemon, found) != Ok(end)).then_some(())
        };
        let is_at_prompt = move |daemon: &mut Daemon| {
            prompt::waiting_shell(daemon.state(), &daemon.terminals, found.incarnation).is_ok()
                && !daemon.terminals.is_behind(found.incarnation)
                && daemon
                    .state()
                    .sessions
                    .get(found.id)
                    .and_then(|it| it.run.host())
                    .is_some_and(|it| daemon.state().hosts.is_answering(it))
        };
        let wake: Option<Instant> = deadline.into_iter().chain(call::after(LOOK_EVERY)).min();
        let is_quiet: bool = call.watch(Topic::Session(found.id), wake, has_news).await.is_none();
        looks_at_prompt = if is_quiet && call.with(is_at_prompt).await { looks_at_prompt + 1 } else { 0 };
        // The last mark may still have been on its way from the terminal at the first looks.
        if looks_at_prompt == 4 {
            return Ok(Progress { end: cut.unwrap_or(progress.end), ..progress });
        }
    }
}

fn check(params: &Run) -> Result<(), Error> {
    let bad = |field: &str, why: String| Err(Error { field: Some(field.to_owned()), ..Code::BadInput.error(why) });
    match (&params.text, &params.id) {
        (None, None) => bad("text", "give a command, or the id of one to wait for".to_owned()),
        (Some(text), _) if text.0.contains(&0) => bad("text", "a command cannot have a NUL".to_owned()),
        (Some(text), _) if text.0.len() > COMMAND_SIZE.most => {
            bad("text", format!("the command is too long {COMMAND_SIZE}"))
        }
        (_, Some(id)) if id.is_empty() || id.len() > INPUT_ID.most => {
            bad("id", format!("the id is empty, or too long {INPUT_ID}"))
        }
        _ => Ok(()),
    }
}

pub async fn run(call: &Call, params: Run) -> Result<Ran, Error> {
    check(&params)?;
    let deadline: Option<Instant> = params.timeout_ms.and_then(|timeout| call::after(Duration::from_millis(timeout)));
    let by_key: u64 = call.key.as_ref().map_or_else(|| ClientId::random().0, |key| stable_hash(key.as_bytes()));
    let id: String = params.id.unwrap_or_else(|| format!("r_{by_key:016x}"));
    let (which, asked, mut opened) = (params.which.clone(), id.clone(), false);
    let (found, since): (Found, Offset) = match call.with(move |daemon| look(daemon, &which, &asked)).await {
        Beginning::Typed(found, since) => (found, since),
        beginning => {
            let which: Which = match (beginning, params.open, &params.text) {
                (Beginning::Restart, Some(launch), Some(_)) => {
                    opened = true;
                    sleep::restart(call, RestartSession::new(params.which).process(launch.process)).await?.id.into()
                }
                (Beginning::Open, Some(launch), Some(_)) => {
                    opened = true;
                    sessions::launch(call, Intent::Open(params.which), launch, None).await?.id.into()
                }
                _ => params.which,
            };
            let found: Found = call.run(Find::new(which)).await?;
            (found, type_command(call, found, &id, params.text.as_ref()).await?)
        }
    };
    let script: Script = script_for(call, found, &id).await;
    let Progress { began, end, code, is_running, has_shell_ended } =
        follow(call, found, &script, since, deadline).await?;
    if began.is_none() && !is_running {
        script.remove();
        return Err(Code::OutcomeUnknown.error(
            "the line was typed, and the shell has not run the command: it may have been waiting for other input. See `ptykeep read`",
        ));
    }
    let offset: Offset = began.unwrap_or(end);
    let (mut output, omitted) = output::text_between(call, found, offset, end).await?;
    if code.is_none() && !is_running {
        // What follows the last line is the prompt.
        output.truncate(output.rfind('\n').map_or(0, |at| at + 1));
    }
    Ok(Ran {
        output,
        code,
        running: is_running,
        id,
        incarnation: found.incarnation,
        offset,
        omitted,
        opened,
        shell_ended: has_shell_ended,
    })
}
