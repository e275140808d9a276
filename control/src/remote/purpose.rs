//! What a channel is opened to, and how one to control is refused.

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::HostId;
use serde::{Deserialize, Serialize};

/// What a channel is opened to.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "kebab-case")]
pub enum Purpose {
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

/// The line that ends a connection to control's API with an error. With `unreached`, the client may try again.
pub fn refusal(error: &ptykeep_client::api::Error, unreached: bool) -> Vec<u8> {
    let code = if unreached { ptykeep_client::UNREACHED } else { error.code.number() };
    let error = serde_json::json!({"code": code, "message": error.message, "data": error});
    format!("{}\n", serde_json::json!({"jsonrpc": "2.0", "id": null, "error": error})).into_bytes()
}
