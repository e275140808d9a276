//! Finds the parameters of a request that its method does not have.
//!
//! One that looks like a misspelling is refused. Any other may be a later release's, so the request goes on, with a warning.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use ptykeep_api::{self as api, Error};
use serde_json::Value;
use serde_json::value::RawValue;

use super::params;

/// Of one object. No method has a quarter as many.
const MOST_CHECKED: usize = 128;
const MOST_WARNINGS: usize = 8;
/// In characters. No parameter's name is longer.
const LONGEST_NAME: usize = 64;
/// Among shorter names, one letter is all that tells two words apart.
const SHORTEST_WITH_TYPO: usize = 5;

/// The fields of an object, each with its own. A value that takes any names, or is no object, has none.
#[derive(Default)]
struct Fields(BTreeMap<String, Fields>);

impl Fields {
    fn add(&mut self, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            self.0.entry(name.clone()).or_default().add(field);
        }
        for alternative in ["oneOf", "anyOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
            self.add(alternative);
        }
    }

    fn of_method(method: &str) -> Option<Fields> {
        let mut fields = Fields(BTreeMap::from([("idempotency_key".to_owned(), Fields::default())]));
        fields.add(&api::parameters_of(method)?);
        Some(fields)
    }

    /// `path` leads to the object, and ends with a dot unless it is empty.
    fn check(&self, method: &str, path: &str, json: &str, warnings: &mut Vec<String>) -> Result<(), Error> {
        // What is no object is refused when it is read.
        let given: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
        for (name, value) in given.iter().take(MOST_CHECKED) {
            match self.0.get(name) {
                Some(inner) if inner.0.is_empty() => {}
                Some(inner) => inner.check(method, &format!("{path}{name}."), value.get(), warnings)?,
                None => {
                    let name: String = name.chars().take(LONGEST_NAME).collect();
                    let field: String = format!("{path}{}", name.escape_debug());
                    let mut missing = self.0.keys().filter(|known| !given.contains_key(*known));
                    if let Some(meant) = missing.find(|known| is_misspelling(&name, known)) {
                        let why: String = format!("there is none of that name. Did you mean `{meant}`?");
                        return Err(params::bad(method, Some(&field), &why));
                    }
                    warnings.push(format!("ptykeep {} knows no parameter `{field}` for {method}", crate::version()));
                }
            }
        }
        Ok(())
    }
}

/// Whether `given` is `known` without its unit, without vowels, with one wrong letter, or in another case.
fn is_misspelling(given: &str, known: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let (given, bare, known): (String, String, String) =
        (plain(given), plain(known.trim_end_matches("_ms")), plain(known));
    let mut letters = known.chars();
    let is_contracted: bool = !given.contains(['a', 'e', 'i', 'o', 'u'])
        && (given.chars().next(), given.chars().last()) == (known.chars().next(), known.chars().last())
        && given.chars().all(|letter| letters.any(|it| it == letter));
    let has_typo: bool = known.len() >= SHORTEST_WITH_TYPO && strsim::osa_distance(&given, &known) == 1;
    given == known || given == bare || is_contracted || has_typo
}

/// Gives a warning for each unknown parameter, or the error for a misspelled one.
pub fn check(method: &str, params: &str) -> Result<Vec<String>, Error> {
    thread_local!(static KNOWN: RefCell<HashMap<String, Fields>> = RefCell::default());
    let mut warnings: Vec<String> = Vec::new();
    KNOWN.with_borrow_mut(|known| {
        if !known.contains_key(method) {
            known.extend(Fields::of_method(method).map(|fields| (method.to_owned(), fields)));
        }
        known.get(method).map_or(Ok(()), |fields| fields.check(method, "", params, &mut warnings))
    })?;
    warnings.truncate(MOST_WARNINGS);
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelling_is_refused_with_the_right_name() {
        for (method, params, field, meant) in [
            ("session.new", r#"{"cmd": ["ls"]}"#, "cmd", "`command`"),
            ("session.new", r#"{"commands": ["ls"]}"#, "commands", "`command`"),
            ("session.wait", r#"{"timeout": 5}"#, "timeout", "`timeout_ms`"),
            ("session.wait", r#"{"timeoutMs": 5}"#, "timeoutMs", "`timeout_ms`"),
            ("session.wait", r#"{"until": {"idle": 5}}"#, "until.idle", "`idle_ms`"),
            ("session.kill", r#"{"idempotencyKey": "k"}"#, "idempotencyKey", "`idempotency_key`"),
            ("terminal.attach", r#"{"open": {"lables": {}}}"#, "open.lables", "`labels`"),
        ] {
            let error = check(method, params).unwrap_err();
            assert!(error.field.as_deref() == Some(field) && error.message.contains(meant), "{error:?}");
        }
    }

    #[test]
    fn the_names_in_a_map_are_the_callers_own() {
        let params = r#"{"env": {"cmd": "x"}, "labels": {"nam": "y"}, "cwd": {"base64": ""}, "size": null}"#;
        assert_eq!(check("session.new", params), Ok(Vec::new()));
        assert_eq!(check("weather.get", params), Ok(Vec::new()));
    }

    #[test]
    fn another_word_gets_a_warning_and_no_guess() {
        assert_eq!(check("session.new", r#"{"cols": 80, "dir": "/", "id": 1}"#).unwrap().len(), 3);
    }

    /// The release before a parameter would refuse it, if it looked like another one misspelled.
    #[test]
    fn no_parameter_looks_like_a_misspelling_of_another() {
        let mut alike: Vec<String> = Vec::new();
        for (method, _) in api::METHODS {
            let Fields(fields) = Fields::of_method(method).unwrap();
            for (one, other) in fields.keys().flat_map(|one| fields.keys().map(move |other| (one, other))) {
                alike.extend((one != other && is_misspelling(one, other)).then(|| format!("{one} {other}")));
            }
        }
        alike.sort();
        alike.dedup();
        assert_eq!(alike, [""; 0]);
    }
}
