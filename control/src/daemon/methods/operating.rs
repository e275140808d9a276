//! The methods about the daemons themselves.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ptykeep_api::{
    self as api, Code, ControlStatus, Done, Error, Greeting, HostStatus, HostUpgrade, Standby, Status, Warning,
    WarningKind,
};
use ptykeep_engine::hosts::contexts::AddHost;
use ptykeep_engine::hosts::upgrade;
use ptykeep_engine::hosts::upgrade::UpgradeInPlace;
use ptykeep_engine::hosts::verify::{Scope, Verify};
use ptykeep_engine::requests::commands::{KeepReply, RunCommand};
use ptykeep_engine::requests::shutdown::{ShutDown, StopControl};
use ptykeep_engine::state::State;
use ptykeep_engine::state::hosts::{Contact, Silence};
use ptykeep_shared::ids::HostId;
use ptykeep_shared::step;
use ptykeep_shared::sys::{ProcessId, is_ours, is_stopped, parent_of};
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::handshake::CAN_STAND_BY;

use crate::context;
use crate::daemon::call::Call;
use crate::daemon::methods::sessions;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::disk;
use crate::daemon::{hosts, links, scopes};
use crate::terminals::table::Terminals;

pub async fn hello(call: &Call, params: api::Hello) -> Result<Greeting, Error> {
    let Some(protocol) = params.protocol.agree(Range::API) else {
        let remedy: &str = if params.protocol.max < Range::API.min {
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
    let capabilities =
        api::METHODS.iter().filter(|(_, kind)| *kind != api::Kind::Stdio).map(|(name, _)| (*name).to_owned());
    let warnings: Vec<String> =
        call.with(|daemon| daemon.warnings.iter().map(|warning| warning.message.clone()).collect()).await;
    Ok(Greeting { protocol, version: crate::version().to_owned(), capabilities: capabilities.collect(), warnings })
}

/// The executable that a new host would be started from, if that cannot be run.
fn missing_host(daemon: &Daemon) -> Option<String> {
    let executable: PathBuf = daemon.generation.host();
    (!crate::installation::is_usable(&executable)).then(|| executable.display().to_string())
}

fn lack_of_standby(state: &State, host: HostId, standby: Option<ProcessId>) -> Option<&'static str> {
    let is_older: bool = state.hosts.connection(host).is_some_and(|it| it.welcome().is_some() && !it.can(CAN_STAND_BY));
    match standby {
        Some(standby) if is_stopped(standby.pid) => Some("has a standby that is stopped"),
        Some(_) => None,
        None if is_older => Some("is of a release without a standby"),
        None => Some("has no standby"),
    }
}

fn read_status(daemon: &mut Daemon) -> Status {
    let disk_full: Option<String> = disk::check(daemon).err().map(|error| error.message);
    let (state, terminals): (&State, &Terminals) = (daemon.state(), &daemon.terminals);
    let unprotected: Option<String> = upgrade::why_unprotected(state, None, missing_host(daemon).as_deref());
    let found: [(WarningKind, Option<String>); 5] = [
        (WarningKind::RolledBack, daemon.generation.release().notice),
        (WarningKind::WritesFail, daemon.store.failure.clone()),
        (WarningKind::WritesFail, terminals.iter().find_map(|(_, terminal)| terminal.history.failure().cloned())),
        (WarningKind::TooNew, terminals.iter().find_map(|(_, terminal)| terminal.too_new.clone())),
        (
            WarningKind::Unprotected,
            unprotected.as_ref().map(|why| format!("a crash of the host would not be survived: {why}")),
        ),
    ];
    let mut warnings: Vec<Warning> = daemon.warnings.clone();
    warnings.extend(found.into_iter().filter_map(|(kind, message)| Some(kind.warning(message?))));
    let mut hosts: Vec<HostStatus> = Vec::new();
    for host in state.hosts.living() {
        if let Some(Contact::Silent { why, .. }) = state.hosts.contact(host.id) {
            let kind: WarningKind = if matches!(why, Silence::Incompatible(_)) {
                WarningKind::Incompatible
            } else if *why == Silence::OnlyStandby {
                WarningKind::HostCannotStart
            } else {
                WarningKind::HostSilent
            };
            warnings.push(Warning { host: Some(host.id), ..kind.warning(format!("the host {} {why}", host.id)) });
        }
        let standby: Option<ProcessId> = hosts::standby_of(daemon, host.id);
        if state.is_this_boot(&host.boot)
            && let Some(lack) = lack_of_standby(state, host.id, standby)
        {
            let message: String = format!(
                "the host {} {lack}, so its terminals would not outlast its death together with control's",
                host.id
            );
            warnings.push(Warning { host: Some(host.id), ..WarningKind::NoStandby.warning(message) });
        }
        hosts.push(HostStatus {
            pid: links::holder_of(&daemon.dir.host_lock(host.id))
                .or(host.process.filter(|&process| process.is_running() && Some(process) != standby))
                .map(|process| process.pid),
            standby: standby.map(|standby| Standby { pid: standby.pid }),
            version: host.version.clone(),
            incarnation: host.id,
            sessions: Some(state.sessions.owned_by(host.id).count() as u32),
            answering: state.hosts.is_answering(host.id),
        });
    }
    warnings.extend(disk_full.map(|message| WarningKind::DiskFull.warning(message)));
    let control: ControlStatus =
        ControlStatus { pid: Some(std::process::id()), version: Some(crate::version().to_owned()), answering: true };
    let messages: Vec<String> = warnings.iter().map(|warning| warning.message.clone()).collect();
    Status {
        control: Some(control),
        hosts,
        protected: unprotected.is_none() && warnings.iter().all(|warning| warning.kind != WarningKind::NoStandby),
        warnings: messages,
        typed_warnings: warnings,
    }
}

pub async fn status(call: &Call, _: api::GetStatus) -> Result<Status, Error> {
    call.run(Verify::new(Scope::AllHosts)).await;
    Ok(call.with(read_status).await)
}

pub async fn stop(call: &Call, params: api::Stop) -> Result<Done, Error> {
    call.run(StopControl::new(params.successor, call.key.clone())).await
}

pub async fn shutdown(call: &Call, params: api::Shutdown) -> Result<Done, Error> {
    call.run(ShutDown::new(params.kill, sessions::requester(call), call.key.clone())).await
}

pub async fn add_host(call: &Call, params: api::AddHost) -> Result<Done, Error> {
    let peer: Option<u32> = call.peer;
    let look = move |daemon: &mut Daemon| {
        // `control start` also speaks for a parent that hides its own attributes.
        let is_hidden =
            |parent: u32| context::of_visible(parent, daemon.state().hosts.all()).is_none() && is_ours(parent);
        let parent: Option<u32> = peer.and_then(parent_of).filter(|&parent| params.for_parent || is_hidden(parent));
        (daemon.context_of(parent.or(peer)), daemon.dir.clone())
    };
    let (context, dir) = call.with(look).await;
    if context == context::UNSEEN && params.host.is_some() {
        return Err(Code::Failed.error(
            "control runs in a pid namespace that this process is outside of, and cannot be replaced from here",
        ));
    }
    if let Some(host) = params.host {
        scopes::move_host(dir, host).await;
    }
    call.run(AddHost::new(context, params.host)).await
}

pub async fn upgrade_host(call: &Call, _: api::UpgradeHost) -> Result<HostUpgrade, Error> {
    let key: Option<String> = call.key.clone();
    if let Some(reply) = call.with(move |daemon| daemon.state().receipts.reply(key.as_ref())).await {
        return Ok(reply);
    }
    let next: PathBuf = call.with(|daemon| daemon.generation.next_host()).await;
    let keeps_standby: bool = hosts::knows_of_standbys(next).await;
    call.run(Verify::new(Scope::AllHosts)).await;
    let plan = move |daemon: &mut Daemon| {
        // A host that is silent keeps its build. It takes no more sessions once another is needed.
        let answering = daemon.links.hosts().into_iter().filter(|&host| daemon.state().hosts.is_answering(host));
        Vec::from_iter(answering.map(|host| {
            (host, UpgradeInPlace::new(host, daemon.generation.next_host().into(), keeps_standby, missing_host(daemon)))
        }))
    };
    let mut paused: Duration = Duration::ZERO;
    for (host, upgrade) in call.with(plan).await {
        let began: Instant = Instant::now();
        call.run(upgrade)
            .await
            .inspect_err(|why| tracing::warn!(%host, "not upgraded: {why}"))
            .map_err(|why| Code::Failed.error(why))?;
        paused = paused.max(began.elapsed());
    }
    step!("host-upgrade-served");
    let accepted = call.with(|daemon| daemon.generation.accept_next_host()).await;
    accepted.map_err(|error| Code::Failed.error(format!("cannot keep the new host: {error}")))?;
    let upgrade: HostUpgrade = HostUpgrade { paused_ms: paused.as_micros() as f64 / 1000.0 };
    // The upgrade has happened, and a repeat that finds no receipt only makes it again.
    let _ = call.run(RunCommand::new(KeepReply(upgrade.clone()), call.key.clone())).await;
    Ok(upgrade)
}
