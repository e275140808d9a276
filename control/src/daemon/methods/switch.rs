//! `session.switch`: passes a destination to the client that drives a session. Nothing is stored.

use std::time::Duration;

use ptykeep_api::{AwaitSwitch, Code, Destination, Done, Error, Switch};
use ptykeep_engine::hosts::find::Find;
use ptykeep_engine::record::Found;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::ClientId;
use tokio::sync::oneshot;

use crate::daemon::call::Call;
use crate::daemon::methods::attach;
use crate::daemon::parts::Daemon;

/// A client that has just attached, or whose control has just started, asks within so many pauses.
const PAUSES: usize = 50;
const PAUSE: Duration = Duration::from_millis(10);

pub async fn await_switch(call: &Call, params: AwaitSwitch) -> Result<Destination, Error> {
    let (sender, destination) = oneshot::channel();
    call.with(move |daemon| {
        daemon.switches.retain(|_, (_, sender)| !sender.is_closed());
        daemon.switches.insert(params.client, (params.has_previous, sender));
    })
    .await;
    destination.await.map_err(|_| Code::Conflict.error("that client has asked again on another connection"))
}

/// Gives whether the driver has been told.
fn tell_driver(daemon: &mut Daemon, found: Found, params: Switch) -> Result<bool, Error> {
    let record: &SessionRecord = daemon.state().find(&found.pinned())?;
    let to: Destination = match params.to {
        Destination::Session(target) => match daemon.state().find(&target.into())?.id {
            id if id == found.id => {
                return Err(Code::Conflict.error(format!("this terminal is in {} already", record.name)));
            }
            id => Destination::Session(id.into()),
        },
        other => other,
    };
    if params.tty.is_some() && attach::terminal_around(daemon, None, params.tty) != Some(found.incarnation) {
        return Err(Code::Conflict.error(format!("this terminal is not that of {}", record.name)));
    }
    let driver: Option<ClientId> = daemon.terminals.held(found.incarnation).and_then(|held| held.ring.state().driver);
    let driver: ClientId = driver.ok_or_else(|| Code::Conflict.error(format!("no terminal drives {}", record.name)))?;
    if matches!(to, Destination::Previous)
        && daemon.switches.get(&driver).is_some_and(|(has_previous, _)| !has_previous)
    {
        return Err(Code::NotFound.error("this terminal has been in no other session"));
    }
    Ok(daemon.switches.remove(&driver).is_some_and(|(_, sender)| sender.send(to).is_ok()))
}

pub async fn switch(call: &Call, params: Switch) -> Result<Done, Error> {
    let found: Found = call.run(Find::verified(params.which.clone())).await?;
    for _ in 0..PAUSES {
        let params: Switch = params.clone();
        if call.with(move |daemon| tell_driver(daemon, found, params)).await? {
            return Ok(Done {});
        }
        tokio::time::sleep(PAUSE).await;
    }
    Err(Code::Conflict
        .error("the terminal that drives this session is an app's or an older ptykeep's, and cannot be moved"))
}
