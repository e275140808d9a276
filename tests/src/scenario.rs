//! A drill's sessions and steps, and their TOML form.

use std::fs;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use serde::Deserialize;
use toml::Spanned;

use crate::args::duration;
use crate::bad_usage::BadUsage;
use crate::config::HISTORY_SIZE;
use crate::schedule::{Action, Fault, Program};

const SHIPPED: [(&str, &str); 3] = [
    ("incident", include_str!("../scenarios/incident.toml")),
    ("every-fault", include_str!("../scenarios/every-fault.toml")),
    ("soak", include_str!("../scenarios/soak.toml")),
];
const ARRANGEMENTS: [&str; 5] = ["thaw-host", "start-sessions", "delete-directories", "wait", "churn"];
/// For sessions, workspaces and repeats.
const MOST: usize = 2000;

pub struct Scenario {
    pub name: String,
    pub sessions: Vec<(Program, usize)>,
    pub workspaces: usize,
    pub flood_rate: Option<u32>,
    pub history_size: u64,
    pub scrollback_lines: Option<usize>,
    pub actions: Vec<Action>,
}

type Count = Option<Spanned<i64>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<String>,
    history_size: Option<Spanned<String>>,
    scrollback_lines: Count,
    sessions: Option<Spanned<Sessions>>,
    #[serde(default)]
    step: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sessions {
    flood: Count,
    lines: Count,
    screen: Count,
    shell: Count,
    exit: Count,
    workspaces: Count,
    rate: Count,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(rename = "do")]
    action: Spanned<String>,
    times: Count,
    #[serde(rename = "for")]
    time: Option<Spanned<String>>,
    count: Count,
    kind: Option<Spanned<Program>>,
}

/// Where in the file, and what is wrong there.
type Mistake = (usize, String);

fn number(given: &Count, least: usize, default: usize) -> Result<usize, Mistake> {
    let Some(given) = given else { return Ok(default) };
    let number = usize::try_from(*given.get_ref()).ok().filter(|number| (least..=MOST).contains(number));
    number.ok_or_else(|| (given.span().start, format!("give a number from {least} to {MOST}")))
}

/// A smaller journal would not hold what a flood prints at once.
fn history_size(given: &Spanned<String>) -> Result<u64, Mistake> {
    let read = |(unit, shift): (&str, u32)| {
        given.get_ref().strip_suffix(unit)?.parse::<u16>().ok().map(|it| u64::from(it) << shift)
    };
    let size: Option<u64> = [("KiB", 10), ("MiB", 20)].into_iter().find_map(read);
    size.filter(|size| (128 << 10..=64 << 20).contains(size))
        .ok_or_else(|| (given.span().start, "give a size from 128KiB to 64MiB".to_owned()))
}

impl Step {
    fn action(&self) -> Result<Action, Mistake> {
        let (name, at): (&str, usize) = (self.action.get_ref(), self.action.span().start);
        let parse = |time: &Spanned<String>| duration(time.get_ref()).map_err(|why| (time.span().start, why));
        let time: Option<Duration> = self.time.as_ref().map(parse).transpose()?;
        let (count, kind) = (number(&self.count, 1, 1)?, self.kind.as_ref().map_or(Program::Lines, |it| *it.get_ref()));
        let lasting = || time.ok_or((at, "say how long, with `for`".to_owned()));
        let (action, takes): (Action, &[&str]) = match (name, Fault::from_str(name, false)) {
            (_, Ok(fault)) => (Action::Inject(fault, time), if fault.lasts() { &["for"] } else { &[] }),
            ("thaw-host", _) => (Action::ThawHost, &[]),
            ("start-sessions", _) => (Action::StartSessions(kind, count), &["count", "kind"]),
            ("delete-directories", _) => (Action::DeleteDirectories(count), &["count"]),
            ("wait", _) => (Action::Wait(lasting()?), &["for"]),
            ("churn", _) => (Action::Churn(lasting()?), &["for"]),
            _ => {
                let faults = Fault::value_variants().iter().map(|fault| fault.name());
                let known: Vec<String> = faults.chain(ARRANGEMENTS.map(str::to_owned)).collect();
                return Err((at, format!("there is no such step; there are {}", known.join(", "))));
            }
        };
        let given = [
            ("for", self.time.as_ref().map(Spanned::span)),
            ("count", self.count.as_ref().map(Spanned::span)),
            ("kind", self.kind.as_ref().map(Spanned::span)),
        ];
        let stray =
            given.into_iter().filter(|(key, _)| !takes.contains(key)).find_map(|(key, span)| Some((key, span?)));
        stray.map_or(Ok(action), |(key, span)| Err((span.start, format!("{name} takes no `{key}`"))))
    }
}

/// Follows whether a host is frozen, and refuses the steps about which nothing is promised then.
fn follow(action: Action, frozen: &mut bool) -> Result<(), String> {
    use Fault::{FreezeControl, FreezeHost, KillControl, RestartControl, StopControl};
    match action {
        Action::ThawHost if !*frozen => return Err("no host is frozen here".to_owned()),
        Action::ThawHost => *frozen = false,
        Action::Inject(KillControl | RestartControl | StopControl | FreezeControl, _) => {}
        Action::Inject(..) | Action::Churn(_) if *frozen => {
            return Err(format!("{} needs a host that answers: put a thaw-host before it", action.name()));
        }
        Action::Inject(FreezeHost, None) => *frozen = true,
        _ => {}
    }
    Ok(())
}

fn parse(text: &str, name: &str) -> Result<Scenario, Mistake> {
    let file: File = toml::from_str(text)
        .map_err(|error: toml::de::Error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
    let mut scenario: Scenario = Scenario::usual(file.name.unwrap_or_else(|| name.to_owned()), 1, Vec::new());
    scenario.history_size = file.history_size.as_ref().map_or(Ok(HISTORY_SIZE), history_size)?;
    scenario.scrollback_lines = file.scrollback_lines.is_some().then_some(number(&file.scrollback_lines, 0, 0)?);
    if let Some(sessions) = &file.sessions {
        let Sessions { flood, lines, screen, shell, exit, workspaces, rate } = sessions.get_ref();
        scenario.flood_rate = rate.is_some().then_some(number(rate, 1, 1)? as u32);
        let programs = [Program::Flood, Program::Lines, Program::Screen, Program::Shell, Program::Exit].into_iter();
        let counts =
            programs.zip([flood, lines, screen, shell, exit]).map(|(it, count)| Ok((it, number(count, 0, 0)?)));
        (scenario.sessions, scenario.workspaces) = (counts.collect::<Result<_, Mistake>>()?, number(workspaces, 1, 1)?);
        if scenario.sessions.iter().all(|(_, count)| *count == 0) {
            return Err((sessions.span().start, "there must be a session, such as `lines = 1`".to_owned()));
        }
    }
    let mut frozen: bool = false;
    for step in &file.step {
        for action in std::iter::repeat_n(step.action()?, number(&step.times, 1, 1)?) {
            follow(action, &mut frozen).map_err(|why| (step.action.span().start, why))?;
            let has_shell: bool = scenario.sessions.iter().any(|&(it, count)| it == Program::Shell && count > 0);
            if matches!(action, Action::Churn(_)) && !has_shell {
                return Err((step.action.span().start, "churn needs a session of the kind `shell`".to_owned()));
            }
            scenario.actions.push(action);
        }
    }
    if scenario.actions.is_empty() {
        return Err((0, "there must be a [[step]], such as `do = \"kill-host\"`".to_owned()));
    }
    scenario.actions.extend(frozen.then_some(Action::ThawHost));
    Ok(scenario)
}

impl Scenario {
    /// So many floods, and a few sessions of each other kind.
    pub fn usual(name: String, floods: usize, actions: Vec<Action>) -> Scenario {
        let others = [(Program::Lines, 2), (Program::Screen, 2), (Program::Shell, 2), (Program::Exit, 2)];
        Scenario {
            name,
            sessions: std::iter::once((Program::Flood, floods)).chain(others).collect(),
            workspaces: 3,
            flood_rate: None,
            history_size: HISTORY_SIZE,
            scrollback_lines: None,
            actions,
        }
    }

    /// Reads a file, or else the shipped scenario of that name.
    pub fn read(path: &Path) -> Result<Scenario, BadUsage> {
        let shipped = SHIPPED.iter().find(|(name, _)| path == Path::new(name) && !path.is_file());
        let bytes: Vec<u8> =
            shipped.map_or_else(|| fs::read(path), |(_, text)| Ok(text.as_bytes().to_vec())).map_err(|error| {
                let names: String = SHIPPED.map(|(name, _)| name).join(", ");
                BadUsage(format!("cannot read {}: {error}. The shipped scenarios are {names}", path.display()))
            })?;
        let bytes: &[u8] = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
        let text = str::from_utf8(bytes).map_err(|error| (error.valid_up_to(), "the file is not UTF-8".to_owned()));
        text.and_then(|text| parse(text, &path.to_string_lossy())).map_err(|(at, why): Mistake| {
            let index: usize = bytes.iter().take(at).filter(|&&byte| byte == b'\n').count();
            let line = String::from_utf8_lossy(bytes.split(|&byte| byte == b'\n').nth(index).unwrap_or_default());
            let line: String = line.trim().chars().take(80).collect();
            BadUsage(format!("{}, line {} (`{line}`): {}", path.display(), index + 1, why.trim()))
        })
    }
}
