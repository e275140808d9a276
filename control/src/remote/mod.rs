//! Other machines. A link is one run of the user's `ssh`, with `ptykeep link` at its far end. It carries channels: to
//! control, to a host, or to a command that runs there. docs/maintainers/link.md has its bytes.

mod bridge;
mod far;
mod greeting;
mod install;
mod login;
mod mux;
mod near;
mod purpose;
mod run;
mod runtime;

pub use bridge::bridge;
pub use far::serve;
pub use install::{IfPresent, install};
pub use near::{Destination, NOT_INSTALLED, Prompts, SshLink};
pub use purpose::Command;
pub use run::{Output, Printed};
pub use runtime::block_on;
