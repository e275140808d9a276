//! Carries out what the engine has decided.

use ptykeep_engine::effect::{Effect, KillStage};
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_shared::step;
use ptykeep_shared::sys::{ProcessId, awake_ms, open_process};
use ptykeep_shared::wire::control::Request;

use crate::daemon::parts::Daemon;
use crate::daemon::rings::{lifetime, pump};
use crate::daemon::{agents, environment, hosts, probes, tmux};

pub fn carry_out(daemon: &mut Daemon, effect: Effect) {
    match effect {
        Effect::Reply(job, output) => {
            if let Some(reply) = daemon.replies.remove(&job) {
                let _ = reply.send(output);
            }
        }
        Effect::Probe(id, probe) => probes::begin(daemon, id, probe),

        Effect::Connect(host) => {
            daemon.links.add(host, None);
            hosts::connect(daemon, host);
        }
        Effect::Ask(host, request @ (Request::Upgrade(_) | Request::UpgradeWithStandby(_))) => {
            hosts::send(daemon, host, request);
            step!("host-upgrade-asked");
        }
        Effect::Ask(host, Request::Write(write)) => {
            pump::expect_answer(daemon, write.incarnation);
            daemon.links.push(host, Request::Write(write));
        }
        // A round's requests go in one write.
        Effect::Ask(host, request) => daemon.links.push(host, request),
        Effect::WriteUnlessPrinted { host, write, seen } => {
            step!("message-allowed");
            if daemon.terminals.held(write.incarnation).is_some_and(|held| held.ring.head() > seen) {
                daemon.tell(Input::Ring(write.incarnation, RingNews::NotWritten));
            } else {
                pump::expect_answer(daemon, write.incarnation);
                hosts::send(daemon, host, Request::Write(write));
            }
        }
        Effect::Spawn(order) => environment::spawn_program(daemon, *order),
        Effect::ForgetHost { host, has_crashed } => {
            let ending: Option<String> = daemon.links.remove(host).map(|status| status.to_string());
            if has_crashed {
                tracing::warn!(%host, ending, "the host has died");
            }
        }
        Effect::KillNewHost(host) => daemon.links.kill_child(host),
        Effect::KillHungHost(host) => hosts::signal(daemon, host, libc::SIGKILL),
        Effect::KillWithStandby(host) => hosts::kill_with_standby(daemon, host),
        Effect::NudgeStandby(host) => hosts::nudge_standby(daemon, host),
        Effect::FallBackToPreviousHost => hosts::fall_back(daemon),
        Effect::AskTmux(question) => tmux::ask(daemon.handle.clone(), question),
        Effect::MarkStopped => drop(std::fs::write(daemon.dir.stopped_mark(), "")),

        Effect::ReadRing(incarnation, at) => daemon.terminals.timers.no_later_than(incarnation, at),
        Effect::TypedSuspend(incarnation) => {
            daemon.terminal(incarnation).suspension.key_at = Some(awake_ms());
            daemon.terminals.wake(incarnation);
        }
        Effect::WatchAgent(id) => drop(agents::watch(daemon, id)),
        Effect::Signal(process, stage) => signal(process, stage),

        Effect::Abandon(incarnation) => {
            lifetime::release(daemon, incarnation);
            daemon.terminals.remove(incarnation);
        }
        Effect::Release(incarnation) => pump::release_when_saved(daemon, incarnation),
        Effect::Retire(incarnation) => lifetime::retire(daemon, incarnation),
        Effect::DeleteHistory(incarnation) => lifetime::delete_history(daemon, incarnation),
        Effect::DiscardScreen(incarnation) => {
            daemon.terminals.remove(incarnation);
            daemon.terminals.archive.delete(incarnation);
        }
        Effect::Deleted(id) => crate::ssh_agent::remove(&daemon.dir, id),
    }
}

fn signal(process: ProcessId, stage: KillStage) {
    // A stopped process acts on neither HUP nor TERM until it goes on.
    let signals: &[i32] = match stage {
        KillStage::Hangup => &[libc::SIGHUP, libc::SIGCONT],
        KillStage::Terminate => &[libc::SIGTERM, libc::SIGCONT],
        KillStage::Kill => &[libc::SIGKILL],
    };
    if let Some(handle) = open_process(process) {
        for &signal in signals {
            let _ = handle.signal(signal);
        }
    }
}
