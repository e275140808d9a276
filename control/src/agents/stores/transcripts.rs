//! The stores of claude, codex and gemini: a file of JSON lines for each conversation.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ptykeep_shared::api::{Conversation, Conversations};
use serde_json::Value;

use super::{Format, UNREADABLE, title_of};
use crate::time::rfc3339_seconds;

/// Of a longer file, only so much of each end is read.
const END: u64 = 256 << 10;
const MOST_WARNINGS: usize = 20;

/// How many folders lie between a kind's root and its transcripts, and how their names begin.
fn layout(format: Format) -> (usize, &'static str) {
    match format {
        Format::Claude => (1, ""),
        Format::Codex => (3, "rollout-"),
        _ => (2, "session-"),
    }
}

fn walk(folder: &Path, (depth, prefix): (usize, &str), files: &mut Vec<PathBuf>, warnings: &mut Vec<String>) {
    let entries =
        fs::read_dir(folder).inspect_err(|error| warnings.push(format!("{UNREADABLE} {}: {error}", folder.display())));
    for entry in entries.into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if depth > 0 && path.is_dir() {
            walk(&path, (depth - 1, prefix), files, warnings);
        } else if depth == 0 && name.starts_with(prefix) && name.ends_with(".jsonl") && path.is_file() {
            files.push(path);
        }
    }
}

/// Whether a transcript is named for a conversation, which saves reading them all.
pub fn names_a_file(format: Format, root: &Path, id: &str) -> bool {
    let mut files: Vec<PathBuf> = Vec::new();
    walk(root, layout(format), &mut files, &mut Vec::new());
    let is_named = |stem: &str| {
        stem == id || (format == Format::Codex && stem.strip_suffix(id).is_some_and(|start| start.ends_with('-')))
    };
    files.iter().filter_map(|path| path.file_stem()?.to_str()).any(is_named)
}

/// The lines at both ends of a file, and what is amiss with it.
fn lines(path: &Path) -> io::Result<(Vec<Value>, Option<&'static str>)> {
    let (mut file, mut text) = (File::open(path)?, Vec::new());
    let is_huge = file.metadata()?.len() > 2 * END;
    (&mut file).take(if is_huge { END } else { 2 * END }).read_to_end(&mut text)?;
    if is_huge {
        text.push(b'\n');
        file.seek(SeekFrom::End(-(END as i64)))?;
        file.take(END).read_to_end(&mut text)?;
    }
    let lines = text
        .strip_prefix(b"\xef\xbb\xbf")
        .unwrap_or(&text)
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.trim_ascii().is_empty());
    let parsed: Vec<Option<Value>> = lines.map(|line| serde_json::from_slice(line).ok()).collect();
    // Each of a huge file's two cuts breaks a line.
    let amiss = match parsed.iter().filter(|line| line.is_none()).count() {
        _ if parsed.last().is_some_and(Option::is_none) && !is_huge => Some("is half written"),
        _ if is_huge => Some("is large, so only its start and its end were read"),
        0 => None,
        _ => Some("has lines that are not JSON"),
    };
    Ok((parsed.into_iter().flatten().collect(), amiss))
}

/// A message's content is a string, or parts of which some have text.
fn text_of(content: &Value) -> Option<&str> {
    content.as_str().or_else(|| content.as_array()?.iter().find_map(|part| part["text"].as_str()))
}

fn conversation(format: Format, path: &Path, lines: &[Value]) -> Option<Conversation> {
    let all = |pointer: &'static str| {
        lines.iter().filter_map(move |line| line.pointer(pointer)?.as_str()).filter(|text| !text.is_empty())
    };
    let first = |pointers: &[&'static str]| pointers.iter().find_map(|pointer| all(pointer).next()).map(str::to_owned);
    let last = |pointers: &[&'static str]| {
        pointers.iter().find_map(|pointer| all(pointer).rfind(|text| !text.starts_with('<')))
    };
    let stem = path.file_stem()?.to_str()?;
    let (id, cwd) = match format {
        Format::Claude => (stem.to_owned(), first(&["/cwd"])),
        // `rollout-`, a time of 19 characters and a dash come before the id.
        Format::Codex => {
            (first(&["/payload/id"]).or_else(|| Some(stem.get(28..)?.to_owned()))?, first(&["/payload/cwd"]))
        }
        _ => {
            let root = fs::read_to_string(path.parent()?.with_file_name(".project_root")).ok();
            (first(&["/sessionId"])?, root.map(|root| root.trim_end_matches(['\r', '\n']).to_owned()))
        }
    };
    let is_prompt = |line: &&Value| {
        ["/type", "/payload/role", "/payload/type"]
            .iter()
            .any(|at| line.pointer(at).is_some_and(|role| role == "user" || role == "user_message"))
    };
    let prompts = lines.iter().filter(is_prompt).filter_map(|line| {
        ["/message/content", "/payload/message", "/payload/content", "/content"]
            .iter()
            .find_map(|at| text_of(line.pointer(at)?))
    });
    // What a CLI adds by itself comes in tags.
    let title = last(&["/customTitle", "/aiTitle", "/summary"])
        .or_else(|| prompts.into_iter().find(|text| !text.starts_with('<')));
    let changed = path
        .metadata()
        .and_then(|found| found.modified())
        .ok()
        .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    Some(Conversation {
        conversation: id,
        cwd,
        title: title.and_then(title_of),
        time: changed.map(|since| rfc3339_seconds(since.as_millis() as u64)),
        model: last(&["/message/model", "/payload/model", "/model"]).map(str::to_owned),
        ..Conversation::default()
    })
}

pub fn read(format: Format, root: &Path, found: &mut Conversations) {
    let (mut files, mut warnings) = (Vec::new(), Vec::new());
    walk(root, layout(format), &mut files, &mut warnings);
    for path in files {
        match lines(&path).map(|(lines, amiss)| (conversation(format, &path, &lines), amiss)) {
            Ok((Some(conversation), amiss)) => {
                found.conversations.push(conversation);
                warnings.extend(amiss.map(|amiss| format!("{} {amiss}", path.display())));
            }
            Ok((None, _)) => warnings.push(format!("{UNREADABLE} a conversation's id from {}", path.display())),
            Err(error) => warnings.push(format!("{UNREADABLE} {}: {error}", path.display())),
        }
    }
    warnings.sort_by_key(|warning| !warning.starts_with(UNREADABLE));
    if warnings.len() > MOST_WARNINGS {
        let more = warnings.split_off(MOST_WARNINGS).len();
        warnings.push(format!("there are {more} more warnings about {}", root.display()));
    }
    found.warnings.extend(warnings);
}
