//! The stores of claude, codex and gemini: a file of JSON lines for each conversation.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ptykeep_api::{Conversation, Conversations};
use serde_json::Value;

use super::{Format, Presence, Reading, title_of};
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

/// gemini's older transcripts are one JSON object each.
fn is_transcript(name: &str) -> bool {
    name.ends_with(".jsonl") || (name.starts_with("session-") && name.ends_with(".json"))
}

fn walk(folder: &Path, (depth, prefix): (usize, &str), files: &mut Vec<PathBuf>, warnings: &mut Vec<String>) {
    let entries =
        fs::read_dir(folder).inspect_err(|error| warnings.push(format!("cannot read {}: {error}", folder.display())));
    for entry in entries.into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if depth > 0 && path.is_dir() {
            walk(&path, (depth - 1, prefix), files, warnings);
        } else if depth == 0 && name.starts_with(prefix) && is_transcript(&name) && path.is_file() {
            files.push(path);
        }
    }
}

/// The transcripts that are named for a conversation. gemini's names have only the start of its id.
pub fn files_of(format: Format, root: &Path, id: &str, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = Vec::new();
    walk(root, layout(format), &mut files, warnings);
    let end = format!("-{}", if format == Format::Gemini { id.get(..8).unwrap_or(id) } else { id });
    let is_named = |stem: &str| if format == Format::Claude { stem == id } else { stem.ends_with(&end) };
    files.retain(|path| path.file_stem().and_then(|stem| stem.to_str()).is_some_and(is_named));
    files
}

pub fn presence(format: Format, root: &Path, id: &str) -> Presence {
    let mut warnings: Vec<String> = Vec::new();
    let mut presence = Presence::Absent;
    for file in files_of(format, root, id, &mut warnings) {
        match lines(&file) {
            Ok((lines, None)) if !has_messages(format, &lines) => presence = Presence::Empty,
            Ok(_) => return Presence::Present,
            Err(error) => warnings.push(error.to_string()),
        }
    }
    if warnings.is_empty() { presence } else { Presence::Unknown }
}

/// Whether the agent would resume a transcript.
fn has_messages(format: Format, lines: &[Value]) -> bool {
    let is_prompt =
        |text: &str| !["/", "?", "<session_context>", "<hook_context>"].iter().any(|it| text.starts_with(it));
    let counts_for_gemini = |message: &Value| {
        message["type"] == "gemini" || (message["type"] == "user" && text_of(&message["content"]).is_none_or(is_prompt))
    };
    let listed = lines.iter().filter_map(|line| line["$set"]["messages"].as_array()).flatten();
    match format {
        Format::Claude => lines.iter().any(|line| line["type"] == "user" || line["type"] == "assistant"),
        Format::Gemini => lines.iter().chain(listed).any(counts_for_gemini),
        _ => true,
    }
}

/// codex says so in a transcript's first line.
pub fn is_of_sub_agent(path: &Path) -> bool {
    let first_line = || {
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        serde_json::Deserializer::from_reader(BufReader::new(file.take(END))).into_iter::<Value>().next()?.ok()
    };
    first_line().is_some_and(|line| line.pointer("/payload/source/subagent").is_some())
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
    if path.extension().is_some_and(|extension| extension == "json")
        && let Ok(mut whole @ Value::Object(_)) = serde_json::from_slice(&text)
    {
        let messages: Vec<Value> = serde_json::from_value(whole["messages"].take()).unwrap_or_default();
        return Ok(([vec![whole], messages].concat(), None));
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
        parent: first(&["/payload/source/subagent/thread_spawn/parent_thread_id"]),
        ..Conversation::default()
    })
}

pub fn read(format: Format, root: &Path) -> Reading {
    let (mut files, mut warnings) = (Vec::new(), Vec::new());
    walk(root, layout(format), &mut files, &mut warnings);
    // Of two files for one conversation, the newer tells what it is now.
    files.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|found| found.modified()).ok()));
    let (mut seen, mut remarks): (HashSet<String>, Vec<String>) = Default::default();
    let mut conversations: Vec<Conversation> = Vec::new();
    for path in files {
        let read = lines(&path);
        if matches!(&read, Ok((lines, None)) if !has_messages(format, lines)) {
            continue;
        }
        match read.map(|(lines, amiss)| (conversation(format, &path, &lines), amiss)) {
            Ok((Some(conversation), amiss)) => {
                if seen.insert(conversation.conversation.clone()) {
                    conversations.push(conversation);
                }
                remarks.extend(amiss.map(|amiss| format!("{} {amiss}", path.display())));
            }
            Ok((None, _)) => warnings.push(format!("cannot read a conversation's id from {}", path.display())),
            Err(error) => warnings.push(format!("cannot read {}: {error}", path.display())),
        }
    }
    let is_partial: bool = !warnings.is_empty();
    warnings.append(&mut remarks);
    if warnings.len() > MOST_WARNINGS {
        let more = warnings.split_off(MOST_WARNINGS).len();
        warnings.push(format!("there are {more} more warnings about {}", root.display()));
    }
    Reading { found: Conversations { conversations, warnings }, is_partial }
}
