//! The event log as a stream that resumes by `seq`. It asks for more only when its reader does, so it holds one piece.

use std::collections::VecDeque;

use ptykeep_api::{self as api, Error, ListEvents};

use crate::{Client, Need};

/// What a subscriber is told.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// The next event.
    Event(Box<api::Event>),
    /// Events were missed, as they are no longer kept. Take a fresh listing; the subscription goes on.
    Gap,
}

#[derive(Debug)]
pub struct Cursor {
    pub request: ListEvents,
    pub ready: VecDeque<Notice>,
    /// Where it began.
    pub since: u64,
}

impl Cursor {
    pub fn new(request: &ListEvents, mut first: api::Events) -> Cursor {
        first.gap &= request.since != u64::MAX;
        let since = request.since.min(first.next);
        let mut cursor = Cursor { request: request.clone().wait(true), ready: VecDeque::new(), since };
        cursor.take(first);
        cursor
    }

    pub fn take(&mut self, piece: api::Events) {
        self.request.since = piece.next;
        self.ready.extend(piece.gap.then_some(Notice::Gap));
        self.ready.extend(piece.events.into_iter().map(Box::new).map(Notice::Event));
    }
}

/// A subscription. It waits through control's restarts, and never starts one that was stopped on purpose.
#[derive(Debug)]
pub struct Events {
    client: Client,
    cursor: Cursor,
}

impl Events {
    /// Subscribes to the events that the request selects, such as [`ListEvents::from_now`]. Its `wait` is ignored.
    pub fn subscribe(mut client: Client, request: &ListEvents) -> Result<Events, Error> {
        let first = client.call(&request.clone().wait(false))?;
        Ok(Events { client, cursor: Cursor::new(request, first) })
    }

    /// The `seq` after which it began.
    pub fn since(&self) -> u64 {
        self.cursor.since
    }

    /// Waits for the next notice.
    pub fn recv(&mut self) -> Result<Notice, Error> {
        loop {
            if let Some(notice) = self.cursor.ready.pop_front() {
                return Ok(notice);
            }
            let piece = self.client.call_until(&self.cursor.request, Need::Reconnect, None)?;
            self.cursor.take(piece);
        }
    }
}
