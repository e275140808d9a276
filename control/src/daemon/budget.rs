//! The memory that control's callers may take together.

use std::cell::Cell;
use std::rc::Rc;

use ptykeep_api::limits::REQUEST_MEMORY;
use ptykeep_api::{Code, Error};

#[derive(Clone, Default)]
pub struct Budget(Rc<Cell<usize>>);

/// Bytes of the budget, which go back when this is dropped.
pub struct Share {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    /// For memory that is in use already, or too little to refuse.
    pub fn count(&self, bytes: usize) -> Share {
        self.0.update(|taken| taken + bytes);
        Share { budget: self.clone(), bytes }
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() > REQUEST_MEMORY.most
    }

    pub fn take(&self, bytes: usize) -> Result<Share, Error> {
        self.take_within(bytes, REQUEST_MEMORY.most)
    }

    /// For a caller's one small request, which others' large ones must not keep out.
    pub fn take_reserve(&self, bytes: usize) -> Result<Share, Error> {
        self.take_within(bytes, 2 * REQUEST_MEMORY.most)
    }

    fn take_within(&self, bytes: usize, most: usize) -> Result<Share, Error> {
        if self.0.get() + bytes > most {
            return Err(Code::Failed.error(format!(
                "control holds too many requests and unread answers {REQUEST_MEMORY}: ask again later. Nothing was done"
            )));
        }
        Ok(self.count(bytes))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.0.update(|taken| taken - self.bytes);
    }
}
