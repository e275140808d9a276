//! The schema is what the docs say, what real messages look like, and no break with what was promised.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::document::DOCUMENT;
use crate::support::Sandbox;
use crate::{compatible, reference};

/// Without the words, and with a line for each method and type, so that a diff shows what is newly promised.
fn promise(document: &Value) -> String {
    fn bare(value: &Value) -> Value {
        let is_word =
            |name: &str, field: &Value| ["description", "format", "message"].contains(&name) && field.is_string();
        match value {
            Value::Array(items) => items.iter().map(bare).collect(),
            Value::Object(all) => {
                all.iter().filter(|(n, f)| !is_word(n, f)).map(|(n, f)| (n.clone(), bare(f))).collect()
            }
            other => other.clone(),
        }
    }
    let lines = |part: &Value| match bare(part) {
        Value::Array(items) => format!("[\n{}\n]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(",\n")),
        Value::Object(all) => {
            format!("{{\n{}\n}}", all.iter().map(|(n, f)| format!("{n:?}:{f}")).collect::<Vec<_>>().join(",\n"))
        }
        _ => unreachable!(),
    };
    let [methods, notifications, schemas, errors] = [
        &document["methods"],
        &document["x-notifications"],
        &document["components"]["schemas"],
        &document["components"]["errors"],
    ]
    .map(lines);
    format!(
        "{{\"methods\":{methods},\"x-notifications\":{notifications},\"components\":{{\"schemas\":{schemas},\"errors\":{errors}}}}}\n"
    )
}

#[test]
fn the_schema_breaks_no_client_and_the_docs_are_made_from_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    if let Ok(promised) = fs::read(root.join("shared/golden/api.json")) {
        let breaks = compatible::breaks(&serde_json::from_slice(&promised).unwrap(), &DOCUMENT);
        assert!(breaks.is_empty(), "this would break clients:\n{}", breaks.join("\n"));
    }
    for (path, text) in [
        ("shared/golden/api.json", promise(&DOCUMENT)),
        ("docs/openrpc.json", format!("{:#}\n", *DOCUMENT)),
        ("docs/api-reference.md", reference::page(&DOCUMENT)),
    ] {
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            fs::write(root.join(path), &text).unwrap();
        }
        let is_current = fs::read_to_string(root.join(path)).is_ok_and(|found| found == text);
        assert!(is_current, "{path} is stale: run `UPDATE_SCHEMA=1 cargo test --workspace schema::`");
    }
}

#[test]
fn each_kind_of_break_is_found_and_an_addition_is_none() {
    let index = |name: &str| DOCUMENT["methods"].as_array().unwrap().iter().position(|it| it["name"] == name).unwrap();
    let (rename, types) = (format!("/methods/{}", index("session.rename")), "/components/schemas");
    let breaks = |pointer: String, edit: &dyn Fn(&mut Value)| {
        let mut changed = DOCUMENT.clone();
        edit(changed.pointer_mut(&pointer).unwrap());
        !compatible::breaks(&DOCUMENT, &changed).is_empty()
    };
    let push = |item: Value| move |list: &mut Value| list.as_array_mut().unwrap().push(item.clone());
    let param = |required: bool| push(json!({"name": "more", "required": required, "schema": {"type": "string"}}));
    let remove = |list: &mut Value| drop(list.as_array_mut().unwrap().remove(0));
    let variant = push(json!({"type": "string", "const": "more"}));
    for list in ["/methods", "/x-notifications", "/x-notifications/0/params", &format!("{rename}/params")] {
        assert!(breaks(list.to_owned(), &remove), "{list}");
    }
    assert!(breaks(format!("{rename}/params"), &param(true)));
    assert!(breaks(format!("{types}/Session/required"), &remove));
    assert!(breaks(format!("{types}/Session/properties/cols/type"), &|it| *it = json!(["integer", "null"])));
    assert!(breaks(format!("{types}/Exit/properties/signal/type"), &|it| *it = json!("integer")));
    assert!(breaks(format!("{types}/Size/properties/cols/maximum"), &|it| *it = json!(500)));
    assert!(breaks(format!("{types}/Launch/properties/focus/default"), &|it| *it = json!(true)));
    assert!(breaks(format!("{types}/Until/oneOf"), &remove));
    assert!(breaks(format!("{types}/Cause/oneOf"), &remove));
    assert!(breaks(format!("{types}/Liveness/oneOf"), &variant));
    assert!(breaks("/components/errors/conflict/code".to_owned(), &|it| *it = json!(9)));
    assert!(!breaks(format!("{rename}/params"), &param(false)));
    assert!(!breaks(format!("{types}/Cause/oneOf"), &variant));
    assert!(!breaks(format!("{types}/Session/properties"), &|it| it["more"] = json!({"type": "string"})));
}

#[test]
fn control_has_each_method_of_the_schema_and_no_other() {
    let sandbox = Sandbox::new();
    let hello = json!({"protocol": {"min": 1, "max": 1}, "version": "test"});
    let greeting = crate::caller::Caller::new(&sandbox).call("hello", hello);
    let mut served: Vec<&str> = greeting["capabilities"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    let mut described: Vec<&str> =
        DOCUMENT["methods"].as_array().unwrap().iter().filter_map(|it| it["name"].as_str()).collect();
    served.sort();
    described.sort();
    assert_eq!(served, described);
}
