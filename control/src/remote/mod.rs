//! Other machines. A link is one run of the user's `ssh`, with `ptykeep link` at its far end. It carries channels: to
//! control, to a host, or to a command that runs there. docs/link.md has its bytes.

mod bridge;
mod far;
mod greeting;
mod login;
mod mux;
mod near;
mod run;

pub use bridge::bridge;
pub use far::serve;
pub use near::{Destination, Link, Prompts};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::HostId;
pub use run::{Output, Printed};
use serde::{Deserialize, Serialize};
use tokio::task::LocalSet;

/// What a channel is opened to.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "kebab-case")]
enum Purpose {
    /// With `reconnect`, a control that was stopped on purpose is not started.
    Control {
        reconnect: bool,
    },
    Host {
        host: HostId,
    },
    Command(Command),
}

/// A command of the far machine's CLI.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Command {
    pub args: Vec<Bytes>,
    /// The width of the terminal that shows its output.
    pub columns: Option<u16>,
    /// It reads no input and waits for no program, and so is left to finish if the link breaks.
    pub finishes: bool,
}

/// Runs `work` and the tasks that it spawns on this thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = LocalSet::new().block_on(&runtime, work);
    runtime.shutdown_background();
    Ok(result)
}

/// The line that ends a connection to control's API with an error. With `unreached`, the client may try again.
fn refusal(error: &ptykeep_client::api::Error, unreached: bool) -> Vec<u8> {
    let code = if unreached { ptykeep_client::UNREACHED } else { error.code.number() };
    let error = serde_json::json!({"code": code, "message": error.message, "data": error});
    format!("{}\n", serde_json::json!({"jsonrpc": "2.0", "id": null, "error": error})).into_bytes()
}
