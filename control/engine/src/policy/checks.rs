//! Checks of callers' texts.

use std::collections::BTreeMap;

use ptykeep_api::escape::ColorSlot;
use ptykeep_api::limits::{self, Limit};
use ptykeep_api::{Caller, Code, Colors, Error};

use crate::agents::kind::AgentKind;
use crate::record::CLI;
use crate::settings::Settings;
use crate::state::State;

/// A caller's text, short enough for a message.
fn shown(text: &str) -> String {
    text.chars().take(80).collect()
}

pub fn check_length(what: &str, text: &str, limit: Limit) -> Result<(), Error> {
    if text.len() > limit.most {
        return Err(Code::BadInput.error(format!("bad {what} {:?}: it is too long {limit}", shown(text))));
    }
    Ok(())
}

/// Checks the name of an app, a workspace, a project or a view.
pub fn check_tag(what: &str, tag: &str) -> Result<(), Error> {
    if tag.is_empty() || tag.chars().any(char::is_control) {
        return Err(
            Code::BadInput.error(format!("bad {what} {:?}: it is empty, or has control characters", shown(tag)))
        );
    }
    check_length(what, tag, limits::TAG)
}

pub fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), Error> {
    for (key, value) in labels {
        check_length("label", key, limits::LABEL_KEY)?;
        if key.is_empty() || key.chars().any(|c| c == '=' || c.is_control()) {
            return Err(
                Code::BadInput.error(format!("bad label {key:?}: it is empty, or has `=` or a control character"))
            );
        }
        check_length(&format!("label {key:?} ="), value, limits::LABEL_VALUE)?;
    }
    if labels.len() > limits::LABELS.most {
        return Err(Code::BadInput.error(format!("that is too many labels for a session {}", limits::LABELS)));
    }
    Ok(())
}

/// The app on whose behalf a request is made.
pub fn app_of(state: &State, caller: &Caller) -> Result<String, Error> {
    let inherited = || Some(state.sessions.get(caller.inside?)?.app.clone());
    let app = caller.app.clone().or_else(inherited).unwrap_or_else(|| CLI.to_owned());
    check_tag("app", &app).map(|()| app)
}

/// The slot that a key of [`Colors`] names.
pub fn color_slot(name: &str) -> Option<ColorSlot> {
    match name {
        "foreground" => Some(ColorSlot::Foreground),
        "background" => Some(ColorSlot::Background),
        "cursor" => Some(ColorSlot::Cursor),
        number => number.parse().ok().filter(|index: &u8| index.to_string() == number).map(ColorSlot::Palette),
    }
}

pub fn check_colors(colors: &Colors) -> Result<(), Error> {
    let is_part = |part: &str| (1..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_color = |value: &str| {
        let parts =
            value.strip_prefix("rgb:").map(|parts| (parts, 3)).or(value.strip_prefix("rgba:").map(|parts| (parts, 4)));
        parts.is_some_and(|(parts, count)| parts.split('/').count() == count && parts.split('/').all(is_part))
    };
    match colors.iter().find(|(name, value)| color_slot(name).is_none() || !is_color(value)) {
        Some((name, value)) => {
            Err(Code::BadInput.error(format!("bad colour {name:?} = {value:?}: give one like rgb:1e1e/1e1e/1e1e")))
        }
        None => Ok(()),
    }
}

pub fn find_kind<'a>(settings: &'a Settings, name: &str) -> Result<&'a AgentKind, Error> {
    settings.agents.get(name).ok_or_else(|| {
        let describe = |(name, kind): (&String, &AgentKind)| match &kind.tried {
            Some(version) => format!("{name} (tried with {version})"),
            None => name.clone(),
        };
        let known: String = settings.agents.iter().map(describe).collect::<Vec<String>>().join(", ");
        Code::BadInput.error(format!(
            "bad agent kind {name:?}: there are {known}. One that is new in config.toml needs `ptykeep control restart`"
        ))
    })
}
