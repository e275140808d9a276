//! Writes other tools' files into a sandbox's home.

use std::fs;

use serde_json::{Value, json};

use crate::support::Sandbox;

pub fn write(sandbox: &Sandbox, name: &str, content: impl ToString) {
    let path = sandbox.home.join(name);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content.to_string())).unwrap();
}

/// A panel of cmux, named by its id.
pub fn panel(sandbox: &Sandbox, id: &str, conversation: Option<&str>) -> Value {
    let agent = conversation.map(|conversation| json!({"kind": "mine", "sessionId": conversation}));
    json!({"id": id, "type": "terminal", "title": id, "directory": sandbox.home, "terminal": {"agent": agent}})
}

pub fn cmux(panels: &[Value]) -> Value {
    json!({"windows": [{"tabManager": {"workspaces": [{"customTitle": "work", "panels": panels}]}}]})
}

/// A line of tmux-resurrect for the first window of a session.
pub fn pane_line(session: &str, pane: u32, cwd: impl AsRef<std::path::Path>, command: &str) -> String {
    format!("pane\t{session}\t0\t1\t:*\t{pane}\ttitle\t:{}\t1\tsh\t:{command}\n", cwd.as_ref().display())
}

/// `read`, `imported`, `known` and `duplicates`.
pub fn counts(result: &Value) -> [u64; 4] {
    ["read", "imported", "known", "duplicates"].map(|count| result[count].as_u64().unwrap())
}

/// All that an import could change.
pub fn state(sandbox: &Sandbox) -> (Value, Value, Vec<Value>) {
    (sandbox.json(&["ls", "--all"]), sandbox.json(&["workspace", "ls"]), sandbox.events())
}
