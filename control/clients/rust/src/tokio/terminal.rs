//! An attached terminal.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;

use ptykeep_api::{self as api, Error};
use ptykeep_shared::ids::Offset;

use super::Client;
use super::readiness::{Readiness, sleep_until};
use crate::attachment::{Answer, Attachment, Event, Question, resuming, terminal_methods};

type Asking = Pin<Box<dyn Future<Output = Result<Answer, Error>> + Send>>;

/// A client's end of one session. Call [`Terminal::recv`] in a loop. Dropping it detaches, and the session goes on.
pub struct Terminal {
    attachment: Attachment,
    client: Client,
    /// With the number of its connection.
    readiness: Option<(u64, Readiness)>,
    /// Kept here, so that a `select!` that drops [`Terminal::recv`] does not begin the question again.
    asking: Option<Asking>,
    ready: VecDeque<Event<'static>>,
}

impl fmt::Debug for Terminal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Terminal").field("session", &self.session().id).finish_non_exhaustive()
    }
}

async fn ask(client: Client, question: Question) -> Result<Answer, Error> {
    match question {
        Question::Session(get) => client.ask(&get).await.map(Box::new).map(Answer::Session),
        Question::Output(get) => client.ask(&get).await.map(Answer::Output),
        Question::Snapshot(get) => client.ask(&get).await.map(Answer::Snapshot),
    }
}

impl Terminal {
    /// Attaches. A `lossless` reader gets every byte that is kept, however far behind it is, and has its place held
    /// when its connection breaks; any other is repainted when that is quicker.
    pub async fn attach(client: Client, request: &api::Attach, lossless: bool) -> Result<Terminal, Error> {
        Terminal::begin(client, request, lossless, None).await
    }

    /// Attaches a lossless reader that has the output below `offset` already, and so gets no snapshot.
    ///
    /// Offsets count one incarnation's bytes, so the request has to name the incarnation. Its `open` is ignored.
    pub async fn resume(client: Client, request: &api::Attach, offset: Offset) -> Result<Terminal, Error> {
        let request = &resuming(request)?;
        Terminal::begin(client, request, true, Some(offset)).await
    }

    async fn begin(
        client: Client,
        request: &api::Attach,
        lossless: bool,
        from: Option<Offset>,
    ) -> Result<Terminal, Error> {
        let attachment = Attachment::new(client.access.clone(), request, client.call(request).await?, lossless, from);
        Ok(Terminal { attachment, client, readiness: None, asking: None, ready: VecDeque::new() })
    }

    terminal_methods!();

    /// Waits for the next event, and gives `None` after the last. Dropping the future loses nothing.
    pub async fn recv(&mut self) -> Result<Option<Event<'static>>, Error> {
        loop {
            match self.try_recv() {
                None if !self.attachment.ended => self.turn().await?,
                event => return Ok(event),
            }
        }
    }

    /// The next event, if it is here already. [`Terminal::offset`] is past all of those.
    pub fn try_recv(&mut self) -> Option<Event<'static>> {
        self.ready.pop_front()
    }

    /// Waits until there is something to do, and does it. That may bring events for [`Terminal::try_recv`], or only lower
    /// [`Terminal::unconfirmed`]. After the last event it waits for ever. Dropping the future loses nothing.
    pub async fn turn(&mut self) -> Result<(), Error> {
        self.flush();
        if self.asking.is_none() {
            self.await_socket().await?;
            let question = self.attachment.step(&mut |event| self.ready.push_back(event.into_owned()))?;
            self.asking = question.map(|question| -> Asking { Box::pin(ask(self.client.clone(), question)) });
        } else if let Some(asking) = &mut self.asking {
            let answer = asking.await;
            self.asking = None;
            self.attachment.answer(answer, &mut |event| self.ready.push_back(event.into_owned()))?;
        }
        self.flush();
        // A duplicate would keep a closed connection open.
        let current = self.attachment.interest().0.map(|_| self.attachment.connections);
        self.readiness.take_if(|(number, _)| Some(*number) != current);
        Ok(())
    }

    async fn await_socket(&mut self) -> Result<(), Error> {
        let (socket, retry_at) = self.attachment.interest();
        let Some((socket, writable)) = socket else {
            sleep_until(retry_at).await;
            return Ok(());
        };
        let (_, readiness) = match &mut self.readiness {
            Some(known) => known,
            none => none.insert((self.attachment.connections, Readiness::of(socket)?)),
        };
        tokio::select! {
            () = readiness.wait(writable) => {}
            () = sleep_until(retry_at) => {}
        }
        Ok(())
    }
}
