//! The mentions of one terminal in a source, taken together.

use std::collections::HashMap;

use ptykeep_api::{Agent, Exit};
use ptykeep_migration::import::{ImportedTerminal, Inventory};
use ptykeep_migration::record::Pane;
use ptykeep_shared::ids::stable_hash;

use crate::effect::PaneState;
use crate::policy::dedup::{Candidate, Fate, Identity, dedup};

/// A pane, with text that is no other pane's on any server, and its state.
pub type Located = (String, Pane, PaneState);

/// What a tmux server has said of a mention.
#[derive(Clone, Debug)]
pub enum PaneLocation {
    /// None was asked, the source does not say where tmux has it, or the answer proves nothing.
    Unknown,
    /// The server has others of the source's terminals, and no pane that could be this one.
    Gone,
    Found(Box<Located>),
}

pub struct Group<'a> {
    /// Each with its index and locations. The survivor is first, and the others fill in what it lacks.
    mentions: Vec<(usize, &'a ImportedTerminal, &'a PaneLocation)>,
    /// The index of its workspace.
    pub workspace: usize,
    /// The index of its parent's group.
    pub parent: Option<usize>,
}

/// A source's terminals.
pub struct Groups<'a> {
    pub all: Vec<Group<'a>>,
    /// For each mention: its group and, if it is a duplicate, what joins it to that.
    pub of_mention: Vec<(usize, Option<&'static str>)>,
}

fn found(locations: &PaneLocation) -> Option<&Located> {
    if let PaneLocation::Found(located) = locations { Some(located) } else { None }
}

fn is_at_home(inventory: &Inventory, terminal: &ImportedTerminal) -> bool {
    terminal.project.is_some() && terminal.project == inventory.workspaces[terminal.workspace].project
}

impl<'a> Group<'a> {
    pub fn survivor(&self) -> &'a ImportedTerminal {
        self.mentions[0].1
    }

    fn terminals(&self) -> impl Iterator<Item = &'a ImportedTerminal> {
        self.mentions.iter().map(|(_, terminal, _)| *terminal)
    }

    /// Why the survivor is that, and not this duplicate.
    pub fn why_not(&self, duplicate: &ImportedTerminal, inventory: &Inventory) -> &'static str {
        let preferred = if duplicate.preferred.is_none() { self.survivor().preferred } else { None };
        match preferred {
            _ if is_at_home(inventory, self.survivor()) && !is_at_home(inventory, duplicate) => {
                "it is in its project's workspace"
            }
            why => why.unwrap_or("it comes first"),
        }
    }

    pub fn agent(&self) -> Option<&'a Agent> {
        self.terminals().filter_map(|it| it.agent.as_ref()).min_by_key(|agent| agent.conversation.is_none())
    }

    pub fn is_hidden(&self) -> bool {
        self.terminals().all(|terminal| terminal.hidden)
    }

    pub fn pane(&self) -> Option<&'a Located> {
        self.mentions.iter().filter_map(|(.., it)| found(it)).min_by_key(|(.., state)| state.exit.is_some())
    }

    pub fn runs_in_tmux(&self) -> bool {
        self.pane().is_some_and(|(.., state)| state.exit.is_none())
    }

    /// The mentions that run in another pane than the one which stands for them.
    pub fn strays(&self) -> Vec<(&'a ImportedTerminal, u32)> {
        let own = self.pane().map(|(_, pane, _)| pane.id);
        let panes = self.mentions.iter().filter_map(|(_, terminal, it)| Some((*terminal, found(it)?.1.id)));
        panes.filter(|(_, id)| Some(*id) != own).collect()
    }

    pub fn is_gone(&self) -> bool {
        self.pane().is_none() && self.mentions.iter().any(|(.., it)| matches!(it, PaneLocation::Gone))
    }

    /// The end that its tool has seen, if no mention says otherwise.
    pub fn exit(&self) -> Option<&'a Exit> {
        if self.terminals().all(|terminal| terminal.exit.is_some()) { self.survivor().exit.as_ref() } else { None }
    }

    /// What a later import knows it by, the surest first.
    pub fn keys(&self, inventory: &Inventory) -> Vec<String> {
        let saved = self.terminals().flat_map(|terminal| &terminal.identities);
        let saved = saved.map(|(what, value)| format!("{} {what} {value}", inventory.format));
        let texts = self.pane().map(|(key, ..)| key.clone()).into_iter().chain(saved);
        let mut keys: Vec<String> = texts.map(|text| format!("{:016x}", stable_hash(text.as_bytes()))).collect();
        keys[1..].sort();
        keys.dedup();
        keys
    }
}

/// Takes the parent from one member of each ring.
fn break_cycles(groups: &mut [Group<'_>]) {
    let mut reached_from: Vec<Option<usize>> = vec![None; groups.len()];
    for start in 0..groups.len() {
        let mut at = start;
        while reached_from[at].is_none() {
            reached_from[at] = Some(start);
            let Some(parent) = groups[at].parent else { break };
            if reached_from[parent] == Some(start) {
                groups[at].parent = None;
            }
            at = parent;
        }
    }
}

impl<'a> Groups<'a> {
    /// `locations` has an entry for each of the inventory's terminals.
    pub fn of(inventory: &'a Inventory, locations: &'a [PaneLocation]) -> Groups<'a> {
        let mentions =
            || inventory.terminals.iter().zip(locations).enumerate().map(|(index, (one, at))| (index, one, at));
        let candidate = |(_, terminal, at): (usize, &'a ImportedTerminal, &'a PaneLocation)| {
            let saved = terminal.identities.iter().map(|(what, value)| Identity::Saved(what, value));
            let pane = found(at).map(|(key, ..)| Identity::Saved("pane", key));
            // A pane that runs is a terminal of its own, whatever its conversation.
            let runs: bool = found(at).is_some_and(|(.., state)| state.exit.is_none());
            let agent = if runs { None } else { terminal.agent.as_ref() };
            let conversation = agent.and_then(|it| Some(Identity::Conversation(&it.kind, it.conversation.as_ref()?)));
            Candidate {
                identities: saved.chain(pane).chain(conversation).collect(),
                session: None,
                at_home: is_at_home(inventory, terminal),
                canonical: terminal.preferred.is_some(),
                is_last_hope: false,
            }
        };
        let fates = dedup(&mentions().map(candidate).collect::<Vec<Candidate<'_>>>());
        let tagged =
            inventory.workspaces.iter().enumerate().filter_map(|(index, it)| Some((it.project.as_ref()?, index)));
        let homes: HashMap<&String, usize> = tagged.rev().collect();
        let (mut all, mut of_mention) = (Vec::<Group<'a>>::new(), vec![(0, None); fates.len()]);
        for mention @ (index, terminal, _) in
            mentions().filter(|(index, ..)| matches!(fates[*index], Fate::Survives(_)))
        {
            let home = if is_at_home(inventory, terminal) {
                None
            } else {
                terminal.project.as_ref().and_then(|it| homes.get(it))
            };
            of_mention[index].0 = all.len();
            all.push(Group { mentions: vec![mention], workspace: *home.unwrap_or(&terminal.workspace), parent: None });
        }
        for mention @ (index, ..) in mentions() {
            if let Fate::Duplicate(survivor, why) | Fate::Conflict(survivor, why) = fates[index] {
                of_mention[index] = (of_mention[survivor].0, Some(why));
                all[of_mention[index].0].mentions.push(mention);
            }
        }
        for (own, group) in all.iter_mut().enumerate() {
            let parent =
                group.terminals().filter_map(|it| Some(of_mention[it.parent?].0)).find(|&parent| parent != own);
            group.parent = parent;
        }
        break_cycles(&mut all);
        Groups { all, of_mention }
    }
}
