//! The invariants of ARCHITECTURE.md, judged by what is true on the fake machine and not by what the engine believes.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use ptykeep_api::{Action, Applied, Barrier, Cause, Error, Exit, Liveness, Restored, Sent, Synced, Workspace};
use ptykeep_engine::launches::launch::{Opened, Opening};
use ptykeep_engine::policy::liveness;
use ptykeep_engine::record::{is_being_killed, is_killed};
use ptykeep_engine::state::State;
use ptykeep_engine::state::pins::RequestId;
use ptykeep_migration::record::{Receipt, SessionRecord};
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};

use super::calls::Call;
use crate::fake::machine::Terminal;
use crate::fake::shell::Act;
use crate::fake::world::{WINDOW, World};

/// How often each thing that an invariant is about has happened. One that never did would be checked in vain.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn add(&mut self, other: &Tally) {
        for (what, count) in &other.0 {
            *self.0.entry(what).or_default() += count;
        }
    }

    pub fn assert_all_were_reached(&self) {
        let wanted = ["adoptions", "changes acknowledged", "deaths of control", "input acknowledged", "kills", "reaps"];
        for what in wanted.into_iter().chain(["refusals on a full disk", "repeated starts", "restores", "spawns"]) {
            assert!(self.0.contains_key(what), "no history had {what}");
        }
    }
}

struct OpenRequest {
    key: String,
    call: Call,
    /// How many commits had succeeded before it was made.
    commits_before: usize,
}

#[derive(Default)]
pub struct Checker {
    pub tally: Tally,
    /// When each incarnation's session was last open, in the store too, in this boot.
    open_at: BTreeMap<Incarnation, u64>,
    holders: BTreeMap<Incarnation, HostId>,
    requests: BTreeMap<RequestId, OpenRequest>,
    /// The sessions that have had a name while somebody was asking to kill that.
    may_be_killed: BTreeSet<SessionId>,
    /// How many controls had died with unstored changes before each key was first used.
    lossy_deaths_before: BTreeMap<String, usize>,
}

fn is_stored(world: &World, incarnation: Incarnation) -> bool {
    let records = world.outside.store.contents.table::<SessionRecord>().unwrap();
    records.iter().any(|record| record.incarnations().any(|it| it == incarnation))
}

fn is_ok<T: 'static>(reply: &dyn Any) -> bool {
    reply.downcast_ref::<Result<T, Error>>().unwrap().is_ok()
}

impl Checker {
    pub fn handle_request(&mut self, world: &World, request: RequestId, key: &str, call: &Call) {
        self.lossy_deaths_before.entry(key.to_owned()).or_insert(world.lossy_deaths);
        let commits_before = world.outside.store.commits;
        self.requests.insert(request, OpenRequest { key: key.to_owned(), call: call.clone(), commits_before });
        self.check_state(world);
    }

    pub fn handle_death_of_control(&mut self) {
        self.tally.count("deaths of control");
        self.requests.clear();
    }

    /// A full disk keeps nobody from typing or killing. If control then dies, a repeat cannot know of the first try.
    fn may_be_forgotten(&self, world: &World, key: &str) -> bool {
        self.lossy_deaths_before[key] != world.lossy_deaths
    }

    pub fn check_act(&mut self, world: &World, act: &Act) {
        match *act {
            Act::Spawned(incarnation) => {
                self.tally.count("spawns");
                assert!(is_stored(world, incarnation), "{incarnation} is spawned before its claim is stored");
            }
            Act::DeletedHistory(incarnation) => {
                assert!(!is_stored(world, incarnation), "the history of {incarnation} is deleted before its record");
            }
            Act::Signalled(incarnation) => {
                let id = world.outside.machine.terminals[&incarnation].program.note.id;
                if self.may_be_killed.contains(&id) {
                    return self.tally.count("kills");
                }
                self.tally.count("reaps");
                let stored = world.outside.store.get::<SessionRecord>(id).unwrap();
                // A decision that has died with a control can live on in the ring's note.
                assert!(is_killed(&stored) || world.lossy_deaths > 0, "{id} is reaped before that is stored");
                assert!(stored.views.is_empty() || world.lossy_deaths > 0, "{id} is reaped, and has a view");
                let open_at = self.open_at.get(&incarnation).copied().unwrap_or(0);
                assert!(world.outside.now.awake >= open_at + WINDOW, "{id} is reaped within its undo window");
            }
            Act::Replied(..) => unreachable!(),
        }
    }

    /// What has been acknowledged has happened, and is stored.
    pub fn check_reply(&mut self, world: &World, request: RequestId, reply: Box<dyn Any>) {
        let OpenRequest { key, call, commits_before } = &self.requests.remove(&request).unwrap();
        let (store, terminals) = (&world.outside.store, &world.outside.machine.terminals);
        let of_session = |id: SessionId| terminals.values().filter(move |it| it.program.note.id == id);
        let is_acknowledged = match call {
            Call::List => return,
            Call::Restore => {
                for line in reply.downcast::<Result<Vec<Restored>, Error>>().unwrap().unwrap_or_default() {
                    let runs = of_session(line.id).filter(|terminal| terminal.has_run()).count();
                    assert!(
                        runs >= 2 || !matches!(line.action, Action::Started | Action::Resumed),
                        "{} is said to be back",
                        line.id
                    );
                }
                return;
            }
            Call::Label(_) => {
                let labelled = *reply.downcast::<Result<SessionId, Error>>().unwrap();
                let has_label = |record: &SessionRecord| record.labels.contains_key(key);
                if let (Ok(id), Some(control)) = (&labelled, &world.control)
                    && control.engine.state().sessions.get(*id).is_some_and(has_label)
                {
                    assert!(
                        store.get(id).as_ref().is_some_and(has_label),
                        "the label {key} is acknowledged and not stored"
                    );
                }
                labelled.is_ok()
            }
            Call::Launch(..) => {
                let Ok(Opened { id, how }) = *reply.downcast::<Result<Opened, Error>>().unwrap() else { return };
                assert!(of_session(id).any(Terminal::has_run), "{key} gives {id}, which has never run");
                match how {
                    Opening::Repeated => return self.tally.count("repeated starts"),
                    Opening::Restored => self.tally.count("restores"),
                    Opening::Started | Opening::Existing => {}
                }
                let is_deleted = store.events.iter().any(|it| it.session == Some(id) && it.kind == "deleted");
                return assert!(
                    store.get::<SessionRecord>(id).is_some() || is_deleted,
                    "{key} gives {id}, which is not stored"
                );
            }
            Call::Send(_) => {
                let Ok(sent) = *reply.downcast::<Result<Sent, Error>>().unwrap() else { return };
                self.tally.count("input acknowledged");
                return assert!(terminals[&sent.incarnation].typed.contains(&key.to_owned()), "{key} was not typed");
            }
            Call::Kill(_) => {
                let Ok(id) = *reply.downcast::<Result<SessionId, Error>>().unwrap() else { return };
                let is_over = !of_session(id).any(|terminal| terminal.is_running() && !terminal.is_hung_up);
                return assert!(is_over || self.may_be_forgotten(world, key), "{id} runs after its kill");
            }
            Call::Close(..) | Call::Undo(..) => is_ok::<SessionId>(&*reply),
            Call::Apply(_) => is_ok::<Applied>(&*reply),
            Call::BeginBarrier => is_ok::<Barrier>(&*reply),
            Call::EndBarrier => is_ok::<Synced>(&*reply),
            Call::Resize(_) => is_ok::<Workspace>(&*reply),
        };
        if !is_acknowledged {
            return self.tally.count(if store.is_full { "refusals on a full disk" } else { "other refusals" });
        }
        self.tally.count("changes acknowledged");
        // A change and its receipt are in one commit. These four store no receipt if they have changed nothing.
        let may_be_idle = matches!(call, Call::Apply(_) | Call::BeginBarrier | Call::EndBarrier | Call::Resize(_));
        let is_stored = store.get::<Receipt>(key).is_some() || (may_be_idle && store.commits > *commits_before);
        assert!(is_stored, "{key} is acknowledged and not stored");
    }

    /// What must hold after every step.
    pub fn check_state(&mut self, world: &World) {
        self.check_terminals(world);
        if let Some(control) = &world.control {
            self.check_records(world, control.engine.state());
        }
    }

    fn check_terminals(&mut self, world: &World) {
        let terminals = &world.outside.machine.terminals;
        for (&id, host) in &world.outside.hosts {
            for &incarnation in &host.terminals {
                if let Some(other) = self.holders.insert(incarnation, id).filter(|other| *other != id) {
                    let has_it = world.outside.hosts.get(&other).is_some_and(|it| it.terminals.contains(&incarnation));
                    assert!(!has_it, "both {other} and {id} hold {incarnation}");
                    self.tally.count("adoptions");
                }
            }
        }
        for (index, terminal) in terminals.values().enumerate().filter(|(_, terminal)| terminal.has_run()) {
            for earlier in terminals.values().take(index).filter(|it| it.has_run()) {
                let (one, other) = (&earlier.program, &terminal.program);
                let run_together = earlier.is_running() && terminal.is_running();
                assert!(
                    !run_together || one.conversation.is_none() || one.conversation != other.conversation,
                    "the conversation {:?} runs twice",
                    one.conversation
                );
                // If every holder has died before the start was stored as over, nothing is left to say that it ran.
                assert!(earlier.was_lost() || one.key != other.key, "{:?} has started two programs", one.key);
            }
        }
    }

    fn check_records(&mut self, world: &World, state: &State) {
        let outside = &world.outside;
        for &host in outside.hosts.keys() {
            assert!(!state.hosts.is_dead(host), "{host} lives, and is taken for dead");
        }
        for (incarnation, terminal) in &outside.machine.terminals {
            let record = state.sessions.of_incarnation(*incarnation);
            if terminal.is_running() && !terminal.is_hung_up {
                let record = record.unwrap_or_else(|| panic!("{incarnation} runs, and has no record"));
                assert!(record.run.ended.is_none(), "{incarnation} runs, and is said to have exited");
            }
            if let Some(ended) = record.and_then(|record| record.run.ended.as_ref())
                && ended.exit.cause == Cause::Reported
                && ended.offset.is_some()
            {
                assert_eq!(Some(&ended.exit), terminal.status.map(Exit::reported).as_ref(), "of {incarnation}");
            }
        }
        for request in self.requests.values() {
            if let Call::Kill(target) = &request.call {
                self.may_be_killed.extend(state.sessions.lookup(target).map(|record| record.id));
            }
        }
        for record in state.sessions.all() {
            if let Some(closed) = &record.closed {
                // A session whose name a start is about to take keeps its views until that has succeeded.
                assert!(record.views.is_empty() || closed.seq == 0, "{} is closed, and has a view", record.id);
                continue;
            }
            let namesakes = state.sessions.named(&record.name).filter(|it| it.closed.is_none());
            assert_eq!(namesakes.count(), 1, "open sessions named {}", record.name);
            if !outside.store.is_behind() && !state.sessions.is_uncommitted(record.id) {
                self.open_at.insert(record.run.incarnation, outside.now.awake);
            }
        }
    }

    /// What must hold once no fault is left and nothing more happens.
    pub fn check_at_rest(&mut self, world: &World) {
        let (state, outside, control) = (world.state(), &world.outside, world.control.as_ref().unwrap());
        assert!(!outside.store.is_behind(), "changes are left unstored");
        for record in state.sessions.all() {
            let (liveness, why) = liveness::of(state, record);
            assert!(liveness != Liveness::Unverifiable, "{} stays unverifiable: {why:?}", record.id);
            assert!(!is_being_killed(record), "the kill of {} never ends", record.id);
            let terminal = outside.machine.terminals.get(&record.run.incarnation);
            assert!(terminal.is_some_and(Terminal::has_run), "{} is recorded, and has never run", record.id);
            assert_eq!(outside.store.get::<SessionRecord>(record.id).as_ref(), Some(record));
        }
        for (&incarnation, terminal) in &outside.machine.terminals {
            let is_live = terminal.is_running() && !terminal.is_hung_up;
            let host = outside.hosts.iter().find(|(_, host)| host.terminals.contains(&incarnation)).map(|(id, _)| *id);
            assert_eq!((host.is_some(), control.held.contains_key(&incarnation)), (is_live, is_live), "{incarnation}");
            if let Some(record) = state.sessions.of_incarnation(incarnation) {
                assert_eq!(liveness::of(state, record).0 == Liveness::Live, is_live, "{incarnation}");
                assert!(!is_live || record.run.host() == host, "{incarnation} is recorded under another host");
            }
        }
        let mut typed = BTreeSet::new();
        for key in outside.machine.terminals.values().flat_map(|terminal| &terminal.typed) {
            assert!(typed.insert(key) || self.may_be_forgotten(world, key), "{key} is typed twice");
        }
    }
}
