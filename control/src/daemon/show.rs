//! A session as the API shows it: its record, with what the ring, the screen and the system say now.

use ptykeep_api::{Cause, Code, Error, Liveness, Owner, Session};
use ptykeep_migration::checkpoint::Summary;
use ptykeep_migration::record::Run;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};

use super::{Daemon, foreground};
use crate::core::{Core, attach_command};
use crate::time::{Now, rfc3339_seconds};

fn owner(run: &Run) -> Owner {
    let attach = run.pane().filter(|_| run.ended.is_none()).map(attach_command);
    Owner {
        machine: run.boot.machine.clone(),
        kind: run.foreign().map_or("host", |foreign| &foreign.kind).to_owned(),
        incarnation: run.host(),
        name: run.foreign().map(|foreign| foreign.name.clone()),
        pid: run.pane().map(|pane| pane.server.process.pid),
        attach: attach.map(|command| command.iter().map(Bytes::lossy).collect()),
    }
}

impl Daemon {
    /// The end of an incarnation's output, and what its screen shows.
    fn summary(&mut self, incarnation: Incarnation, recorded_end: Option<Offset>, fresh: bool) -> (Offset, Summary) {
        let (history, ring) = self.terminal(incarnation).parts();
        let end = recorded_end.unwrap_or_else(|| history.end());
        let was_loaded = history.is_loaded();
        let summary = history.summary(ring, end, fresh);
        if history.is_loaded() && !was_loaded {
            self.touch(incarnation);
        }
        (end, summary)
    }

    /// With `fresh`, the screen is brought up to date for the title and the last line.
    pub(super) fn show(&mut self, id: SessionId, fresh: bool) -> Result<Session, Error> {
        self.describe(id, fresh, false)
    }

    pub(super) fn describe(&mut self, id: SessionId, fresh: bool, is_list: bool) -> Result<Session, Error> {
        let gone = || Code::NotFound.error(format!("the session {id} has been deleted"));
        let run = &self.core.session(id).ok_or_else(gone)?.run;
        let (incarnation, recorded_end) = (run.incarnation, run.ended.as_ref().and_then(|ended| ended.offset));
        let (end, summary) =
            if run.lacks_history() { Default::default() } else { self.summary(incarnation, recorded_end, fresh) };
        let whereabouts = self.whereabouts(incarnation, is_list);
        let record = self.core.session(id).ok_or_else(gone)?;
        let (run, (liveness, reason)) = (&record.run, self.core.liveness(record));
        let held = self.terminals.get(&incarnation).and_then(|terminal| terminal.held.as_ref());
        let running = held.filter(|_| liveness != Liveness::Exited);
        let size = held.map_or(run.size, |held| held.ring.state().size);
        let exit = run.ended.as_ref().map(|ended| ended.exit.clone());
        let may_outlive =
            exit.as_ref().is_some_and(|exit| exit.cause == Cause::HostLost) && self.core.is_this_boot(&run.boot);
        let (leader, now) = (run.leader.or(run.pane().and_then(|pane| pane.process)), Now::read());
        let (activity, turns, attention) =
            self.core.with_tracker(record, now, |tracker| (tracker.activity(), tracker.turns(), tracker.attention()));
        let recipient = whereabouts.occupant.as_ref().and_then(|it| foreground::recipient(&self.core, record, it));
        let (queued, held_because) = self.core.queue_summary(id);
        Ok(Session {
            id,
            name: record.name.clone(),
            incarnation,
            app: record.app.clone(),
            workspace: record.workspace.clone(),
            project: record.project.clone(),
            liveness,
            reason,
            pid: leader.filter(|_| exit.is_none()).map(|leader| leader.pid),
            orphan_pid: leader.filter(|leader| may_outlive && leader.is_running()).map(|leader| leader.pid),
            exit,
            owner: owner(run),
            command: run.command.iter().map(Bytes::lossy).collect(),
            cwd: whereabouts.cwd.as_ref().or(run.last_cwd.as_ref()).unwrap_or(&run.cwd).lossy(),
            title: summary.title,
            cols: size.cols(),
            rows: size.rows(),
            offset: held.map_or(end, |held| held.ring.head()),
            clients: running.map_or(0, |held| held.clients() as u32),
            foreground: running.and(whereabouts.foreground),
            created_at: rfc3339_seconds(record.created_at),
            last_output_at: summary.last_output_at.map(rfc3339_seconds),
            last_line: summary.last_line,
            closed: record.closed.is_some(),
            killed: Core::is_killed(record),
            reap_in_ms: self.core.reap_in_ms(record, now),
            retention: self.core.retention(record, now),
            lost: run.ended.as_ref().is_some_and(|ended| ended.lost),
            views: record.views.keys().filter_map(|app| self.core.view(id, app)).collect(),
            agent: Core::agent(record),
            activity,
            turns,
            attention,
            takes_messages: recipient.is_some(),
            queued,
            held: held_because,
            parent: self.core.parent_of(record).map(|parent| parent.id),
            labels: record.labels.clone(),
        })
    }
}
