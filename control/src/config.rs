//! config.toml.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use ptykeep_api::event_data::EventType;
use ptykeep_api::keys::Key;
use ptykeep_api::limits;
use ptykeep_engine::agents::kind::AgentKind;
use ptykeep_engine::settings::Settings;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ring;
use ptykeep_shared::size::Size;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::agents::Kind;
use crate::file::{self, Durability};
use crate::time::parse_duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "duration")]
    pub undo_window: Duration,
    #[serde(deserialize_with = "duration")]
    pub reap_grace: Duration,
    #[serde(deserialize_with = "duration")]
    pub keep_exited: Duration,
    #[serde(deserialize_with = "sleep_after")]
    pub sleep_after: Option<Duration>,
    #[serde(deserialize_with = "within::<_, 0, 1_000_000>")]
    pub scrollback_lines: usize,
    #[serde(deserialize_with = "disk_size")]
    pub disk_size: usize,
    #[serde(deserialize_with = "history_size")]
    pub history_size: usize,
    #[serde(deserialize_with = "ring_size")]
    pub ring_size: usize,
    #[serde(deserialize_with = "detach_key")]
    pub detach_key: Option<Key>,
    /// The smallest pane that routing makes.
    #[serde(deserialize_with = "pane_size")]
    pub min_pane: Size,
    pub restore: Restore,
    /// Shown in the list of sessions beside this one.
    #[serde(deserialize_with = "tables")]
    pub machines: Vec<Machine>,
    #[serde(deserialize_with = "tables")]
    pub notify: Vec<Notify>,
    #[serde(deserialize_with = "kinds")]
    pub agents: BTreeMap<String, Kind>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restore {
    #[serde(deserialize_with = "within::<_, 1, 1000>")]
    pub concurrency: usize,
}

/// Another machine, as `--ssh`, `--remote-bin` and `--remote-dir` name it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    #[serde(deserialize_with = "destination")]
    pub ssh: String,
    pub remote_bin: Option<PathBuf>,
    pub remote_dir: Option<PathBuf>,
}

/// A command that runs for each event of some types.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notify {
    #[serde(deserialize_with = "event_types")]
    pub events: Vec<String>,
    #[serde(deserialize_with = "command")]
    pub command: Vec<String>,
}

impl Default for Restore {
    fn default() -> Restore {
        Restore { concurrency: Settings::default().restore_concurrency }
    }
}

impl Default for Config {
    fn default() -> Config {
        let Settings { undo_window, reap_grace, keep_exited, disk_size, min_pane, .. } = Settings::default();
        Config {
            undo_window,
            reap_grace,
            keep_exited,
            sleep_after: None,
            machines: Vec::new(),
            notify: Vec::new(),
            scrollback_lines: limits::SCROLLBACK_LINES.most,
            disk_size,
            history_size: limits::HISTORY_SIZE.most,
            ring_size: limits::RING_SIZE.most,
            detach_key: "C-\\".parse().ok(),
            min_pane,
            restore: Restore::default(),
            agents: Kind::built_in().clone(),
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(value)?).map_err(Error::custom)
}

fn sleep_after<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    let text: String = String::deserialize(value)?;
    if text == "never" {
        return Ok(None);
    }
    let time: Duration = parse_duration(&text).map_err(Error::custom)?;
    if time < Duration::from_secs(1) {
        Err(Error::custom("give at least \"1s\", or \"never\""))
    } else {
        Ok(Some(time))
    }
}

fn tables<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Vec<T>, D::Error> {
    struct Tables<T>(std::marker::PhantomData<T>);
    impl<'de, T: Deserialize<'de>> serde::de::Visitor<'de> for Tables<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("tables with their name in double brackets, such as [[notify]] or [[machines]]")
        }

        fn visit_seq<A: serde::de::SeqAccess<'de>>(self, mut tables: A) -> Result<Vec<T>, A::Error> {
            std::iter::from_fn(|| tables.next_element().transpose()).collect()
        }
    }
    value.deserialize_seq(Tables(std::marker::PhantomData))
}

fn destination<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    parse_destination(&String::deserialize(value)?).map_err(Error::custom)
}

pub fn parse_destination(text: &str) -> Result<String, String> {
    let is_bad =
        text.is_empty() || text.starts_with('-') || text.contains(|c: char| c.is_control() || c.is_whitespace());
    if is_bad { Err("give HOST, USER@HOST or ssh://USER@HOST:PORT".to_owned()) } else { Ok(text.to_owned()) }
}

fn event_types<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    let types: Vec<String> = Vec::deserialize(value)?;
    match types.iter().find(|kind| EventType::named(kind).is_none()) {
        Some(unknown) => {
            Err(Error::custom(format!("there is no event type {unknown:?}: give one such as \"attention\"")))
        }
        None if types.is_empty() => Err(Error::custom("give at least one event type, such as \"attention\"")),
        None => Ok(types),
    }
}

fn command<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    let words: Option<Vec<String>> = Vec::deserialize(value).ok().filter(|words| !words.is_empty());
    words
        .ok_or_else(|| Error::custom("give the program and its arguments as a list, such as [\"sh\", \"-c\", \"...\"]"))
}

fn within<'de, D: Deserializer<'de>, const MIN: usize, const MAX: usize>(value: D) -> Result<usize, D::Error> {
    let number = usize::try_from(i64::deserialize(value)?).ok().filter(|number| (MIN..=MAX).contains(number));
    number.ok_or_else(|| Error::custom(format!("give a number from {MIN} to {MAX}")))
}

fn byte_size<'de, D: Deserializer<'de>>(value: D, least_kib: usize, most_gib: usize) -> Result<usize, D::Error> {
    let text = String::deserialize(value)?;
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: Option<u64> = match unit.trim().to_ascii_lowercase().as_str() {
        "b" => Some(1),
        "kb" => Some(1000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "tb" => Some(1_000_000_000_000),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        "g" | "gib" => Some(1 << 30),
        "t" | "tib" => Some(1 << 40),
        _ => None,
    };
    let size =
        number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| (number * unit as f64).round() as usize);
    let size = size.filter(|size| (least_kib << 10..=most_gib << 30).contains(size));
    let least = if least_kib < 1024 { format!("{least_kib}KiB") } else { format!("{}MiB", least_kib >> 10) };
    size.ok_or_else(|| {
        Error::custom(format!("bad size {text:?}: give one from {least} to {most_gib}GiB, such as \"512MiB\""))
    })
}

fn pane_size<'de, D: Deserializer<'de>>(value: D) -> Result<Size, D::Error> {
    String::deserialize(value)?.parse().map_err(Error::custom)
}

/// A configured kind replaces the built-in one of its name.
fn kinds<'de, D: Deserializer<'de>>(value: D) -> Result<BTreeMap<String, Kind>, D::Error> {
    let mut kinds: BTreeMap<String, Kind> = Kind::built_in().clone();
    for (name, kind) in BTreeMap::<String, Kind>::deserialize(value)? {
        kind.signals().check().map_err(|why| Error::custom(format!("the kind {name:?} has a {why}")))?;
        let kind = match kinds.get(&name) {
            Some(built_in) => kind.completed_by(built_in),
            None => kind,
        };
        kinds.insert(name, kind);
    }
    Ok(kinds)
}

/// Less would not hold the executables and the store.
fn disk_size<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    byte_size(value, 256 << 10, 1 << 20)
}

fn history_size<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    byte_size(value, 64, 1024)
}

fn ring_size<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    byte_size(value, ring::SIZES.start() >> 10, ring::SIZES.end() >> 30)
}

fn detach_key<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Key>, D::Error> {
    match String::deserialize(value)?.as_str() {
        "none" => Ok(None),
        name => match name.parse::<Key>() {
            Ok(key) if key.can_detach() => Ok(Some(key)),
            _ => Err(Error::custom(format!("bad key {name:?}: give a control key such as \"C-]\", or \"none\""))),
        },
    }
}

/// A config.toml that cannot be used. The message names the file and the line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadConfig(String);

fn parse(path: &Path, bytes: &[u8]) -> Result<Config, BadConfig> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let bad = |at: usize, why: &str| {
        let number = bytes[..at.min(bytes.len())].iter().filter(|&&byte| byte == b'\n').count();
        let line = String::from_utf8_lossy(bytes.split(|&byte| byte == b'\n').nth(number).unwrap_or_default());
        let line: String = line.trim().chars().filter(|c| !c.is_control()).take(80).collect();
        BadConfig(format!("{}, line {} (`{line}`): {}", path.display(), number + 1, why.trim()))
    };
    let text = str::from_utf8(bytes).map_err(|error| bad(error.valid_up_to(), "the file is not UTF-8"))?;
    toml::from_str(text).map_err(|error| bad(error.span().map_or(0, |span| span.start), error.message()))
}

fn last_good(dir: &Dir) -> PathBuf {
    dir.path().join("config.last-good")
}

fn read(path: &Path) -> Result<(Config, Vec<u8>), BadConfig> {
    match fs::read(path) {
        Ok(bytes) => Ok((parse(path, &bytes)?, bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Default::default()),
        Err(error) => Err(BadConfig(format!("cannot read {}: {error}", path.display()))),
    }
}

impl Config {
    /// What the engine goes by.
    pub fn settings(&self) -> Settings {
        let Config { undo_window, reap_grace, keep_exited, disk_size, min_pane, .. } = *self;
        let agents = self.agents.iter().map(|(name, kind)| (name.clone(), AgentKind::clone(kind))).collect();
        Settings {
            context: String::new(),
            sleep_after: self.sleep_after,
            undo_window,
            reap_grace,
            keep_exited,
            disk_size,
            min_pane,
            restore_concurrency: self.restore.concurrency,
            agents,
        }
    }

    /// The configuration as it is written now.
    pub fn read(dir: &Dir) -> Result<Config, BadConfig> {
        Ok(read(&dir.config())?.0)
    }

    /// The configuration as it is written now, or else the last good one and a warning: a broken file keeps nobody from a session.
    pub fn read_or_last_good(dir: &Dir) -> (Config, Option<String>) {
        Config::read(dir).map_or_else(|error| Config::fall_back(dir, &error), |config| (config, None))
    }

    /// For a starting control, which also keeps a copy of a good file.
    pub fn take_into_use(dir: &Dir) -> (Config, Option<String>) {
        match read(&dir.config()) {
            Ok((config, bytes)) => {
                if fs::read(last_good(dir)).unwrap_or_default() != bytes {
                    let _ = file::replace(&last_good(dir), &bytes, Durability::Cached);
                }
                (config, None)
            }
            Err(error) => Config::fall_back(dir, &error),
        }
    }

    fn fall_back(dir: &Dir, error: &BadConfig) -> (Config, Option<String>) {
        let config = read(&last_good(dir)).map(|(config, _)| config).unwrap_or_default();
        (config, Some(format!("using the last good configuration, because of {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Result<Config, String> {
        parse(Path::new("config.toml"), text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        let clean = parsed("ring_size = \"1MiB\"\nundo_window = \"90s\"\n").unwrap();
        assert_eq!((clean.ring_size, clean.undo_window), (1 << 20, Duration::from_secs(90)));
        assert_eq!(parsed("\u{feff}ring_size = \"1MiB\"\r\nundo_window = \"90s\"\r\n").unwrap(), clean);
    }

    #[test]
    fn keys_and_sizes_are_read_as_people_write_them() {
        for key in ["ctrl-a", "Ctrl+A", "control-a", "^A"] {
            assert_eq!(parsed(&format!("detach_key = '{key}'")).unwrap(), parsed("detach_key = 'C-a'").unwrap());
        }
        for (text, size) in [("1.5 gb", 1_500_000_000), (" 2 mib ", 2 << 20), ("512M", 512 << 20)] {
            assert_eq!(parsed(&format!("history_size = '{text}'")).unwrap().history_size, size);
        }
        for text in ["1,5 gb", "-1GiB", "2000000", "nan"] {
            assert!(parsed(&format!("history_size = '{text}'")).unwrap_err().contains("bad size"));
        }
    }

    #[test]
    fn other_commands_for_a_built_in_program_keep_what_is_known_about_it() {
        let claude = |program: &str| {
            let text =
                format!("[agents.claude]\nstart = ['{program}']\nresume = ['{program}', '-r', '{{conversation}}']");
            parsed(&text).unwrap().agents.remove("claude").unwrap()
        };
        let (own, built_in) = (claude("/opt/claude"), &Kind::built_in()["claude"]);
        assert_eq!((own.signals(), own.store()), (built_in.signals(), built_in.store()));
        assert_eq!((own.takes_an_id(), own.tried.as_deref()), (false, None));
        assert_eq!(claude("wrapper").store(), None);
    }

    #[test]
    fn a_bad_line_is_named() {
        let lines =
            ["ring_size = \"lots\"", "ring_size = \"1KiB\"", "undo_window = 60", "undo_window = \"60\"", "rings = 1"];
        for line in lines.into_iter().chain(["detach_key = \"x\"", "scrollback_lines = -1", "= ="]) {
            let error = parsed(&format!("# a comment\n{line}\n")).unwrap_err();
            assert!(error.starts_with(&format!("config.toml, line 2 (`{line}`): ")), "{error}");
        }
    }

    #[test]
    fn every_built_in_pattern_compiles_and_a_bad_one_is_named() {
        assert!(Kind::built_in().values().all(|kind| kind.signals().check().is_ok()));
        let error = toml::from_str::<Config>("[agents.mine]\nstart = ['x']\nsignals.input = '('").unwrap_err();
        assert!(error.message().contains("\"mine\" has a bad `signals.input`"), "{error}");
    }
}
