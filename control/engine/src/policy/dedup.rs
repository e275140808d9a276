//! Dedup of views: which of an app's views are the same terminal, and which of those survives.

use std::collections::{HashMap, HashSet};

use ptykeep_shared::ids::SessionId;

/// Something that only views of one terminal have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity<'a> {
    Key(&'a str),
    Session(SessionId),
    /// A project, and an agent's name in it.
    AgentName(&'a str, &'a str),
    /// An agent's kind, and its conversation.
    Conversation(&'a str, &'a str),
    /// One of another tool's own: what it is called, and its value.
    Saved(&'static str, &'a str),
}

impl Identity<'_> {
    fn describe(self) -> &'static str {
        match self {
            Identity::Key(_) => "view key",
            Identity::Session(_) => "session",
            Identity::AgentName(..) => "project and agent name",
            Identity::Conversation(..) => "conversation",
            Identity::Saved(what, _) => what,
        }
    }
}

#[derive(Debug)]
pub struct Candidate<'a> {
    pub identities: Vec<Identity<'a>>,
    pub session: Option<SessionId>,
    /// Its project is its workspace's.
    pub at_home: bool,
    /// Its session's name is its key.
    pub canonical: bool,
    /// A host of ours holds its session, and no other app views that.
    pub is_last_hope: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It stands for its terminal, which is this session if any of the group names one.
    Survives(Option<SessionId>),
    /// It goes, for the candidate with this index, to which it is joined by that.
    Duplicate(usize, &'static str),
    /// It is such a duplicate, but stays: without it, its session would be reaped.
    Conflict(usize, &'static str),
}

fn root(parents: &mut [usize], mut index: usize) -> usize {
    while parents[index] != index {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    index
}

/// Gives each candidate's fate, in time about linear in their number.
pub fn dedup(candidates: &[Candidate<'_>]) -> Vec<Fate> {
    let mut parents: Vec<usize> = (0..candidates.len()).collect();
    let mut first_with: HashMap<Identity<'_>, usize> = HashMap::new();
    let mut joined_by: Vec<Option<&'static str>> = vec![None; candidates.len()];
    for (index, candidate) in candidates.iter().enumerate() {
        for &identity in &candidate.identities {
            let other = *first_with.entry(identity).or_insert(index);
            if other != index {
                let (ours, theirs) = (root(&mut parents, index), root(&mut parents, other));
                parents[ours] = theirs;
                for joined in [index, other] {
                    joined_by[joined].get_or_insert(identity.describe());
                }
            }
        }
    }
    let mut ranked: Vec<usize> = (0..candidates.len()).collect();
    ranked.sort_by_key(|&index| (!candidates[index].at_home, !candidates[index].canonical, index));
    let mut fates: Vec<Fate> = vec![Fate::Survives(None); candidates.len()];
    let (mut survivors, mut viewed): (HashMap<usize, usize>, HashSet<SessionId>) = Default::default();
    for index in ranked {
        let (candidate, why) = (&candidates[index], joined_by[index].unwrap_or_default());
        let survivor = *survivors.entry(root(&mut parents, index)).or_insert(index);
        if fates[survivor] == Fate::Survives(None) {
            fates[survivor] = Fate::Survives(candidate.session);
            viewed.extend(candidate.session);
        }
        if survivor != index {
            let stays = candidate.is_last_hope && candidate.session.is_some_and(|session| viewed.insert(session));
            fates[index] = if stays { Fate::Conflict(survivor, why) } else { Fate::Duplicate(survivor, why) };
        }
    }
    fates
}
