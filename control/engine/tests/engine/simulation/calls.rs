//! The requests that a history makes.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use ptykeep_api::name::Target;
use ptykeep_api::{Apply, BeginBarrier, Caller, EndBarrier, Launch, List, ResizeWorkspace, Restore, Send, Undo};
use ptykeep_engine::input::send::SendInput;
use ptykeep_engine::launches::decision::Intent;
use ptykeep_engine::launches::launch::{Launching, Order};
use ptykeep_engine::launches::restore::Restoring;
use ptykeep_engine::requests::change::{Change, ChangeSession};
use ptykeep_engine::requests::commands::RunCommand;
use ptykeep_engine::requests::list::ListSessions;
use ptykeep_engine::state::pins::RequestId;
use ptykeep_shared::size::Size;
use serde_json::{Value, json};

use crate::fake::machine::{IGNORES_HANGUP, NOT_EXECUTABLE};
use crate::fake::shell::Shell;
use crate::fake::world::AGENT;

const NAMES: [&str; 3] = ["a", "b", "c"];
const APPS: [&str; 2] = ["cli", "ide"];

pub fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

#[derive(Clone, Debug)]
pub enum Call {
    Launch(Intent, Rc<Launch>),
    Restore,
    List,
    /// It types its own key.
    Send(Target),
    /// It sets a label that is named for its own key.
    Label(Target),
    Close(Target, Caller),
    Kill(Target),
    Undo(Option<Target>, Caller),
    Apply(Value),
    BeginBarrier,
    EndBarrier,
    Resize(u16),
}

fn launch(random: &mut Rng, caller: Caller) -> Rc<Launch> {
    let conversation = pick(random, &[None, None, Some("x"), Some("x"), Some("y")]).map(str::to_owned);
    let program = match random.usize(..10) {
        0 => IGNORES_HANGUP,
        1 => NOT_EXECUTABLE,
        _ => "program",
    };
    Rc::new(Launch {
        command: vec![program.into()],
        agent: conversation.as_ref().map(|_| AGENT.to_owned()),
        conversation,
        workspace: pick(random, &[None, Some("w")]).map(str::to_owned),
        project: Some("p".to_owned()),
        focus: random.usize(..4) == 0,
        caller,
        ..Launch::default()
    })
}

fn inventory(random: &mut Rng, seq: u64) -> Value {
    let count = random.usize(..4);
    let mut view = || {
        let agent_name = pick(random, &[None, Some("n")]);
        json!({"key": pick(random, &NAMES), "session": pick(random, &NAMES), "agent_name": agent_name})
    };
    let workspace = json!({"name": "w", "project": "p", "views": Vec::from_iter((0..count).map(|_| view()))});
    let as_of = seq.saturating_sub(pick(random, &[0, 0, 3, 100]));
    json!({"app": "ide", "complete": random.usize(..4) > 0, "as_of": as_of, "workspaces": [workspace]})
}

impl Call {
    /// `seq` is that of the last event.
    pub fn random(random: &mut Rng, seq: u64) -> Call {
        let name = pick(random, &NAMES);
        let target: Target = name.parse().unwrap();
        let caller = Caller { app: Some(pick(random, &APPS).to_owned()), inside: None };
        match random.usize(..26) {
            0..=6 => Call::Launch(Intent::Open(target.into()), launch(random, caller)),
            7 => Call::Launch(Intent::New(name.parse().ok()), launch(random, caller)),
            8 => Call::Launch(Intent::New(None), launch(random, caller)),
            9 | 10 => Call::Restore,
            11 | 12 => Call::List,
            13..=15 => Call::Send(target),
            16 | 17 => Call::Label(target),
            18 | 19 => Call::Close(target, Caller::default()),
            20 => Call::Close(target, caller),
            21 => Call::Kill(target),
            22 => Call::Undo(random.bool().then_some(target), caller),
            23 | 24 => Call::Apply(inventory(random, seq)),
            _ => match random.usize(..3) {
                0 => Call::BeginBarrier,
                1 => Call::EndBarrier,
                _ => Call::Resize(pick(random, &[40, 80])),
            },
        }
    }

    pub fn submit(&self, control: &mut Shell, request: RequestId, key: &str) {
        let (text, key, app) = (key.to_owned(), Some(key.to_owned()), "ide".to_owned());
        let change = |target: Target, change| ChangeSession::new(target.into(), change, key.clone());
        match self.clone() {
            Call::Launch(intent, launch) => {
                let order =
                    Order { intent, launch, account: Default::default(), context: String::new(), driver: None, key };
                control.submit(request, Launching::new(order));
            }
            Call::Restore => control
                .submit(request, Restoring::new(Restore { all_apps: true, ..Restore::default() }, String::new(), key)),
            Call::List => control.submit(request, ListSessions::new(List::default())),
            Call::Send(target) => control.submit(request, SendInput::new(Send::new(target).text(text.as_str()), key)),
            Call::Label(target) => {
                control.submit(request, change(target, Change::Label(BTreeMap::from([(text, "set".to_owned())]))));
            }
            Call::Close(target, caller) => {
                control.submit(request, change(target, Change::Close { caller, discard: false, by: None }));
            }
            Call::Kill(target) => control.submit(request, change(target, Change::Kill { by: None })),
            Call::Undo(session, caller) => control.submit(request, RunCommand::new(Undo { session, caller }, key)),
            Call::Apply(inventory) => {
                control.submit(request, RunCommand::new(Apply { inventory, dry_run: false, force: false }, key));
            }
            Call::BeginBarrier => control.submit(request, RunCommand::new(BeginBarrier { app, timeout_ms: None }, key)),
            Call::EndBarrier => control.submit(request, RunCommand::new(EndBarrier { app }, key)),
            Call::Resize(columns) => {
                let resize = ResizeWorkspace { workspace: "w".to_owned(), size: Size::clamped(columns, 10) };
                control.submit(request, RunCommand::new(resize, key));
            }
        }
    }
}
