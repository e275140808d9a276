//! The methods about the daemons themselves.

use std::time::{Duration, Instant};

use ptykeep_api::{self as api, Code, ControlStatus, Done, Error, Greeting, HostStatus, HostUpgrade, Liveness, Status};
use ptykeep_shared::ids::{HostId, SessionId};
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::step;
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::control::Request;
use ptykeep_shared::wire::handshake::{CAN_ADOPT, CAN_UPGRADE};
use serde_json::json;

use super::{Key, NAMES};
use crate::core::Contact;
use crate::daemon::hosts::PATIENCE;
use crate::daemon::requester::attributed;
use crate::daemon::{Daemon, Handle, Phase, after};
use crate::time::Now;

/// A new host executable that has not listed its sessions by then is taken to hang.
const UPGRADE_PATIENCE: Duration = Duration::from_secs(5);

pub async fn hello(handle: &Handle, params: api::Hello, _: Key<'_>) -> Result<Greeting, Error> {
    let Some(protocol) = params.protocol.agree(Range::API) else {
        let remedy = if params.protocol.max < Range::API.min {
            "use the newer ptykeep, which is bin/current/ptykeep in the state directory"
        } else {
            "run `ptykeep upgrade`, or use the older ptykeep"
        };
        return Err(Code::Unsupported.error(format!(
            "the client {} speaks API version {}, and the running control {} speaks {}: {remedy}",
            params.version.escape_debug(),
            params.protocol,
            crate::version(),
            Range::API
        )));
    };
    let (capabilities, warnings) = (NAMES.iter().map(|&name| name.to_owned()).collect(), handle.get().warnings.clone());
    Ok(Greeting { protocol, version: crate::version().to_owned(), capabilities, warnings })
}

impl Daemon {
    /// Why a crash of this host, or else of any, would not be survived now.
    fn unprotected(&self, host: Option<HostId>) -> Option<String> {
        let is_held = |incarnation| self.terminals.get(&incarnation).is_some_and(|terminal| terminal.held.is_some());
        let running = self.core.sessions().filter(|record| record.run.ended.is_none() && record.starting.is_none());
        let bare = running
            .filter(|record| record.run.host().is_some_and(|owner| host.is_none_or(|host| owner == host)))
            .filter(|record| self.core.is_this_boot(&record.run.boot) && !is_held(record.run.incarnation))
            .count();
        let serving = self.core.serving_host().and_then(|host| self.links.get(&host)?.welcome.as_ref());
        if bare > 0 {
            Some(format!("control does not hold the terminals of {bare} sessions"))
        } else if !crate::installation::is_usable(&self.generation.host()) {
            Some(format!("{} is missing: run `ptykeep upgrade --host`", self.generation.host().display()))
        } else if !self.orphans.is_empty() {
            Some(format!("no host has taken over {} terminals: see `ptykeep logs`", self.orphans.len()))
        } else {
            serving
                .filter(|host| host.capabilities & CAN_ADOPT == 0)
                .map(|host| format!("host {} cannot adopt sessions", host.version))
        }
    }

    fn status(&self) -> Status {
        use api::WarningKind as Kind;
        let (mut warnings, unprotected) = (Vec::<api::Warning>::new(), self.unprotected(None));
        for message in &self.warnings {
            let kind =
                if message.starts_with("the store was damaged") { Kind::StoreRecovered } else { Kind::BadConfig };
            warnings.push(kind.warning(message));
        }
        warnings.extend(self.generation.release().notice.map(|it| Kind::RolledBack.warning(it)));
        warnings.extend(self.store.failure.as_ref().map(|it| Kind::WritesFail.warning(it)));
        warnings.extend(self.terminals.values().find_map(|terminal| {
            let failure = terminal.history.failure.as_ref()?;
            Some(if terminal.history.refusal().is_some() { Kind::TooNew } else { Kind::WritesFail }.warning(failure))
        }));
        warnings.extend(
            self.terminals.values().find_map(|terminal| Some(Kind::TooNew.warning(terminal.too_new.as_ref()?))),
        );
        if let Some(why) = &unprotected {
            warnings.push(Kind::Unprotected.warning(format!("a crash of the host would not be survived: {why}")));
        }
        let mut hosts: Vec<HostStatus> = Vec::new();
        for host in self.core.hosts() {
            if let Some(Contact::Silent { why, .. }) = self.core.contact(host.id) {
                let kind = if !self.core.is_this_boot(&host.boot) {
                    Kind::HostElsewhere
                } else if why.starts_with("cannot be talked to") {
                    Kind::Incompatible
                } else {
                    Kind::HostSilent
                };
                warnings.push(kind.warning(format!("the host {} {why}", host.id)).about(host.id));
            }
            let by_lock =
                || if let Holder::Alive(pid) = lock::holder(&self.dir.host_lock(host.id)) { pid } else { None };
            hosts.push(HostStatus {
                pid: host.process.map(|process| process.pid).or_else(by_lock),
                version: host.version.clone(),
                incarnation: host.id,
                sessions: Some(self.core.owned_by(host.id).count() as u32),
                answering: self.core.is_answering(host.id),
            });
        }
        let control = ControlStatus {
            pid: Some(std::process::id()),
            version: Some(crate::version().to_owned()),
            answering: true,
        };
        Status {
            control: Some(control),
            hosts,
            protected: unprotected.is_none(),
            warnings: warnings.iter().map(|it| it.message.clone()).collect(),
            typed_warnings: warnings,
        }
    }
}

pub async fn status(handle: &Handle, _: api::GetStatus, _: Key<'_>) -> Result<Status, Error> {
    handle.verify_all().await;
    let full = handle.get().check_disk().err();
    let mut status = handle.get().status();
    if let Some(error) = full {
        status.warn(api::WarningKind::DiskFull.warning(error.message));
    }
    Ok(status)
}

pub async fn stop(handle: &Handle, params: api::Stop, key: Key<'_>) -> Result<Done, Error> {
    if let Some(reply) = handle.get().core.reply(key) {
        return Ok(reply);
    }
    handle.look_for_dead_hosts().await;
    if handle.until(after(PATIENCE), |daemon| daemon.orphans.is_empty().then_some(())).await.is_none() {
        return Err(Code::Conflict.error(
            "control was left running: its host has died, and no other has taken the terminals over yet. See `ptykeep logs`",
        ));
    }
    handle.get().core.keep_reply(key, &Done {});
    handle.get().phase = Phase::Stopping { goodbye: !params.successor };
    Ok(Done {})
}

pub async fn shutdown(handle: &Handle, params: api::Shutdown, key: Key<'_>) -> Result<Done, Error> {
    if let Some(reply) = handle.get().core.reply(key) {
        return Ok(reply);
    }
    handle.verify_all().await;
    let running: Vec<SessionId> = handle.get().begin_shutdown(params.kill)?;
    for id in running {
        handle.await_killed(id).await.inspect_err(|_| handle.get().phase = Phase::Serving)?;
    }
    {
        let mut daemon = handle.get();
        let _ = std::fs::write(daemon.dir.stopped_mark(), "");
        // Even an exit that a full disk kept from being stored must not hold the host back.
        for incarnation in daemon.terminals.keys().copied().collect::<Vec<_>>() {
            daemon.release(incarnation);
        }
        for host in daemon.links.keys().copied().collect::<Vec<HostId>>() {
            daemon.ask(host, Request::Retire(()));
        }
    }
    let all_gone = handle.until(after(PATIENCE), |daemon| daemon.links.is_empty().then_some(())).await;
    handle.get().phase = Phase::Stopping { goodbye: true };
    all_gone.map(|()| Done {}).inspect(|done| handle.get().core.keep_reply(key, done)).ok_or_else(|| {
        Code::Unverifiable.error("control has stopped, but a host does not answer: see `ptykeep status`")
    })
}

impl Daemon {
    /// Refuses, or lets nothing new start and begins to kill what runs.
    fn begin_shutdown(&mut self, kill: bool) -> Result<Vec<SessionId>, Error> {
        let running = self
            .core
            .sessions()
            .filter(|record| record.run.host().is_some())
            .filter(|record| record.run.ended.is_none() && self.core.is_this_boot(&record.run.boot));
        let mut running: Vec<_> = running.map(|record| (record.id, record.run.incarnation)).collect();
        running.iter().for_each(|(_, incarnation)| self.catch_up(*incarnation));
        running.retain(|(id, _)| {
            self.core.session(*id).is_some_and(|record| self.core.liveness(record).0 != Liveness::Exited)
        });
        for record in running.iter().filter_map(|(id, _)| self.core.session(*id)) {
            self.core.check_live(record)?;
        }
        if !kill && !running.is_empty() {
            return Err(
                Code::Conflict.error(format!("{} sessions are live: `shutdown --kill` ends them", running.len()))
            );
        }
        self.phase = Phase::ShuttingDown;
        for &(id, _) in &running {
            attributed(&mut self.core, |core| core.begin_kill(id, "shutdown", Now::read()))?;
            self.begin_sweep(id);
        }
        self.commit_quietly();
        Ok(running.into_iter().map(|(id, _)| id).collect())
    }
}

pub async fn upgrade_host(handle: &Handle, _: api::UpgradeHost, key: Key<'_>) -> Result<HostUpgrade, Error> {
    if let Some(reply) = handle.get().core.reply(key) {
        return Ok(reply);
    }
    handle.verify_all().await;
    let mut paused = Duration::ZERO;
    let hosts: Vec<HostId> = handle.get().links.keys().copied().collect();
    // A host that is silent keeps its build. It takes no more sessions once another is needed.
    for host in hosts.into_iter().filter(|&host| handle.get().core.is_answering(host)) {
        let began = Instant::now();
        if let Err(why) = handle.upgrade_one(host).await {
            handle.until(after(UPGRADE_PATIENCE), |daemon| daemon.orphans.is_empty().then_some(())).await;
            tracing::warn!(%host, "not upgraded: {why}");
            return Err(Code::Failed.error(why));
        }
        paused = paused.max(began.elapsed());
    }
    step!("host-upgrade-served");
    handle
        .get()
        .generation
        .accept_next_host()
        .map_err(|error| Code::Failed.error(format!("cannot keep the new host: {error}")))?;
    let upgrade = HostUpgrade { paused_ms: paused.as_micros() as f64 / 1000.0 };
    handle.get().core.keep_reply(key, &upgrade);
    Ok(upgrade)
}

impl Handle {
    async fn upgrade_one(&self, host: HostId) -> Result<(), String> {
        let epoch = {
            let mut daemon = self.get();
            // If the new build fails, control's duplicates are all that keeps the terminals.
            daemon.unprotected(Some(host)).map_or(Ok(()), Err)?;
            let path = daemon.generation.next_host();
            let link = daemon.links.get_mut(&host).ok_or("the host has died")?;
            link.welcome
                .as_ref()
                .filter(|welcome| welcome.capabilities & CAN_UPGRADE != 0)
                .ok_or("the host cannot upgrade in place")?;
            link.not_upgraded = None;
            let epoch = link.epoch;
            daemon.ask(host, Request::Upgrade(path.into()));
            epoch
        };
        step!("host-upgrade-asked");
        let outcome = |daemon: &mut Daemon| match daemon.links.get_mut(&host) {
            None => Some(Err("it crashed before it was ready".to_owned())),
            Some(link) if link.epoch > epoch && link.is_ready() => Some(Ok(())),
            Some(link) => link.not_upgraded.take().map(|why| Err(format!("it cannot be run: {why}"))),
        };
        let Some(outcome) = self.until(after(UPGRADE_PATIENCE), outcome).await else {
            self.get().signal_host(host, libc::SIGKILL);
            self.until(after(PATIENCE), |daemon| daemon.core.is_dead(host).then_some(())).await;
            return Err(format!("it hangs: it was not ready in {} s", UPGRADE_PATIENCE.as_secs()));
        };
        outcome?;
        let mut daemon = self.get();
        let version = daemon.core.host(host).and_then(|record| record.version.clone());
        daemon.core.emit("host-upgraded", None, json!({"host": host, "version": version}), Now::read());
        Ok(())
    }
}
