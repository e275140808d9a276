//! The name by which people and apps know a session.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use ptykeep_shared::ids::SessionId;
use serde::{Deserialize, Serialize};

use crate::limits;

/// 1 to 255 bytes of UTF-8, without control characters, that do not look like a session id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

/// Text that cannot be a name.
#[derive(Debug, thiserror::Error)]
#[error("bad name {text:?}: {why}")]
pub struct BadName {
    text: String,
    why: String,
}

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = BadName;

    fn try_from(text: String) -> Result<Name, BadName> {
        let why = if text.is_empty() {
            "it is empty".to_owned()
        } else if text.len() > limits::NAME.most {
            format!("it is too long {}", limits::NAME)
        } else if text.chars().any(char::is_control) {
            "it has a control character".to_owned()
        } else if text.parse::<SessionId>().is_ok() {
            "it looks like a session id".to_owned()
        } else {
            return Ok(Name(text));
        };
        Err(BadName { text: text.chars().take(300).collect(), why })
    }
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Name, BadName> {
        Name::try_from(text.to_owned())
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A session, given by its id or its exact name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum Target {
    /// That session, open or closed.
    Id(SessionId),
    /// The open session of that name, or else the one closed last.
    Name(Name),
}

impl TryFrom<String> for Target {
    type Error = BadName;

    fn try_from(text: String) -> Result<Target, BadName> {
        text.parse()
    }
}

impl FromStr for Target {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Target, BadName> {
        text.parse().map(Target::Id).or_else(|_| text.parse().map(Target::Name))
    }
}

impl From<SessionId> for Target {
    fn from(id: SessionId) -> Target {
        Target::Id(id)
    }
}

impl From<Target> for String {
    fn from(target: Target) -> String {
        target.to_string()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::Id(id) => id.fmt(f),
            Target::Name(name) => name.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_name_and_an_id_is_not() {
        assert!("../docs/été plan.md".parse::<Name>().is_ok());
        assert!("x".repeat(255).parse::<Name>().is_ok());
        for bad in ["", "a\nb", "a\u{9b}b", "s_0000000000000abc", &"x".repeat(256)] {
            assert!(bad.parse::<Name>().is_err(), "{bad:?}");
        }
        assert_eq!("s_0000000000000abc".parse::<Target>().unwrap(), Target::Id(SessionId(0xabc)));
    }
}
