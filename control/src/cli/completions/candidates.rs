//! What can come next on a command line, by the grammar and by what a running control says.

use std::any::TypeId;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Arg, Command, CommandFactory};
use ptykeep_api::name::Target;
use ptykeep_client::api::{Code, List, Session};
use ptykeep_client::{Client, Need};
use ptykeep_shared::dir::Dir;

use crate::cli::grammar::Cli;

/// Somebody is waiting at a prompt.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Candidate {
    pub word: String,
    pub about: String,
}

pub enum Offer {
    Files,
    /// The shell keeps those that fit what has been typed.
    Words(Vec<Candidate>),
}

/// Where the words so far have led.
struct Place<'a> {
    command: &'a Command,
    /// The option whose value comes next.
    option: Option<&'a Arg>,
    positionals: usize,
    is_past_dashes: bool,
    is_remote: bool,
}

fn candidate(word: impl ToString, about: Option<impl ToString>) -> Candidate {
    let about: String = about.map(|about| about.to_string()).unwrap_or_default();
    Candidate { word: word.to_string(), about: about.replace(char::is_control, " ") }
}

/// None unless control runs and answers at once.
fn sessions(dir: &Dir) -> Vec<Session> {
    let mut client = Client::with_starter(dir.clone(), |_, _| Err(Code::NotFound.error("control does not run")));
    let all = List { all: true, ..List::default() };
    client.call_until(&all, Need::Command, Some(Instant::now() + COMPLETION_TIMEOUT)).unwrap_or_default()
}

impl<'a> Place<'a> {
    fn option(&self, word: &str) -> Option<&'a Arg> {
        let is_named = |arg: &&Arg| {
            arg.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
                || arg.get_short().is_some_and(|short| word == format!("-{short}"))
        };
        self.command.get_arguments().find(is_named)
    }

    fn pass(&mut self, word: &str) {
        if self.option.take().is_some() {
        } else if word == "--" && !self.is_past_dashes {
            self.is_past_dashes = true;
        } else if word.starts_with('-') && word != "-" && !self.is_past_dashes {
            self.is_remote |= word == "--ssh" || word.starts_with("--ssh=");
            self.option = self.option(word).filter(|arg| arg.get_action().takes_values());
        } else if let Some(command) = self.command.find_subcommand(word) {
            self.command = command;
        } else {
            self.positionals += 1;
        }
    }

    fn positional(&self) -> Option<&'a Arg> {
        let (last, plain): (Vec<&Arg>, Vec<&Arg>) = self.command.get_positionals().partition(|arg| arg.is_last_set());
        let repeated = plain.last().filter(|arg| arg.get_num_args().is_some_and(|count| count.max_values() > 1));
        if self.is_past_dashes
            && let Some(arg) = last.first()
        {
            return Some(arg);
        }
        plain.get(self.positionals).or(repeated).copied()
    }

    fn values(&self, dir: &Dir, arg: &Arg) -> Offer {
        let kind = arg.get_value_parser().type_id();
        let sessions = || if self.is_remote { Vec::new() } else { sessions(dir) }.into_iter();
        let mut words: Vec<Candidate> = if kind == TypeId::of::<PathBuf>() || arg.is_last_set() {
            return Offer::Files;
        } else if kind == TypeId::of::<Target>() || arg.get_id() == "session" {
            let fitting = sessions().filter(|session| session.closed == (self.command.get_name() == "undo"));
            fitting.map(|session| candidate(session.name, session.foreground)).collect()
        } else if arg.get_id() == "workspace" {
            sessions().map(|session| candidate(session.workspace, None::<&str>)).collect()
        } else {
            arg.get_possible_values().iter().map(|value| candidate(value.get_name(), value.get_help())).collect()
        };
        words.retain(|it| !it.word.contains(char::is_control));
        words.sort_by(|one, other| one.word.cmp(&other.word));
        words.dedup_by(|one, other| one.word == other.word);
        Offer::Words(words)
    }
}

/// For the word `current`, after the words `before`, which lack the program's name.
pub fn offer(dir: &Dir, before: &[String], current: &str) -> Offer {
    let mut root: Command = Cli::command();
    root.build();
    let mut place = Place { command: &root, option: None, positionals: 0, is_past_dashes: false, is_remote: false };
    for word in before.iter() {
        place.pass(word);
    }
    let may_be_option = !place.is_past_dashes;
    if let Some(option) = place.option {
        return place.values(dir, option);
    }
    if let Some((name, _)) = current.split_once('=')
        && may_be_option
        && let Some(option) = place.option(name)
    {
        let Offer::Words(values) = place.values(dir, option) else { return Offer::Files };
        return Offer::Words(
            values.into_iter().map(|it| Candidate { word: format!("{name}={}", it.word), ..it }).collect(),
        );
    }
    if current.starts_with('-') && may_be_option {
        let shown = place.command.get_arguments().filter(|arg| !arg.is_hide_set());
        return Offer::Words(
            shown.filter_map(|it| Some(candidate(format!("--{}", it.get_long()?), it.get_help()))).collect(),
        );
    }
    match place.positional().map(|arg| place.values(dir, arg)) {
        // A name that looks like an option can only follow `--`.
        Some(Offer::Words(words)) if may_be_option => {
            Offer::Words(words.into_iter().filter(|it| !it.word.starts_with('-')).collect())
        }
        Some(offer) => offer,
        None => {
            let shown = place.command.get_subcommands().filter(|command| !command.is_hide_set());
            Offer::Words(shown.map(|command| candidate(command.get_name(), command.get_about())).collect())
        }
    }
}
