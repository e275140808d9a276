//! From the rings into the histories, and what a terminal does for its program while no client does.

pub mod cwd;
pub mod disk;
pub mod lifetime;
pub mod pump;
pub mod reports;
pub mod screens;
pub mod suspend;
