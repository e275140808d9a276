//! How much of each session's output a terminal has been given, so that the next attach there does not repeat it.

use std::path::PathBuf;

use ptykeep_client::api::Shown;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{Incarnation, stable_hash};
use ptykeep_shared::sys::{ProcessId, ProcessInfo, boot_id};
use serde::{Deserialize, Serialize};

use crate::file::{self, Durability};

const MOST_SESSIONS: usize = 64;

/// The next window may have the same device, but not the same first process.
type Window = (Option<String>, ProcessId);

#[derive(Default, Serialize, Deserialize)]
pub struct ShownHere {
    window: Option<Window>,
    /// Oldest first.
    sessions: Vec<Shown>,
    #[serde(skip)]
    file: Option<(PathBuf, PathBuf)>,
}

impl ShownHere {
    /// There is a file for each terminal device.
    pub fn load(dir: &Dir) -> ShownHere {
        let find = || {
            let device = rustix::termios::ttyname(rustix::stdio::stdout(), []).ok()?;
            let leader: ProcessInfo =
                ProcessInfo::of(rustix::termios::tcgetsid(rustix::stdio::stdout()).ok()?.as_raw_pid() as u32)?;
            Some((dir.path().join(format!("shown/{:016x}", stable_hash(device.as_bytes()))), (boot_id(), leader.id)))
        };
        let Some((path, window)) = find() else { return ShownHere::default() };
        let stored: Option<ShownHere> = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let sessions: Vec<Shown> = stored.filter(|it| it.window.as_ref() == Some(&window)).unwrap_or_default().sessions;
        ShownHere { window: Some(window), sessions, file: Some((dir.path().to_owned(), path)) }
    }

    pub fn get(&self, incarnation: Incarnation) -> Option<Shown> {
        self.sessions.iter().copied().find(|shown| shown.incarnation == incarnation)
    }

    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty()
    }

    /// If that cannot be stored, history is repeated.
    pub fn set(&mut self, shown: Shown) {
        self.sessions.retain(|other| other.incarnation != shown.incarnation);
        self.sessions.push(shown);
        self.sessions.drain(..self.sessions.len().saturating_sub(MOST_SESSIONS));
        if let (Some((root, path)), Ok(json)) = (&self.file, serde_json::to_vec(self)) {
            let _ = file::make_folder(root, &root.join("shown"))
                .and_then(|()| file::replace(path, &json, Durability::Cached));
        }
    }
}
