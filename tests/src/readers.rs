//! Threads that read and type through the client library while the faults happen.
//!
//! They never start control, so that the drill does not do the daemons' own recovery for them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ptykeep_api::name::Target;
use ptykeep_client::api::{self, Code, Error, Which};
use ptykeep_client::{Client, Event, Need, Terminal};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::Offset;

use crate::log::{Log, locked};
use crate::promise::Check;
use crate::subject::{Route, Workload};

const KEYSTROKE: Duration = Duration::from_millis(10);
const REST: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Drives the terminal, and types all the time.
    Typist,
    /// Only watches, so nothing waits for it.
    Viewer,
}

struct Shared {
    log: Arc<Log>,
    workloads: Mutex<Vec<Arc<Workload>>>,
    typing: AtomicBool,
    ending: AtomicBool,
    /// This drill's library and the running control have no version in common.
    unsupported: AtomicBool,
    attached: AtomicUsize,
}

pub struct Readers {
    client: Client,
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

fn which(workload: &Workload) -> Result<Which, Error> {
    workload.id.parse::<Target>().map(Which::from).map_err(|error| Code::Unsupported.error(error))
}

impl Shared {
    /// Asks control for the output of each workload in turn, and so also sees when control is away.
    fn read_histories(&self, mut client: Client) {
        let mut answered_at: u64 = u64::MAX;
        while !self.ending.load(Relaxed) {
            let workloads: Vec<Arc<Workload>> = locked(&self.workloads).clone();
            for workload in workloads.iter().take_while(|_| !self.ending.load(Relaxed)) {
                let next: Option<u64> = workload.reading(Route::History).next;
                let Some(next) = next.filter(|&next| next < workload.printed()) else { continue };
                answered_at = answered_at.min(self.log.now());
                let output = which(workload).and_then(|which| {
                    let request = api::GetOutput { which, since: Some(Offset(next)), wait: false, times: false };
                    client.call_until(&request, Need::Reconnect, Some(Instant::now() + Duration::from_secs(2)))
                });
                if !output.as_ref().is_err_and(|error| error.code == Code::Timeout) {
                    self.log.pause("control", std::mem::replace(&mut answered_at, u64::MAX));
                }
                match output {
                    Ok(output) if output.bytes.0.is_empty() && output.offset.0 <= next => {}
                    Ok(output) => workload.take(Route::History, output.offset.0, &output.bytes.0, &self.log),
                    Err(error) if error.code == Code::Unsupported => return self.unsupported.store(true, Relaxed),
                    Err(error) => workload.reading(Route::History).trouble = Some(error.message),
                }
            }
            std::thread::sleep(REST);
        }
    }

    fn follow(&self, terminal: &mut Terminal, workload: &Workload, role: Role) -> Result<(), Error> {
        let (mut next_key, mut has_ended): (Instant, bool) = (Instant::now(), false);
        while !self.ending.load(Relaxed) && !has_ended {
            if Instant::now() >= next_key {
                next_key = Instant::now() + KEYSTROKE;
                // No confirmation is asked for, as with a person's keys, so a reconnect has much to sort out.
                if role == Role::Typist && self.typing.load(Relaxed) {
                    terminal.write(&locked(&workload.typed).write_word(), true);
                }
            }
            let mut detached: bool = false;
            terminal.turn(Some(next_key), |event| match event {
                Event::Output { offset, bytes, .. } => {
                    self.log.output_came();
                    workload.take(Route::Attached, offset.0, &bytes, &self.log);
                }
                Event::Gap(gap) => workload.take(Route::Attached, gap.end.0, &[], &self.log),
                Event::Doubt(count) => locked(&workload.typed).doubt(count),
                Event::Exit(exit) => {
                    workload.reading(Route::Attached).exit =
                        serde_json::to_value(exit).and_then(serde_json::from_value).ok();
                    has_ended = true;
                }
                Event::Detached => detached = true,
                _ => {}
            })?;
            if detached {
                return Err(Code::Failed.error("it was detached"));
            }
        }
        Ok(())
    }

    fn give_up(&self, workload: &Workload, error: &Error) {
        if error.code == Code::Unsupported {
            self.log.skip(Check::Attached, format!("the drill's client library cannot attach: {error}"));
        } else {
            self.log.record(Check::Attached, Some(&workload.name), Err(format!("an attached client failed: {error}")));
        }
        workload.reading(Route::Attached).next = None;
        locked(&workload.typed).abandon();
        workload.pace();
    }
}

impl Readers {
    pub fn start(dir: Dir, log: Arc<Log>) -> Readers {
        let (workloads, ending, unsupported, attached) = Default::default();
        let shared: Arc<Shared> =
            Arc::new(Shared { log, workloads, typing: true.into(), ending, unsupported, attached });
        let client: Client = Client::with_starter(dir, |_, _| Ok(()));
        let (for_thread, its_client): (Arc<Shared>, Client) = (Arc::clone(&shared), client.clone());
        Readers { client, shared, threads: vec![std::thread::spawn(move || for_thread.read_histories(its_client))] }
    }

    /// Reads a workload's history from now on, and attaches to it if it is given a role.
    pub fn add(&mut self, workload: &Arc<Workload>, role: Option<Role>) {
        locked(&self.shared.workloads).push(Arc::clone(workload));
        let Some(role) = role else { return };
        let attached = which(workload).and_then(|which| {
            let request = api::Attach { read_only: role == Role::Viewer, ..api::Attach::to(which) };
            let terminal = Terminal::attach(self.client.clone(), &request, true)?;
            if terminal.offset().0 >= workload.base {
                return Ok(terminal);
            }
            // In somebody else's session, the snapshot may be from before the workload began.
            let request = api::Attach { which: terminal.session().into(), ..request };
            Terminal::resume(self.client.clone(), &request, Offset(workload.base))
        });
        let mut terminal: Terminal = match attached {
            Ok(terminal) => terminal,
            Err(error) => return self.shared.give_up(workload, &error),
        };
        workload.reading(Route::Attached).next = Some(terminal.offset().0);
        let (shared, workload): (Arc<Shared>, Arc<Workload>) = (Arc::clone(&self.shared), Arc::clone(workload));
        shared.attached.fetch_add(1, Relaxed);
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(std::thread::spawn(move || {
            shared.follow(&mut terminal, &workload, role).unwrap_or_else(|error| shared.give_up(&workload, &error));
            shared.attached.fetch_sub(1, Relaxed);
        }));
    }

    pub fn remove(&self, workload: &Arc<Workload>) {
        locked(&self.shared.workloads).retain(|other| !Arc::ptr_eq(other, workload));
    }

    pub fn stop_typing(&self) {
        self.shared.typing.store(false, Relaxed);
    }

    /// If not, histories have to be read with the CLI under test.
    pub fn read_histories(&self) -> bool {
        !self.shared.unsupported.load(Relaxed)
    }

    pub fn attached(&self) -> usize {
        self.shared.attached.load(Relaxed)
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.shared.ending.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
