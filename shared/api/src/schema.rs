//! The API as an OpenRPC document, made from the types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::{Code, Error, Kind, Method, Notification};
use crate::name::{Name, Target};

const TYPES: &str = "#/components/schemas/";
/// Where the types of parameters are, until they join those of results.
const INPUTS: &str = "#/inputs/";

ptykeep_shared::schemas! {
    Name {"description": "1 to 255 bytes without control characters, that do not look like a session id.", "type": "string"}
    Target {"description": "A session's id or its exact name.", "type": "string"}
}

pub(super) struct Document {
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
    methods: Vec<Value>,
    notifications: Vec<Value>,
}

pub(super) fn inlined<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().for_deserialize().with(|settings| settings.inline_subschemas = true);
    T::json_schema(&mut settings.into_generator()).into()
}

/// A method without its result: the fields of the schema are its parameters.
fn describe(name: &str, params: Schema) -> Value {
    let mut own: Value = params.into();
    let description = own["description"].take();
    let required: Vec<Value> = own["required"].as_array().cloned().unwrap_or_default();
    let param = |(name, schema): (&String, &Value)| {
        let mut schema = schema.clone();
        let description = schema.as_object_mut().and_then(|schema| schema.remove("description"));
        json!({"name": name, "description": description, "required": required.contains(&json!(name)), "schema": schema})
    };
    let mut params: Vec<Value> = own["properties"].as_object().into_iter().flatten().map(param).collect();
    params.sort_by_key(|param| param["required"] == false);
    json!({"name": name, "description": description, "paramStructure": "by-name", "params": params})
}

impl Document {
    pub(super) fn method<M: Method<Reply: JsonSchema> + JsonSchema>(&mut self) {
        let (params, result) = (M::json_schema(&mut self.inputs), self.outputs.subschema_for::<M::Reply>());
        self.add_method(describe(M::NAME, params), M::KIND, result);
    }

    fn add_method(&mut self, mut method: Value, kind: Kind, result: Schema) {
        if let (Kind::Changes, Value::Array(params)) = (kind, &mut method["params"]) {
            params.push(json!({
                "name": "idempotency_key",
                "description": "A repeat with the same key does nothing twice.",
                "required": false,
                "schema": {"type": ["string", "null"], "maxLength": 255}
            }));
        }
        method["result"] = json!({"name": "result", "schema": result});
        method["x-idempotency-key"] = json!(kind == Kind::Changes);
        method["x-stdio-only"] = json!(kind == Kind::Stdio);
        self.methods.push(method);
    }

    pub(super) fn notification<N: Notification + JsonSchema>(&mut self) {
        self.notifications.push(describe(N::NAME, N::json_schema(&mut self.outputs)));
    }
}

/// Calls `edit` with every string in a value.
fn edit_strings(value: &mut Value, edit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| edit_strings(field, edit)),
        _ => {}
    }
}

/// Gives inputs their place among the types. One that is not the same as the result of its name is `NAMEInput`.
fn join(document: &mut Value, inputs: &Map<String, Value>) {
    let mut apart: Vec<String> = Vec::new();
    let placed = |name: &str, apart: &[String]| {
        if apart.iter().any(|it| it == name) { format!("{name}Input") } else { name.to_owned() }
    };
    let repoint = |value: &mut Value, apart: &[String]| {
        edit_strings(value, &mut |text| {
            if let Some(name) = text.strip_prefix(INPUTS) {
                *text = format!("{TYPES}{}", placed(name, apart));
            }
        });
    };
    let types = &mut document["components"]["schemas"];
    while let Some((name, _)) = inputs.iter().find(|&(name, schema)| {
        let mut schema = schema.clone();
        repoint(&mut schema, &apart);
        !apart.contains(name) && types.get(name).is_some_and(|output| *output != schema)
    }) {
        apart.push(name.clone());
    }
    for (name, schema) in inputs.iter() {
        types[placed(name, &apart)] = schema.clone();
    }
    repoint(document, &apart);
}

/// The OpenRPC document of the build that has this version. `fill` adds the methods and notifications.
pub(super) fn openrpc(version: &str, fill: impl FnOnce(&mut Document)) -> Value {
    let generator = |settings: SchemaSettings, path: &'static str| {
        settings.with(|settings| settings.definitions_path = path.into()).into_generator()
    };
    let mut document = Document {
        inputs: generator(SchemaSettings::draft07().for_deserialize(), INPUTS),
        outputs: generator(SchemaSettings::draft07().for_serialize(), TYPES),
        methods: Vec::new(),
        notifications: Vec::new(),
    };
    fill(&mut document);
    document.outputs.subschema_for::<Error>();
    let error = |code: &Value| {
        let known: Code = serde_json::from_value(code["const"].clone()).ok()?;
        Some((code["const"].as_str()?.to_owned(), json!({"code": known.number(), "message": code["description"]})))
    };
    let codes = document.outputs.definitions()["Code"]["oneOf"].as_array();
    let errors: Map<String, Value> = codes.into_iter().flatten().filter_map(error).collect();
    let mut whole = json!({
        "openrpc": "1.3.2",
        "info": {
            "title": "ptykeep",
            "version": version,
            "description": "An error's `data` is an `Error`. Ignore unknown fields; every enumeration but `Liveness` may grow."
        },
        "methods": document.methods,
        "x-notifications": document.notifications,
        "components": {"schemas": document.outputs.definitions(), "errors": errors}
    });
    join(&mut whole, document.inputs.definitions());
    // The descriptions are Rust's comments, with their links and line breaks.
    edit_strings(&mut whole, &mut |text| *text = text.replace("[`", "`").replace("`]", "`").replace('\n', " "));
    whole
}
