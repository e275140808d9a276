//! `session.grep`. A quiet session's text is taken from its checkpoint, on another thread, and its screen is not loaded.

use std::path::PathBuf;

use ptykeep_api::limits::{COMPILED_PATTERN, PATTERN};
use ptykeep_api::name::{Name, Target};
use ptykeep_api::{Code, Error, Grep, MatchedLine, Matches, SessionMatches};
use ptykeep_engine::state::State;
use ptykeep_migration::checkpoint;
use ptykeep_migration::record::SessionRecord;
use ptykeep_screen::Screen;
use ptykeep_shared::ids::{Incarnation, SessionId};
use regex::{Regex, RegexBuilder};
use tokio::task::spawn_blocking;

use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::{pump, screens};

/// No further session is searched once an answer has about this size.
const ANSWER_BYTES: usize = 2 << 20;
/// What a line takes in an answer, beside its text.
const LINE_BYTES: usize = 64;

fn compile(params: &Grep) -> Result<Regex, Error> {
    let bad = |why: String| Error { field: Some("pattern".to_owned()), ..Code::BadInput.error(why) };
    if params.pattern.len() > PATTERN.most {
        return Err(bad(format!("the pattern is too long {PATTERN}")));
    }
    let pattern: String = if params.fixed { regex::escape(&params.pattern) } else { params.pattern.clone() };
    let built =
        RegexBuilder::new(&pattern).case_insensitive(params.ignore_case).size_limit(COMPILED_PATTERN.most).build();
    built.map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => {
            bad(format!("bad regular expression: it repeats too much {COMPILED_PATTERN}"))
        }
        error => bad(format!("bad regular expression: {error}")),
    })
}

fn choose(state: &State, named: Vec<Target>, all: bool) -> Result<Vec<SessionId>, Error> {
    if !named.is_empty() {
        return named.into_iter().map(|target| Ok(state.find(&target.into())?.id)).collect();
    }
    let mut records: Vec<&SessionRecord> =
        state.sessions.all().filter(|record| all || record.closed.is_none()).collect();
    records.sort_by_key(|record| record.order);
    Ok(records.into_iter().map(|record| record.id).collect())
}

/// A session that has a history, with its checkpoint if that is up to date.
fn locate(daemon: &mut Daemon, id: SessionId) -> Option<(Name, Incarnation, Option<PathBuf>)> {
    let record: &SessionRecord = daemon.state().sessions.get(id)?;
    let run = record.starting.as_ref().map_or(Some(&record.run), |starting| Some(&starting.before.as_ref()?.run));
    let (name, incarnation) = (record.name.clone(), run.filter(|run| !run.lacks_history())?.incarnation);
    if daemon.terminals.held(incarnation).is_some() {
        pump::catch_up(daemon, incarnation);
    }
    Some((name, incarnation, daemon.terminal(incarnation).history.current_checkpoint()))
}

fn text_of_checkpoint(path: PathBuf) -> Option<String> {
    let bytes: Vec<u8> = std::fs::read(path).ok()?;
    checkpoint::decode(&bytes).map(|(_, size, snapshot)| Screen::text_of_checkpoint(size, snapshot))
}

fn search(pattern: &Regex, text: &str, context: usize) -> Vec<MatchedLine> {
    let (lines, mut found): (Vec<&str>, Vec<MatchedLine>) = (text.lines().collect(), Vec::new());
    // The lines before `next` have been dealt with, and those before `until` follow a match.
    let (mut next, mut until): (usize, usize) = (0, 0);
    for (index, line) in lines.iter().enumerate() {
        let matches: bool = pattern.is_match(line);
        if matches {
            until = index.saturating_add(context) + 1;
        }
        if index < until {
            let shown = |at: usize| MatchedLine {
                number: at as u64 + 1,
                text: lines[at].to_owned(),
                matches: matches && at == index,
            };
            found.extend((next.max(index.saturating_sub(context))..=index).map(shown));
            next = index + 1;
        }
    }
    found
}

pub async fn grep(call: &Call, params: Grep) -> Result<Matches, Error> {
    let (pattern, context): (Regex, usize) = (compile(&params)?, params.context as usize);
    let mut ids = call.with(move |daemon| choose(daemon.state(), params.sessions, params.all)).await?.into_iter();
    let (mut sessions, mut bytes): (Vec<SessionMatches>, usize) = Default::default();
    while bytes < ANSWER_BYTES
        && let Some(id) = ids.next()
    {
        let Some((name, incarnation, checkpoint)) = call.with(move |daemon| locate(daemon, id)).await else { continue };
        let [first, second] = [pattern.clone(), pattern.clone()];
        let in_checkpoint = move || Some(search(&first, &text_of_checkpoint(checkpoint?)?, context));
        let lines: Vec<MatchedLine> = match spawn_blocking(in_checkpoint).await {
            Ok(Some(lines)) => lines,
            _ => {
                let text: String =
                    screens::look_at(call, incarnation, |screen, _| screen.joined_text(true, false)).await;
                spawn_blocking(move || search(&second, &text, context))
                    .await
                    .map_err(|error| Code::Failed.error(error))?
            }
        };
        bytes += lines.iter().map(|line| line.text.len() + LINE_BYTES).sum::<usize>();
        if !lines.is_empty() {
            sessions.push(SessionMatches { id, name, lines });
        }
    }
    call.with(|daemon| daemon.release_memory_after(1000)).await;
    Ok(Matches { sessions, rest: ids.collect() })
}
