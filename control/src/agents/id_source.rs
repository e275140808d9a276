//! How an agent's process shows which conversation it is in, without any hook.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ptykeep_shared::sys::{ProcessId, ticks, ticks_per_second};
use serde::Deserialize;
use serde_json::Value;

use super::location::Location;
use super::stores::Store;
use crate::sys;
use ptykeep_engine::agents::template::CONVERSATION;

const MOST_BYTES: u64 = 64 << 10;
/// A file's time and a process's start are read from different clocks.
const CLOCK_SLACK: Duration = Duration::from_secs(1);
/// A sub-agent opens its transcript within this time, and only that tells it from a new conversation.
const TRANSCRIPT_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum IdSource {
    /// A field of a JSON file, whose path has `{pid}`.
    Json { path: Location, field: String },
    /// The end of the path of a file that the process keeps open.
    OpenFile(Pattern),
}

/// What stands before and after `{conversation}`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(String, String);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        let parts = text.split_once(CONVERSATION).filter(|(before, _)| !before.is_empty());
        let (before, after) = parts.ok_or_else(|| format!("`open_file` must be like \"locks/{CONVERSATION}.lock\""))?;
        Ok(Pattern(before.to_owned(), after.to_owned()))
    }
}

impl Pattern {
    fn id_in<'a>(&self, path: &'a Path) -> Option<&'a str> {
        Some(path.to_str()?.strip_suffix(&self.1)?.rsplit_once(&self.0)?.1).filter(|id| !id.contains('/'))
    }
}

fn age_of(path: &Path) -> Option<Duration> {
    let changed = path.metadata().ok().filter(|found| found.is_file())?.modified().ok()?;
    Some(SystemTime::now().duration_since(changed).unwrap_or_default())
}

fn read_field(process: ProcessId, path: &Location, field: &str) -> Option<String> {
    let path = path.resolve(&sys::environment_of(process.pid))?;
    let path = PathBuf::from(path.to_str()?.replace("{pid}", &process.pid.to_string()));
    // An older file was left by another process with the same pid.
    let lifetime = Duration::from_secs_f64(ticks().saturating_sub(process.started) as f64 / ticks_per_second() as f64);
    age_of(&path).filter(|&age| age <= lifetime + CLOCK_SLACK)?;
    let mut text: Vec<u8> = Vec::new();
    File::open(path).ok()?.take(MOST_BYTES).read_to_end(&mut text).ok()?;
    Some(serde_json::from_slice::<Value>(&text).ok()?.get(field)?.as_str()?.to_owned())
}

/// A process may keep those of earlier conversations and of sub-agents open too. The one that it used last counts.
fn latest_open(files: &[PathBuf], pattern: &Pattern, store: Option<&Store>) -> Option<String> {
    let ids: Vec<&str> = files.iter().filter_map(|path| pattern.id_in(path)).collect();
    if let [only] = ids[..] {
        return Some(only.to_owned());
    }
    let age = |id: &str| {
        let own: Vec<&PathBuf> = files.iter().filter(|path| path.to_string_lossy().contains(id)).collect();
        let transcripts: Vec<&&PathBuf> = own.iter().filter(|path| pattern.id_in(path).is_none()).collect();
        if transcripts.iter().any(|path| store.is_some_and(|store| store.is_of_sub_agent(path))) {
            return None;
        }
        let age = own.iter().filter_map(|path| age_of(path)).min()?;
        (!transcripts.is_empty() || age >= TRANSCRIPT_DELAY).then_some(age)
    };
    ids.into_iter().filter_map(|id| Some((age(id)?, id))).min().map(|(_, id)| id.to_owned())
}

impl IdSource {
    pub fn read(&self, process: ProcessId, store: Option<&Store>) -> Option<String> {
        match self {
            IdSource::Json { path, field } => read_field(process, path, field),
            IdSource::OpenFile(pattern) => latest_open(&sys::open_files(process.pid), pattern, store),
        }
    }
}
