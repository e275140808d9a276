//! Numbers the subscriptions and the terminals, and limits how many are open.

use std::cell::Cell;
use std::rc::Rc;

use ptykeep_api::limits::API_STREAMS;
use ptykeep_client::api::{Code, Error};

#[derive(Default)]
pub struct Streams {
    last_number: Cell<u64>,
    /// Each open stream has a clone.
    open: Rc<()>,
}

/// A stream's number. The stream counts as open until this is dropped.
pub struct Ticket {
    pub number: u64,
    _open: Rc<()>,
}

impl Streams {
    pub fn open(&self) -> Result<Ticket, Error> {
        if Rc::strong_count(&self.open) > API_STREAMS.most {
            return Err(
                Code::Conflict.error(format!("too many terminals and subscriptions are open {API_STREAMS}: end one"))
            );
        }
        self.last_number.update(|last| last + 1);
        Ok(Ticket { number: self.last_number.get(), _open: Rc::clone(&self.open) })
    }
}
