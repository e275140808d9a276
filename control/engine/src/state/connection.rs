//! What has been asked and answered on control's connections to one host.

use ptykeep_shared::ids::HostId;
use ptykeep_shared::wire::handshake::Welcome;

/// A host answers each `Sync` after all that came before it. So an answered token proves that the host was alive, and that
/// control has heard all that it had to say, when that token was given out.
#[derive(Default)]
pub struct Connection {
    /// The host's greeting, while it is connected.
    welcome: Option<Welcome>,
    /// Counts connections. What was asked on an earlier one may never have been read.
    epoch: u64,
    asked: u64,
    answered: u64,
    /// The token that ends this connection's list of sessions, until it has come back.
    listing: Option<u64>,
    /// It let the last deadline pass.
    is_silent: bool,
    /// Why it could not run the executable of an upgrade.
    not_upgraded: Option<String>,
    /// How often its standby has had to start it again.
    restarts: u64,
    /// How many attempts in a row have found only its standby.
    refusals: u32,
}

/// What follows from an answered token.
pub struct Synced {
    pub was_silent: bool,
    /// A token that was given out during the silence, and has to be sent now.
    pub unsent: Option<u64>,
    pub ends_listing: bool,
}

impl Connection {
    pub fn welcome(&self) -> Option<&Welcome> {
        self.welcome.as_ref()
    }

    /// Whether the host is connected, and has one of the `CAN_` bits.
    pub fn can(&self, capability: u64) -> bool {
        self.welcome().is_some_and(|welcome| welcome.capabilities & capability != 0)
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn restarts(&self) -> u64 {
        self.restarts
    }

    pub(crate) fn count_restart(&mut self) {
        self.restarts += 1;
    }

    pub(crate) fn count_refusal(&mut self) -> u32 {
        self.refusals += 1;
        self.refusals
    }

    pub fn is_silent(&self) -> bool {
        self.is_silent
    }

    pub fn is_listing(&self) -> bool {
        self.listing.is_some()
    }

    /// Whether it is connected, and has listed its sessions.
    pub fn is_ready(&self) -> bool {
        self.welcome.is_some() && self.listing.is_none()
    }

    pub fn has_answered(&self, token: u64) -> bool {
        self.answered >= token
    }

    /// Gives a token, and whether to send it. One unanswered question is enough for a host that is stopped.
    pub(crate) fn new_token(&mut self) -> (u64, bool) {
        self.asked += 1;
        (self.asked, !self.is_silent || self.answered + 1 == self.asked)
    }

    /// Gives the token that will end the host's list of sessions.
    pub(crate) fn handle_welcome(&mut self, welcome: Welcome) -> u64 {
        self.asked += 1;
        (self.welcome, self.listing, self.refusals) = (Some(welcome), Some(self.asked), 0);
        self.asked
    }

    pub(crate) fn handle_synced(&mut self, token: u64) -> Synced {
        let was_silent: bool = std::mem::take(&mut self.is_silent);
        self.answered = self.answered.max(token);
        Synced {
            was_silent,
            unsent: (was_silent && self.asked > token).then_some(self.asked),
            ends_listing: self.listing.take_if(|listing| *listing <= token).is_some(),
        }
    }

    /// Gives whether that is news.
    pub(crate) fn handle_silence(&mut self) -> bool {
        !std::mem::replace(&mut self.is_silent, true)
    }

    pub(crate) fn handle_end(&mut self) {
        (self.welcome, self.listing, self.epoch) = (None, None, self.epoch + 1);
    }

    pub(crate) fn handle_not_upgraded(&mut self, why: String) {
        self.not_upgraded = Some(why);
    }

    pub(crate) fn take_not_upgraded(&mut self) -> Option<String> {
        self.not_upgraded.take()
    }
}

/// One connection to one host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub host: HostId,
    pub epoch: u64,
}
