//! The methods that read a session's screen or output. They need no answer from its host.

use ptykeep_api::{Code, Error, Exit, GetOutput, GetSnapshot, Output, Read, Snapshot, Text, Which};
use ptykeep_engine::hosts::find::FindHistory;
use ptykeep_engine::input::courier;
use ptykeep_engine::policy::earlier;
use ptykeep_engine::record::Found;
use ptykeep_engine::state::waits::Topic;
use ptykeep_migration::record::Ended;
use ptykeep_screen::Screen;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Offset;

use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::screens;

const PIECE: usize = 1 << 20;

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
    Ok(Output { session: found.id, incarnation: found.incarnation, offset, bytes: Bytes(bytes), head, exit })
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
    let read =
        move |screen: &Screen, offset: Offset| Text { text: screen.text(params.scrollback, params.ansi), offset };
    Ok(screens::look_at(call, found.incarnation, read).await)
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
        (!params.wait || !runs || head(daemon, found) != Ok(since)).then(|| piece(daemon, found, since))
    };
    call.watch(Topic::Session(found.id), None, take_news).await.expect("there is no deadline")
}
