//! An attached terminal, for a thread that blocks or polls.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use ptykeep_api::{self as api, Error};
use ptykeep_shared::ids::Offset;

use crate::Client;
use crate::attachment::{Answer, Attachment, Event, Question, resuming, terminal_methods};
use crate::connection::wait_for;

/// A client's end of one session. Call [`Terminal::turn`] in a loop, or, to wait for other things too, poll
/// [`Terminal::interest`] and call [`Terminal::step`]. Dropping it detaches, and the session goes on.
#[derive(Debug)]
pub struct Terminal {
    attachment: Attachment,
    client: Client,
}

impl Terminal {
    /// Attaches. A `lossless` reader gets every byte that is kept, however far behind it is, and has its place held
    /// when its connection breaks; any other is repainted when that is quicker.
    pub fn attach(mut client: Client, request: &api::Attach, lossless: bool) -> Result<Terminal, Error> {
        let reply = client.call(request)?;
        Ok(Terminal { attachment: Attachment::new(client.access.clone(), request, reply, lossless, None), client })
    }

    /// Attaches a lossless reader that has the output below `offset` already, and so gets no snapshot.
    ///
    /// Offsets count one incarnation's bytes, so the request has to name the incarnation. Its `open` is ignored.
    pub fn resume(mut client: Client, request: &api::Attach, offset: Offset) -> Result<Terminal, Error> {
        let request = &resuming(request)?;
        let reply = client.call(request)?;
        Ok(Terminal { attachment: Attachment::new(client.access.clone(), request, reply, true, Some(offset)), client })
    }

    terminal_methods!();

    /// The client that this terminal asks control with.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// See [`api::Attachment::reports_size`].
    #[doc(hidden)]
    pub fn control_reports_size(&self) -> bool {
        self.attachment.reports_size
    }

    /// What to wait for: the socket and whether to wait for room in it, and the time of the next attempt.
    pub fn interest(&self) -> (Option<(BorrowedFd<'_>, bool)>, Option<Instant>) {
        self.attachment.interest()
    }

    /// Waits until there is something to do or the deadline has come, and does it. After the last event it is an error.
    pub fn turn(&mut self, deadline: Option<Instant>, each: impl FnMut(Event<'_>)) -> Result<(), Error> {
        if self.attachment.ended {
            return Err(api::Code::Ended.error(format!("the attachment to {} has ended", self.session().name)));
        }
        self.flush();
        let (socket, retry_at) = self.interest();
        let until = deadline.into_iter().chain(retry_at).min();
        match socket {
            Some((socket, writable)) => drop(wait_for(socket, writable, until)),
            None => std::thread::sleep(until.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))),
        }
        self.step(each)
    }

    /// Reads what has come, and reconnects or catches up if that is due, for which it waits at most a second; over
    /// ssh, an answer that is on its way gets 30.
    pub fn step(&mut self, mut each: impl FnMut(Event<'_>)) -> Result<(), Error> {
        if let Some(question) = self.attachment.step(&mut each)? {
            let client = &mut self.client;
            let answer = match question {
                Question::Session(get) => client.ask(&get).map(Box::new).map(Answer::Session),
                Question::Output(get) => client.ask(&get).map(Answer::Output),
                Question::Snapshot(get) => client.ask(&get).map(Answer::Snapshot),
            };
            self.attachment.answer(answer, &mut each)?;
        }
        self.flush();
        Ok(())
    }
}
