//! That input arrives as promised, going by what the programs themselves have recorded.

use std::fs;
use std::sync::Arc;

use super::look::{Depth, Look};
use crate::checker::Checker;
use crate::cli::{Cli, Failure};
use crate::log::locked;
use crate::promise::Check;
use crate::rig::wait;
use crate::series::WORD;
use crate::subject::Workload;

/// Input for `ptykeep send --id`, which may be repeated at will.
pub struct Message {
    workload: Arc<Workload>,
    word: String,
    id: String,
}

impl Message {
    pub fn new(workload: &Arc<Workload>) -> Message {
        let word: String = String::from_utf8_lossy(&locked(&workload.sent).write_word()).into_owned();
        let id: String = format!("drill-{}-{word}", std::process::id());
        Message { workload: Arc::clone(workload), word, id }
    }

    pub fn send(&self, cli: &Cli) -> Result<(), Failure> {
        cli.tell(&["send", &self.workload.id, &self.word, "--id", &self.id])
    }

    /// Sends it once more, now that the daemons serve. This answer is the one that counts.
    pub fn settle(self, checker: &Checker) {
        let answer = wait::until(checker.timeout(), || match self.send(&checker.cli) {
            Err(failure) if failure.code == "unverifiable" => Err(failure),
            answer => Ok(answer),
        });
        match answer.flatten() {
            Ok(()) => {}
            Err(failure) if failure.code == "outcome-unknown" => {
                locked(&self.workload.sent).doubt((WORD as u64).saturating_sub(failure.count.unwrap_or(0)));
            }
            Err(failure) if failure.is_unsupported() => {
                checker.log.skip(Check::Input, failure.message);
                locked(&self.workload.sent).abandon();
            }
            Err(failure) => _ = checker.log.record(Check::Input, Some(&self.workload.name), Err(failure.message)),
        }
    }
}

fn check_new_input(checker: &Checker, workload: &Workload) -> Result<(), String> {
    let mut checked = locked(&workload.input_checked);
    let input: Vec<u8> = workload.ledger.input_since(*checked);
    *checked += input.len() as u64;
    checker.log.count(|figures| figures.input_bytes += input.len() as u64);
    if let Some(byte) = input.iter().find(|byte| checker.installation.is_some() && !byte.is_ascii_alphabetic()) {
        return Err(format!("the program got '{}', which nobody sent", byte.escape_ascii()));
    }
    for (series, how) in [(&workload.typed, "typed"), (&workload.sent, "sent with an id")] {
        let mut series = locked(series);
        // In somebody else's session, other writers may use an alphabet that the drill has not.
        if checker.installation.is_some() || !series.is_empty() {
            series.take(&input).map_err(|why| format!("of what was {how}, {why}"))?;
        }
        if series.doubtful() > 0 && !checker.host_killed {
            return Err(format!("{} bytes are said to be in doubt, and no host has crashed", series.doubtful()));
        }
    }
    Ok(())
}

pub fn arrived(checker: &mut Checker, look: &Look) {
    for (subject, workload) in checker.workloads() {
        let must_be_complete: bool = look.depth == Depth::Final && subject.ending.is_none();
        let verdict = wait::until(checker.timeout(), || match check_new_input(checker, workload) {
            Ok(()) if must_be_complete && !checker.log.has_violations() => {
                [&workload.typed, &workload.sent].iter().try_for_each(|it| locked(it).is_complete()).map(Ok)
            }
            verdict => Ok(verdict),
        });
        checker.log.record(Check::Input, subject.name(), verdict.flatten());
        if must_be_complete || subject.ending.is_some() {
            let doubtful: u64 = locked(&workload.typed).doubtful() + locked(&workload.sent).doubtful();
            checker.log.count(|figures| figures.doubtful_bytes += doubtful);
        }
    }
}

/// At the end, each of the drill's idle shells runs a command that only that very shell can complete.
pub fn shells_answer(checker: &mut Checker, look: &Look) {
    let shells = checker.subjects.iter().filter(|subject| look.depth == Depth::Final && subject.workload.is_none());
    for (subject, folder) in shells.filter_map(|subject| Some((subject, subject.launches.as_ref()?))) {
        let answer = || fs::read(folder.join(subject.leader.pid.to_string())).unwrap_or_default();
        let command: &str = r#"echo here >> "$LAUNCHES/$$""#;
        let verdict: Result<(), String> = match checker.cli.tell(&["send", &subject.session.id, command, "--enter"]) {
            Err(failure) if failure.is_unsupported() => return checker.log.skip(Check::Input, failure.message),
            Err(failure) => Err(failure.message),
            Ok(()) if wait::holds(checker.timeout(), || answer() == b"here\n") => Ok(()),
            Ok(()) => Err("the shell did not run a command once".to_owned()),
        };
        if !checker.log.record(Check::Input, subject.name(), verdict) {
            return;
        }
    }
}
