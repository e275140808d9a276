//! The result of a run, as JSON, a table and a chart.

mod chart;
mod model;
mod table;

pub use chart::chart;
pub use model::Report;
pub use table::table;
