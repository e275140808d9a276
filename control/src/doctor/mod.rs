//! Looks for what loses terminals.

mod report;

pub use report::{Report, Severity};
