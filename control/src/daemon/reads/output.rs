//! The methods that read a session's screen or output. They need no answer from its host.

use ptykeep_api::limits::TEXT_SIZE;
use ptykeep_api::{
    Code, Error, Exit, GetOutput, GetRows, GetSnapshot, Moment, Output, Read, Rows, Snapshot, Text, Which,
};
use ptykeep_engine::hosts::find::FindHistory;
use ptykeep_engine::input::courier;
use ptykeep_engine::policy::earlier;
use ptykeep_engine::record::Found;
use ptykeep_engine::state::waits::Topic;
use ptykeep_migration::record::Ended;
use ptykeep_screen::{Screen, plain_text};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Offset;

use crate::daemon::budget::Share;
use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::screens;

pub const PIECE: usize = 1 << 20;

/// The end of a session's output.
pub fn head(daemon: &mut Daemon, found: Found) -> Result<Offset, Error> {
    daemon.terminal(found.incarnation);
    courier::output_end(daemon.engine.state(), &mut daemon.terminals, found)
}

/// Refuses a history of which a later release has written a part, and which would seem to have gaps.
fn check_readable(daemon: &mut Daemon, found: Found) -> Result<(), Error> {
    daemon.terminal(found.incarnation).history.refusal().map_or(Ok(()), |why| Err(Code::Unsupported.error(why)))
}

/// Refuses an offset that the session has not reached, which must be from another incarnation.
pub fn check_offset(daemon: &mut Daemon, found: Found, offset: Offset) -> Result<Offset, Error> {
    match head(daemon, found)? {
        head if offset > head => Err(Code::BadInput.error(format!("bad offset {offset}: the output ends at {head}"))),
        _ => Ok(offset),
    }
}

/// One piece of output, from `since` or else the first offset after it that is kept.
pub fn piece(daemon: &mut Daemon, found: Found, since: Offset) -> Result<Output, Error> {
    let (head, mut bytes): (Offset, Vec<u8>) = (head(daemon, found)?, Vec::new());
    let (history, ring) = daemon.terminal(found.incarnation).parts();
    let start: Offset = history.read(ring, since, PIECE, &mut bytes);
    let offset: Offset = if bytes.is_empty() { head } else { start };
    let ended: Option<&Ended> = earlier::ending(daemon.state(), &found.pinned())?;
    let exit: Option<Exit> = if offset + bytes.len() >= head { ended.map(|ended| ended.exit.clone()) } else { None };
    Ok(Output {
        session: found.id,
        incarnation: found.incarnation,
        offset,
        bytes: Bytes(bytes),
        head,
        exit,
        moments: Vec::new(),
    })
}

/// Adds the times and sizes to a piece. One that would have very many is cut short.
fn add_moments(daemon: &mut Daemon, found: Found, mut output: Output) -> Output {
    const MOST_MOMENTS: usize = 10_000;
    let end: Offset = output.offset + output.bytes.0.len();
    for stamp in daemon.terminal(found.incarnation).history.stamps(output.offset) {
        // A resize at the very end belongs to no later piece.
        if stamp.offset > end || (stamp.offset == end && end < output.head) {
            break;
        }
        if output.moments.len() >= MOST_MOMENTS && stamp.offset > output.offset && stamp.offset < end {
            output.bytes.0.truncate(stamp.offset.since(output.offset));
            output.exit = None;
            break;
        }
        output.moments.push(Moment { offset: stamp.offset, at_ms: stamp.at, size: stamp.size });
    }
    output.moments.dedup();
    output
}

/// The incarnation whose history is asked for, which may be an earlier one.
async fn find_history(call: &Call, which: Which) -> Result<Found, Error> {
    let asked: Which = which.clone();
    let find_earlier = move |daemon: &mut Daemon| {
        let (id, run) = earlier::find_earlier(daemon.state(), &asked)?;
        // A backup that 0.1.0 has saved after a rollback has the record without the history.
        daemon.terminals.archive.folder(run.incarnation).exists().then_some(Found { id, incarnation: run.incarnation })
    };
    if which.incarnation.is_some()
        && let Some(found) = call.with(find_earlier).await
    {
        return Ok(found);
    }
    call.run(FindHistory::new(which)).await
}

pub async fn read(call: &Call, params: Read) -> Result<Text, Error> {
    let found: Found = find_history(call, params.which).await?;
    call.with(move |daemon| check_readable(daemon, found)).await?;
    let Read { scrollback, ansi, join, tail, since, .. } = params;
    let mut text: Text = match since {
        Some(_) if ansi => return Err(Code::BadInput.error("the text since an offset has no colours: use `output`")),
        Some(since) => {
            let range = move |daemon: &mut Daemon| {
                Ok::<_, Error>((first_offset(daemon, found, Some(since))?, head(daemon, found)?))
            };
            let (since, offset) = call.with(range).await?;
            let (text, omitted) = text_between(call, found, since, offset).await?;
            Text { text: text.strip_suffix('\n').unwrap_or(&text).to_owned(), offset, omitted: Some(omitted) }
        }
        None => {
            let (scrollback, write) =
                (scrollback || tail.is_some(), if join { Screen::joined_text } else { Screen::text });
            let read = move |screen: &Screen, offset: Offset| Text {
                text: write(screen, scrollback, ansi),
                offset,
                omitted: None,
            };
            screens::look_at(call, found.incarnation, read).await
        }
    };
    if let Some(count) = tail {
        let kept: usize = text.text.rsplit('\n').take(count as usize).map(|line| line.len() + 1).sum();
        text.text.drain(..text.text.len().saturating_sub(kept.saturating_sub(1)));
    }
    Ok(text)
}

/// A stretch of output as plain text, and how many of its bytes are missing from that.
pub async fn text_between(call: &Call, found: Found, since: Offset, end: Offset) -> Result<(String, u64), Error> {
    let (mut from, mut bytes): (Offset, Vec<u8>) = (since.max(end.back(TEXT_SIZE.most)), Vec::new());
    let _memory: Option<Share> =
        (end.since(from) > PIECE).then(|| call.budget.take(2 * end.since(from))).transpose()?;
    while from < end {
        let output: Output = call.with(move |daemon| piece(daemon, found, from)).await?;
        let wanted: usize = if output.offset < end { end.since(output.offset).min(output.bytes.0.len()) } else { 0 };
        bytes.extend(&output.bytes.0[..wanted]);
        from = if wanted == 0 { end } else { output.offset + wanted };
    }
    let omitted: u64 = (end.since(since) - bytes.len()) as u64;
    if bytes.len() < PIECE / 16 {
        return Ok((plain_text(&bytes), omitted));
    }
    let text = tokio::task::spawn_blocking(move || plain_text(&bytes)).await;
    Ok((text.map_err(|error| Code::Failed.error(error))?, omitted))
}

pub async fn snapshot(call: &Call, params: GetSnapshot) -> Result<Snapshot, Error> {
    let found: Found = find_history(call, params.which).await?;
    Ok(screens::snapshot(call, found.incarnation, params.scrollback).await)
}

fn first_offset(daemon: &mut Daemon, found: Found, since: Option<Offset>) -> Result<Offset, Error> {
    check_readable(daemon, found)?;
    match since {
        // A lost session's client may have seen more than was journaled.
        Some(since)
            if earlier::ending(daemon.state(), &found.pinned())?.is_some_and(|ended| ended.offset.is_none()) =>
        {
            Ok(since.min(head(daemon, found)?))
        }
        Some(since) => check_offset(daemon, found, since),
        None => {
            let (history, ring) = daemon.terminal(found.incarnation).parts();
            Ok(history.start(ring))
        }
    }
}

pub async fn output(call: &Call, params: GetOutput) -> Result<Output, Error> {
    let found: Found = find_history(call, params.which).await?;
    let since: Offset = call.with(move |daemon| first_offset(daemon, found, params.since)).await?;
    let take_news = move |daemon: &mut Daemon| {
        let runs: bool = daemon.state().find(&found.pinned()).is_ok_and(|record| record.run.ended.is_none());
        (!params.wait || !runs || head(daemon, found) != Ok(since)).then(|| {
            let output: Output = piece(daemon, found, since)?;
            Ok(if params.times { add_moments(daemon, found, output) } else { output })
        })
    };
    call.watch(Topic::Session(found.id), None, take_news).await.expect("there is no deadline")
}

pub async fn rows(call: &Call, params: GetRows) -> Result<Rows, Error> {
    let found: Found = find_history(call, params.which).await?;
    call.with(move |daemon| check_readable(daemon, found)).await?;
    let look = move |screen: &Screen, _| screen.rows(params.first, params.last.unwrap_or(i32::MAX), params.ansi);
    Ok(screens::look_at(call, found.incarnation, look).await)
}
