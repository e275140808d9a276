//! What the page and the server say to each other: one JSON value a WebSocket message. `page/protocol.ts` has the same.
//!
//! Output is a binary message instead: the pane's number in four bytes, the highest first, and then the bytes.

use axum::extract::ws::Message;
use ptykeep_client::api::{Error, Session, Status};
use ptykeep_client::{SessionId, Size};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The page's own number for a terminal that it shows.
pub type Pane = u32;

/// What the page needs to know in order to start a session.
#[derive(Serialize)]
pub struct Surroundings {
    pub home: String,
    pub cwd: String,
    pub shell: String,
    /// The kinds of agent that are installed.
    pub agents: Vec<String>,
}

/// The page's first message.
#[derive(Deserialize)]
pub struct Login {
    pub proof: String,
    pub challenge: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromPage {
    Ping,
    Refresh,
    Watch {
        pane: Pane,
        session: SessionId,
    },
    Unwatch {
        pane: Pane,
    },
    Order {
        pane: Pane,
        order: Order,
    },
    /// One that arrives after the server's time `not_after` has been given up by its user.
    Call {
        id: u32,
        method: String,
        params: Map<String, Value>,
        not_after: Option<u64>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Order {
    /// What fits into the pane. The session gets that size only once the pane has typed.
    Fit { size: Size },
    /// In `binary` input, each character stands for one byte. What is not `typed` is a reply or a report. `losses` counts those that the
    /// page had heard of: input that was sent in ignorance of one is dropped, since it would be the tail of what is missing.
    Input { data: String, binary: bool, typed: bool, losses: u64 },
    /// The pane takes the session, as a key would.
    Drive,
    /// The pane has typed, and now only watches again.
    Release,
    /// Its terminal has parsed so many more bytes.
    Parsed { length: usize },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToPage<'a> {
    Challenge {
        challenge: &'a str,
    },
    Welcome {
        proof: String,
        surroundings: &'a Surroundings,
    },
    Pong,
    /// While control does not answer, the sessions are as it last listed them.
    Overview {
        sessions: &'a [Session],
        status: &'a Status,
        age_ms: u64,
    },
    Answer {
        id: u32,
        now: u64,
        result: Option<Value>,
        error: Option<Error>,
    },
    Pane {
        pane: Pane,
        news: News,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum News {
    /// What follows is painted on a blank terminal.
    Reset,
    /// Holds for the output that follows.
    State { size: Size, driving: bool },
    /// So many messages of input have been dealt with.
    Taken { count: u64 },
    /// What is wrong with the stream, or none once nothing is.
    Trouble { text: Option<String> },
    /// Input has not arrived, or may not have.
    Loss { text: String },
}

impl From<ToPage<'_>> for Message {
    fn from(message: ToPage<'_>) -> Message {
        Message::text(serde_json::to_string(&message).expect("it is plain data"))
    }
}

pub fn output(pane: Pane, bytes: &[u8]) -> Message {
    Message::binary([&pane.to_be_bytes(), bytes].concat())
}
