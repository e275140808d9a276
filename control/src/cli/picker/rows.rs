//! Which sessions the list shows, and in which order.

use std::collections::{BTreeMap, HashMap, HashSet};

use ptykeep_client::api::{ActivityState, Session};
use ptykeep_engine::record::DEFAULT_WORKSPACE;
use ptykeep_shared::ids::SessionId;

/// A machine's place among those of the list, and one of its sessions.
pub type Item = (usize, SessionId);

#[derive(Default)]
pub struct MachineView {
    /// There is none for this machine.
    pub name: Option<String>,
    /// Oldest first. There are none until it has answered.
    pub sessions: Option<Vec<Session>>,
    /// Why it cannot be reached.
    pub down: Option<String>,
}

pub enum Row<'a> {
    Heading(String),
    /// With `names_machine`, it is under no heading that does.
    Session {
        machine: usize,
        session: &'a Session,
        depth: usize,
        names_machine: bool,
    },
}

impl Row<'_> {
    pub fn item(&self) -> Option<Item> {
        if let Row::Session { machine, session, .. } = self { Some((*machine, session.id)) } else { None }
    }
}

pub fn is_blocked(session: &Session) -> bool {
    session.activity.state == ActivityState::Blocked
}

pub fn needs_user(session: &Session) -> bool {
    session.attention.is_some() || is_blocked(session)
}

fn project_of(session: &Session) -> &str {
    session.project.as_deref().unwrap_or(if session.workspace == DEFAULT_WORKSPACE { "" } else { &session.workspace })
}

/// How badly a word fits a text that has its characters in order: by where it begins, and by what lies between them.
fn misfit(word: &str, text: &str) -> Option<usize> {
    let text: String = text.to_lowercase();
    if let Some(start) = text.find(word) {
        return Some(usize::from(start > 0) + usize::from(text.len() > word.len()));
    }
    let mut characters = text.chars();
    let gaps: Option<Vec<usize>> = word.chars().map(|wanted| characters.position(|it| it == wanted)).collect();
    Some(3 + gaps?.iter().skip(1).sum::<usize>())
}

/// Each word has to fit the name loosely, or to be in one of its other texts.
fn misfit_of(filter: &str, machine: &MachineView, session: &Session) -> Option<usize> {
    const NOT_IN_NAME: usize = 1000;
    let optional =
        [&machine.name, &session.foreground, &session.activity.message].into_iter().flatten().map(String::as_str);
    let others: String = Vec::from_iter(optional.chain([project_of(session), &session.cwd, &session.last_line]))
        .join(" ")
        .to_lowercase();
    filter
        .split_whitespace()
        .map(|word| misfit(word, session.name.as_str()).or(others.contains(word).then_some(NOT_IN_NAME)))
        .sum()
}

/// Each after its parent. One whose parent is not among them is a root.
fn push_tree<'a>(rows: &mut Vec<Row<'a>>, machine: usize, sessions: &[&'a Session]) {
    let ids: HashSet<SessionId> = sessions.iter().map(|session| session.id).collect();
    let mut children: HashMap<Option<SessionId>, Vec<&Session>> = HashMap::new();
    for &session in sessions {
        children.entry(session.parent.filter(|parent| ids.contains(parent))).or_default().push(session);
    }
    let mut below = |parent: Option<SessionId>, depth: usize| {
        children.remove(&parent).unwrap_or_default().into_iter().rev().map(move |session| (session, depth))
    };
    let mut next: Vec<(&Session, usize)> = below(None, 0).collect();
    while let Some((session, depth)) = next.pop() {
        rows.push(Row::Session { machine, session, depth, names_machine: false });
        next.extend(below(Some(session.id), depth + 1));
    }
}

/// With a filter, the best fits come first. Otherwise those that need the user do, and then each machine's by project.
pub fn rows<'a>(machines: &'a [MachineView], filter: &str) -> Vec<Row<'a>> {
    let all = || {
        machines
            .iter()
            .enumerate()
            .flat_map(|(index, it)| it.sessions.iter().flatten().map(move |session| (index, session)))
    };
    let alone =
        |(machine, session): (usize, &'a Session)| Row::Session { machine, session, depth: 0, names_machine: true };
    if !filter.trim().is_empty() {
        let filter: String = filter.to_lowercase();
        let mut fitting = Vec::from_iter(all().filter_map(|it| Some((misfit_of(&filter, &machines[it.0], it.1)?, it))));
        fitting.sort_by_key(|(misfit, (_, session))| (*misfit, !needs_user(session)));
        return fitting.into_iter().map(|(_, it)| alone(it)).collect();
    }
    let mut urgent: Vec<(usize, &Session)> = all().filter(|(_, session)| needs_user(session)).collect();
    urgent.sort_by_key(|(_, session)| (!is_blocked(session), session.attention.as_ref().map(|it| &it.time)));
    let mut rows: Vec<Row<'_>> = Vec::from_iter((!urgent.is_empty()).then(|| Row::Heading("Needs you".to_owned())));
    rows.extend(urgent.into_iter().map(alone));
    for (index, machine) in machines.iter().enumerate() {
        let name: &str = machine.name.as_deref().unwrap_or("This machine");
        let mut projects: BTreeMap<&str, Vec<&Session>> = BTreeMap::new();
        for session in machine.sessions.iter().flatten().filter(|session| !needs_user(session)) {
            projects.entry(project_of(session)).or_default().push(session);
        }
        match (&machine.down, &machine.sessions) {
            (Some(why), _) => rows.push(Row::Heading(format!("{name} is unverifiable: {why}"))),
            (None, None) => rows.push(Row::Heading(format!("{name}: connecting"))),
            (None, Some(sessions)) if sessions.is_empty() => {
                rows.push(Row::Heading(format!("{name} has no sessions: n starts one")))
            }
            _ => {}
        }
        for (project, sessions) in projects {
            rows.push(Row::Heading(match (&machine.name, project) {
                (None, "") => "Sessions".to_owned(),
                (None, project) => project.to_owned(),
                (Some(name), "") => name.clone(),
                (Some(name), project) => format!("{name}: {project}"),
            }));
            push_tree(&mut rows, index, &sessions);
        }
    }
    rows
}
