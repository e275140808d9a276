//! Lenient access to JSON, a level at a time, so that what no reader asks for takes no memory.
//!
//! Null and absent are the same. A value of the wrong type is noted with its place, and then counts as absent.

use std::cell::{Cell, RefCell};
use std::fmt;

use ptykeep_api::limits::{IMPORT_DEPTH, IMPORT_VALUES};
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Refusal;
use super::text::excerpt;

const MOST_DEPTH: usize = IMPORT_DEPTH.most;
/// Of the arrays and objects that readers look into, all together.
const MOST_MEMBERS: usize = IMPORT_VALUES.most;
/// No directory is longer, and one text may be copied to many terminals.
const MOST_TEXT: usize = 4096;
const MOST_PROBLEMS: usize = 1000;

pub struct Document<'a> {
    root: &'a RawValue,
    members_left: Cell<usize>,
    problems: RefCell<Vec<String>>,
}

#[derive(Clone)]
pub struct Value<'a> {
    document: &'a Document<'a>,
    raw: &'a RawValue,
    pub place: String,
}

pub struct Object<'a> {
    document: &'a Document<'a>,
    members: Vec<(String, &'a RawValue)>,
    pub place: String,
}

fn is_too_deep(text: &str) -> bool {
    let (mut depth, mut in_string, mut escaped): (usize, bool, bool) = (0, false, false);
    text.bytes().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MOST_DEPTH
    })
}

/// Read as bytes, because JavaScript cuts titles in the middle of a surrogate pair, which no `String` takes.
fn unquote(raw: &RawValue) -> Option<String> {
    struct Lossy;
    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(bytes.utf8_chunks().map(|chunk| chunk.valid()).collect())
        }
    }
    serde_json::Deserializer::from_str(raw.get()).deserialize_bytes(Lossy).ok()
}

/// Collects the members of an object, or those of an array without keys, while the document's allowance lasts.
struct Members<'a>(&'a Cell<usize>);

impl Members<'_> {
    fn take_one(&self) -> bool {
        self.0.replace(self.0.get().saturating_sub(1)) > 0
    }
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut members: Self::Value = Vec::new();
        while let Some(item) = items.next_element()?
            && self.take_one()
        {
            members.push((String::new(), item));
        }
        Ok(members)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut members: Self::Value = Vec::new();
        while let Some((key, value)) = entries.next_entry()?
            && self.take_one()
        {
            let mut key: String = unquote(key).unwrap_or_default();
            key.truncate(key.floor_char_boundary(2 * MOST_TEXT));
            members.push((key, value));
        }
        Ok(members)
    }
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Document<'a>, Refusal> {
        if is_too_deep(text) {
            return Err(Refusal::TooLarge(format!("it is nested too deep {IMPORT_DEPTH}")));
        }
        // The second pass gives the cause. The first takes a cut in a number or an escape for a fault of syntax.
        let refuse = |error: serde_json::Error| match serde_json::from_str::<IgnoredAny>(text) {
            Err(error) if error.is_eof() => Refusal::Truncated(error.to_string()),
            _ => Refusal::Syntax(error.to_string()),
        };
        let root = serde_json::from_str(text).map_err(refuse)?;
        Ok(Document { root, members_left: Cell::new(MOST_MEMBERS), problems: RefCell::default() })
    }

    pub fn root(&'a self, place: &str) -> Value<'a> {
        Value { document: self, raw: self.root, place: place.to_owned() }
    }

    /// What could not be read since the last call.
    pub fn take_problems(&self) -> Result<Vec<String>, Refusal> {
        match self.members_left.get() {
            0 => Err(Refusal::TooLarge(format!("it has too many values {IMPORT_VALUES}"))),
            _ => Ok(self.problems.take()),
        }
    }

    fn note(&self, place: &str, problem: &str) {
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MOST_PROBLEMS {
            problems.push(format!("{place}: {problem}"));
        }
    }
}

impl<'a> Value<'a> {
    pub fn is_null(&self) -> bool {
        self.raw.get() == "null"
    }

    pub fn is_array(&self) -> bool {
        self.raw.get().starts_with('[')
    }

    pub fn is_object(&self) -> bool {
        self.raw.get().starts_with('{')
    }

    /// Notes that this part of the file cannot be used.
    pub fn problem(&self, problem: &str) {
        self.document.note(&self.place, problem);
    }

    fn expect(&self, is_it: bool, what: &str) -> Option<&'a RawValue> {
        if !is_it && !self.is_null() {
            self.problem(&format!("it is not {what}"));
        }
        is_it.then_some(self.raw)
    }

    fn members(&self, raw: &'a RawValue) -> Vec<(String, &'a RawValue)> {
        let members =
            serde_json::Deserializer::from_str(raw.get()).deserialize_any(Members(&self.document.members_left));
        members.inspect_err(|error| self.problem(&error.to_string())).unwrap_or_default()
    }

    pub fn object(&self) -> Option<Object<'a>> {
        let members = self.members(self.expect(self.is_object(), "an object")?);
        Some(Object { document: self.document, members, place: self.place.clone() })
    }

    /// The objects in an array.
    pub fn objects(self) -> impl Iterator<Item = Object<'a>> {
        let items = self.expect(self.is_array(), "an array").map(|raw| self.members(raw)).unwrap_or_default();
        items.into_iter().enumerate().filter_map(move |(index, (_, raw))| {
            Value { document: self.document, raw, place: format!("{}[{index}]", self.place) }.object()
        })
    }

    /// The keys and values of an object, in the file's order.
    pub fn entries(self) -> impl Iterator<Item = (String, Value<'a>)> {
        self.object().into_iter().flat_map(|object| {
            let Object { document, members, place } = object;
            members.into_iter().map(move |(key, raw)| {
                let value = Value { document, raw, place: below(&place, &key) };
                (key, value)
            })
        })
    }

    /// Text of any length that is not blank. A number counts as its digits.
    pub fn long_text(&self) -> Option<String> {
        let raw = self.raw.get();
        if raw.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            return Some(raw.to_owned());
        }
        unquote(self.expect(raw.starts_with('"'), "text")?).filter(|text| !text.trim().is_empty())
    }
}

fn below(place: &str, key: &str) -> String {
    format!("{place}{}{}", if place.is_empty() { "" } else { "." }, excerpt(key))
}

impl<'a> Object<'a> {
    /// Of a repeated key the last counts, as it does for the tools themselves.
    fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.members.iter().rfind(|(own, _)| own == key).map(|(_, raw)| *raw).filter(|raw| raw.get() != "null")
    }

    pub fn has(&self, key: &str) -> bool {
        self.raw(key).is_some()
    }

    pub fn get(&self, key: &str) -> Value<'a> {
        Value { document: self.document, raw: self.raw(key).unwrap_or(RawValue::NULL), place: below(&self.place, key) }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, Value<'a>)> {
        let value = |key: &str, raw| Value { document: self.document, raw, place: below(&self.place, key) };
        self.members.iter().map(move |(key, raw)| (key.as_str(), value(key, *raw)))
    }

    pub fn problem(&self, problem: &str) {
        self.document.note(&self.place, problem);
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let value = self.has(key).then(|| self.get(key))?;
        let text = value.long_text()?;
        if text.len() > MOST_TEXT {
            value.problem(&format!("it is longer than {MOST_TEXT} bytes"));
            return None;
        }
        Some(text)
    }

    /// One of a set of words, such as a kind.
    pub fn word(&self, key: &str) -> Option<String> {
        self.text(key).map(|text| text.trim().to_lowercase())
    }

    /// The first of these texts that is there. One for people may be cut.
    pub fn title(&self, keys: &[&str]) -> Option<String> {
        let title = keys.iter().filter(|key| self.has(key)).find_map(|key| self.get(key).long_text())?;
        Some(title[..title.floor_char_boundary(255)].to_owned())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.raw(key)?.get().trim_matches('"') {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => self.get(key).expect(false, "true or false").and(None),
        }
    }

    /// The leaves of a tree of splits, from first to last. `sides` are the keys of a split's two parts.
    pub fn leaves(&self, key: &str, sides: [&str; 2]) -> Vec<Object<'a>> {
        let Some(node) = self.get(key).object() else { return Vec::new() };
        match sides.iter().any(|side| node.has(side)) {
            true => sides.iter().flat_map(|side| node.leaves(side, sides)).collect(),
            false => vec![node],
        }
    }
}
