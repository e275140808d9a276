//! What hosts tell control, and the questions that control asks them.

use std::os::fd::OwnedFd;
use std::time::Duration;

use ptykeep_api::{Code, Error};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, SessionId};
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::sys::ProcessInfo;
use ptykeep_shared::wire::Descriptors;
use ptykeep_shared::wire::control::{Notice, Request};
use ptykeep_shared::wire::handshake::Welcome;
use ptykeep_shared::{socket, step};
use serde_json::json;

use super::link::Link;
use super::start::spawn;
use super::{Daemon, Handle, Phase, after};
use crate::core::Contact;
use crate::installation::daemon_command;
use crate::installation::systemd::Scope;
use crate::time::Now;

/// How long a host has to answer.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// Likewise, if it let the last deadline pass.
pub const SECOND_PATIENCE: Duration = Duration::from_millis(200);

impl Daemon {
    /// Asks a host to answer once it has dealt with all before, and gives the token to wait for.
    pub(super) fn sync(&mut self, host: HostId) -> u64 {
        let Some(link) = self.links.get_mut(&host) else { return 0 };
        link.asked += 1;
        let token = link.asked;
        // One unanswered question is enough for a host that is stopped.
        if !link.silent || link.answered + 1 == token {
            self.ask(host, Request::Sync(token));
        }
        token
    }

    pub(super) fn handle_welcome(&mut self, host: HostId, welcome: Welcome) -> Result<(), String> {
        if welcome.host != host {
            return Err(format!("has another host, {}, at its socket", welcome.host));
        }
        // The lock names its holder as this process sees it. The host's own pid may be from another namespace.
        let process = match lock::holder(&self.dir.host_lock(host)) {
            Holder::Alive(pid) => pid.and_then(ProcessInfo::of).map(|info| info.id),
            _ => self.core.host(host).and_then(|record| record.process),
        };
        self.core.handle_welcome(host, process, &welcome.version, Now::read());
        let link = self.links.entry(host).or_default();
        if let Some(mismatch) = welcome.mismatch(crate::version()) {
            link.silent = true;
            return Err(format!("cannot be talked to: {mismatch}"));
        }
        link.asked += 1;
        let token = link.asked;
        (link.welcome, link.listing) = (Some(welcome), Some(token));
        let arguments = ["control", "start", "--unless-stopped"].map(Bytes::from);
        self.ask(host, Request::Revive(std::iter::once(self.generation.reviver().into()).chain(arguments).collect()));
        self.ask(host, Request::Sync(token));
        Ok(())
    }

    pub(super) fn handle_notice(&mut self, host: HostId, notice: Notice, descriptors: Option<Descriptors>) {
        match notice {
            Notice::Held(incarnation) => self.handle_held(host, incarnation, descriptors),
            Notice::Launched(incarnation) => {
                self.terminal(incarnation).awaits_launch = None;
                self.check_launch(incarnation, Now::read());
            }
            Notice::Refused((incarnation, why)) if self.orphans.contains_key(&incarnation) => {
                tracing::warn!(%incarnation, "not adopted: {why}");
                self.orphans.insert(incarnation, None);
            }
            Notice::Refused((incarnation, why)) => {
                self.terminal(incarnation).refusal = Some(Code::Failed.error(format!("cannot start a session: {why}")));
                self.core.handle_not_launched(incarnation);
            }
            Notice::Synced(token) => self.handle_synced(host, token),
            Notice::Changed(incarnation) => self.wake(incarnation),
            Notice::Written(incarnation) => self.terminal(incarnation).written += 1,
            Notice::NotUpgraded(why) => self.links.entry(host).or_default().not_upgraded = Some(why),
        }
    }

    fn handle_synced(&mut self, host: HostId, token: u64) {
        if self.links.entry(host).or_default().silent {
            self.core.emit("host-answering", None, json!({"host": host}), Now::read());
        }
        let link = self.links.entry(host).or_default();
        link.answered = token;
        if std::mem::take(&mut link.silent) && link.asked > token {
            let latest = link.asked;
            self.ask(host, Request::Sync(latest));
        }
        if self.links.entry(host).or_default().listing.take_if(|listing| *listing <= token).is_none() {
            return self.core.handle_answer(host, Now::read());
        }
        let epoch = self.links.entry(host).or_default().epoch;
        let was_listed = |incarnation| {
            self.terminals.get(&incarnation).is_some_and(|terminal| terminal.listed_by == Some((host, epoch)))
        };
        let missing = self.core.owned_by(host).filter(|record| !was_listed(record.run.incarnation));
        let missing: Vec<(SessionId, bool)> =
            missing.map(|record| (record.id, record.run.leader.is_none_or(|leader| !leader.is_running()))).collect();
        self.core.handle_listed(host, &missing, Now::read());
        // Whatever it was asked to adopt and has not listed, it never heard of.
        self.orphans.values_mut().filter(|heir| **heir == Some(host)).for_each(|heir| *heir = None);
        let unrecorded = self.terminals.iter().filter(|(_, terminal)| terminal.listed_by == Some((host, epoch)));
        for incarnation in unrecorded.map(|(incarnation, _)| *incarnation).collect::<Vec<_>>() {
            self.check_launch(incarnation, Now::read());
        }
        if self.core.host(host).is_some_and(|record| record.retired) {
            self.ask(host, Request::Retire(()));
        }
    }
}

impl Handle {
    /// Starts a link to each host that has a record or files, and none yet.
    pub(super) fn find_hosts(&self) {
        let mut daemon = self.get();
        for host in daemon.dir.hosts() {
            if !daemon.core.is_dead(host) || daemon.dir.host_socket(host).exists() {
                daemon.core.handle_host_found(host);
            }
        }
        let recorded = daemon.core.hosts().into_iter().filter(|host| daemon.core.is_this_boot(&host.boot));
        for host in recorded.map(|host| host.id).collect::<Vec<HostId>>() {
            daemon.links.entry(host).or_insert_with(|| {
                spawn(self.clone().keep_link(host));
                Link::default()
            });
        }
    }

    /// Asks hosts whether they are there, and waits a while for those that have died to be taken over.
    pub(super) async fn verify(&self, hosts: &[HostId]) {
        let (deadline, second_deadline) = (after(PATIENCE), after(SECOND_PATIENCE));
        let tokens: Vec<u64> = hosts.iter().map(|&host| self.get().sync(host)).collect();
        for (&host, token) in hosts.iter().zip(tokens) {
            let was_silent = self.get().links.get(&host).is_some_and(|link| link.silent);
            let is_settled =
                |daemon: &mut Daemon| daemon.links.get(&host).is_none_or(|link| link.answered >= token).then_some(());
            if self.until(if was_silent { second_deadline } else { deadline }, is_settled).await.is_none() {
                let mut daemon = self.get();
                if !std::mem::replace(&mut daemon.links.entry(host).or_default().silent, true) {
                    daemon.core.emit("host-silent", None, json!({"host": host}), Now::read());
                }
                if !matches!(daemon.core.contact(host), Some(Contact::Silent { why, .. }) if why.starts_with("cannot"))
                {
                    daemon.core.handle_silent(host, "does not answer".to_owned());
                }
            }
        }
        if hosts.iter().any(|&host| self.get().core.is_dead(host)) {
            self.until(deadline, |daemon| daemon.orphans.is_empty().then_some(())).await;
        }
    }

    /// Before a stop. A host may just have died, and this process would take its terminals with it.
    pub(super) async fn look_for_dead_hosts(&self) {
        let hosts: Vec<HostId> = self.get().core.hosts_to_ask();
        let _ = tokio::time::timeout(PATIENCE / 4, self.verify(&hosts)).await;
    }

    fn start_host(&self) -> Result<HostId, Error> {
        let mut daemon = self.get();
        let older: Vec<HostId> = daemon.links.keys().copied().collect();
        let host = daemon.core.begin_host();
        // Its files show it to the next control, even if its record could not be stored.
        daemon.commit_quietly();
        step!("host-recorded");
        // The socket exists before the process does, so there is no moment at which a living host looks dead.
        let started = socket::listen(&daemon.dir.host_socket(host)).and_then(|listener| {
            let mut command = daemon_command(&daemon.generation.host(), &daemon.dir);
            command.args(["serve", &host.to_string()]).stdin(OwnedFd::from(listener)).spawn()
        });
        let failure = started.as_ref().err().map(|error| Code::Failed.error(format!("cannot start a host: {error}")));
        let scope = started.as_ref().ok().and_then(|child| Scope::for_host(&daemon.dir, host, child.id()));
        daemon.links.entry(host).or_default().child = started.ok();
        let handle = self.clone();
        spawn(async move {
            // Before it is asked for anything, since its children stay in the cgroup that they are born in.
            if let Some(scope) = scope
                && let Ok(Err(why)) = tokio::task::spawn_blocking(move || scope.enter()).await
            {
                tracing::warn!("{why}");
            }
            handle.keep_link(host).await;
        });
        older.into_iter().for_each(|older| daemon.ask(older, Request::Retire(())));
        failure.map_or(Ok(host), Err)
    }

    /// A host that has just answered and takes new sessions. If the last one is silent or dead, this starts another.
    pub(super) async fn serving_host(&self) -> Result<HostId, Error> {
        let mut silent: Option<HostId> = None;
        for _ in 0..4 {
            if matches!(self.get().phase, Phase::Stopping { .. }) {
                return Err(Code::Conflict.error("ptykeep is shutting down"));
            }
            let serving = self.get().core.serving_host().filter(|&host| Some(host) != silent);
            let host = serving.map_or_else(|| self.start_host(), Ok)?;
            self.verify(&[host]).await;
            let mut daemon = self.get();
            if daemon.core.is_answering(host) && daemon.core.serving_host() == Some(host) {
                return Ok(host);
            }
            silent = Some(host);
            // A host of our own that has never answered holds nothing.
            if daemon.core.host(host).is_some_and(|record| record.version.is_none())
                && let Some(child) = daemon.links.get_mut(&host).and_then(|link| link.child.as_mut())
                && matches!(child.try_wait(), Ok(None))
            {
                let _ = rustix::process::kill_process_group(
                    rustix::process::Pid::from_child(child),
                    rustix::process::Signal::KILL,
                );
            }
        }
        Err(Code::Unverifiable.error("no host answers, and none could be started: see `ptykeep logs`"))
    }
}
