//! Finds what in a new schema would break a client that was written against an old one.

use serde_json::{Value, json};

pub fn named<'a>(list: &'a Value, name: &Value) -> Option<&'a Value> {
    list.as_array()?.iter().find(|entry| entry["name"] == *name)
}

/// A method's parameters as the schema of one object.
pub fn params_of(method: &Value) -> Value {
    let params = method["params"].as_array().unwrap().iter();
    let required: Vec<&Value> = params.clone().filter(|it| it["required"] == true).map(|it| &it["name"]).collect();
    let properties: serde_json::Map<String, Value> =
        params.map(|it| (it["name"].as_str().unwrap().to_owned(), it["schema"].clone())).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// The plain shapes that a schema allows, each with one `type`, or none if it allows anything.
pub fn alternatives(document: &Value, schema: &Value) -> Vec<Value> {
    if let Some(pointer) = schema["$ref"].as_str() {
        return alternatives(document, document.pointer(&pointer[1..]).unwrap());
    }
    if let Some(list) = ["oneOf", "anyOf", "allOf"].iter().find_map(|name| schema[name].as_array()) {
        return list.iter().flat_map(|one| alternatives(document, one)).collect();
    }
    let with = |name: &str, value: &Value| {
        let mut shape = schema.clone();
        shape[name] = value.clone();
        shape
    };
    match (schema["type"].as_array(), schema["enum"].as_array()) {
        (Some(types), _) => types.iter().map(|one| with("type", one)).collect(),
        (_, Some(values)) => values.iter().map(|one| with("const", one)).collect(),
        _ => vec![schema.clone()],
    }
}

#[derive(Clone, Copy)]
struct Comparison<'a> {
    old: &'a Value,
    new: &'a Value,
    /// The client writes it. Otherwise the client reads it.
    is_input: bool,
}

fn is_required(shape: &Value, name: &str) -> bool {
    shape["required"].as_array().is_some_and(|names| names.contains(&json!(name)))
}

impl Comparison<'_> {
    fn schemas(self, old: &Value, new: &Value) -> Result<(), String> {
        if self.is_input && old.get("default").is_some_and(|before| *before != new["default"]) {
            return Err(": its default has changed".to_owned());
        }
        let (olds, news) = (alternatives(self.old, old), alternatives(self.new, new));
        let is_liveness = olds.iter().any(|shape| shape["const"] == "live");
        let may_grow = !is_liveness && olds.iter().any(|shape| shape.get("const").is_some());
        let any_of = |mut results: Vec<Result<(), String>>| {
            results.sort_by_key(|result| result.as_ref().err().map(|why| std::cmp::Reverse(why.len())));
            results.swap_remove(0)
        };
        for before in olds.iter().filter(|shape| self.is_input || shape.get("const").is_some()) {
            any_of(news.iter().map(|now| self.shapes(before, now)).collect())?;
        }
        for now in news.iter().filter(|shape| !(self.is_input || may_grow && shape.get("const").is_some())) {
            any_of(olds.iter().map(|before| self.shapes(before, now)).collect())?;
        }
        Ok(())
    }

    fn shapes(self, old: &Value, new: &Value) -> Result<(), String> {
        // All that the writer may write, the reader must take.
        let (writer, reader) = if self.is_input { (old, new) } else { (new, old) };
        let differs = |name: &str| reader.get(name).is_some_and(|wanted| *wanted != writer[name]);
        let exceeds = |name: &str, sign: f64| {
            let bound = |shape: &Value| shape[name].as_f64().map_or(f64::INFINITY, |bound| bound * sign);
            self.is_input && bound(writer) > bound(reader)
        };
        if ["type", "const", "pattern"].into_iter().any(differs) {
            return Err(": its type has changed".to_owned());
        }
        if exceeds("maximum", 1.0) || exceeds("maxLength", 1.0) || exceeds("minimum", -1.0) {
            return Err(": its range is narrower".to_owned());
        }
        for name in reader["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !is_required(writer, name) {
                return Err(format!(
                    ".{name}: {}",
                    if self.is_input { "it is newly required" } else { "it may be missing" }
                ));
            }
        }
        for (name, before) in old["properties"].as_object().into_iter().flatten() {
            let now = new["properties"].get(name).ok_or_else(|| format!(".{name}: it has been removed"))?;
            self.schemas(before, now).map_err(|why| format!(".{name}{why}"))?;
        }
        let inner = ["items", "additionalProperties"].into_iter().filter(|name| old[name].is_object());
        inner.into_iter().try_for_each(|name| self.schemas(&old[name], &new[name]).map_err(|why| format!("[]{why}")))
    }
}

pub fn breaks(old: &Value, new: &Value) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    let output = Comparison { old, new, is_input: false };
    for (list, is_input) in [("methods", true), ("x-notifications", false)] {
        for before in old[list].as_array().unwrap() {
            let name = before["name"].as_str().unwrap();
            let Some(now) = named(&new[list], &before["name"]) else {
                found.push(format!("{name} has been removed"));
                continue;
            };
            let params = Comparison { old, new, is_input }.schemas(&params_of(before), &params_of(now));
            found.extend(params.err().map(|why| format!("{name} params{why}")));
            let result = output.schemas(&before["result"]["schema"], &now["result"]["schema"]);
            found.extend(result.err().map(|why| format!("{name} result{why}")));
            let has_left = now["x-stdio-only"] == true && before["x-stdio-only"] == false;
            found.extend(has_left.then(|| format!("{name} has left the socket")));
        }
    }
    let error = json!({"$ref": "#/components/schemas/Error"});
    found.extend(output.schemas(&error, &error).err().map(|why| format!("an error's data{why}")));
    for (name, before) in old["components"]["errors"].as_object().unwrap() {
        let is_kept = new["components"]["errors"][name]["code"] == before["code"];
        found.extend((!is_kept).then(|| format!("the error {name} has another number")));
    }
    found
}
