//! A caller in another pid namespace has other numbers for processes, and none for those that it cannot see.

use serde_json::Value;

use crate::context;

fn translate(value: &mut Value, peer: Option<u32>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| translate(item, peer)),
        Value::Object(fields) => {
            let is_event: bool = fields.contains_key("seq");
            for (name, field) in fields {
                match name.as_str() {
                    // These are the callers' own.
                    "labels" => {}
                    "data" if !is_event => {}
                    "pid" | "orphan_pid" => {
                        *field = field.as_u64().and_then(|pid| context::pid_as_seen_by(peer, pid as u32)).into();
                    }
                    _ => translate(field, peer),
                }
                if name == "standby" && field["pid"].is_null() {
                    *field = Value::Null;
                }
            }
        }
        _ => {}
    }
}

/// Rewrites each pid in a result.
pub fn as_seen_by(peer: Option<u32>, result: String) -> String {
    let Ok(mut value) = serde_json::from_str::<Value>(&result) else { return result };
    translate(&mut value, peer);
    value.to_string()
}
