//! What every command has, and how it prints.

use std::io::{self, Write};

use ptykeep_client::Client;
use ptykeep_shared::dir::Dir;
use serde::Serialize;

/// What every command has.
#[derive(Clone)]
pub struct Context {
    pub json: bool,
    pub client: Client,
    /// This machine's installation.
    pub dir: Dir,
    /// Where the client leads, if to another machine.
    pub ssh: Option<ptykeep_client::Ssh>,
}

impl Context {
    /// Prints a result: as JSON, or as `for_people` words it.
    pub fn print<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        let mut text = if self.json { serde_json::to_string(value)? } else { for_people(value) };
        if !text.is_empty() {
            text.push('\n');
        }
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

/// Says something on standard error, if there is one.
pub fn warn(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "ptykeep: {message}");
}
