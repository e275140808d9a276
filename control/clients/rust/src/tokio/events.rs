//! The event log as a stream.

use ptykeep_api::{Error, ListEvents};

use super::Client;
use crate::events::Cursor;
use crate::{Need, Notice};

/// A subscription. It waits through control's restarts, and never starts one that was stopped on purpose.
#[derive(Debug)]
pub struct Events {
    client: Client,
    cursor: Cursor,
}

impl Events {
    /// Subscribes to the events that the request selects, such as [`ListEvents::from_now`]. Its `wait` is ignored.
    pub async fn subscribe(client: Client, request: &ListEvents) -> Result<Events, Error> {
        let first = client.call(&request.clone().wait(false)).await?;
        Ok(Events { client, cursor: Cursor::new(request, first) })
    }

    /// The `seq` after which it began.
    pub fn since(&self) -> u64 {
        self.cursor.since
    }

    /// The next notice, if it is here already.
    pub fn try_recv(&mut self) -> Option<Notice> {
        self.cursor.ready.pop_front()
    }

    /// Waits for the next notice. Dropping the future loses nothing.
    pub async fn recv(&mut self) -> Result<Notice, Error> {
        loop {
            if let Some(notice) = self.try_recv() {
                return Ok(notice);
            }
            let piece = self.client.call_until(&self.cursor.request, Need::Reconnect, None).await?;
            self.cursor.take(piece);
        }
    }
}
