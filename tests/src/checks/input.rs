//! That input arrives as promised, going by what the programs themselves have recorded.

use std::fs;
use std::sync::Arc;

use super::{Check, Depth, Look};
use crate::judge::Judge;
use crate::keeper::{Failure, Keeper};
use crate::log::locked;
use crate::subject::Workload;
use crate::wait;

const WORD: usize = 6;

/// One writer's input. Each writer has an alphabet of its own, so that two may be mixed in any way.
pub struct Series {
    first_letter: u8,
    written: Vec<u8>,
    /// All before this has either arrived or is missing.
    judged: usize,
    missing: u64,
    /// How many bytes the writer was told might not have arrived.
    doubtful: u64,
    /// Its writer has gone, so the rest need not arrive.
    abandoned: bool,
}

impl Series {
    pub fn new(first_letter: u8) -> Series {
        Series { first_letter, written: Vec::new(), judged: 0, missing: 0, doubtful: 0, abandoned: false }
    }

    /// The next word: its number in five letters, and a `z`.
    pub fn write_word(&mut self) -> Vec<u8> {
        let number: usize = self.written.len() / WORD;
        let letters = (0..WORD as u32 - 1).map(|place| (number / 25usize.pow(place) % 25) as u8);
        let word: Vec<u8> = letters.chain([25]).map(|letter| self.first_letter + letter).collect();
        self.written.extend(&word);
        word
    }

    pub fn doubt(&mut self, count: u64) {
        self.doubtful += count;
    }

    pub fn abandon(&mut self) {
        self.abandoned = true;
    }

    /// What arrives must be what was written, less at most as many bytes as were said to be in doubt.
    fn take(&mut self, input: &[u8]) -> Result<(), String> {
        for &byte in input.iter().filter(|byte| (self.first_letter..self.first_letter + 26).contains(byte)) {
            let excused: usize = (self.doubtful - self.missing) as usize;
            let Some(skipped) = self.written[self.judged..].iter().take(excused + 1).position(|&it| it == byte) else {
                let due: Option<String> = self.written.get(self.judged).map(|&due| format!("'{}'", due as char));
                return Err(format!(
                    "after {} bytes the program got '{}' where {} was due: input was repeated, or lost without notice",
                    self.judged,
                    byte as char,
                    due.as_deref().unwrap_or("nothing")
                ));
            };
            (self.judged, self.missing) = (self.judged + skipped + 1, self.missing + skipped as u64);
        }
        Ok(())
    }

    fn is_complete(&self) -> Result<(), String> {
        match self.missing + (self.written.len() - self.judged) as u64 {
            lost if lost > self.doubtful && !self.abandoned => Err(format!(
                "{lost} of {} bytes never arrived, and {} were said to be in doubt",
                self.written.len(),
                self.doubtful
            )),
            _ => Ok(()),
        }
    }
}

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

    pub fn send(&self, keeper: &Keeper) -> Result<(), Failure> {
        keeper.tell(&["send", &self.workload.id, &self.word, "--id", &self.id])
    }

    /// Sends it once more, now that the daemons serve. This answer is the one that counts.
    pub fn settle(self, judge: &Judge) {
        let answer = wait::until(judge.patience(), || match self.send(&judge.keeper) {
            Err(failure) if failure.code == "unverifiable" => Err(failure),
            answer => Ok(answer),
        });
        match answer.flatten() {
            Ok(()) => {}
            Err(failure) if failure.code == "outcome-unknown" => {
                locked(&self.workload.sent).doubt((WORD as u64).saturating_sub(failure.count.unwrap_or(0)));
            }
            Err(failure) if failure.is_unsupported() => {
                judge.log.skip(Check::Input, failure.message);
                locked(&self.workload.sent).abandon();
            }
            Err(failure) => _ = judge.log.judge(Check::Input, Some(&self.workload.name), Err(failure.message)),
        }
    }
}

fn judge_new_input(judge: &Judge, workload: &Workload) -> Result<(), String> {
    let mut judged = locked(&workload.input_judged);
    let input: Vec<u8> = workload.ledger.input_since(*judged);
    *judged += input.len() as u64;
    judge.log.count(|figures| figures.input_bytes += input.len() as u64);
    if let Some(byte) = input.iter().find(|byte| judge.root.is_some() && !byte.is_ascii_alphabetic()) {
        return Err(format!("the program got '{}', which nobody sent", byte.escape_ascii()));
    }
    for (series, how) in [(&workload.typed, "typed"), (&workload.sent, "sent with an id")] {
        let mut series = locked(series);
        // In somebody else's session, other writers may use an alphabet that the drill has not.
        if judge.root.is_some() || !series.written.is_empty() {
            series.take(&input).map_err(|why| format!("of what was {how}, {why}"))?;
        }
        if series.doubtful > 0 && !judge.host_killed {
            return Err(format!("{} bytes are said to be in doubt, and no host has crashed", series.doubtful));
        }
    }
    Ok(())
}

pub fn arrived(judge: &mut Judge, look: &Look) {
    for (subject, workload) in judge.workloads() {
        let must_be_complete: bool = look.depth == Depth::Final && subject.ending.is_none();
        let verdict = wait::until(judge.patience(), || match judge_new_input(judge, workload) {
            Ok(()) if must_be_complete && !judge.log.has_violations() => {
                [&workload.typed, &workload.sent].iter().try_for_each(|it| locked(it).is_complete()).map(Ok)
            }
            verdict => Ok(verdict),
        });
        judge.log.judge(Check::Input, subject.name(), verdict.flatten());
        if must_be_complete || subject.ending.is_some() {
            let doubtful: u64 = locked(&workload.typed).doubtful + locked(&workload.sent).doubtful;
            judge.log.count(|figures| figures.doubtful_bytes += doubtful);
        }
    }
}

/// At the end, each of the drill's idle shells runs a command that only that very shell can complete.
pub fn shells_answer(judge: &mut Judge, look: &Look) {
    let shells = judge.subjects.iter().filter(|subject| look.depth == Depth::Final && subject.workload.is_none());
    for (subject, folder) in shells.filter_map(|subject| Some((subject, subject.launches.as_ref()?))) {
        let answer = || fs::read(folder.join(subject.leader.pid.to_string())).unwrap_or_default();
        let command: &str = r#"echo here >> "$LAUNCHES/$$""#;
        let verdict: Result<(), String> = match judge.keeper.tell(&["send", &subject.session.id, command, "--enter"]) {
            Err(failure) if failure.is_unsupported() => return judge.log.skip(Check::Input, failure.message),
            Err(failure) => Err(failure.message),
            Ok(()) if wait::holds(judge.patience(), || answer() == b"here\n") => Ok(()),
            Ok(()) => Err("the shell did not run a command once".to_owned()),
        };
        if !judge.log.judge(Check::Input, subject.name(), verdict) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(doubt: u64, arrive: impl Fn(Vec<Vec<u8>>) -> Vec<u8>) -> Result<(), String> {
        let mut series = Series::new(b'a');
        let words = (0..4).map(|_| series.write_word()).collect();
        series.doubt(doubt);
        series.take(&arrive(words)).and_then(|()| series.is_complete())
    }

    #[test]
    fn doubt_excuses_a_loss_of_its_size_and_never_a_repeat() {
        let some = |picks: &'static [usize]| {
            move |words: Vec<Vec<u8>>| picks.iter().flat_map(|&it| words[it].clone()).collect()
        };
        assert_eq!(judged(0, |words| words.join(&b'X')), Ok(()));
        assert_eq!(judged(6, some(&[0, 2, 3])), Ok(()));
        assert!(judged(5, some(&[0, 2, 3])).is_err());
        assert!(judged(0, some(&[0, 1, 2])).is_err());
        assert!(judged(6, some(&[0, 1, 1, 2, 3])).is_err());
        assert!(judged(6, some(&[0, 2, 1, 3])).is_err());
    }
}
