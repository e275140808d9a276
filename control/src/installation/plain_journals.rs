//! Release 0.1.0 reads no compressed journal. Before it takes over, it gets plain copies of as much as it would have kept itself.

use ptykeep_shared::dir::Dir;

use super::generation::{Generation, same_file};
use super::probe::Probe;
use crate::config::Config;
use crate::history::{Archive, rollback};

/// For when no control writes: makes the copies, if the control of `next` needs them.
pub(super) fn prepare_for(dir: &Dir, next: &Generation) {
    if Probe::control(&next.control()).is_ok_and(|probe| !probe.compressed_journals) {
        rollback::leave_for_earlier_release(&Archive::new(
            dir.path().to_owned(),
            &Config::read(dir).unwrap_or_default(),
        ));
    }
}

/// For a control that is leaving. The one that replaces it may be brought in by 0.1.0's own `upgrade --downgrade`.
pub fn prepare_for_successor(dir: &Dir, current: &Generation) {
    if let Some(staged) = current.staged().filter(|staged| !same_file(&staged.control(), &current.control())) {
        prepare_for(dir, &staged);
    }
}
