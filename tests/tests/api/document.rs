//! The schema that `ptykeep api --schema` prints, and checks of real messages against it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::compatible::{self, named, params_of};
use crate::support::Sandbox;

pub static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(&Sandbox::new().text(&["api", "--schema"])).unwrap());

fn fits(value: &Value, schema: &Value) -> bool {
    compatible::alternatives(&DOCUMENT, schema).iter().any(|shape| match (shape["type"].as_str(), value) {
        (None, _)
        | (Some("null"), Value::Null)
        | (Some("boolean"), Value::Bool(_))
        | (Some("number"), Value::Number(_)) => true,
        (Some("integer"), Value::Number(number)) => !number.is_f64(),
        (Some("string"), Value::String(_)) => shape.get("const").is_none_or(|only| only == value),
        (Some("array"), Value::Array(items)) => items.iter().all(|item| fits(item, &shape["items"])),
        (Some("object"), Value::Object(fields)) => {
            let schema_of = |name: &String| shape["properties"].get(name).or(shape.get("additionalProperties"));
            shape["required"].as_array().into_iter().flatten().all(|name| fields.contains_key(name.as_str().unwrap()))
                && fields.iter().all(|(name, field)| schema_of(name).is_some_and(|schema| fits(field, schema)))
        }
        _ => false,
    })
}

#[track_caller]
pub fn check_result(method: &str, result: &Value) {
    let schema = &named(&DOCUMENT["methods"], &json!(method)).unwrap()["result"]["schema"];
    assert!(fits(result, schema), "the schema of {method} does not fit {result}");
}

#[track_caller]
pub fn check_notification(name: &str, params: &Value) {
    let schema = params_of(named(&DOCUMENT["x-notifications"], &json!(name)).unwrap());
    assert!(fits(params, &schema), "the schema of {name} does not fit {params}");
}
