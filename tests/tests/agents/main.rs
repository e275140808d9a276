//! The real agent CLIs, against a mock model, with no network but loopback.
//!
//! The tests need root and the packages of tests/agents/package.json, so they run only when asked:
//!
//! ```sh
//! npm install --ignore-scripts --no-package-lock --prefix tests/agents
//! cargo build --workspace && cargo test --workspace --test agents -- --ignored
//! ```
//!
//! `PTYKEEP_AGENT_PACKAGES` names another folder that has the packages in its `node_modules`.

/// Makes a test of `fn NAME(rig: &Rig)`. With a list of kinds, makes one for each of `fn NAME(rig: &Rig, kind: &str)`.
macro_rules! rig_test {
    ($name:ident) => {
        mod $name {
            #[test]
            #[ignore = "needs root and the agent CLIs"]
            fn run() {
                crate::rig::enter(super::$name);
            }
        }
    };
    ($name:ident: $($kind:ident),+) => {
        mod $name {$(
            #[test]
            #[ignore = "needs root and the agent CLIs"]
            fn $kind() {
                crate::rig::enter(|rig| super::$name(rig, stringify!($kind)));
            }
        )+}
    };
}

mod clean_start;
mod dashboard;
mod messages;
mod mock;
#[path = "../manual/page.rs"]
mod page;
mod plugin;
mod resume;
mod rig;
mod skill;
mod sleep;
mod states;
#[path = "../support/mod.rs"]
mod support;
mod team;
mod teammate;
