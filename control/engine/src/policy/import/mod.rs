//! Import: another tool's terminals become sessions that it still owns. It is one step, which starts and kills nothing.

pub mod arrivals;
pub mod groups;
mod records;
