//! Runs the user's `[[notify]]` commands. Each follows the event log by itself, so one that hangs holds up only its own events.

use std::io::{self, Seek, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use ptykeep_api::event_data::EventType;
use ptykeep_api::{AttentionKind, DriverEnv, Event, ListEvents};
use ptykeep_engine::activity::Tracker;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::SessionId;
use rustix::process::{Pid, Signal};

use crate::config::Notify;
use crate::daemon::call::Call;
use crate::daemon::parts::{Daemon, Handle};
use crate::daemon::reads::events;
use crate::daemon::{mailbox, show};
use crate::installation::poll_until;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Before the first event of this control.
pub fn start(daemon: &Daemon) {
    for rule in &daemon.config.notify {
        mailbox::spawn(follow(daemon.handle.clone(), rule.clone(), daemon.store.contents().manifest.seq));
    }
}

fn has_failed(daemon: &Daemon, id: SessionId) -> bool {
    let attention =
        daemon.state().sessions.get(id).and_then(|record| daemon.state().with_tracker(record, Tracker::attention));
    attention.is_some_and(|attention| attention.kind == AttentionKind::Failed)
}

async fn follow(handle: Handle, rule: Notify, since: u64) {
    // A failure calls for attention too, and its event is `exited`.
    let [attention, exited] = [EventType::Attention, EventType::Exited].map(|kind| kind.name().to_owned());
    let adds_failures: bool = rule.events.contains(&attention) && !rule.events.contains(&exited);
    let types: Vec<String> = rule.events.into_iter().chain(adds_failures.then(|| exited.clone())).collect();
    let (call, mut request) = (Call::new(&handle), ListEvents::default().types(types).since(since).wait(true));
    while let Ok(piece) = events::list(&call, request.clone()).await {
        request.since = piece.next;
        for event in piece.events {
            let (words, id) = (rule.command.clone(), event.session);
            if adds_failures
                && event.kind == exited
                && !call.with(move |daemon| id.is_some_and(|id| has_failed(daemon, id))).await
            {
                continue;
            }
            let look = move |daemon: &mut Daemon| {
                (daemon.dir.clone(), id.map(|id| show::driver_env(daemon, id)).unwrap_or_default())
            };
            let (dir, env) = call.with(look).await;
            match tokio::task::spawn_blocking(move || run(&words, &dir, env, &event)).await {
                Ok(Ok(status)) if !status.success() => {
                    tracing::warn!("a notify command has failed: {:?}, {status}", rule.command[0])
                }
                Ok(Err(error)) => tracing::warn!("a notify command has failed: {:?}, {error}", rule.command[0]),
                _ => {}
            }
        }
    }
}

/// The event is in a file, so a command that does not read it blocks no writer.
fn run(words: &[String], dir: &Dir, env: DriverEnv, event: &Event) -> io::Result<ExitStatus> {
    let mut input = tempfile::tempfile_in(dir.path()).or_else(|_| tempfile::tempfile_in(crate::sys::spare_folder()))?;
    input.write_all(format!("{}\n", serde_json::to_string(event)?).as_bytes())?;
    input.rewind()?;
    let in_home = words[0].strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let mut command: Command = Command::new(in_home.unwrap_or_else(|| words[0].clone().into()));
    command.args(&words[1..]).stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    command
        .env("PTYKEEP_BIN", dir.current_cli())
        .envs(env.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let mut child: Child = ptykeep_shared::sys::isolate(&mut command).spawn()?;
    if let Some(ended) = poll_until(TIMEOUT, || child.try_wait().transpose()) {
        return ended;
    }
    // It has not been reaped, so the group is still its own.
    let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
    child.wait()?;
    Err(io::Error::other(format!("it was killed after {} s", TIMEOUT.as_secs())))
}
