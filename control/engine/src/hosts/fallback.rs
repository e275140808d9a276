//! Brings a host back to the previous executable after a new one has kept crashing. Its standby would go on starting the new one.

use std::task::{Poll, ready};

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::HostId;

use crate::hosts::deaths;
use crate::hosts::upgrade::UpgradeInPlace;
use crate::job::Job;
use crate::observer::Observer;
use crate::state::State;
use crate::state::waits::Topic;

const ATTEMPTS: usize = 3;

/// An upgrade in place keeps all three holders, and the programs' parent. Only a host that keeps dying before that is done is
/// replaced.
pub struct FallBack {
    host: HostId,
    executable: Bytes,
    keeps_standby: bool,
    upgrade: Option<UpgradeInPlace>,
    attempts: usize,
}

impl FallBack {
    pub fn new(host: HostId, executable: Bytes, keeps_standby: bool) -> FallBack {
        FallBack { host, executable, keeps_standby, upgrade: None, attempts: 0 }
    }
}

impl Job for FallBack {
    type Output = ();

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        while self.attempts < ATTEMPTS {
            if state.hosts.connection(self.host).is_none() {
                return Poll::Ready(());
            }
            if self.upgrade.is_none()
                && (state.hosts.route(self.host).is_none() || !state.hosts.is_answering(self.host))
            {
                return state.wait_for(Topic::Owners);
            }
            let begin = || UpgradeInPlace::new(self.host, self.executable.clone(), self.keeps_standby, None);
            if ready!(self.upgrade.get_or_insert_with(begin).poll(state, observer)).is_ok() {
                return Poll::Ready(());
            }
            (self.upgrade, self.attempts) = (None, self.attempts + 1);
        }
        deaths::replace(state, self.host);
        Poll::Ready(())
    }
}
