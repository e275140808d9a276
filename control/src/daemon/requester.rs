//! Who has asked for a change, so that an event can say who ended a terminal.

use ptykeep_shared::sys::ProcessInfo;
use serde_json::{Value, json};

use crate::core::Core;

tokio::task_local! {
    /// The process at the other end of the request that is being served, if it can be seen from here.
    pub static PEER: Option<u32>;
}

/// The program that called, or that ran our command line to do so, with the session that it is in.
fn requester(core: &Core) -> Option<Value> {
    let peer = ProcessInfo::of(PEER.try_with(|peer| *peer).ok()??)?;
    let parent = || ProcessInfo::of(crate::sys::parent_of(peer.id.pid)?);
    let process = if peer.name == "ptykeep" { parent().unwrap_or_else(|| peer.clone()) } else { peer.clone() };
    let leader = ProcessInfo::of(peer.session).map(|leader| leader.id);
    let mut by = json!({"pid": process.id.pid, "program": process.name});
    if let Some(inside) = core.sessions().find(|record| leader.is_some() && record.run.leader == leader) {
        (by["session"], by["name"]) = (json!(inside.id), json!(inside.name));
    }
    Some(by)
}

/// Takes a step of the core, whose events then say who asked for it.
pub fn attributed<T>(core: &mut Core, step: impl FnOnce(&mut Core) -> T) -> T {
    let by = requester(core);
    core.on_behalf_of(by, step)
}
