//! The shell around the engine. One loop ([`turn`]) owns the engine, the store, the terminals and the links to hosts. Tasks reach
//! them only by messages to that loop, and hear back only after its commit.

mod agents;
mod budget;
mod call;
mod effects;
mod environment;
mod files;
mod hosts;
mod leftovers;
mod links;
mod mailbox;
mod methods;
mod notify;
mod parts;
mod probes;
mod reads;
mod rings;
mod scopes;
mod show;
mod start;
mod tmux;
mod turn;
mod upkeep;

pub use start::serve;
