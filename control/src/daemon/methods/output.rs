//! The methods that read a session's screen or output. They need no answer from its host.

use std::time::{Duration, Instant};

use ptykeep_api::{Code, Error, GetOutput, GetSnapshot, Output, Read, Snapshot, Text, Which};
use ptykeep_screen::Screen;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};

use super::{Found, Key};
use crate::daemon::waiters::Topic;
use crate::daemon::{Daemon, Handle};
use crate::history::{ANSWER, GLANCE, Preview};

const PIECE: usize = 1 << 20;
/// A screen that needs more CPU time than this to catch up is not waited for.
const WORTH_WAITING: Duration = Duration::from_secs(4);
/// The same while the program goes on printing. By then the screen would be out of date again.
const WORTH_WAITING_IN_FLOOD: Duration = Duration::from_millis(150);
const SCREEN_TIMEOUT: Duration = Duration::from_secs(10);

impl Daemon {
    /// The screen as far as it gets in a moment, and the offset of that. After [`Handle::await_screen`], that is all.
    pub(in crate::daemon) fn screen(&mut self, incarnation: Incarnation) -> (&mut Screen, Offset) {
        self.touch(incarnation);
        let (history, ring) = self.terminal(incarnation).parts();
        history.current_screen(ring, ANSWER)
    }

    /// The end of a session's output. What was recorded at its exit counts even if the journal has less.
    pub(super) fn head(&mut self, found: Found) -> Result<Offset, Error> {
        let recorded = self.core.ending(&found.pinned())?.and_then(|ended| ended.offset);
        Ok(recorded.unwrap_or_else(|| self.terminal(found.incarnation).history.end()))
    }

    /// Refuses a history of which a later release has written a part, and which would seem to have gaps.
    fn check_readable(&mut self, found: Found) -> Result<(), Error> {
        self.terminal(found.incarnation).history.refusal().map_or(Ok(()), |why| Err(Code::Unsupported.error(why)))
    }

    /// Refuses an offset that the session has not reached, which must be from another incarnation.
    pub(super) fn check_offset(&mut self, found: Found, offset: Offset) -> Result<Offset, Error> {
        match self.head(found)? {
            head if offset > head => {
                Err(Code::BadInput.error(format!("bad offset {offset}: the output ends at {head}")))
            }
            _ => Ok(offset),
        }
    }

    pub(super) fn output(&mut self, found: Found, since: Offset) -> Result<Output, Error> {
        let (head, mut bytes) = (self.head(found)?, Vec::new());
        let (history, ring) = self.terminal(found.incarnation).parts();
        let start = history.read(ring, since, PIECE, &mut bytes);
        let offset = if bytes.is_empty() { head } else { start };
        let ended = self.core.ending(&found.pinned())?.filter(|_| offset + bytes.len() >= head);
        let exit = ended.map(|ended| ended.exit.clone());
        Ok(Output { session: found.id, incarnation: found.incarnation, offset, bytes: Bytes(bytes), head, exit })
    }
}

impl Handle {
    /// The incarnation whose history is asked for, which may be an earlier one.
    async fn find_history(&self, which: &Which) -> Result<Found, Error> {
        let earlier = self.get().core.find_earlier(which).map(|(id, run)| Found { id, incarnation: run.incarnation });
        // A backup that 0.1.0 has saved after a rollback has the record without the history.
        let is_kept = |found: &Found| self.get().archive.folder(found.incarnation).exists();
        match earlier.filter(is_kept) {
            Some(found) => Ok(found),
            None => self.find_with_history(which).await,
        }
    }

    /// Brings a screen up to the output that there is now, a turn at a time, so that it holds up nobody else. Gives `false`,
    /// as soon as that is clear, if it would take too long.
    pub(in crate::daemon) async fn await_screen(&self, incarnation: Incarnation) -> bool {
        let (began, end) = (Instant::now(), self.get().terminal(incarnation).history.end());
        while began.elapsed() < SCREEN_TIMEOUT {
            {
                let mut daemon = self.get();
                daemon.touch(incarnation);
                let (history, ring) = daemon.terminal(incarnation).parts();
                if history.take_turn(ring, end) >= end {
                    return true;
                }
                let is_printing = ring.is_some_and(|ring| ring.head() > end);
                if history.time_to(end) > if is_printing { WORTH_WAITING_IN_FLOOD } else { WORTH_WAITING } {
                    return false;
                }
            }
            tokio::task::yield_now().await;
        }
        false
    }

    /// Shows `look` the screen as of now and its offset, or else a [`Preview`] of it.
    pub(super) async fn look_at_screen<T>(
        &self,
        incarnation: Incarnation,
        look: impl FnOnce(&Screen, Offset) -> T,
    ) -> T {
        if self.await_screen(incarnation).await {
            let mut daemon = self.get();
            let (history, ring) = daemon.terminal(incarnation).parts();
            let (screen, offset) = history.current_screen(ring, GLANCE);
            return look(screen, offset);
        }
        let mut preview: Preview = {
            let mut daemon = self.get();
            let (history, ring) = daemon.terminal(incarnation).parts();
            history.preview(ring)
        };
        loop {
            tokio::task::yield_now().await;
            let mut daemon = self.get();
            let (history, ring) = daemon.terminal(incarnation).parts();
            if let Some(offset) = preview.take_turn(history, ring) {
                return look(&preview.screen, offset);
            }
        }
    }

    pub(super) async fn snapshot(&self, incarnation: Incarnation, scrollback: bool) -> Snapshot {
        let take = |screen: &Screen, offset| Snapshot {
            offset,
            size: screen.size(),
            bytes: Bytes(screen.snapshot(scrollback)),
        };
        self.look_at_screen(incarnation, take).await
    }
}

pub async fn read(handle: &Handle, params: Read, _: Key<'_>) -> Result<Text, Error> {
    let found = handle.find_history(&params.which).await?;
    handle.get().check_readable(found)?;
    let read = |screen: &Screen, offset| Text { text: screen.text(params.scrollback, params.ansi), offset };
    Ok(handle.look_at_screen(found.incarnation, read).await)
}

pub async fn snapshot(handle: &Handle, params: GetSnapshot, _: Key<'_>) -> Result<Snapshot, Error> {
    let found = handle.find_history(&params.which).await?;
    Ok(handle.snapshot(found.incarnation, params.scrollback).await)
}

pub async fn output(handle: &Handle, params: GetOutput, _: Key<'_>) -> Result<Output, Error> {
    let found = handle.find_history(&params.which).await?;
    handle.get().check_readable(found)?;
    let since = match params.since {
        // A lost session's client may have seen more than was journaled.
        Some(since) if handle.get().core.ending(&found.pinned())?.is_some_and(|ended| ended.offset.is_none()) => {
            since.min(handle.get().head(found)?)
        }
        Some(since) => handle.get().check_offset(found, since)?,
        None => {
            let mut daemon = handle.get();
            let (history, ring) = daemon.terminal(found.incarnation).parts();
            history.start(ring)
        }
    };
    let has_news = |daemon: &mut Daemon| {
        let runs = daemon.core.find(&found.pinned()).is_ok_and(|record| record.run.ended.is_none());
        (!params.wait || !runs || daemon.head(found) != Ok(since)).then_some(())
    };
    handle.watch(Topic::Session(found.id), None, has_news).await;
    handle.get().output(found, since)
}
