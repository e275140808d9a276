//! Stand-ins for all that the engine does not contain. None of them decides anything that the engine should.

pub mod host;
pub mod machine;
pub mod rings;
pub mod shell;
pub mod store;
pub mod world;
