//! `send-keys`. Control encodes a named key for the program's modes.

use ptykeep_client::api::{self, Code};
use ptykeep_client::{Bytes, SessionId};

use super::Outcome;
use crate::args::{self, CommandLine};
use crate::failure::Failure;
use crate::model::Place;
use crate::server::Server;
use crate::target::{self, Kind};

/// tmux's names, in any case, which control knows too.
const NAMES: &str = "BSpace DC Delete Down End Enter Escape F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12 Home IC Insert Left NPage PageDown PageUp \
    PgDn PgUp PPage Right Space Tab Up";
const MOST_REPEATED_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub enum Input {
    Text(Vec<u8>),
    Key(String),
    /// In brackets, if the program has asked for them.
    Paste(Vec<u8>),
}

/// A word that names no key is text. Home and End differ for programs that have not been told that they run in an xterm.
fn input_of(word: &str, is_xterm: bool) -> Input {
    let (mut modifiers, mut rest): (String, &str) = (String::new(), word);
    if let Some(after) = word.strip_prefix('^').filter(|after| after.chars().count() == 1 || after.starts_with("M-")) {
        (modifiers, rest) = ("C-".to_owned(), after);
    }
    while let [letter @ (b'C' | b'c' | b'M' | b'm' | b'S' | b's'), b'-', _, ..] = rest.as_bytes() {
        modifiers.extend([letter.to_ascii_uppercase().into(), '-']);
        rest = &rest[2..];
    }
    let code: Option<char> =
        rest.strip_prefix("0x").and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
    match NAMES.split_whitespace().find(|name| name.eq_ignore_ascii_case(rest)) {
        Some("Home") if !is_xterm && modifiers.is_empty() => Input::Text("\x1b[1~".into()),
        Some("End") if !is_xterm && modifiers.is_empty() => Input::Text("\x1b[4~".into()),
        Some(name) => Input::Key(modifiers + name),
        None if rest.eq_ignore_ascii_case("BTab") => Input::Key(modifiers + "S-Tab"),
        None if rest.eq_ignore_ascii_case("KPEnter") => Input::Key(modifiers + "Enter"),
        None if let (Some(code), "") = (code, modifiers.as_str()) => Input::Text(code.to_string().into()),
        None if rest.chars().count() == 1 && !modifiers.is_empty() => Input::Key(modifiers + rest),
        None => Input::Text(word.into()),
    }
}

/// Each request is some text and then some keys. All is written at once, as tmux does, whatever an agent there is doing.
fn requests(terminal: SessionId, inputs: &[Input]) -> Vec<api::Send> {
    let mut requests: Vec<api::Send> = Vec::new();
    for input in inputs {
        match (input, requests.last_mut().filter(|last| !last.paste)) {
            (Input::Key(key), Some(last)) => last.keys.push(key.clone()),
            (Input::Text(text), Some(last)) if last.keys.is_empty() => last.text.0.extend(text),
            (Input::Key(key), _) => requests.push(api::Send::new(terminal).now(true).keys(vec![key.clone()])),
            (Input::Text(text) | Input::Paste(text), _) => {
                requests.push(
                    api::Send::new(terminal)
                        .now(true)
                        .text(Bytes(text.clone()))
                        .paste(matches!(input, Input::Paste(_))),
                );
            }
        }
    }
    requests
}

fn explained(server: &mut Server<'_>, request: &api::Send, mut error: api::Error) -> Failure {
    match server.ask(&api::Get::new(request.which.clone())) {
        Ok(terminal) if terminal.lost || terminal.asleep => {
            error.message = format!("the pane's program does not run: `ptykeep open {}` brings it back", terminal.name);
        }
        Ok(terminal) if terminal.liveness == api::Liveness::Live && error.count.is_none() => {
            error.message = "the pane's program does not read its input. A part of this may still reach it".to_owned();
        }
        _ => {}
    }
    error.into()
}

/// The program may be slow to read, so other commands are let in meanwhile.
pub fn write(server: &mut Server<'_>, places: &[Place], inputs: &[Input]) -> Outcome {
    server.check_control()?;
    let living = places.iter().map(|&place| server.model.pane(place)).filter(|pane| !pane.is_dead);
    let all: Vec<api::Send> = living.flat_map(|pane| requests(pane.terminal, inputs)).collect();
    server.close()?;
    for request in all {
        match server.client.call(&request) {
            // The input itself may have ended the program.
            Err(error) if error.code == Code::Ended && error.count.is_some_and(|count| count > 0) => {}
            Err(error)
                if matches!(error.code, Code::Ended | Code::OutcomeUnknown | Code::Timeout | Code::Unverifiable) =>
            {
                return Err(explained(server, &request, error));
            }
            sent => drop(sent?),
        }
    }
    Ok(())
}

pub fn send(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    let times: usize = args::number(line.get('N').unwrap_or("1"), 1, u32::MAX.into())
        .map_err(|why| format!("repeat count {why}"))? as usize;
    if times > 1 && times.saturating_mul(line.words.iter().map(|word| word.len() + 1).sum()) > MOST_REPEATED_BYTES {
        return Err("repeat count too large".into());
    }
    let is_xterm: bool = server.model.option("default-terminal", None).starts_with("xterm");
    let read = |word: &String| match (line.has('H'), line.has('l')) {
        (true, _) => Input::Text(u8::from_str_radix(word.trim_start_matches("0x"), 16).into_iter().collect()),
        (false, true) => Input::Text(word.as_bytes().into()),
        (false, false) => input_of(word, is_xterm),
    };
    let inputs: Vec<Input> = line.words.iter().map(read).cycle().take(times * line.words.len()).collect();
    let is_synchronized = |place: Place| server.model.option("synchronize-panes", Some(place)) == "on";
    let places: Vec<Place> = server
        .model
        .panes_of(place)
        .filter(|&other| other == place || (is_synchronized(place) && is_synchronized(other)))
        .collect();
    write(server, &places, &inputs)
}
