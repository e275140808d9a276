//! One invocation's view of a server: the model under its lock, and what control says of the panes' sessions.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use ptykeep_client::api::{self, Code, Error, Liveness, Method};
use ptykeep_client::{Client, Need, SessionId, Size};

use crate::Surroundings;
use crate::commands::clients::Attachment;
use crate::failure::{Failure, fail};
use crate::model::{self, Model, Place};
use crate::spawn::{self, SERVER_LABEL};
use crate::store::Store;

/// After this the model is taken as it was last known.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
const SILENT: &str = "control does not answer: see `ptykeep doctor`";
/// The events after which a pane may have come or gone.
const NEWS: [&str; 8] = ["started", "restored", "exited", "lost", "closed", "reopened", "deleted", "backup-loaded"];

pub struct Server<'a> {
    pub client: Client,
    pub store: Store,
    pub surroundings: &'a mut dyn Surroundings,
    pub model: Model,
    /// As it is on disk, while the lock is held.
    saved: Option<Model>,
    pub may_start: bool,
    /// The pane that an earlier command of the chain has made current.
    pub current: Option<u32>,
    /// What follows the chain.
    pub attachment: Option<Attachment>,
    terminals: HashMap<SessionId, api::Session>,
    /// Why control could not be asked.
    outage: Option<Error>,
    /// It is printed once the lock is free, so that a slow reader holds up no other command.
    pub output: Vec<u8>,
}

pub fn size_of([cols, rows]: [i32; 2]) -> Size {
    Size::clamped(cols as u16, rows as u16)
}

/// One that is lost, asleep or being restarted will run again.
fn has_ended(terminal: &api::Session) -> bool {
    terminal.liveness == Liveness::Exited && !terminal.lost && !terminal.asleep
}

fn unless_gone<T>(result: Result<T, Error>) -> Result<(), Failure> {
    match result {
        Err(error) if !matches!(error.code, Code::NotFound | Code::Ended) => Err(error.into()),
        _ => Ok(()),
    }
}

impl<'a> Server<'a> {
    pub fn new(client: Client, store: Store, surroundings: &'a mut dyn Surroundings) -> Server<'a> {
        let (model, saved, may_start, current, attachment, terminals, outage, output) = Default::default();
        Server { client, store, surroundings, model, saved, may_start, current, attachment, terminals, outage, output }
    }

    pub fn print(&mut self, line: &str) {
        self.output.extend([line.as_bytes(), b"\n"].concat());
    }

    fn is_running(&self) -> bool {
        !self.model.sessions.is_empty() || (self.model.started != 0 && self.model.option("exit-empty", None) == "off")
    }

    /// For when there is no file: it may have been deleted, or a command may have died before it had written one.
    fn has_panes(&mut self) -> Result<bool, Error> {
        if self.store.is_installed() {
            self.load_terminals()?;
        }
        Ok(self.terminals.values().any(|terminal| !has_ended(terminal)))
    }

    /// Locks and loads the model, unless it has, and catches up. It fails if there is no server, unless one may be started.
    pub fn open(&mut self) -> Result<(), Failure> {
        if self.saved.is_some() {
            return Ok(());
        }
        (self.model, self.terminals, self.outage) = Default::default();
        if self.may_start || self.store.exists() || self.has_panes()? {
            let began: u64 = model::now_ms();
            self.model = self.store.lock_and_load()?;
            self.saved = Some(self.model.clone());
            self.model.clients.retain(|client| self.store.is_present(client.pid));
            let was_running: bool = self.is_running();
            // Those who have waited for the lock meanwhile do not each wait for control again.
            if (began..=model::now_ms()).contains(&self.model.silent_at) {
                self.outage = Some(Code::Unverifiable.error(SILENT));
            } else {
                let asked: Instant = Instant::now();
                self.outage = self.catch_up().err();
                if self.outage.is_some() && asked.elapsed() >= CATCH_UP_TIMEOUT {
                    self.model.silent_at = model::now_ms();
                }
            }
            if was_running {
                self.forget_if_empty();
            }
        }
        match &self.outage {
            _ if self.is_running() => {}
            Some(outage) if self.model.seq.is_none() || self.model.reserved_until > model::now() => {
                return Err(outage.clone().into());
            }
            _ if self.may_start => self.model.started = model::now(),
            _ => {
                self.close()?;
                fail!("no server running on {}", self.store.socket);
            }
        }
        Ok(())
    }

    /// tmux's server ends with its last session, and so do its options and its ids.
    fn forget_if_empty(&mut self) {
        if !self.is_running() {
            let Model { seq, reserved_until, ids, .. } = std::mem::take(&mut self.model);
            let ids = if reserved_until > model::now() { ids } else { Default::default() };
            self.model = Model { seq, reserved_until, ids, ..Model::default() };
        }
    }

    /// Stores the model, lets other commands in, and prints.
    pub fn close(&mut self) -> Result<(), Failure> {
        let Some(saved) = self.saved.take() else { return Ok(()) };
        let moved: Vec<SessionId> = self.move_clients();
        let stored: Result<(), Failure> = match saved == self.model {
            true => Ok(()),
            false if self.model.started == 0 && self.model.reserved_until <= model::now() => self.store.remove(),
            false => self.store.save(&self.model),
        };
        self.store.unlock();
        moved.into_iter().for_each(|terminal| drop(self.client.call(&api::Detach::new(terminal))));
        let _ = io::stdout().write_all(&std::mem::take(&mut self.output)).and_then(|()| io::stdout().flush());
        stored
    }

    /// At the end of a chain.
    pub fn finish(&mut self) -> Result<(), Failure> {
        self.forget_if_empty();
        self.close()
    }

    /// Gives the terminals from which clients have to be detached, so that they look again.
    fn move_clients(&mut self) -> Vec<SessionId> {
        let wanted: Vec<Option<SessionId>> =
            self.model.clients.iter().map(|client| self.model.terminal_shown_in(client.session)).collect();
        self.model
            .clients
            .iter_mut()
            .zip(wanted)
            .filter_map(|(client, wanted)| client.terminal.take_if(|shown| Some(*shown) != wanted))
            .collect()
    }

    pub fn ask<M: Method>(&mut self, request: &M) -> Result<M::Reply, Error> {
        self.client.call_until(request, Need::Command, Some(Instant::now() + CATCH_UP_TIMEOUT)).map_err(|error| {
            match error.code {
                Code::Timeout => Code::Unverifiable.error(SILENT),
                Code::NotFound => error,
                // Whatever the cause, nothing is known of the panes.
                _ => Code::Unverifiable.error(error.message),
            }
        })
    }

    /// The sessions are listed only if an event says that there may be news.
    fn catch_up(&mut self) -> Result<(), Error> {
        if let Some(seq) = self.model.seq {
            let news: api::Events =
                self.ask(&api::ListEvents::default().since(seq).types(NEWS.map(str::to_owned).into()))?;
            if news.events.is_empty() && !news.gap && !news.more && news.next >= seq {
                // Each command would otherwise have control pass over the same events again.
                self.model.seq = Some(if news.next > seq + 100 { news.next } else { seq });
                return Ok(());
            }
        }
        let seq: u64 = self.ask(&api::ListEvents::from_now())?.next;
        self.load_terminals()?;
        for id in self.model.all_panes().map(|place| self.model.pane(place).id).collect::<Vec<u32>>() {
            self.review_pane(id)?;
        }
        let mut strays: Vec<api::Session> = self.terminals.values().filter(|it| !has_ended(it)).cloned().collect();
        strays.sort_by_key(spawn::pane_id_of);
        strays.iter().for_each(|terminal| spawn::adopt(&mut self.model, terminal));
        self.model.seq = Some(seq);
        Ok(())
    }

    fn review_pane(&mut self, id: u32) -> Result<(), Error> {
        let Some(place) = self.model.place_of(id) else { return Ok(()) };
        let terminal: SessionId = self.model.pane(place).terminal;
        let found: Option<api::Session> =
            match self.terminals.get(&terminal).cloned().map_or_else(|| self.ask(&api::Get::new(terminal)), Ok) {
                Err(error) if error.code == Code::NotFound => None,
                found => Some(found?).filter(|it| !it.closed),
            };
        let remains = |it: &api::Session| match self.model.option("remain-on-exit", Some(place)).as_str() {
            "failed" => it.exit.as_ref().is_some_and(|exit| exit.code != Some(0)),
            setting => setting == "on",
        };
        match found {
            Some(it) if !has_ended(&it) || self.model.pane(place).is_dead || remains(&it) => {
                self.model.pane_mut(place).is_dead = has_ended(&it)
            }
            _ => self.remove_pane(place),
        }
        Ok(())
    }

    /// Asks for all at once.
    pub fn load_terminals(&mut self) -> Result<(), Error> {
        let listed: Vec<api::Session> = self
            .ask(&api::List::default().labels(BTreeMap::from([(SERVER_LABEL.to_owned(), self.store.key.clone())])))?;
        self.terminals = listed.into_iter().map(|terminal| (terminal.id, terminal)).collect();
        Ok(())
    }

    pub fn remember(&mut self, terminal: api::Session) {
        self.terminals.insert(terminal.id, terminal);
    }

    pub fn check_control(&self) -> Result<(), Failure> {
        self.outage.clone().map_or(Ok(()), |outage| Err(outage.into()))
    }

    /// A pane's session. When a third is wanted, a list is being made, so all are asked for.
    pub fn terminal(&mut self, place: Place) -> Result<&api::Session, Failure> {
        self.check_control()?;
        let id: SessionId = self.model.pane(place).terminal;
        if !self.terminals.contains_key(&id) && self.terminals.len() == 2 {
            self.load_terminals()?;
        }
        if !self.terminals.contains_key(&id) {
            let terminal: api::Session = self.ask(&api::Get::new(id))?;
            self.remember(terminal);
        }
        Ok(&self.terminals[&id])
    }

    /// A pane that has its window to itself has whatever size its driver has given it.
    pub fn follow_size(&mut self, place: Place) {
        if self.model.window(place).panes.len() == 1
            && let Ok(size) = self.terminal(place).map(|it| [it.cols, it.rows].map(i32::from))
            && size_of(self.model.window(place).layout.size) != size_of(size)
        {
            self.model.window_mut(place).layout.resize(size);
        }
    }

    /// Gives each pane of a window its size in the layout, unless a client drives it.
    pub fn apply_layout(&mut self, window: Place) {
        for place in self.model.panes_of(window) {
            let pane = self.model.pane(place);
            if pane.keeps_size && self.model.window(place).panes.len() > 1 {
                continue;
            }
            let request =
                api::Resize::new(pane.terminal, size_of(self.model.window(place).layout.rectangle(pane.id).size));
            self.client.call(&request).into_iter().for_each(|terminal| self.remember(terminal));
        }
    }

    pub fn remove_pane(&mut self, place: Place) {
        let has_neighbours: bool = self.model.window(place).panes.len() > 1;
        if self.model.remove_pane(place)
            && self.model.option("renumber-windows", Some(self.model.in_session(place.session))) == "on"
        {
            let base: i64 = self.model.number("base-index", Some(self.model.in_session(place.session)));
            self.model.sessions[place.session]
                .windows
                .iter_mut()
                .zip(base..)
                .for_each(|(window, index)| window.index = index);
        }
        if has_neighbours && !self.model.window(place).panes.iter().all(|pane| pane.keeps_size) {
            self.apply_layout(place);
        }
    }

    /// Hangs a terminal up, as tmux does.
    pub fn hang_up(&mut self, terminal: SessionId) -> Result<(), Failure> {
        self.check_control()?;
        unless_gone(self.client.call(&api::Signal::new(terminal, "SIGHUP")))
    }

    /// A program that has lived through its hangup goes when this can no longer be undone.
    pub fn close_terminal(&mut self, terminal: SessionId) -> Result<(), Failure> {
        unless_gone(self.client.call(&api::Close::new(terminal)))
    }

    pub fn kill_panes(&mut self, places: Vec<Place>) -> Result<(), Failure> {
        // A command may end its own pane, and has to get through the others all the same.
        self.surroundings.ignore_hangups();
        for id in places.into_iter().map(|place| self.model.pane(place).id).collect::<Vec<u32>>() {
            if let Some(place) = self.model.place_of(id) {
                self.hang_up(self.model.pane(place).terminal)?;
                self.close_terminal(self.model.pane(place).terminal)?;
                self.remove_pane(place);
            }
        }
        Ok(())
    }
}
