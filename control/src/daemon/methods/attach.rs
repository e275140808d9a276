//! `session.attach`: all that control does for an attach. The stream itself comes from the host.

use std::collections::BTreeSet;

use ptykeep_api::name::Target;
use ptykeep_api::{Attach, Attachment, Caller, Code, Error, Launch, Liveness};
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::wire::control::Request;

use super::Key;
use crate::core::Intent;
use crate::daemon::terminal::Terminal;
use crate::daemon::{Daemon, Handle, ssh};
use crate::time::Now;

impl Daemon {
    /// The terminal of ours that a client's output goes to: directly, or by its environment through some other program.
    fn host_terminal_of(&self, params: &Attach) -> Option<Incarnation> {
        let claimed = params.inside.and_then(|id| self.core.session(id)).filter(|record| record.run.ended.is_none());
        claimed.map(|record| record.run.incarnation).or_else(|| {
            let tty = params.tty.as_ref()?;
            let is_it = |terminal: &Terminal| {
                terminal.held.as_ref().is_some_and(|held| {
                    rustix::pty::ptsname(&held.master, []).is_ok_and(|name| name.as_bytes() == tty.0)
                })
            };
            self.terminals.iter().find(|(_, terminal)| is_it(terminal)).map(|(incarnation, _)| *incarnation)
        })
    }

    /// Whether what is printed in one terminal reaches another, through any chain of attached clients.
    fn flows_into(&self, from: Incarnation, to: Incarnation) -> bool {
        let (mut reached, mut next) = (BTreeSet::from([from]), vec![from]);
        while let Some(incarnation) = next.pop() {
            let slots =
                self.terminals.get(&incarnation).and_then(Terminal::ring).into_iter().flat_map(|ring| ring.slots());
            next.extend(
                slots
                    .filter(|slot| slot.is_attached())
                    .filter_map(|slot| slot.inside())
                    .filter(|&shown_in| reached.insert(shown_in)),
            );
        }
        reached.contains(&to)
    }
}

pub async fn attach(handle: &Handle, params: Attach, key: Key<'_>) -> Result<Attachment, Error> {
    let inside = handle.get().host_terminal_of(&params);
    let own_key = key.map(|key| format!("attached/{key}"));
    let earlier = handle.get().core.receipt(own_key.as_ref());
    // A repeat only looks.
    let drives = !params.read_only && earlier.is_none();
    let size = params.size.filter(|_| drives);
    let (mut which, mut started) = (earlier.map_or(params.which.clone(), |id| Target::Id(id).into()), false);
    if let Some(launch) = &params.open {
        let launch = Launch { size: size.or(launch.size).or(params.size), ..launch.clone() };
        let driver = (!params.read_only).then_some(params.client);
        let opened = handle.launch(&Intent::Attach(which), &launch, driver, key).await?;
        started = opened.is_fresh;
        // It gets all output as it came, so that its own terminal answers the program's first queries.
        if let Some(snapshot) = opened.started {
            handle.get().core.note_receipt(own_key.as_ref(), opened.id);
            return Ok(Attachment {
                session: handle.get().show(opened.id, false)?,
                snapshot,
                inside,
                started,
                reports_size: true,
            });
        }
        which = Target::Id(opened.id).into();
    }
    let found = handle.find(&which).await?;
    {
        let mut daemon = handle.get();
        let record = daemon.core.find(&found.pinned())?;
        if inside.is_some_and(|inside| daemon.flows_into(inside, found.incarnation)) {
            return Err(Code::Conflict.error(format!(
                "{} would be shown inside itself. Detach first; if this terminal is not inside a session, unset PTYKEEP_SESSION",
                record.name
            )));
        }
        // The snapshot has to be of the size that it is painted at.
        if let Some((size, owner)) = size.zip(record.run.host()).filter(|_| daemon.core.check_live(record).is_ok()) {
            daemon.ask(owner, Request::Resize((found.incarnation, size)));
        }
    }
    let found = handle.find_verified(&found.pinned()).await?;
    handle.get().check_not_foreign(found)?;
    let snapshot = handle.snapshot(found.incarnation, true).await;
    let mut daemon = handle.get();
    if drives {
        daemon.core.handle_attention_seen(found.id, Now::read());
    }
    let session = daemon.show(found.id, true)?;
    if session.liveness == Liveness::Unverifiable {
        daemon.core.check_live(daemon.core.find(&found.pinned())?)?;
    }
    // Who only watches leaves a session closed, and so does an undo that is refused. It is kept while they are attached.
    daemon.core.extend_window(found.id, Now::read());
    daemon.core.note_receipt(own_key.as_ref(), found.id);
    if drives && session.closed && session.exit.is_none() {
        let _ = daemon.core.undo(found.id, &Caller::default(), Now::read());
    }
    if let Some(agent) = params.ssh_auth_sock.filter(|agent| drives && !agent.0.is_empty())
        && let Err(error) = ssh::point(&daemon.dir, found.id, &agent)
    {
        tracing::warn!(session = %found.id, "cannot point the link to the SSH agent: {error}");
    }
    Ok(Attachment { session, snapshot, inside, started, reports_size: true })
}
