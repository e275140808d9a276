//! The format of records, and the steps that bring older ones up to it.
//!
//! The store, a ring's note and a backup all hold records, so one list of steps serves the three.

#[cfg(feature = "faults")]
mod rehearsal;
mod step;

use serde::{Deserialize, Serialize};
pub use step::Records;
use step::{Migration, RELEASED};

use crate::version::Newer;

fn migrations() -> impl Iterator<Item = &'static Migration> {
    let all = RELEASED.iter();
    #[cfg(feature = "faults")]
    let all = all.chain(rehearsal::migrations());
    all
}

/// Why records could not be brought to this build's format. They are as they were.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it cannot be migrated to format {to}: {why}")]
pub struct Unmigrated {
    to: u32,
    why: String,
}

/// What a set of records says of its form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    /// That of the build which wrote them last.
    pub format: u32,
    /// A build of this format or a later one can use them.
    pub needs: u32,
}

impl Format {
    /// What this build writes.
    pub fn current() -> Format {
        let first = Format { format: 1, needs: 1 };
        migrations().fold(first, |last, step| Format { format: last.format + 1, needs: last.needs.max(step.needs) })
    }

    /// Reads the two numbers from a JSON object and nothing else, since a later format may differ in all else.
    pub fn of(json: &[u8]) -> Option<Format> {
        #[derive(Deserialize)]
        struct Stated {
            format: u32,
            needs: Option<u32>,
        }
        let Stated { format, needs } = serde_json::from_slice(json).ok()?;
        (format > 0).then_some(Format { format, needs: needs.unwrap_or(format).min(format) })
    }

    /// The refusal of a `what` in this format, if a later build wrote it.
    pub fn newer(self, what: &'static str) -> Option<Newer> {
        let known = Format::current().format;
        (self.format > known).then_some(Newer { what, found: self.format, known })
    }

    /// Whether this build may use a `what` in this format.
    pub fn check(self, what: &'static str) -> Result<(), Newer> {
        self.newer(what).filter(|newer| self.needs > newer.known).map_or(Ok(()), Err)
    }

    /// Whether there are migrations to run.
    pub fn is_older(self) -> bool {
        self.format < Format::current().format
    }

    /// The format of such records once this build has taken them over. A later build then runs its steps again.
    pub fn taken_over(self) -> Format {
        let current = Format::current();
        Format { needs: current.needs.max(self.needs), ..current }
    }

    /// Runs, in order, the migrations that records of this format have not had.
    pub fn migrate(self, mut records: Records) -> Result<Records, Unmigrated> {
        for (to, migration) in (2..).zip(migrations()).filter(|(to, _)| *to > self.format) {
            (migration.apply)(&mut records).map_err(|why| Unmigrated { to, why })?;
            ptykeep_shared::step!("migration-applied");
        }
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_is_usable_by_the_one_before_it() {
        assert!((2..).zip(RELEASED).all(|(to, migration)| migration.needs < to));
        assert_eq!(Format::current().format as usize, 1 + RELEASED.len());
    }

    #[test]
    fn a_later_format_is_refused_unless_it_says_that_this_build_can_use_it() {
        let (known, check) = (Format::current().format, |json: String| Format::of(json.as_bytes()).unwrap().check("x"));
        assert_eq!(check(format!(r#"{{"format": 900, "needs": {known}}}"#)), Ok(()));
        for needs in ["", r#", "needs": 899"#] {
            assert_eq!(check(format!(r#"{{"format": 900{needs}}}"#)), Err(Newer { what: "x", found: 900, known }));
        }
    }
}
