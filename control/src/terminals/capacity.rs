//! How control's descriptors are shared out, so that neither sessions nor connections take what the others hold.

use ptykeep_api::limits::{CONNECTIONS, LIVE_SESSIONS, Limit};
use ptykeep_api::{Code, Error};
use ptykeep_shared::sys::session_capacity;

/// A master, a process handle and a ring.
const OF_A_SESSION: usize = 3;
/// For control's own files, the journals that are being written, and the callers that are being turned away.
const RESERVE: usize = 40;

pub struct Capacity {
    /// How many this process may have open.
    descriptors: usize,
    connections: usize,
}

impl Capacity {
    pub fn new(descriptors: usize) -> Capacity {
        Capacity { descriptors, connections: 0 }
    }

    /// How many connections there is room for beside so many sessions.
    fn connections_beside(&self, sessions: usize) -> usize {
        self.descriptors.saturating_sub(RESERVE + OF_A_SESSION * sessions)
    }

    pub fn add_connection(&mut self, running: usize) -> Result<(), Error> {
        let most: usize = self.connections_beside(running).min(CONNECTIONS.most);
        if self.connections < most {
            self.connections += 1;
            return Ok(());
        }
        let remedy: &str = if most < CONNECTIONS.most { ", or raise `ulimit -Hn`" } else { "" };
        Err(Code::Failed.error(format!("control takes no more connections {}: end some{remedy}", CONNECTIONS.at(most))))
    }

    pub fn remove_connection(&mut self) {
        self.connections -= 1;
    }

    pub fn check_room_for_terminal(&self, running: usize) -> Result<(), Error> {
        if running < session_capacity(self.descriptors) && self.connections <= self.connections_beside(running + 1) {
            return Ok(());
        }
        let limit: Limit = LIVE_SESSIONS.at(running);
        Err(Code::Failed.error(format!("the limit of open files allows no more sessions {limit}: raise `ulimit -Hn`")))
    }
}
