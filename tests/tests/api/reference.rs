//! Makes docs/api-reference.md from the schema.

use std::fmt::Write;

use serde_json::Value;

const HEAD: &str = "\
# API reference

This page is generated from `ptykeep api --schema`, which [openrpc.json](openrpc.json) holds. [The API](api.md) explains how
to use it. A field marked ? may be left out.
";

fn words(value: &Value) -> String {
    value["description"].as_str().unwrap_or_default().replace('|', "\\|")
}

fn shape(schema: &Value) -> String {
    let join = |parts: Vec<String>| parts.join(" or ");
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
        return format!("[{name}](#{})", name.to_lowercase());
    }
    if let Some(list) = ["oneOf", "anyOf", "allOf"].iter().find_map(|name| schema[name].as_array()) {
        return join(list.iter().map(shape).collect());
    }
    let one = |kind: &Value| match (kind.as_str(), schema["properties"].as_object()) {
        _ if schema.get("const").is_some() => format!("`{}`", schema["const"]),
        (Some("array"), _) => format!("array of {}", shape(&schema["items"])),
        (Some("object"), Some(fields)) => {
            format!(
                "{{{}}}",
                fields.iter().map(|(name, it)| format!("`{name}`: {}", shape(it))).collect::<Vec<_>>().join(", ")
            )
        }
        (Some("object"), _) if schema["additionalProperties"].is_object() => {
            format!("map to {}", shape(&schema["additionalProperties"]))
        }
        (kind, _) => kind.unwrap_or("any").to_owned(),
    };
    schema["type"].as_array().map_or_else(|| one(&schema["type"]), |kinds| join(kinds.iter().map(one).collect()))
}

fn table(page: &mut String, head: &str, rows: Vec<String>) {
    if !rows.is_empty() {
        writeln!(page, "\n{head}\n|{}\n{}", "---|".repeat(head.matches('|').count() - 1), rows.join("\n")).unwrap();
    }
}

fn field(name: &str, required: bool, schema: &Value, described: &Value) -> String {
    format!("| `{name}`{} | {} | {} |", if required { "" } else { "?" }, shape(schema), words(described))
}

fn method(page: &mut String, method: &Value) {
    write!(page, "\n### {}\n\n{}", method["name"].as_str().unwrap(), words(method)).unwrap();
    if method.get("result").is_some() {
        write!(page, " Result: {}.", shape(&method["result"]["schema"])).unwrap();
    }
    for (flag, note) in
        [("x-idempotency-key", "It takes an `idempotency_key`."), ("x-stdio-only", "Only `ptykeep api` has it.")]
    {
        page.extend((method[flag] == true).then(|| format!(" {note}")));
    }
    page.push('\n');
    let params = method["params"].as_array().unwrap().iter().filter(|param| param["name"] != "idempotency_key");
    let row =
        |param: &Value| field(param["name"].as_str().unwrap(), param["required"] == true, &param["schema"], param);
    table(page, "| parameter | type | meaning |", params.map(row).collect());
}

pub fn page(document: &Value) -> String {
    let mut page = HEAD.to_owned();
    for (title, list) in [("Methods", "methods"), ("Notifications", "x-notifications")] {
        writeln!(page, "\n## {title}").unwrap();
        let mut methods: Vec<&Value> = document[list].as_array().unwrap().iter().collect();
        methods.sort_by_key(|method| method["name"].as_str());
        for it in methods {
            method(&mut page, it);
        }
    }
    page.push_str("\n## Errors\n");
    let errors = document["components"]["errors"].as_object().unwrap().iter();
    let row = |(name, error): (&String, &Value)| {
        format!("| `{name}` | {} | {} |", error["code"], error["message"].as_str().unwrap())
    };
    table(&mut page, "| `data.code` | number | meaning |", errors.map(row).collect());
    page.push_str("\n## Types\n");
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        let is_plain = schema["type"] != "object" && schema.get("oneOf").is_none();
        let plain = if is_plain { format!(" Type: {}.", shape(schema)) } else { String::new() };
        writeln!(page, "\n### {name}\n\n{}{plain}", words(schema)).unwrap();
        let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
        let fields = schema["properties"].as_object().into_iter().flatten();
        table(
            &mut page,
            "| field | type | meaning |",
            fields.map(|(name, it)| field(name, is_required(name), it, it)).collect(),
        );
        let values = schema["oneOf"].as_array().into_iter().flatten();
        table(
            &mut page,
            "| value | meaning |",
            values.map(|it| format!("| {} | {} |", shape(it), words(it))).collect(),
        );
    }
    page
}
