//! Paste buffers, and `capture-pane`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use ptykeep_client::Bytes;
use ptykeep_client::api::{GetRows, Rows};

use super::keys::{self, Input};
use super::{Outcome, expanded};
use crate::args::CommandLine;
use crate::failure::{Failure, fail};
use crate::format;
use crate::model::{Buffer, Model, Place, take};
use crate::server::Server;
use crate::target::{self, Kind};

/// Every command reads all buffers, and a paste is one request.
const LARGEST: usize = 2 << 20;

/// The named one, or else the latest that has no name of a caller's.
fn find(model: &Model, name: Option<&str>) -> Option<usize> {
    model.buffers.iter().position(|buffer| name.map_or(buffer.is_automatic, |name| buffer.name == name))
}

fn store(model: &mut Model, name: Option<&str>, data: Vec<u8>) -> Outcome {
    if data.len() > LARGEST {
        fail!("a buffer of over {} MiB is not supported by ptykeep", LARGEST >> 20);
    } else if data.is_empty() {
        return Ok(());
    } else if name == Some("") {
        fail!("empty buffer name");
    }
    let is_automatic: bool = name.is_none();
    let mut name: Option<String> = name.map(str::to_owned);
    while name.is_none() {
        name = Some(format!("buffer{}", take(&mut model.ids.buffer))).filter(|name| find(model, Some(name)).is_none());
    }
    model.buffers.retain(|buffer| Some(&buffer.name) != name.as_ref());
    model.buffers.insert(0, Buffer { name: name.unwrap_or_default(), data: Bytes(data), is_automatic });
    let mut room: i64 = model.number("buffer-limit", None);
    model.buffers.retain(|buffer| {
        room -= i64::from(buffer.is_automatic);
        room >= 0 || !buffer.is_automatic
    });
    Ok(())
}

fn find_to_change(model: &Model, line: &CommandLine) -> Result<usize, Failure> {
    Ok(find(model, line.get('b'))
        .ok_or_else(|| line.get('b').map_or("no buffer".to_owned(), |name| format!("unknown buffer: {name}")))?)
}

pub fn set(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let model: &mut Model = &mut server.model;
    if let Some(name) = line.get('n') {
        let at: usize = find_to_change(model, line)?;
        let replaced: Option<usize> = find(model, Some(name)).filter(|&other| other != at);
        (model.buffers[at].name, model.buffers[at].is_automatic) = (name.to_owned(), false);
        replaced.map(|other| model.buffers.remove(other));
        return Ok(());
    }
    let (data, appended_to) = (
        line.word(0).ok_or("no data specified")?,
        line.get('b').filter(|_| line.has('a')).and_then(|name| find(model, Some(name))),
    );
    let old: &[u8] = appended_to.filter(|_| !data.is_empty()).map_or(&[], |at| &model.buffers[at].data.0);
    let data: Vec<u8> = [old, data.as_bytes()].concat();
    store(model, line.get('b'), data)
}

pub fn delete(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let at: usize = find_to_change(&server.model, line)?;
    server.model.buffers.remove(at);
    Ok(())
}

/// As tmux words it.
fn about_file(path: &str, error: io::Error) -> String {
    let path: PathBuf = std::path::absolute(path).unwrap_or_default();
    format!("{}: {}", error.to_string().split(" (os error").next().unwrap_or_default(), path.display())
}

pub fn load(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let (place, mut data): (Option<Place>, Vec<u8>) = (target::find(server, line, Kind::Pane).ok(), Vec::new());
    let path: String = format::expand(server, place, &line.words[0])?;
    // What writes to the pipe may be a command of ours too.
    server.close()?;
    let source: io::Result<Box<dyn Read>> =
        if path == "-" { Ok(Box::new(io::stdin())) } else { File::open(&path).map(|file| Box::new(file) as _) };
    source
        .and_then(|source| source.take(LARGEST as u64 + 1).read_to_end(&mut data))
        .map_err(|error| about_file(&path, error))?;
    server.open()?;
    store(&mut server.model, line.get('b'), data)
}

/// Also `show-buffer`.
pub fn save(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let missing = || line.get('b').map_or("no buffers".to_owned(), |name| format!("no buffer {name}"));
    let data: Vec<u8> = server.model.buffers[find(&server.model, line.get('b')).ok_or_else(missing)?].data.0.clone();
    let place: Option<Place> = target::find(server, line, Kind::Pane).ok();
    let path: String = format::expand(server, place, line.word(0).unwrap_or("-"))?;
    if path == "-" {
        server.output.extend(data);
        return Ok(());
    }
    server.close()?;
    let file: io::Result<File> =
        File::options().write(true).create(true).append(line.has('a')).truncate(!line.has('a')).open(&path);
    Ok(file.and_then(|mut file| file.write_all(&data)).map_err(|error| about_file(&path, error))?)
}

pub fn paste(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    let at: usize = match (find(&server.model, line.get('b')), line.get('b')) {
        _ if server.model.pane(place).is_dead => fail!("target pane has exited"),
        (Some(at), _) => at,
        (None, Some(name)) => fail!("no buffer {name}"),
        (None, None) => return Ok(()),
    };
    let (buffer, separator) =
        (server.model.buffers[at].clone(), line.get('s').unwrap_or(if line.has('r') { "\n" } else { "\r" }));
    let text: Vec<u8> = buffer.data.0.split(|&byte| byte == b'\n').collect::<Vec<&[u8]>>().join(separator.as_bytes());
    keys::write(server, &[place], &[if line.has('p') { Input::Paste(text) } else { Input::Text(text) }])?;
    if line.has('d') {
        server.open()?;
        server.model.buffers.retain(|other| *other != buffer);
    }
    Ok(())
}

pub fn capture(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    server.check_control()?;
    let mut row = |flag: char, farthest: i32| {
        Ok::<Option<i32>, Failure>(
            expanded(server, line, flag, Some(place))?
                .and_then(|text| if text == "-" { Some(farthest) } else { text.parse().ok() }),
        )
    };
    let (first, last): (i32, i32) = (row('S', i32::MIN)?.unwrap_or(0), row('E', i32::MAX)?.unwrap_or(i32::MAX));
    let Rows { rows, wrapped, .. } = server
        .client
        .call(&GetRows::new(server.model.pane(place).terminal).first(first).last(last).ansi(line.has('e')))?;
    let mut text: String = String::new();
    for (number, row) in (0..).zip(&rows) {
        text.push_str(if line.has('J') || line.has('N') { row } else { row.trim_end_matches(' ') });
        if !line.has('J') || wrapped.binary_search(&number).is_err() {
            text.push('\n');
        }
    }
    if line.has('p') {
        server.print(text.strip_suffix('\n').unwrap_or(&text));
        return Ok(());
    }
    store(&mut server.model, line.get('b'), text.into())
}
