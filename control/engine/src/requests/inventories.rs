//! `workspace.apply`: reads an inventory that may be broken anywhere, and applies it.

use ptykeep_api::reason::Reason;
use ptykeep_api::{Applied, Apply, Code, Error, Inventory};
use serde::Deserialize;
use serde_json::Value;

use crate::policy::checks::check_tag;
use crate::policy::inventory;
use crate::requests::commands::Command;
use crate::state::State;

/// The value after the first key `app` in a text that need not be JSON.
fn app_named_in(text: &str) -> Option<String> {
    let value = |(at, key): (usize, &str)| {
        let rest: &str = text[at + key.len()..].trim_start().strip_prefix(':')?;
        String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
    };
    text.match_indices("\"app\"").find_map(value)
}

/// Gives the inventory, and its app as far as that can be told.
fn read(inventory: Value) -> (Result<Inventory, serde_json::Error>, Option<String>) {
    match inventory {
        Value::String(text) => {
            let text: &str = text.trim_start_matches('\u{feff}');
            let whole = || Some(serde_json::from_str::<Value>(text).ok()?.get("app")?.as_str()?.to_owned());
            match serde_json::from_str::<Inventory>(text) {
                Ok(inventory) => (Ok(inventory.clone()), Some(inventory.app)),
                Err(error) => (Err(error), whole().or_else(|| app_named_in(text))),
            }
        }
        value => {
            let app: Option<String> = value["app"].as_str().map(str::to_owned);
            (serde_json::from_value(value), app)
        }
    }
}

/// An inventory that cannot be read keeps its app's sessions from being reaped, since it may have listed any of them.
impl Command for Apply {
    type Reply = Applied;

    fn run(self, state: &mut State) -> Result<Applied, Error> {
        let (inventory, app) = read(self.inventory);
        let applied: Result<Applied, Error> = inventory
            .map_err(|error| {
                Code::BadInput.error(format!("the inventory is unreadable, and nothing was dropped: {error}"))
            })
            .and_then(|inventory| inventory::apply(state, &inventory, self.dry_run, self.force));
        let is_unreadable: bool = applied.as_ref().is_err_and(|error| error.code == Code::BadInput) && !self.dry_run;
        if is_unreadable && let Some(app) = app.filter(|app| check_tag("app", app).is_ok()) {
            inventory::withhold(state, &app, Some(Reason::InventoryUnreadable));
        }
        applied
    }
}
