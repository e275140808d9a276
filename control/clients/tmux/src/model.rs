//! What a tmux server would remember.

use std::collections::BTreeMap;
use std::time::SystemTime;

use ptykeep_client::{Bytes, SessionId};
use serde::{Deserialize, Serialize};

use crate::layout::Cell;

/// A pane's id that has been given out for `--tmux` stays taken for so long, though there may be no session yet.
pub const RESERVATION_SECONDS: i64 = 120;

/// By name. An array is kept as one text.
pub type Options = BTreeMap<String, String>;
pub type Environment = BTreeMap<String, Variable>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variable {
    /// Without one, it is taken out of a new pane's environment. If it is hidden too, it has been unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_hidden: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    pub id: u32,
    pub terminal: SessionId,
    pub command: Vec<String>,
    pub cwd: String,
    /// What `select-pane -T` has set, and the program's own title at that time. A new one of those replaces it.
    pub title: Option<(String, String)>,
    /// Its program has ended, and it remains.
    pub is_dead: bool,
    /// Its user has started it with `--tmux`, and it does not shrink for neighbours that are not drawn beside it.
    pub keeps_size: bool,
    pub options: Options,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub id: u32,
    pub index: i64,
    pub name: String,
    pub layout: Cell,
    pub panes: Vec<Pane>,
    /// The active pane's id, and then those that were active before.
    pub recent: Vec<u32>,
    pub options: Options,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: u32,
    pub name: String,
    pub created: i64,
    /// The session with the highest is the one that a command without a target means.
    pub used: u32,
    pub path: String,
    /// In the order of their indexes.
    pub windows: Vec<Window>,
    /// The current window's id, and then those that were current before.
    pub recent: Vec<u32>,
    pub options: Options,
    pub environment: Environment,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub data: Bytes,
    pub is_automatic: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    /// It has been signalled while nobody waited.
    pub is_woken: bool,
    pub is_locked: bool,
    /// Their pids.
    pub waiters: Vec<u32>,
}

/// A process that is in `attach-session`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub pid: u32,
    pub tty: String,
    pub term: String,
    pub session: u32,
    /// The one that it shows. Without one, it is about to look which that should be.
    pub terminal: Option<SessionId>,
    pub read_only: bool,
}

/// The next of each.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ids {
    pub session: u32,
    pub window: u32,
    pub pane: u32,
    pub buffer: u32,
    pub used: u32,
}

pub fn take(next: &mut u32) -> u32 {
    std::mem::replace(next, *next + 1)
}

impl Ids {
    pub fn take_pane(&mut self) -> u32 {
        take(&mut self.pane)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    /// The last of control's events that it has caught up with.
    pub seq: Option<u64>,
    pub started: i64,
    pub reserved_until: i64,
    /// When a command last gave up on control, in milliseconds since 1970.
    pub silent_at: u64,
    pub ids: Ids,
    /// In the order of their names.
    pub sessions: Vec<Session>,
    pub server_options: Options,
    pub session_options: Options,
    pub window_options: Options,
    /// Only what has been set. The rest is that of each caller, which is not stored.
    pub environment: Environment,
    /// Newest first.
    pub buffers: Vec<Buffer>,
    pub channels: BTreeMap<String, Channel>,
    pub clients: Vec<Client>,
}

/// Where a pane is in the model, for as long as that does not change.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub session: usize,
    pub window: usize,
    pub pane: usize,
}

pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64)
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

pub fn bring_forward(recent: &mut Vec<u32>, id: u32) {
    recent.retain(|&other| other != id);
    recent.insert(0, id);
}

impl Window {
    pub fn active(&self) -> usize {
        self.panes.iter().position(|pane| Some(&pane.id) == self.recent.first()).unwrap_or(0)
    }
}

impl Session {
    pub fn current(&self) -> usize {
        self.windows.iter().position(|window| Some(&window.id) == self.recent.first()).unwrap_or(0)
    }
}

impl Model {
    pub fn window(&self, place: Place) -> &Window {
        &self.sessions[place.session].windows[place.window]
    }

    pub fn window_mut(&mut self, place: Place) -> &mut Window {
        &mut self.sessions[place.session].windows[place.window]
    }

    pub fn pane(&self, place: Place) -> &Pane {
        &self.window(place).panes[place.pane]
    }

    pub fn pane_mut(&mut self, place: Place) -> &mut Pane {
        &mut self.window_mut(place).panes[place.pane]
    }

    /// A window's active pane.
    pub fn in_window(&self, session: usize, window: usize) -> Place {
        Place { session, window, pane: self.sessions[session].windows[window].active() }
    }

    pub fn in_session(&self, session: usize) -> Place {
        self.in_window(session, self.sessions[session].current())
    }

    pub fn windows_of(&self, session: usize) -> impl Iterator<Item = Place> {
        (0..self.sessions[session].windows.len()).map(move |window| self.in_window(session, window))
    }

    pub fn panes_of(&self, window: Place) -> impl Iterator<Item = Place> + use<> {
        (0..self.window(window).panes.len()).map(move |pane| Place { pane, ..window })
    }

    pub fn all_panes(&self) -> impl Iterator<Item = Place> {
        (0..self.sessions.len()).flat_map(|session| self.windows_of(session)).flat_map(|window| self.panes_of(window))
    }

    pub fn place_of(&self, pane: u32) -> Option<Place> {
        self.all_panes().find(|&place| self.pane(place).id == pane)
    }

    pub fn session_with_id(&self, id: u32) -> Option<usize> {
        self.sessions.iter().position(|session| session.id == id)
    }

    /// What a client of the session with this id shows.
    pub fn terminal_shown_in(&self, session: u32) -> Option<SessionId> {
        Some(self.pane(self.in_session(self.session_with_id(session)?)).terminal)
    }

    pub fn session_named(&self, name: &str) -> Option<usize> {
        self.sessions.iter().position(|session| session.name == name)
    }

    pub fn add_session(&mut self, session: Session) {
        self.sessions.insert(self.sessions.partition_point(|other| other.name < session.name), session);
    }

    /// A window goes with its last pane, and a session with its last window. Gives whether a window has gone from a session that stays.
    pub fn remove_pane(&mut self, place: Place) -> bool {
        let window: &mut Window = self.window_mut(place);
        let id: u32 = window.panes.remove(place.pane).id;
        window.recent.retain(|&other| other != id);
        if let Some(neighbour) = window.panes.get(place.pane.saturating_sub(1)) {
            window.recent.extend(window.recent.is_empty().then_some(neighbour.id));
            window.layout.remove(id);
            return false;
        }
        let session: &mut Session = &mut self.sessions[place.session];
        let id: u32 = session.windows.remove(place.window).id;
        session.recent.retain(|&other| other != id);
        let Some(before) = session.windows.get(place.window.wrapping_sub(1)).or(session.windows.last()) else {
            self.sessions.remove(place.session);
            return false;
        };
        session.recent.extend(session.recent.is_empty().then_some(before.id));
        true
    }
}
