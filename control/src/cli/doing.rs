//! What a session is doing and needs, in words.

use ptykeep_client::api::{Activity, ActivityState, Attention, AttentionKind, Session};

use super::table;

/// Of a program's own words, so that what follows them stays in view.
const SAID_WIDTH: usize = 60;

/// The fields of a session that tell it.
pub struct Doing<'a> {
    pub activity: &'a Activity,
    pub attention: Option<&'a Attention>,
    pub queued: u32,
    pub held: Option<&'a String>,
}

pub fn attention(attention: &Attention) -> String {
    let name = match attention.kind {
        AttentionKind::Bell => "bell",
        AttentionKind::Blocked => "blocked",
        AttentionKind::Done => "done",
        AttentionKind::Error => "error",
        AttentionKind::Failed => "failed",
        _ => "notification",
    };
    [name, &attention.title, &attention.body]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<&str>>()
        .join(": ")
}

impl Doing<'_> {
    pub fn of(session: &Session) -> Doing<'_> {
        let Session { activity, attention, queued, held, .. } = session;
        Doing { activity, attention: attention.as_ref(), queued: *queued, held: held.as_ref() }
    }

    /// One word, after a `!` if the session needs its user.
    pub fn word(&self) -> Option<String> {
        let state = Some(self.activity.state).filter(|state| *state != ActivityState::Unknown);
        let called = self.attention.map(|it| attention(it).split(':').next().unwrap_or_default().to_owned());
        let word = state.map(|state| state.as_str().to_owned()).or(called)?;
        let needs_user = self.attention.is_some() || state == Some(ActivityState::Blocked);
        Some(if needs_user { format!("! {word}") } else { word })
    }

    /// What it asks for or says, and why its input is held.
    pub fn detail(&self) -> Option<String> {
        let Activity { state, kind, message, progress, .. } = self.activity;
        let call = self.attention.filter(|it| matches!(it.kind, AttentionKind::Notification) || !it.body.is_empty());
        let call = call.map(|it| [&it.title, &it.body].into_iter().filter(|part| !part.is_empty()).cloned());
        let call = call.map(|parts| parts.collect::<Vec<String>>().join(": "));
        let said = match state {
            ActivityState::Blocked => message.clone().or(kind.clone()).or(call),
            _ => call.or(message.clone()),
        };
        let said = said.map(|text| table::cut(&text, SAID_WIDTH));
        let queue = self.held.map(|why| format!("{} queued: {why}", self.queued));
        let parts: Vec<String> =
            [progress.map(|percent| format!("{percent}%")), said, queue].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// The word with the detail.
    pub fn text(&self) -> Option<String> {
        [self.word(), self.detail()].into_iter().flatten().reduce(|word, detail| format!("{word}: {detail}"))
    }
}
