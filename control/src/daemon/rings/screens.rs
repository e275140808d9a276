//! Looks at a screen a turn at a time, so that one which lags holds up nobody else.

use std::time::{Duration, Instant};

use ptykeep_api::Snapshot;
use ptykeep_screen::Screen;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};

use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::history::{GLANCE, Preview};

/// A screen that needs more CPU time than this to catch up is not waited for.
const WORTH_WAITING: Duration = Duration::from_secs(4);
/// The same while the program goes on printing. By then the screen would be out of date again.
const WORTH_WAITING_IN_FLOOD: Duration = Duration::from_millis(150);
const SCREEN_TIMEOUT: Duration = Duration::from_secs(10);

/// One turn toward `end`, which is the end of the output if it is not given. Gives whether the screen has got there, once that is clear.
fn take_turn(daemon: &mut Daemon, incarnation: Incarnation, end: Option<Offset>) -> (Offset, Option<bool>) {
    let (history, ring) = daemon.terminal(incarnation).parts();
    let end: Offset = end.unwrap_or_else(|| history.end());
    let has_arrived: Option<bool> = if history.take_turn(ring, end) >= end {
        Some(true)
    } else {
        let is_printing: bool = ring.is_some_and(|ring| ring.head() > end);
        (history.time_to(end) > if is_printing { WORTH_WAITING_IN_FLOOD } else { WORTH_WAITING }).then_some(false)
    };
    daemon.terminals.touch(incarnation);
    (end, has_arrived)
}

/// Brings a screen up to the output that there is now. Gives `false`, as soon as that is clear, if it would take too long.
pub async fn await_screen(call: &Call, incarnation: Incarnation) -> bool {
    let (began, mut end): (Instant, Option<Offset>) = (Instant::now(), None);
    while began.elapsed() < SCREEN_TIMEOUT {
        match call.with(move |daemon| take_turn(daemon, incarnation, end)).await {
            (_, Some(has_arrived)) => return has_arrived,
            (goal, None) => end = Some(goal),
        }
    }
    false
}

/// Shows `look` the screen as of now and its offset, or else a [`Preview`] of it.
pub async fn look_at<T: 'static>(
    call: &Call,
    incarnation: Incarnation,
    look: impl FnOnce(&Screen, Offset) -> T + 'static,
) -> T {
    if await_screen(call, incarnation).await {
        let look_now = move |daemon: &mut Daemon| {
            let (history, ring) = daemon.terminal(incarnation).parts();
            let (screen, offset) = history.current_screen(ring, GLANCE);
            look(screen, offset)
        };
        return call.with(look_now).await;
    }
    let mut last: Option<Preview> = None;
    loop {
        let turn = move |daemon: &mut Daemon| {
            let (history, ring) = daemon.terminal(incarnation).parts();
            let mut preview: Preview = last.unwrap_or_else(|| history.preview(ring));
            (history.advance_preview(&mut preview, ring), preview)
        };
        match call.with(turn).await {
            (Some(offset), preview) => return look(&preview.screen, offset),
            (None, preview) => last = Some(preview),
        }
    }
}

pub async fn snapshot(call: &Call, incarnation: Incarnation, scrollback: bool) -> Snapshot {
    look_at(call, incarnation, move |screen, offset| Snapshot {
        offset,
        size: screen.size(),
        bytes: Bytes(screen.snapshot(scrollback)),
    })
    .await
}

/// How many lines have been begun from an offset on, if that output is kept and is not too long to count.
fn lines_since(daemon: &mut Daemon, incarnation: Incarnation, mut from: Offset) -> Option<usize> {
    const MOST_BYTES: usize = 8 << 20;
    let ((history, ring), mut bytes, mut lines) = (daemon.terminal(incarnation).parts(), Vec::new(), 1);
    let end: Offset = Some(history.end()).filter(|&end| from <= end && end.since(from) <= MOST_BYTES)?;
    while from < end {
        if history.read(ring, from, 1 << 20, &mut bytes) != from || bytes.is_empty() {
            return None;
        }
        (lines, from) = (lines + memchr::memchr_iter(b'\n', &bytes).count(), from + bytes.len());
    }
    Some(lines)
}

/// A snapshot without the history that a terminal has which has shown the output up to `shown`.
pub async fn snapshot_since(call: &Call, incarnation: Incarnation, shown: Offset) -> Snapshot {
    let count = move |daemon: &mut Daemon| {
        let lines: usize = lines_since(daemon, incarnation, shown)?;
        let (history, ring) = daemon.terminal(incarnation).parts();
        let (screen, offset) = history.current_screen(ring, GLANCE);
        let snapshot: Snapshot = Snapshot { offset, size: screen.size(), bytes: Bytes(screen.snapshot_of_last(lines)) };
        (offset >= history.end()).then_some(snapshot)
    };
    let short: Option<Snapshot> = if await_screen(call, incarnation).await { call.with(count).await } else { None };
    match short {
        Some(snapshot) => snapshot,
        None => snapshot(call, incarnation, true).await,
    }
}
