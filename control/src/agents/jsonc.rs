//! Adds entries to the lists of a JSON document and removes them, and keeps its comments and its layout.

use std::fmt;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

pub struct Document {
    root: CstRootNode,
    top: CstObject,
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}

/// Removes the matching entries from the list at `path`, and what that leaves empty. Gives whether there were any.
fn remove_below(object: &CstObject, path: &[&str], matches: &impl Fn(&Value) -> bool) -> bool {
    let Some((key, rest)) = path.split_first() else { return false };
    let Some(property) = object.get(key) else { return false };
    let mut removed = false;
    if !rest.is_empty() {
        removed = property.object_value().is_some_and(|inner| remove_below(&inner, rest, matches));
    } else if let Some(list) = property.array_value() {
        for entry in list.elements().into_iter().filter(|entry| entry.to_serde_value().is_some_and(|it| matches(&it))) {
            entry.remove();
            removed = true;
        }
    }
    if removed && property.value().is_some_and(|value| is_bare(&value.to_string())) {
        property.remove();
    }
    removed
}

/// Whether an object or a list has nothing in it, not even a comment.
fn is_bare(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || "{}[]".contains(c))
}

impl Document {
    /// Takes JSON with comments and trailing commas. An empty text is an empty object.
    pub fn parse(text: &str) -> Result<Document, String> {
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            ..ParseOptions::default()
        };
        let root = CstRootNode::parse(text, &options).map_err(|error| format!("it is not JSON: {error}"))?;
        let top = root.object_value_or_create().ok_or("it is not a JSON object")?;
        Ok(Document { root, top })
    }

    /// Appends an entry to the list at `path`, unless it is there. Gives whether it has.
    pub fn add(&self, path: &[&str], entry: &Value) -> Result<bool, String> {
        let (last, parents) = path.split_last().ok_or("the path is empty")?;
        let mut object: CstObject = self.top.clone();
        for key in parents {
            object = object.object_value_or_create(key).ok_or_else(|| format!("`{key}` is not an object"))?;
        }
        let list = object.array_value_or_create(last).ok_or_else(|| format!("`{last}` is not a list"))?;
        let is_new = !list.elements().iter().any(|other| other.to_serde_value().as_ref() == Some(entry));
        if is_new {
            list.append(input(entry));
        }
        Ok(is_new)
    }

    /// Removes the matching entries from the list at `path`. Gives whether there were any.
    pub fn remove(&self, path: &[&str], matches: impl Fn(&Value) -> bool) -> bool {
        remove_below(&self.top, path, &matches)
    }

    pub fn is_empty(&self) -> bool {
        is_bare(&self.to_string())
    }
}

impl fmt::Display for Document {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(out)
    }
}
