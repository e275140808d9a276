//! `session.attach`: all that control does for an attach. The stream itself comes from the host.

use std::collections::{BTreeMap, BTreeSet};

use ptykeep_api::event_data::EventType;
use ptykeep_api::{Attach, Attachment, Code, Error, Event, Launch, Session, Snapshot, Which};
use ptykeep_engine::hosts::find::Find;
use ptykeep_engine::launches::decision::Intent;
use ptykeep_engine::launches::launch::{Opened, Opening};
use ptykeep_engine::record::Found;
use ptykeep_engine::requests::attach::{BeginAttach, FinishAttach};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::size::Size;

use crate::daemon::call::Call;
use crate::daemon::methods::sessions;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::screens;
use crate::daemon::show;
use crate::terminals::terminal::Duplicates;

/// The terminal of ours that a client's output goes to: by its environment through some other program, or directly.
pub fn terminal_around(daemon: &Daemon, inside: Option<SessionId>, tty: Option<Bytes>) -> Option<Incarnation> {
    let claimed = inside.and_then(|id| daemon.state().sessions.get(id)).filter(|record| record.run.ended.is_none());
    claimed.map(|record| record.run.incarnation).or_else(|| {
        let tty: Bytes = tty?;
        let is_it =
            |held: &Duplicates| rustix::pty::ptsname(&held.master, []).is_ok_and(|name| name.as_bytes() == tty.0);
        daemon
            .terminals
            .iter()
            .find(|(_, terminal)| terminal.held.as_ref().is_some_and(is_it))
            .map(|(incarnation, _)| incarnation)
    })
}

/// Refuses to show a session in a terminal whose output reaches that session, through any chain of attached clients.
fn check_no_loop(daemon: &Daemon, inside: Incarnation, found: Found) -> Result<(), Error> {
    let (mut reached, mut next) = (BTreeSet::from([inside]), vec![inside]);
    while let Some(incarnation) = next.pop() {
        let slots = daemon.terminals.held(incarnation).into_iter().flat_map(|held| held.ring.slots());
        next.extend(
            slots
                .filter(|slot| slot.is_attached())
                .filter_map(|slot| slot.inside())
                .filter(|&shown_in| reached.insert(shown_in)),
        );
    }
    if !reached.contains(&found.incarnation) {
        return Ok(());
    }
    Err(Code::Conflict.error(format!(
"{} would be shown inside itself. Detach first; if this terminal is not inside a session, unset PTYKEEP_SESSION",
daemon.state().find(&found.pinned())?.name
)))
}

/// Whether the request has run a new program, now or when it was first made. Gives also the screen before the first byte, if it has just started one.
fn take_start(daemon: &mut Daemon, opened: Opened) -> (bool, Option<Snapshot>) {
    let Some(incarnation) = daemon.state().sessions.get(opened.id).map(|record| record.run.incarnation) else {
        return (false, None);
    };
    // A receipt does not say whether it was a restore, but the log does.
    let is_restore =
        |event: Event| EventType::of(&event) == Some(EventType::Restored) && event.incarnation == Some(incarnation);
    match opened.how {
        Opening::Existing => (false, None),
        Opening::Repeated => (!daemon.store.events_after(0).any(is_restore), None),
        how => (how == Opening::Started, daemon.terminal(incarnation).first_screen.take()),
    }
}

pub async fn attach(call: &Call, params: Attach) -> Result<Attachment, Error> {
    let key: Option<String> = call.key.as_ref().map(|key| format!("attached/{key}"));
    let (claimed, tty, own_key) = (params.inside, params.tty, key.clone());
    let (inside, earlier) = call
        .with(move |daemon| (terminal_around(daemon, claimed, tty), daemon.state().receipts.session(own_key.as_ref())))
        .await;
    // A repeat only looks.
    let drives: bool = !params.read_only && earlier.is_none();
    let driver_env: Option<BTreeMap<String, String>> = if drives { params.driver_env } else { None };
    let size: Option<Size> = if drives { params.size } else { None };
    let (mut which, mut started): (Which, bool) = (earlier.map_or(params.which, Into::into), false);
    if let Some(launch) = params.open {
        let launch: Launch = Launch { size: size.or(launch.size).or(params.size), ..launch };
        let opened: Opened =
            sessions::launch(call, Intent::Attach(which), launch, (!params.read_only).then_some(params.client)).await?;
        let (is_fresh, first_screen) = call.with(move |daemon| take_start(daemon, opened)).await;
        (which, started) = (opened.id.into(), is_fresh);
        // It gets all output as it came, so that its own terminal answers the program's first queries.
        if let Some(snapshot) = first_screen {
            // The program runs, even if its host has fallen silent since.
            let _ = call.run(FinishAttach { id: opened.id, drives: false, key, driver_env }).await;
            let session: Session = call.with(move |daemon| show::show(daemon, opened.id, false)).await?;
            return Ok(Attachment { session, snapshot, inside, started, reports_size: true });
        }
    }
    let found: Found = call.run(Find::new(which)).await?;
    if let Some(inside) = inside {
        call.with(move |daemon| check_no_loop(daemon, inside, found)).await?;
    }
    call.run(BeginAttach::new(found, size)).await?;
    let snapshot: Snapshot = match params.shown_to.filter(|shown| shown.incarnation == found.incarnation) {
        Some(shown) => screens::snapshot_since(call, found.incarnation, shown.offset).await,
        None => screens::snapshot(call, found.incarnation, true).await,
    };
    call.run(FinishAttach { id: found.id, drives, key, driver_env }).await?;
    let finish = move |daemon: &mut Daemon| {
        if drives
            && let Some(agent) = params.ssh_auth_sock.filter(|agent| !agent.0.is_empty())
            && let Err(error) = crate::ssh_agent::point(&daemon.dir, found.id, &agent)
        {
            tracing::warn!(session = %found.id, "cannot point the link to the SSH agent: {error}");
        }
        show::show(daemon, found.id, true)
    };
    Ok(Attachment { session: call.with(finish).await?, snapshot, inside, started, reports_size: true })
}
