//! Where an agent keeps a file, which its user's environment may move.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ptykeep_shared::bytes::Bytes;
use serde::Deserialize;

pub type Environment = BTreeMap<String, Bytes>;

/// A path as a shell would write it: `/a/b`, `~/a/b` or `${VARIABLE:-~/a}/b`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Location {
    /// Takes the place of `base`, if it is set to an absolute path.
    variable: Option<String>,
    base: String,
    rest: String,
}

impl TryFrom<String> for Location {
    type Error = String;

    fn try_from(text: String) -> Result<Location, String> {
        let moved = || {
            let (inside, rest) = text.strip_prefix("${")?.split_once('}')?;
            let (variable, base) = inside.split_once(":-")?;
            Some((Some(variable.to_owned()), base, rest.trim_start_matches('/')))
        };
        let (variable, base, rest) = moved().unwrap_or((None, &text, ""));
        if !(base == "~" || base.starts_with("~/") || base.starts_with('/')) {
            return Err(format!("bad path {text:?}: begin it with `/`, `~/` or `${{VARIABLE:-~/default}}`"));
        }
        Ok(Location { variable, base: base.to_owned(), rest: rest.to_owned() })
    }
}

impl Location {
    /// The path for a user with this environment. There is none if it needs a `HOME` that is not set.
    pub fn resolve(&self, env: &Environment) -> Option<PathBuf> {
        let variable =
            |name: &str| env.get(name).map(|value| Path::new(value.as_os_str())).filter(|path| path.is_absolute());
        let base: PathBuf = match (self.variable.as_deref().and_then(variable), self.base.strip_prefix('~')) {
            (Some(moved), _) => moved.to_owned(),
            (None, Some(below)) => variable("HOME")?.join(below.trim_start_matches('/')),
            (None, None) => PathBuf::from(&self.base),
        };
        Some(if self.rest.is_empty() { base } else { base.join(&self.rest) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_moves_a_path_only_if_it_is_absolute() {
        let resolved = |text: &str, moved: &str| {
            let env = Environment::from([("HOME".to_owned(), "/h".into()), ("X".to_owned(), moved.into())]);
            Location::try_from(text.to_owned()).map(|location| location.resolve(&env).unwrap())
        };
        assert_eq!(resolved("${X:-~/.x}/a", "/x"), Ok("/x/a".into()));
        assert_eq!(resolved("${X:-~/.x}/a", "x"), Ok("/h/.x/a".into()));
        assert_eq!(resolved("${X:-~}/a", ""), Ok("/h/a".into()));
        assert_eq!(resolved("~/a", ""), Ok("/h/a".into()));
        assert!(resolved("$X/a", "/x").unwrap_err().contains("bad path"));
    }
}
