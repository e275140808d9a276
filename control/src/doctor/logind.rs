//! What logind does with a login's processes, by the rules of logind.conf(5).

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;

/// A file in an earlier folder hides one of its name in a later one.
const FOLDERS: [&str; 4] = ["/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd"];

/// Each setting with the file that gave it last.
#[derive(Debug, Default)]
pub struct Policy {
    kills: Option<(bool, PathBuf)>,
    /// Distributions build logind with different defaults, and the file that they ship shows theirs in a comment.
    kills_by_default: Option<bool>,
    only: (Vec<String>, PathBuf),
    /// Unset, it is root.
    excluded: Option<Vec<String>>,
    stops_idle: Option<PathBuf>,
}

/// Why logind would end a login's processes.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    AtLogout(String),
    WhenIdle(String),
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "yes" | "y" | "true" | "t" | "on" => Some(true),
        "0" | "no" | "n" | "false" | "f" | "off" => Some(false),
        _ => None,
    }
}

/// An empty value clears a list, and any other adds to it.
fn assign(list: &mut Vec<String>, value: &str) {
    list.retain(|_| !value.is_empty());
    list.extend(value.split_whitespace().map(|name| name.trim_matches(['"', '\'']).to_owned()));
}

fn files() -> Vec<PathBuf> {
    let main = FOLDERS.iter().map(|folder| Path::new(folder).join("logind.conf")).find(|path| path.exists());
    let entries = FOLDERS.iter().rev().filter_map(|folder| fs::read_dir(Path::new(folder).join("logind.conf.d")).ok());
    let named = entries.flatten().flatten().map(|entry| (entry.file_name(), entry.path()));
    let is_read = |name: &[u8]| name.ends_with(b".conf") && !name.starts_with(b".");
    let drop_ins: BTreeMap<OsString, PathBuf> = named.filter(|(name, _)| is_read(name.as_encoded_bytes())).collect();
    main.into_iter().chain(drop_ins.into_values()).collect()
}

impl Policy {
    pub fn read() -> anyhow::Result<Policy> {
        let mut policy = Policy::default();
        for path in files() {
            match fs::read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                read => {
                    let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
                    policy.take(&String::from_utf8_lossy(&bytes), &path);
                }
            }
        }
        Ok(policy)
    }

    fn take(&mut self, text: &str, path: &Path) {
        let (mut line, mut is_ours) = (String::new(), false);
        for part in text.trim_start_matches('\u{feff}').lines().map(str::trim).chain([""]) {
            if let Some(default) = part.strip_prefix("#KillUserProcesses=")
                && path.ends_with("logind.conf")
            {
                self.kills_by_default = self.kills_by_default.or(boolean(default));
            }
            if part.starts_with(['#', ';']) {
                continue;
            }
            if let Some(begun) = part.strip_suffix('\\') {
                line.extend([begun, " "]);
                continue;
            }
            line.push_str(part);
            match std::mem::take(&mut line) {
                section if section.starts_with('[') => is_ours = section == "[Login]",
                setting if is_ours => self.set(&setting, path),
                _ => {}
            }
        }
    }

    fn set(&mut self, setting: &str, path: &Path) {
        match setting.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some(("KillUserProcesses", value)) => {
                self.kills = boolean(value).map(|kills| (kills, path.to_owned())).or(self.kills.take());
            }
            Some(("KillOnlyUsers", value)) => {
                assign(&mut self.only.0, value);
                self.only.1 = path.to_owned();
            }
            Some(("KillExcludeUsers", value)) => assign(self.excluded.get_or_insert_default(), value),
            Some(("StopIdleSessionSec", value)) => {
                self.stops_idle = (!["", "0", "infinity"].contains(&value)).then(|| path.to_owned());
            }
            _ => {}
        }
    }

    pub fn ending_for(&self, user: &str) -> anyhow::Result<Option<Ending>> {
        let has = |list: &[String]| list.iter().any(|name| name == user);
        let at_logout = if self.excluded.as_deref().map_or(user == "root", has) {
            None
        } else if !self.only.0.is_empty() {
            has(&self.only.0).then(|| format!("KillOnlyUsers in {}", self.only.1.display()))
        } else if let Some((kills, path)) = &self.kills {
            kills.then(|| format!("KillUserProcesses in {}", path.display()))
        } else {
            let unknown = "KillUserProcesses is not set, and no logind.conf shows this system's default";
            self.kills_by_default.context(unknown)?.then(|| "this system's default for KillUserProcesses".to_owned())
        };
        let when_idle = self.stops_idle.as_ref().map(|path| format!("StopIdleSessionSec in {}", path.display()));
        Ok(at_logout.map(Ending::AtLogout).or(when_idle.map(Ending::WhenIdle)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kills(text: &str, user: &str) -> Option<bool> {
        let mut policy = Policy::default();
        policy.take(text, Path::new("logind.conf"));
        policy.ending_for(user).ok().map(|ending| ending.is_some())
    }

    #[test]
    fn the_settings_combine_as_in_logind() {
        for (settings, me, root) in [
            ("", None, Some(false)),
            ("#KillUserProcesses=no", Some(false), Some(false)),
            ("#KillUserProcesses=yes", Some(true), Some(false)),
            (" KillUserProcesses = On \r\nKillUserProcesses=perhaps", Some(true), Some(false)),
            ("KillUserProcesses=1\nKillExcludeUsers=", Some(true), Some(true)),
            ("KillUserProcesses=1\nKillExcludeUsers=you \\\n# or\n me", Some(false), Some(true)),
            ("KillUserProcesses=1\nKillOnlyUsers=you", Some(false), Some(false)),
            ("KillUserProcesses=no\nKillOnlyUsers=me\nKillOnlyUsers=root", Some(true), Some(false)),
            ("KillUserProcesses=no\nKillOnlyUsers=me\nKillOnlyUsers=", Some(false), Some(false)),
            ("KillOnlyUsers=me\nKillExcludeUsers=\"me\"", Some(false), Some(false)),
            ("KillUserProcesses=no\n[Other]\nKillUserProcesses=yes", Some(false), Some(false)),
            ("KillUserProcesses=no\nStopIdleSessionSec=1h", Some(true), Some(true)),
        ] {
            let text = format!("\u{feff}[Login]\r\n{settings}");
            assert_eq!((kills(&text, "me"), kills(&text, "root")), (me, root), "{settings}");
        }
    }
}
