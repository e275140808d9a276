//! Answers the engine's probes. Those that may block run on other threads, each with a deadline.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ptykeep_engine::effect::{Answer, Inquiry, Presence, Probe, ProbeId};
use ptykeep_engine::engine::Input;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};

use crate::agents::stores::Store;
use crate::agents::{Environment, Kind, processes};
use crate::config::Config;
use crate::daemon::parts::{Daemon, Handle};
use crate::daemon::rings::{disk, lifetime, pump};
use crate::daemon::{agents, environment, hosts, mailbox};
use crate::probe::{self, Lane};

/// An agent's store may have thousands of files. A command waits for 15 s.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(2);
const PROCESSES_TIMEOUT: Duration = Duration::from_secs(2);

fn answer_later(daemon: &Daemon, id: ProbeId, answer: impl Future<Output = Option<Answer>> + 'static) {
    let handle: Handle = daemon.handle.clone();
    mailbox::spawn(async move {
        let answer: Answer = answer.await.unwrap_or(Answer::TimedOut);
        handle.post(move |daemon| daemon.tell(Input::Answer(id, answer)));
    });
}

/// Takes one turn's worth of a ring, and gives whether that is all there is to take before `head`.
fn read_up_to(daemon: &mut Daemon, incarnation: Incarnation, head: Offset) -> bool {
    pump::catch_up(daemon, incarnation) == 0 || daemon.terminal(incarnation).history.end() >= head
}

/// For a flood of queries or reports, which only its own session's requests have to wait for.
async fn read_in_turns(handle: Handle, unread: Vec<(Incarnation, Offset)>) -> Option<Answer> {
    for (incarnation, head) in unread {
        while !handle.call(move |daemon| read_up_to(daemon, incarnation, head)).await {}
    }
    Some(Answer::Done)
}

pub fn begin(daemon: &mut Daemon, id: ProbeId, probe: Probe) {
    let answer: Answer = match probe {
        Probe::ReadRings(incarnations) => {
            let mut unread: Vec<(Incarnation, Offset)> = Vec::new();
            for incarnation in incarnations {
                let head: Option<Offset> = daemon.terminals.held(incarnation).map(|held| held.ring.head());
                unread.extend(
                    head.filter(|&head| !read_up_to(daemon, incarnation, head)).map(|head| (incarnation, head)),
                );
            }
            if !unread.is_empty() {
                return answer_later(daemon, id, read_in_turns(daemon.handle.clone(), unread));
            }
            Answer::Done
        }
        Probe::StartHost(host) => Answer::Checked(hosts::start(daemon, host)),
        Probe::DiskRoom => Answer::Checked(disk::check(daemon)),
        Probe::OutputSaved(incarnation) => Answer::Checked(lifetime::check_output_saved(daemon, incarnation)),
        Probe::ResumeVariables { kind, launch, env } => {
            Answer::Variables(environment::resume_variables(daemon, &kind, &launch, env))
        }
        Probe::WatchAgents(ids) if ids.is_empty() => Answer::Done,
        // A look that is under way may be older than the question.
        Probe::WatchAgents(ids) if ids.iter().any(|id| daemon.agent_looks.reading.contains(id)) => Answer::TimedOut,
        Probe::WatchAgents(ids) => {
            let looks = Vec::from_iter(ids.into_iter().filter_map(|id| agents::watch(daemon, id)));
            return answer_later(daemon, id, async move {
                let deadline = tokio::time::Instant::now() + PROCESSES_TIMEOUT;
                for look in looks {
                    tokio::time::timeout_at(deadline, look).await.ok()?.ok();
                }
                Some(Answer::Done)
            });
        }
        Probe::Directory { last, first } => {
            let [last, first] = [last, first].map(|path| PathBuf::from(path.as_os_str()));
            return answer_later(
                daemon,
                id,
                probe::run(DIRECTORY_TIMEOUT, move || Answer::Directory(directory_in_place_of(&last, &first))),
            );
        }
        Probe::AgentStore(inquiry) => {
            let Inquiry { kind, launch, env, query } = *inquiry;
            let lane: Lane = Lane::Store(kind.clone());
            let kind: Option<&Kind> = daemon.config.agents.get(&kind);
            let env: Environment =
                launch.process.env.clone().into_iter().chain(kind.into_iter().flat_map(Kind::env)).chain(env).collect();
            let store: Option<Store> = kind.and_then(Kind::store).cloned();
            let ask = move || Answer::Presence(store.map_or(Presence::Unknown, |store| store.answer(&env, query)));
            return answer_later(daemon, id, probe::search(lane, STORE_TIMEOUT, ask));
        }
        Probe::Holders { kind, conversation } => {
            let (lane, kind): (Lane, Option<Kind>) =
                (Lane::Conversations(kind.clone()), daemon.config.agents.get(&kind).cloned());
            let find = move || kind.map_or(Ok(Vec::new()), |kind| processes::holders(&kind, &conversation));
            return answer_later(
                daemon,
                id,
                probe::search(lane, STORE_TIMEOUT, || Answer::Holders(find().map_err(|error| error.to_string()))),
            );
        }
        Probe::Processes(queries) => {
            let config: Arc<Config> = Arc::clone(&daemon.config);
            return answer_later(
                daemon,
                id,
                probe::run(PROCESSES_TIMEOUT, move || Answer::Processes(processes::list(&queries, &config.agents))),
            );
        }
    };
    daemon.tell(Input::Answer(id, answer));
}

/// If `last` is gone: `first`, or else the nearest directory above `last`.
fn directory_in_place_of(last: &Path, first: &Path) -> Option<Bytes> {
    for (rank, path) in [last, first].into_iter().chain(last.ancestors()).enumerate() {
        match probe::resolve(path).map(|real| real.is_dir()) {
            Ok(true) => return (rank > 0).then(|| path.to_owned().into()),
            // No answer is no proof that it is gone.
            Err(error) if error.kind() == std::io::ErrorKind::TimedOut => return None,
            Ok(false) | Err(_) => {}
        }
    }
    None
}
