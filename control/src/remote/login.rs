//! A program that is started over a link belongs to the far machine. So on its way to control, a request that starts one
//! is given what the login has: its environment, umask, limits, directory and SSH agent.

use std::path::Path;

use ptykeep_client::api::{self, LINE_LIMIT, Method};
use ptykeep_shared::bytes::Bytes;
use serde_json::{Map, Value, json};

const STARTS: [&str; 7] = [
    api::New::NAME,
    api::Open::NAME,
    api::Attach::NAME,
    api::Run::NAME,
    api::Restore::NAME,
    api::RestartSession::NAME,
    api::FindConversations::NAME,
];

#[derive(Default)]
pub struct Login {
    /// The beginning of a line.
    held: Vec<u8>,
}

/// What the caller gave stays. Whatever has the wrong type is left for control to refuse.
fn complete(launch: &mut Map<String, Value>, method: &str) {
    let Ok(Value::Object(own)) = serde_json::to_value(crate::caller::process()) else { return };
    for (field, own) in own.into_iter().filter(|(field, _)| field == "env" || method != api::FindConversations::NAME) {
        match (launch.entry(field).or_insert(Value::Null), own) {
            (Value::Object(given), Value::Object(own)) => {
                for (name, value) in own {
                    _ = given.entry(name).or_insert(value);
                }
            }
            (given @ Value::Null, own) => *given = own,
            _ => {}
        }
    }
    if let Some(given) = launch.get_mut("cwd")
        && let Ok(cwd) = serde_json::from_value::<Bytes>(given.clone())
        && let cwd = Path::new(cwd.as_os_str())
        && let Ok(whole) = std::path::absolute(Path::new(".").join(cwd.strip_prefix("~").unwrap_or(cwd)))
        && cwd.is_relative()
    {
        *given = json!(Bytes::from(crate::caller::as_cd_would(&whole)));
    }
}

fn edited(line: &[u8]) -> Option<Vec<u8>> {
    STARTS.iter().find_map(|method| memchr::memmem::find(line, method.as_bytes()))?;
    let mut request: Value = serde_json::from_slice(line).ok()?;
    let method = STARTS.into_iter().find(|&method| request["method"] == method)?;
    let params = request.get_mut("params")?.as_object_mut()?;
    if method == api::Attach::NAME {
        // The same path here is some other terminal.
        params.remove("tty");
        params.insert("ssh_auth_sock".to_owned(), json!(std::env::var_os("SSH_AUTH_SOCK").map(Bytes::from)));
        // The display that counts is the login's, too.
        if params.contains_key("driver_env") {
            params.insert("driver_env".to_owned(), json!(crate::caller::driver_env()));
        }
    }
    if method != api::Attach::NAME && method != api::Run::NAME {
        complete(params, method);
    } else if let Some(open) = params.get_mut("open").and_then(Value::as_object_mut) {
        complete(open, method);
    }
    Some(format!("{request}\n").into_bytes())
}

impl Login {
    /// Takes a client's next bytes, and gives the lines that they complete.
    pub fn edit(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let mut out: Vec<u8> = Vec::new();
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.held.extend(part);
            if part.ends_with(b"\n") || self.held.len() > LINE_LIMIT {
                let line = std::mem::take(&mut self.held);
                out.extend(edited(&line).unwrap_or(line));
            }
        }
        out
    }
}
