//! Turns one key of a TOML file off, and back to its default. A comment says that the setting is ours.

use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::Direction;

fn note_for(key: &str) -> String {
    format!("# `ptykeep agent setup` has set {key}, and its `--remove` undoes that.\n")
}

fn turn_off(table: &mut dyn TableLike, path: &[&str]) -> Result<bool, String> {
    let Some((name, rest)) = path.split_first() else { return Ok(false) };
    if !rest.is_empty() {
        let inner = table.entry(name).or_insert(Item::Table(Table::new())).as_table_like_mut();
        return turn_off(inner.ok_or_else(|| format!("`{name}` is not a table"))?, rest);
    }
    match table.get(name).map(Item::as_bool) {
        Some(Some(false)) => Ok(false),
        Some(_) => Err(format!("it sets `{name}` itself: remove that line first, or make it false")),
        None => Ok(table.insert(name, toml_edit::value(false)).is_none()),
    }
}

/// Also removes a table that this leaves empty, unless a comment would go with it.
fn unset(table: &mut dyn TableLike, path: &[&str]) {
    let Some((name, rest)) = path.split_first() else { return };
    let Some(item) = table.get_mut(name) else { return };
    let has_comment = item.as_table().is_some_and(|table| {
        let around = [table.decor().prefix(), table.decor().suffix()];
        around.into_iter().flatten().any(|text| text.as_str().is_some_and(|text| text.contains('#')))
    });
    let goes = match item.as_table_like_mut() {
        Some(inner) => {
            unset(inner, rest);
            inner.is_empty() && !has_comment
        }
        None => rest.is_empty() && item.as_bool() == Some(false),
    };
    if goes {
        table.remove(name);
    }
}

/// The new text, if there is a change.
pub fn edit(text: &str, key: &str, direction: Direction) -> Result<Option<String>, String> {
    let (path, note): (Vec<&str>, String) = (key.split('.').collect(), note_for(key));
    let parse = |text: &str| {
        text.parse::<DocumentMut>().map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("it is not TOML: {} on line {}", error.message().trim(), before.matches('\n').count() + 1)
        })
    };
    parse(text)?;
    let mut document: DocumentMut = parse(&text.replace(&note, ""))?;
    match direction {
        Direction::Add => Ok(turn_off(document.as_table_mut(), &path)?.then(|| format!("{note}{document}"))),
        Direction::Remove if text.contains(&note) => {
            unset(document.as_table_mut(), &path);
            Ok(Some(document.to_string()))
        }
        Direction::Remove => Ok(None),
    }
}
