//! tmux's command line: its own flags, chains of commands, and each command's flags.

use crate::commands::{self, Command};
use crate::failure::{Failure, fail, unsupported};

#[derive(Default)]
pub struct Global {
    pub socket_name: Option<String>,
    pub socket_path: Option<String>,
    pub wants_version: bool,
}

pub struct CommandLine {
    pub command: &'static Command,
    flags: Vec<Flag>,
    pub words: Vec<String>,
}

type Flag = (char, Option<String>);

impl CommandLine {
    pub fn has(&self, flag: char) -> bool {
        self.flags.iter().any(|(given, _)| *given == flag)
    }

    pub fn all(&self, flag: char) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |(given, _)| *given == flag).filter_map(|(_, value)| value.as_deref())
    }

    pub fn get(&self, flag: char) -> Option<&str> {
        self.all(flag).last()
    }

    pub fn word(&self, index: usize) -> Option<&str> {
        self.words.get(index).map(String::as_str)
    }
}

/// In `known`, as for getopt, a colon follows each flag that takes a value. Gives the flags, and the words after them.
fn flags<'a>(known: &str, mut words: &'a [String]) -> Result<(Vec<Flag>, &'a [String]), String> {
    let mut found: Vec<Flag> = Vec::new();
    while let Some(letters) =
        words.first().and_then(|word| word.strip_prefix('-')).filter(|letters| !letters.is_empty())
    {
        words = &words[1..];
        if letters == "-" {
            break;
        }
        for (at, flag) in letters.char_indices() {
            if !flag.is_ascii_alphanumeric() {
                return Err(format!("invalid flag -{flag}"));
            }
            let (_, after) = known.split_once(flag).ok_or_else(|| format!("unknown flag -{flag}"))?;
            if !after.starts_with(':') {
                found.push((flag, None));
                continue;
            }
            let mut value: &str = &letters[at + 1..];
            if value.is_empty() {
                (value, words) = (words.first().ok_or_else(|| format!("-{flag} expects an argument"))?, &words[1..]);
            }
            found.push((flag, Some(value.to_owned())));
            break;
        }
    }
    Ok((found, words))
}

pub fn global(words: &[String]) -> Result<(Global, &[String]), Failure> {
    let (given, rest) = flags("2c:CDf:lL:NS:T:uvV", words).map_err(|why| format!("tmux: {why}"))?;
    let mut global: Global = Global::default();
    for (flag, value) in given {
        match (flag, value) {
            ('L', name) => global.socket_name = name,
            ('S', path) => global.socket_path = path,
            ('V', _) => global.wants_version = true,
            // These say what the terminal can draw, or ask for a log.
            ('2' | 'u' | 'T' | 'v', _) => {}
            ('f', Some(file)) if std::fs::read(&file).unwrap_or_default().trim_ascii().is_empty() => {}
            _ => return Err(unsupported(format!("tmux -{flag}"))),
        }
    }
    Ok((global, rest))
}

fn command_line(words: &[String]) -> Result<CommandLine, Failure> {
    let command: &Command = commands::find(&words[0])?;
    let name: &str = command.name;
    let (flags, words) = flags(&[command.flags, command.refused].concat(), &words[1..])
        .map_err(|why| format!("command {name}: {why}"))?;
    if let Some((flag, _)) = flags.iter().find(|(flag, _)| command.refused.contains(*flag)) {
        return Err(unsupported(format!("{name} -{flag}")));
    }
    let (least, most) = command.words;
    match words.len() {
        count if count < least => fail!("command {name}: too few arguments (need at least {least})"),
        count if count > most => fail!("command {name}: too many arguments (need at most {most})"),
        _ => Ok(CommandLine { command, flags, words: words.to_vec() }),
    }
}

/// A word that ends in `;` ends a command, unless a backslash is before that.
pub fn chain(words: &[String]) -> Result<Vec<CommandLine>, Failure> {
    let mut commands: Vec<Vec<String>> = vec![Vec::new()];
    if words.is_empty() {
        commands[0].push("new-session".to_owned());
    }
    for word in words {
        let last: usize = commands.len() - 1;
        match word.strip_suffix(';') {
            None => commands[last].push(word.clone()),
            Some(text) if let Some(text) = text.strip_suffix('\\') => commands[last].push(format!("{text};")),
            Some(text) => {
                commands[last].extend((!text.is_empty()).then(|| text.to_owned()));
                commands.push(Vec::new());
            }
        }
    }
    commands.iter().filter(|words| !words.is_empty()).map(|words| command_line(words)).collect()
}

/// The error is tmux's word for what is wrong with it.
pub fn number(text: &str, least: i64, most: i64) -> Result<i64, &'static str> {
    match text.trim_start().parse::<i128>() {
        Err(_) => Err("invalid"),
        Ok(number) if number < least.into() => Err("too small"),
        Ok(number) if number > most.into() => Err("too large"),
        Ok(number) => Ok(number as i64),
    }
}

/// A number of cells, or a percentage of `whole`.
pub fn cells(text: &str, whole: i32) -> Result<i32, &'static str> {
    match text.strip_suffix('%') {
        Some(percent) => Ok(whole * number(percent, 0, 100)? as i32 / 100),
        None => Ok(number(text, 0, i32::MAX.into())?.min(u16::MAX.into()) as i32),
    }
}
