//! What stands between a session's stream and the real terminal that shows it. It does no I/O.
//!
//! On the way out, a [`Relay`] lets queries reach the driver's terminal alone, and notes what the program changes
//! so that it can be undone. On the way in, it tells typing from replies.

mod changes;
mod decorations;
mod edit;
mod input;
mod output;
mod replies;
mod report;
#[cfg(test)]
mod tests;

use std::time::Duration;

use ptykeep_api::escape::Query;
use ptykeep_api::keys::Key;
use ptykeep_shared::ids::Offset;

pub use self::input::Input;
use self::input::InputSplitter;
use self::output::OutputFilter;
use self::replies::Awaited;

/// Filters both directions of one attachment to one incarnation.
#[derive(Debug)]
pub struct Relay {
    output: OutputFilter,
    input: InputSplitter,
    awaited: Awaited,
}

/// A relay for a terminal in its default modes.
impl Default for Relay {
    fn default() -> Relay {
        Relay::new(None)
    }
}

impl Relay {
    /// A relay that also looks for a detach key, unless that fails [`Key::can_detach`].
    #[doc(hidden)]
    pub fn new(detach_key: Option<Key>) -> Relay {
        Relay { output: OutputFilter::default(), input: InputSplitter::new(detach_key), awaited: Awaited::default() }
    }

    /// Appends to `out` what the terminal should be given for `bytes`. An unfinished sequence waits for its end.
    ///
    /// `offset` is the stream offset of the first byte, or `None` if `bytes` is a whole snapshot.
    /// `driver` says whether this client was the driver there; any other has the queries taken out.
    pub fn output(&mut self, offset: Option<Offset>, bytes: &[u8], driver: bool, out: &mut Vec<u8>) {
        if offset.is_none() {
            self.output.abandon_sequence(out);
        }
        self.output.filter(bytes, out, |query, sequence, end| {
            let Some(offset) = offset else { return false };
            if !driver {
                return false;
            }
            self.awaited.remember(query, sequence, (offset + end).0);
            true
        });
    }

    /// The last bytes of output, which wait for the end of their sequence.
    #[doc(hidden)]
    pub fn held_output(&self) -> &[u8] {
        self.output.held()
    }

    /// Sorts what the terminal sent. What may be the start of a sequence is held: see [`Relay::holds_input`].
    pub fn input(&mut self, bytes: &[u8], mut each: impl FnMut(Input<'_>)) {
        self.input.split(bytes, &mut self.awaited, &mut each);
        self.own_replies(|sequence, bytes| each(Input::Reply { sequence, bytes }));
    }

    /// Gives the replies that need no terminal, each with its sequence. Call it after [`Relay::output`]; otherwise they
    /// wait for the terminal's next input.
    pub fn own_replies(&mut self, mut each: impl FnMut(Offset, &[u8])) {
        while let Some(sequence) = self.awaited.next_own() {
            each(Offset(sequence), Query::PROGRAM_STATUS_REPLY.as_bytes());
        }
    }

    /// Whether input is being held. If no more comes within [`Relay::patience`], call [`Relay::flush_input`].
    pub fn holds_input(&self) -> bool {
        self.input.holds()
    }

    /// How long the held input is to wait for its rest.
    pub fn patience(&self) -> Duration {
        self.input.patience()
    }

    /// Gives out the held input as typing. A key or paste bracket that it began is still recognised.
    pub fn flush_input(&mut self, each: impl FnMut(Input<'_>)) {
        self.input.flush(each);
    }

    /// Whether a query is unanswered, so that its reply would land in the user's shell after a detach.
    ///
    /// Terminals ignore queries that they do not know, so a wait on this needs a deadline.
    #[doc(hidden)]
    pub fn awaits_reply(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// The bytes that undo what the output changed in a terminal of `rows` rows, and leave its cursor on a fresh line.
    ///
    /// They erase nothing. Output then starts afresh, while replies still on their way are recognised as before.
    pub fn restore(&mut self, rows: u16) -> Vec<u8> {
        std::mem::take(&mut self.output).restore(rows)
    }
}
