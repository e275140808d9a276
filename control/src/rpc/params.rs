//! Reads a request's parameters, and names the one that is wrong.

use ptykeep_api::{Code, Error};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// No method has so many fields, and each costs another reading.
const MOST_TRIED: usize = 64;
/// serde quotes the bad value, which may be as long as the line.
const LONGEST_REASON: usize = 400;

pub fn bad(method: &str, field: Option<&str>, why: &str) -> Error {
    let why: String = why.chars().take(LONGEST_REASON).collect();
    let what = field.map_or("parameters".to_owned(), |field| format!("parameter `{field}`"));
    Error { field: field.map(str::to_owned), ..Code::BadInput.error(format!("bad {what} for {method}: {why}")) }
}

pub fn read<P: DeserializeOwned>(method: &str, json: &str) -> Result<P, Error> {
    if !json.trim_start().starts_with('{') {
        return Err(bad(method, None, "give them by name, in an object"));
    }
    serde_json::from_str(json).map_err(|error| explain(method, json, &error, complaint::<P>))
}

/// Why these fields are not the parameters of one method, unless they are.
type Complaint = fn(&Map<String, Value>) -> Option<String>;

fn complaint<P: DeserializeOwned>(fields: &Map<String, Value>) -> Option<String> {
    // By way of text, or the executable would have a second reader for each type.
    let error: serde_json::Error = serde_json::from_str::<P>(&serde_json::to_string(fields).ok()?).err()?;
    if error.is_syntax() {
        // The text is sound, so an enumeration has met a value of another shape.
        return Some("expected a string, or an object with a single key".to_owned());
    }
    let (why, place): (String, String) =
        (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
    Some(why.strip_suffix(&place).unwrap_or(&why).to_owned())
}

fn explain(method: &str, json: &str, error: &serde_json::Error, complaint: Complaint) -> Error {
    match serde_json::from_str(json).ok().and_then(|fields| blame(fields, complaint)) {
        Some((field, why)) => bad(method, Some(&field), &why),
        None => bad(method, None, &error.to_string()),
    }
}

/// The field at fault, and why. serde loses the path inside a flattened struct, so the object is built up until it fails:
/// first the fields that are required, then each of the others beside those.
fn blame(mut rest: Map<String, Value>, complaint: Complaint) -> Option<(String, String)> {
    let (mut required, mut last): (Map<String, Value>, Option<String>) = (Map::new(), None);
    while let Some(why) = complaint(&required) {
        let missing = why.strip_prefix("missing field `").and_then(|name| name.strip_suffix('`')).filter(|&name| {
            // It may be missing inside the last field, and then no field out here helps.
            let mut probe = required.clone();
            probe.insert(name.to_owned(), Value::Null).is_none() && complaint(&probe).as_ref() != Some(&why)
        });
        let Some(name) = missing.map(str::to_owned) else { return Some((last?, why)) };
        let Some(value) = rest.remove(&name) else { return Some((name, "it is missing".to_owned())) };
        required.insert(name.clone(), value);
        last = Some(name);
    }
    rest.into_iter().take(MOST_TRIED).find_map(|(name, value)| {
        required.insert(name.clone(), value);
        let why = complaint(&required);
        required.remove(&name);
        Some((name, why?))
    })
}

#[cfg(test)]
mod tests {
    use ptykeep_api::{Attach, Open, Queue, Resize, Wait};

    use super::*;

    fn field<P: DeserializeOwned + std::fmt::Debug>(json: &str) -> String {
        read::<P>("m", json).unwrap_err().field.unwrap_or_default()
    }

    #[test]
    fn the_reason_says_what_was_expected() {
        let why =
            |until: &str| read::<Wait>("m", &format!(r#"{{"session": "a", "until": {until}}}"#)).unwrap_err().message;
        assert!(why("5").ends_with("`until` for m: expected a string, or an object with a single key"));
        assert!(why(r#"{"text": 5}"#).ends_with("invalid type: integer `5`, expected a string"));
    }

    #[test]
    fn the_field_at_fault_is_named_however_deep_it_is_flattened() {
        assert_eq!(field::<Open>("{}"), "session");
        assert_eq!(field::<Open>(r#"{"session": 5, "cwd": "/"}"#), "session");
        assert_eq!(field::<Open>(r#"{"session": "a", "cwd": "/", "umask": "022"}"#), "umask");
        assert_eq!(field::<Open>(r#"{"session": "a", "env": {"A": 1}, "unknown": 1}"#), "env");
        assert_eq!(field::<Queue>(r#"{"session": "", "idle_ms": 5}"#), "session");
        assert_eq!(field::<Attach>(r#"{"session": "a", "client": "me"}"#), "client");
        assert_eq!(field::<Resize>(r#"{"session": "a"}"#), "size");
        assert_eq!(field::<Resize>(r#"{"session": "a", "size": {"cols": 80}}"#), "size");
        assert_eq!(field::<Resize>(r#"["a", {"cols": 80, "rows": 24}]"#), "");
    }
}
