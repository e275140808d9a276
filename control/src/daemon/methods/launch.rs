//! `session.new` and `session.open`, and the one way in which any session is started.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ptykeep_api::{Code, Error, Launch, New, Open, Session, Snapshot};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, HostId, Incarnation, Offset, SessionId};
use ptykeep_shared::step;
use ptykeep_shared::wire::control::Request;
use ptykeep_shared::wire::handshake::CAN_SET_ERASE;

use super::Key;
use crate::agents::Kind;
use crate::core::{Comeback, Core, Decision, Intent, Program, shell_line};
use crate::daemon::inquiry::Inquiry;
use crate::daemon::{Daemon, Handle, Phase, after, environment};
use crate::probe;
use crate::time::Now;

/// For a program to be executed, which a slow disk can hold up.
const PATIENCE: Duration = Duration::from_secs(5);
/// An agent's store may have thousands of files.
const STORE_TIMEOUT: Duration = Duration::from_secs(20);
const DIRECTORY_TIMEOUT: Duration = Duration::from_secs(2);
const HANGUP_TIMEOUT: Duration = Duration::from_secs(1);
/// An agent saves its conversation and runs its hooks first.
const AGENT_HANGUP_TIMEOUT: Duration = Duration::from_secs(6);
/// Each further attempt needs another crash of a host, or another caller's failure.
const ATTEMPTS: usize = 50;

pub struct Opened {
    pub id: SessionId,
    /// Set if this very call started it: its screen before its first byte.
    pub started: Option<Snapshot>,
    /// This request, now or when it was first made, has run the program and has not restored it.
    pub is_fresh: bool,
}

/// A request that has started nothing has its receipt under this key, since one under its own says that it has.
pub fn key_of_existing(key: Key<'_>) -> Option<String> {
    key.map(|key| format!("existing/{key}"))
}

pub async fn new(handle: &Handle, params: New, key: Key<'_>) -> Result<Session, Error> {
    let opened = handle.launch(&Intent::New(params.name), &params.launch, None, key).await?;
    handle.get().show(opened.id, true)
}

pub async fn open(handle: &Handle, params: Open, key: Key<'_>) -> Result<Session, Error> {
    let opened = handle.launch(&Intent::Open(params.which), &params.launch, None, key).await?;
    // The next control would find it closed, and reap it.
    if handle.get().unstored_undos.contains(&opened.id) {
        handle.get().commit()?;
    }
    handle.get().show(opened.id, true)
}

/// One request to start or open a session.
#[derive(Clone, Copy)]
struct Order<'a> {
    intent: &'a Intent,
    launch: &'a Launch,
    driver: Option<ClientId>,
    key: Key<'a>,
    is_term_known: bool,
}

impl Daemon {
    /// The screen of a session that starts again begins as the last one's, with that program's modes reset.
    fn first_screen(&mut self, record: &SessionRecord) -> Snapshot {
        let (starting, size) = (record.starting.as_ref(), record.run.size);
        let Some(last) = starting.and_then(|starting| starting.before.as_ref()) else {
            return Snapshot { offset: Offset(0), size, bytes: Default::default() };
        };
        let (history, ring) = self.terminal(last.run.incarnation).parts();
        let screen = history.screen_for_successor(ring, size);
        if let Err(error) = self.terminal(record.run.incarnation).history.begin_with(&screen) {
            tracing::warn!(session = %record.id, "cannot carry its history over: {error}");
        }
        self.touch(last.run.incarnation);
        Snapshot { offset: Offset(0), size, bytes: Bytes(screen.snapshot(true)) }
    }

    /// For a repeated request. Its receipt does not say whether it was a restore, but the log does.
    fn ran_afresh(&self, id: SessionId, key: Key<'_>) -> bool {
        let incarnation = self.core.session(id).map(|record| record.run.incarnation);
        self.core.receipt(key).is_some()
            && !self.store.events_after(0).any(|event| event.kind == "restored" && event.incarnation == incarnation)
    }

    fn check_serving(&self) -> Result<(), Error> {
        if self.phase == Phase::Serving { Ok(()) } else { Err(Code::Conflict.error("ptykeep is shutting down")) }
    }

    /// On a full disk the ring is the only copy of a program's last output, and the next start would let go of it.
    fn check_output_saved(&mut self, incarnation: Incarnation) -> Result<(), Error> {
        let (history, ring @ Some(_)) = self.terminal(incarnation).parts() else { return Ok(()) };
        history.retry(ring);
        history.failure.as_ref().map_or(Ok(()), |why| Err(Code::Failed.error(format!("{why}. Nothing was started"))))
    }

    /// Stores the intent, and then asks the host.
    fn spawn(
        &mut self,
        order: Order<'_>,
        (decision, program): (Decision, &Program),
        host: HostId,
    ) -> Result<(SessionId, Incarnation, Snapshot), Error> {
        self.check_serving()?;
        self.check_room_for_terminal()?;
        if matches!(decision, Decision::Create { .. }) {
            self.check_disk()?;
        }
        if let Decision::Restart(id) = decision {
            self.check_output_saved(self.core.find_id(id)?.run.incarnation)?;
        }
        let record =
            self.core.begin_launch((order.intent, decision), (order.launch, program), host, order.key, Now::read())?;
        let incarnation = record.run.incarnation;
        if self.commit().is_err() {
            self.core.handle_not_launched(incarnation);
            return Err(
                Code::Failed.error(format!("{}. Nothing was started", self.store.failure.clone().unwrap_or_default()))
            );
        }
        self.keep_for_request(record.id);
        step!("spawn-recorded");
        let snapshot = self.first_screen(&record);
        self.terminal(incarnation).awaits_launch = self.links.get(&host).map(|link| (host, link.epoch));
        let spawn = Box::new(self.spawn_request(&record, (order.launch, program), order.driver, order.is_term_known));
        let welcome = self.links.get(&host).and_then(|link| link.welcome.as_ref());
        match order.launch.process.erase.filter(|_| welcome.is_some_and(|it| it.capabilities & CAN_SET_ERASE != 0)) {
            Some(erase) => self.ask(host, Request::SpawnWithErase((spawn, erase))),
            None => self.ask(host, Request::Spawn(spawn)),
        }
        step!("spawn-asked");
        Ok((record.id, incarnation, snapshot))
    }

    fn open_existing(&mut self, order: Order<'_>, id: SessionId) -> Result<Opened, Error> {
        if !matches!(order.intent, Intent::Restore(_)) {
            let wanted = self.core.wanted_view(order.launch)?;
            let is_attach = matches!(order.intent, Intent::Attach(_));
            self.core.check_opening(id, &wanted, is_attach)?;
            if !is_attach && self.core.find_id(id)?.closed.is_some() {
                self.unstored_undos.insert(id);
            }
            self.core.open_existing(id, &wanted, is_attach, Now::read());
            self.core.note_receipt(key_of_existing(order.key).as_ref(), id);
            // A full disk keeps nobody from a session that runs.
            self.commit_quietly();
        }
        Ok(Opened { id, started: None, is_fresh: false })
    }

    /// A line that is typed into a shell has to load the plugin too, if a resume is not safe without it.
    fn protect_resume(&self, program: &mut Program, launch: &Launch) {
        let kind = program.agent.as_ref().and_then(|agent| self.core.config().agents.get(&agent.kind));
        let Some(plugin) = kind.and_then(Kind::plugin).filter(|plugin| plugin.protects_resume()) else { return };
        let Some(line) = &mut program.resume_line else { return };
        let mut env = self.inherited(launch);
        env.extend(program.env.clone());
        let mut words: Vec<Bytes> = vec!["env".into()];
        for (name, value) in self.plugin_variables(plugin, &env) {
            words.push(Bytes([name.as_bytes(), b"=", &value.0].concat()));
        }
        if let Some(start) = shell_line(&words) {
            *line = Bytes([&start.0[..], b" ", &line.0].concat());
        }
    }

    /// What a lost session comes back with. An error in `comeback` is why its conversation cannot go on.
    fn program_to_restore(
        &self,
        order: Order<'_>,
        id: SessionId,
        (comeback, runs_here): (Result<Comeback, Error>, bool),
        other_directory: Option<Bytes>,
    ) -> Result<Program, Error> {
        let record = self.core.find_id(id)?;
        let is_typed = Core::binding(record).is_some() && crate::core::is_shell(&record.run);
        let comeback = match comeback {
            // Who opens a shell gets it; a restore leaves it lost until its agent can come back too, or runs here.
            Err(_) if is_typed && (runs_here || !matches!(order.intent, Intent::Restore(_))) => Comeback::WithoutAgent,
            other => other?,
        };
        let mut program = self.core.program_to_restore(record, comeback, Now::read())?;
        if let Some(survivor) = self.survivor_of(id).filter(|_| !crate::core::is_shell(&record.run)) {
            return Err(Code::Conflict.error(format!(
                "the process {} of {} has outlived its terminal, and still runs",
                survivor.pid, record.name
            )));
        }
        if let Some(cwd) = other_directory.filter(|_| program.agent.is_none()) {
            program.cwd = cwd;
        }
        program.env.extend(order.launch.stored_env.clone());
        self.protect_resume(&mut program, order.launch);
        Ok(program)
    }
}

impl Handle {
    /// Gives the session that an intent comes to, and starts it if need be, with `driver` driving from its first byte.
    pub(super) async fn launch(
        &self,
        intent: &Intent,
        launch: &Launch,
        driver: Option<ClientId>,
        key: Key<'_>,
    ) -> Result<Opened, Error> {
        let is_term_known = environment::is_term_known(&launch.process.env).await;
        let order = Order { intent, launch, driver, key, is_term_known };
        let fresh = environment::program(launch, &self.get().core.config().agents)?;
        self.get().core.wanted_view(launch)?;
        for _ in 0..ATTEMPTS {
            let subjects = self.get().core.subjects(intent, launch);
            self.verify_sessions(&subjects).await;
            if let Some(id) = self.get().core.receipt(key_of_existing(key).as_ref()) {
                return Ok(Opened { id, started: None, is_fresh: false });
            }
            let decision = self.get().core.decide(intent, launch, key)?;
            match decision {
                Decision::Done(id) => {
                    let is_kept = self.get().core.receipt(key).is_none();
                    self.get().core.note_receipt(key_of_existing(key).filter(|_| is_kept).as_ref(), id);
                    return Ok(Opened { id, started: None, is_fresh: self.get().ran_afresh(id, key) });
                }
                Decision::Existing(id) => return self.get().open_existing(order, id),
                Decision::Starting(id) => self.await_start(id).await?,
                Decision::Create { .. } | Decision::Restart(_) | Decision::Restore(_) => {
                    if let Some(opened) = self.start(order, decision, &fresh).await? {
                        return Ok(opened);
                    }
                }
            }
        }
        Err(Code::Failed.error("the session could not be started, as its host keeps dying: see `ptykeep logs`"))
    }

    /// Gives `None` if things have changed meanwhile, and the decision has to be made again.
    async fn start(&self, order: Order<'_>, decision: Decision, fresh: &Program) -> Result<Option<Opened>, Error> {
        let is_fresh = !matches!(decision, Decision::Restore(_));
        let conversation = self.get().core.resumed_by(&decision, order.launch);
        let mut other_directory: Option<Bytes> = None;
        if let Decision::Restore(id) = decision {
            self.await_hangup(id).await;
            // A restore leaves it lost, since its mount may yet come. Somebody who asks for the shell wants it now.
            if !matches!(order.intent, Intent::Restore(_)) {
                other_directory = self.directory_in_place_of_last(id).await;
            }
        }
        let comeback = self.consult_store(&decision, order.launch).await;
        self.get().check_serving()?;
        let host = self.serving_host().await?;
        // From here to the stored claim nothing else runs.
        let (id, incarnation, snapshot) = {
            let mut daemon = self.get();
            if daemon.core.decide(order.intent, order.launch, order.key)? != decision {
                return Ok(None);
            }
            let holder = conversation.map_or(Ok(None), |conversation| daemon.holder(conversation));
            let is_typed = matches!(decision, Decision::Restore(id) if daemon.core.session(id).is_some_and(|it| Core::binding(it).is_some()));
            let runs_here = matches!(holder, Ok(Some(_)));
            let comeback = match holder {
                Ok(Some(holder)) if !is_typed && !matches!(order.intent, Intent::New(_)) => {
                    return daemon.open_existing(order, holder).map(Some);
                }
                Ok(Some(holder)) => {
                    Err(Code::Conflict.error(format!("{} runs that conversation", daemon.core.find_id(holder)?.name)))
                }
                Ok(None) => comeback,
                Err(error) => Err(error),
            };
            let program = match decision {
                Decision::Restore(id) => {
                    daemon.program_to_restore(order, id, (comeback, runs_here), other_directory)?
                }
                _ => comeback.map(|_| fresh.clone())?,
            };
            daemon.spawn(order, (decision, &program), host)?
        };
        self.await_start(id).await?;
        let mut daemon = self.get();
        if daemon.core.session_of(incarnation).is_some() {
            return Ok(Some(Opened { id, started: Some(snapshot), is_fresh }));
        }
        let refusal = daemon.terminal(incarnation).refusal.take();
        daemon.forget(incarnation);
        refusal.map_or(Ok(None), Err)
    }

    /// Asks the agent's own store how the conversation that a start is about can go on, if it is about one.
    async fn consult_store(&self, decision: &Decision, launch: &Launch) -> Result<Comeback, Error> {
        let Some(inquiry) = Inquiry::about(&self.get().core, decision, launch) else { return Ok(Comeback::Resume) };
        let silent = || Err(Code::Unverifiable.error("the agent's files do not answer. Nothing was started"));
        probe::search(STORE_TIMEOUT, move || inquiry.answer()).await.unwrap_or_else(silent)
    }

    /// For a shell whose last directory is gone: the one that it started in, or the nearest above.
    async fn directory_in_place_of_last(&self, id: SessionId) -> Option<Bytes> {
        let run = self.get().core.session(id).map(|record| record.run.clone()).filter(crate::core::is_shell)?;
        let [last, first] =
            [run.last_cwd.as_ref().unwrap_or(&run.cwd), &run.cwd].map(|it| PathBuf::from(it.as_os_str()));
        for (rank, path) in [&*last, &*first].into_iter().chain(last.ancestors()).enumerate() {
            let asked: PathBuf = path.to_owned();
            match probe::run(DIRECTORY_TIMEOUT, move || probe::resolve(&asked).map(|real| real.is_dir())).await? {
                Ok(true) => return (rank > 0).then(|| path.to_owned().into()),
                // No answer is no proof that it is gone.
                Err(error) if error.kind() == std::io::ErrorKind::TimedOut => return None,
                Ok(false) | Err(_) => {}
            }
        }
        None
    }

    /// A program whose terminal has only just gone is probably on its way out.
    async fn await_hangup(&self, id: SessionId) {
        let is_agent = self.get().core.session(id).is_some_and(|record| record.agent.is_some());
        let (began, timeout) = (Instant::now(), if is_agent { AGENT_HANGUP_TIMEOUT } else { HANGUP_TIMEOUT });
        while self.get().survivor_of(id).is_some() && began.elapsed() < timeout {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn await_start(&self, id: SessionId) -> Result<(), Error> {
        let is_over =
            |daemon: &mut Daemon| daemon.core.session(id).is_none_or(|record| record.starting.is_none()).then_some(());
        let is_silent = {
            let daemon = self.get();
            daemon
                .core
                .session(id)
                .and_then(|record| daemon.links.get(&record.run.host()?))
                .is_some_and(|link| link.silent)
        };
        let unknown =
            || Code::OutcomeUnknown.error(format!("the host has not said whether {id} has started: see `ptykeep ls`"));
        self.until(after(if is_silent { Duration::ZERO } else { PATIENCE }), is_over).await.ok_or_else(unknown)
    }
}
