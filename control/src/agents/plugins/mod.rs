//! Scripts that an agent loads for one launch. They lie in our own directory, and variables name them.

use std::path::Path;
use std::{fs, io};

use ptykeep_shared::bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use super::Environment;
use super::jsonc::Document;
use crate::file::{self, Durability};

pub const OPENCODE_SCRIPT: &str = include_str!("opencode.js");

const GEMINI_FILE: &str = "ptykeep-gemini.cjs";
const OPENCODE_FILE: &str = "ptykeep-opencode.js";
const SCREEN_FILE: &str = "ptykeep-opencode-screen.js";
const SCREEN_CONFIG_FILE: &str = "ptykeep-opencode-screen.json";

const NODE_OPTIONS: &str = "NODE_OPTIONS";
const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const OPENCODE_SCREEN_CONFIG: &str = "OPENCODE_TUI_CONFIG";

/// Each is named for the program that it is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Plugin {
    Gemini,
    Opencode,
}

fn text_of<'a>(env: &'a Environment, name: &str) -> io::Result<&'a str> {
    let value = env.get(name).map_or(&[][..], |value| &value.0);
    str::from_utf8(value).map_err(|_| io::Error::other(format!("{name} is not UTF-8")))
}

/// Writes a file unless it is there, and gives its path.
fn provide(folder: &Path, name: &str, content: &str) -> io::Result<String> {
    let path = folder.join(name);
    if fs::read(&path).ok().as_deref() != Some(content.as_bytes()) {
        file::replace(&path, content.as_bytes(), Durability::Cached)?;
    }
    path.into_os_string().into_string().map_err(|_| io::Error::other("its path is not UTF-8"))
}

fn file_url(path: &str) -> String {
    let encode = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("file://{}", path.bytes().map(encode).collect::<String>())
}

impl Plugin {
    /// Whether a resume without it endangers the conversation, so that even a line typed into a shell must load it.
    pub fn protects_resume(self) -> bool {
        self == Plugin::Gemini
    }

    /// Writes its files below `dir`, and gives the variables that load it. They keep the values that `env` has.
    pub fn prepare(self, dir: &Path, env: &Environment) -> io::Result<Environment> {
        let folder = dir.join("plugins");
        file::make_folder(dir, &folder)?;
        let mut added: Vec<(&str, String)> = Vec::new();
        match self {
            Plugin::Gemini => {
                let path = provide(&folder, GEMINI_FILE, include_str!("gemini.cjs"))?;
                let quoted = path.replace('\\', "\\\\").replace('"', "\\\"");
                let options = format!("{} --require \"{quoted}\"", text_of(env, NODE_OPTIONS)?);
                added.push((NODE_OPTIONS, options.trim_start().to_owned()));
            }
            Plugin::Opencode => {
                let url = file_url(&provide(&folder, OPENCODE_FILE, OPENCODE_SCRIPT)?);
                let bad = |why: String| io::Error::other(format!("{OPENCODE_CONFIG} cannot be added to: {why}"));
                let config = Document::parse(text_of(env, OPENCODE_CONFIG)?).map_err(bad)?;
                config.add(&["plugin"], &json!(url)).map_err(bad)?;
                added.push((OPENCODE_CONFIG, config.to_string()));
                // This variable names one file, and the user's own comes first.
                if !env.contains_key(OPENCODE_SCREEN_CONFIG) {
                    let url = file_url(&provide(&folder, SCREEN_FILE, include_str!("opencode-screen.js"))?);
                    let config = provide(&folder, SCREEN_CONFIG_FILE, &json!({"plugin": [url]}).to_string())?;
                    added.push((OPENCODE_SCREEN_CONFIG, config));
                }
            }
        }
        Ok(added.into_iter().map(|(name, value)| (name.to_owned(), Bytes(value.into_bytes()))).collect())
    }

    /// Takes out of an inherited environment what any plugin has put there.
    pub fn remove_all(env: &mut Environment) {
        let without_gemini = |options: &str| {
            let (before, after) = options.split_once(&format!("/{GEMINI_FILE}\""))?;
            Some(format!("{}{after}", before.rsplit_once("--require \"")?.0.trim_end()))
        };
        let without_opencode = |text: &str| {
            let config = Document::parse(text).ok()?;
            let was_there =
                config.remove(&["plugin"], |url| url.as_str().is_some_and(|it| it.ends_with(OPENCODE_FILE)));
            was_there.then(|| if config.is_empty() { String::new() } else { config.to_string() })
        };
        let without_screen = |path: &str| path.ends_with(SCREEN_CONFIG_FILE).then(String::new);
        let changes: [(&str, Option<String>); 3] = [
            (NODE_OPTIONS, text_of(env, NODE_OPTIONS).ok().and_then(without_gemini)),
            (OPENCODE_CONFIG, text_of(env, OPENCODE_CONFIG).ok().and_then(without_opencode)),
            (OPENCODE_SCREEN_CONFIG, text_of(env, OPENCODE_SCREEN_CONFIG).ok().and_then(without_screen)),
        ];
        for (name, rest) in changes {
            match rest {
                Some(rest) if rest.is_empty() => drop(env.remove(name)),
                Some(rest) => drop(env.insert(name.to_owned(), Bytes(rest.into_bytes()))),
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_adds_to_the_users_values_and_can_be_taken_out_again() {
        let dir = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
        let own = [(NODE_OPTIONS, "--no-warnings"), (OPENCODE_CONFIG, r#"{/* mine */ "plugin": ["x"]}"#)];
        for before in [Environment::new(), own.map(|(name, value)| (name.to_owned(), value.into())).into()] {
            let mut env: Environment = before.clone();
            for plugin in [Plugin::Gemini, Plugin::Opencode] {
                env.extend(plugin.prepare(dir.path(), &env).unwrap());
            }
            assert!(env[NODE_OPTIONS].lossy().ends_with("ptykeep-gemini.cjs\""));
            assert!(env[OPENCODE_CONFIG].lossy().contains("/a%20b"));
            Plugin::remove_all(&mut env);
            assert_eq!(env, before);
        }
    }
}
