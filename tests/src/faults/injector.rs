//! What the faults act on, and how a step can end.

use super::releases::Releases;
use crate::cli::{Failure, Status};
use crate::promise::Check;
use crate::rig::Random;
use crate::rig::wait;
use crate::testbed::Testbed;

/// Why a step did not go as it should.
pub enum StepError {
    /// The build cannot do this, which breaks no promise.
    Skipped(String),
    Broken(Check, String),
}

/// How a step ended. One that went well may have a note for the report.
pub type StepResult = Result<Option<String>, StepError>;

impl From<Failure> for StepError {
    fn from(failure: Failure) -> StepError {
        if failure.is_unsupported() {
            StepError::Skipped(failure.message)
        } else {
            StepError::Broken(Check::Recovery, failure.message)
        }
    }
}

impl From<std::io::Error> for StepError {
    fn from(error: std::io::Error) -> StepError {
        StepError::Broken(Check::Recovery, format!("the drill cannot go on: {error}"))
    }
}

/// A testbed, with what the steps need in order to inject faults into it.
pub struct Injector {
    pub testbed: Testbed,
    pub releases: Releases,
    /// The CLI to use whichever build control runs.
    pub pinned_client: Option<std::path::PathBuf>,
    /// Made anew for each step, so that what one step draws does not depend on how the last one went.
    pub(super) random: Random,
    pub(super) seeds: Random,
}

impl Injector {
    pub fn new(testbed: Testbed, releases: Releases, seed: u64) -> Injector {
        Injector { testbed, releases, pinned_client: None, random: Random(0), seeds: Random(!seed) }
    }

    /// Waits until the daemons serve, and are protected: a fault before that might be one death too many, which loses
    /// terminals by design.
    pub fn recover(&mut self) -> Result<(), StepError> {
        let checker = &mut self.testbed.checker;
        let status = wait::until(checker.timeout(), || {
            let status: Status = checker.cli.ask(&["status"]).map_err(|failure| failure.message)?;
            // The other build's CLI may be the only one that can talk to this control.
            if let Some(build) = status.control.as_ref().and_then(|control| self.releases.build_of(control)) {
                checker.cli.executable = self.pinned_client.as_ref().unwrap_or(&build.control.path).clone();
            }
            checker.serving(status)
        });
        let after: String = humantime::format_duration(checker.timeout()).to_string();
        checker.status = status.map_err(|why| StepError::Broken(Check::Recovery, format!("after {after}, {why}")))?;
        Ok(())
    }
}
