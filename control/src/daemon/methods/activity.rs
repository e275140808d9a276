//! `session.seen` and `agent.state`.

use ptykeep_api::limits::NOTIFICATION;
use ptykeep_api::{self as api, ActivityState, Code, Done, Error, Session};
use ptykeep_migration::record::Status;

use super::{Found, Key};
use crate::agents::processes;
use crate::daemon::{Daemon, Handle};
use crate::time::Now;

pub async fn seen(handle: &Handle, params: api::Seen, key: Key<'_>) -> Result<Session, Error> {
    let see = |daemon: &mut Daemon, found: Found| {
        daemon.core.handle_attention_seen(found.id, Now::read());
        Ok(())
    };
    let id = handle.once(&params.which, key, see).await?;
    handle.get().show(id, true)
}

pub async fn report_state(handle: &Handle, params: api::ReportState, key: Key<'_>) -> Result<Done, Error> {
    if params.state == ActivityState::Unknown {
        return Err(Code::BadInput.error("bad state: give idle, working, blocked, done or error"));
    }
    let one_line =
        |text: String| text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(NOTIFICATION.most).collect();
    let status = Status { state: params.state, message: params.message.map(one_line), ..Status::default() };
    let report = |daemon: &mut Daemon, found: Found| {
        let record = daemon.core.find_id(found.id)?;
        let outside =
            || Code::Conflict.error(format!("this process is not inside {}, so its report was not taken", record.name));
        let leader = record.run.leader.filter(|_| record.run.ended.is_none());
        let chain = leader.and_then(|leader| processes::ancestry(params.pid, leader)).ok_or_else(outside)?;
        let occupant = daemon.reporting_occupant(found.incarnation).ok_or_else(outside)?;
        if processes::reporter(&chain, &daemon.core.config().agents).is_some_and(|reporter| reporter.nested) {
            return Ok(());
        }
        let (signals, head, now) = (occupant.signals(&daemon.core).cloned(), daemon.head(found)?, Now::read());
        let foreground = occupant.with(signals.as_ref());
        daemon.core.track(found.id, now, |tracker| tracker.handle_hook(status, head, foreground, now));
        daemon.wake(found.incarnation);
        Ok(())
    };
    handle.once(&params.session.into(), key, report).await.map(|_| Done {})
}
