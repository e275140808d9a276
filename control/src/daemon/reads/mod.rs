//! The methods that read a history or the event log. They change nothing, and may wait for hours and in thousands.

pub mod events;
pub mod grep;
pub mod output;
pub mod text_search;
pub mod wait;
