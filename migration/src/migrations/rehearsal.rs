//! Migrations that only a build with the feature `faults` has, so that the machinery is tested before a release depends on it.
//!
//! They move each session's label `old` to `new` in the two steps that such a change takes.

use serde_json::{Map, Value};

use super::step::{Migration, RELEASED, Records};

const LAST_RELEASED: u32 = 1 + RELEASED.len() as u32;
const ALL: &[Migration] =
    &[Migration { needs: LAST_RELEASED, apply: copy_label }, Migration { needs: LAST_RELEASED + 1, apply: drop_label }];

pub(super) fn migrations() -> &'static [Migration] {
    &ALL[..ptykeep_shared::fault::stamp().map_or(0, |stamp| stamp.migrations)]
}

fn labels(records: &mut Records) -> impl Iterator<Item = (&String, &mut Map<String, Value>)> {
    records
        .iter_mut()
        .filter(|(key, _)| key.starts_with("session/"))
        .filter_map(|(key, record)| Some((key, record.get_mut("labels")?.as_object_mut()?)))
}

fn copy_label(records: &mut Records) -> Result<(), String> {
    for (key, labels) in labels(records) {
        match labels.get("old").cloned() {
            Some(value) if value == "unmigratable" => return Err(format!("{key} has a label that cannot be moved")),
            value => labels.extend(value.map(|value| ("new".to_owned(), value))),
        }
    }
    Ok(())
}

fn drop_label(records: &mut Records) -> Result<(), String> {
    labels(records).for_each(|(_, labels)| drop(labels.remove("old")));
    Ok(())
}
