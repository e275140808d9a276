//! The versions of builds, and which protocol versions two processes have in common.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A hash of this crate's sources, which is part of the host's version.
pub const SOURCE_HASH: &str = env!("PTYKEEP_SOURCE_HASH");

/// The versions of a protocol that a build speaks, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    /// The oldest.
    pub min: u16,
    /// The newest.
    pub max: u16,
}

impl Range {
    /// Of the host's protocol, terminal streams included.
    pub const HOST: Range = Range { min: 1, max: 1 }.or_overridden();
    /// Of control's JSON API.
    pub const API: Range = Range { min: 1, max: 1 }.or_overridden();

    /// The newest version in both ranges.
    pub fn agree(self, other: Range) -> Option<u16> {
        let newest = self.max.min(other.max);
        (newest >= self.min.max(other.min)).then_some(newest)
    }

    /// A build with the feature `faults` and `PTYKEEP_TEST_RANGE=2-3` speaks that range, so that mixed builds can be tested.
    const fn or_overridden(self) -> Range {
        match option_env!("PTYKEEP_TEST_RANGE") {
            Some(text) if cfg!(feature = "faults") => {
                Range { min: (text.as_bytes()[0] - b'0') as u16, max: (text.as_bytes()[2] - b'0') as u16 }
            }
            _ => self,
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min == self.max { write!(f, "{}", self.min) } else { write!(f, "{} to {}", self.min, self.max) }
    }
}

/// The version that an executable gives: its package's, unless a test has stamped it with another.
pub fn of_build(package: &'static str) -> &'static str {
    #[cfg(feature = "faults")]
    if let Some(stamp) = crate::fault::stamp() {
        return &stamp.version;
    }
    package
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_agree_on_the_newest_version_in_both() {
        let range = |min, max| Range { min, max };
        assert_eq!(range(1, 3).agree(range(2, 5)), Some(3));
        assert_eq!(range(1, 1).agree(range(1, 2)), Some(1));
        assert_eq!(range(1, 1).agree(range(2, 3)), None);
    }
}
