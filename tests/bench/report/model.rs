//! A run's samples as medians, ratios and verdicts. The JSON is this module's types.

use std::fs;
use std::time::SystemTime;

use serde::Serialize;

use crate::figures::{ALONE, Base, Bound, FIGURES, Figure, Id, PTYKEEP, Row, TENTH, quantile};
use crate::keeper::{Install, Kind};
use crate::run::{Failure, Run, Sizes, Skipped};

#[derive(Serialize)]
pub struct Report {
    pub time: String,
    pub machine: Machine,
    pub keepers: Vec<Install>,
    pub rounds: usize,
    /// The sizes were smaller than the titles say.
    pub quick: bool,
    pub sizes: Sizes,
    pub seconds: u64,
    pub figures: Vec<Measured>,
    pub failures: Vec<Failure>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize)]
pub struct Machine {
    pub processor: String,
    pub cores: usize,
    pub kernel: String,
}

#[derive(Serialize)]
pub struct Measured {
    pub id: Id,
    pub row: Row,
    pub title: &'static str,
    pub unit: &'static str,
    pub subjects: Vec<Summary>,
    pub targets: Vec<Judged>,
}

#[derive(Serialize)]
pub struct Summary {
    pub name: &'static str,
    pub median: f64,
    pub least: f64,
    pub most: f64,
    /// ptykeep's median over this one.
    pub ratio: Option<f64>,
    /// One a round.
    pub samples: Vec<f64>,
}

#[derive(Serialize)]
pub struct Judged {
    #[serde(flatten)]
    pub bound: Bound,
    /// What the bound is a multiple of. Without it, the bound is in the figure's unit.
    pub times: Option<String>,
    pub reached: Option<f64>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Holds,
    Missed,
    /// The peer is absent or failed, or the sizes were not the target's.
    Unjudged,
}

impl Verdict {
    fn of(bound: Bound, reached: Option<f64>) -> Verdict {
        match (bound, reached) {
            (_, None) => Verdict::Unjudged,
            (Bound::AtMost(most), Some(reached)) if reached <= most => Verdict::Holds,
            (Bound::AtLeast(least), Some(reached)) if reached >= least => Verdict::Holds,
            _ => Verdict::Missed,
        }
    }
}

impl Machine {
    fn this() -> Machine {
        let read = |path: &str| fs::read_to_string(path).unwrap_or_default().trim().to_owned();
        let cpus = read("/proc/cpuinfo");
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        Machine {
            processor: model.map_or(std::env::consts::ARCH, |(_, name)| name).to_owned(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            kernel: format!("Linux {}", read("/proc/sys/kernel/osrelease")),
        }
    }
}

impl Measured {
    fn of(figure: &Figure, run: &Run, judge: bool) -> Measured {
        let samples = run.samples.borrow();
        let median = |id: Id, subject: &'static str| samples.get(&(id, subject)).map(|values| quantile(values, 0.5));
        let ours = median(figure.id, PTYKEEP);
        let over = |base: Option<f64>| Some(if ours? == base? { 1.0 } else { ours? / base? });
        let summary = |name: &'static str| {
            let samples = samples.get(&(figure.id, name))?.clone();
            let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(&samples, share));
            Some(Summary {
                name,
                median,
                least,
                most,
                ratio: over((name != PTYKEEP && median > 0.0).then_some(median)),
                samples,
            })
        };
        let ours_failed = |failure: &Failure| failure.keeper == Kind::Ptykeep && failure.rows.contains(&figure.row);
        let failed = run.failures.borrow().iter().any(ours_failed);
        let target = |&(bound, base): &(Bound, Base)| {
            let (times, reached) = match base {
                Base::Unit => (None, ours),
                Base::Subject(name) => (Some(name.to_owned()), over(median(figure.id, name))),
                Base::Other(id, name) => {
                    let title = FIGURES.iter().find(|other| other.id == id).map_or("", |other| other.title);
                    (Some(format!("\"{title}\" of {name}")), over(median(id, name)))
                }
            };
            let verdict = if failed { Verdict::Missed } else { Verdict::of(bound, if judge { reached } else { None }) };
            Judged { bound, times, reached, verdict }
        };
        let names = Kind::PEERS.map(Kind::name).into_iter().chain([TENTH, ALONE, PTYKEEP]);
        let (subjects, targets) = (names.filter_map(summary).collect(), figure.targets.iter().map(target).collect());
        Measured { id: figure.id, row: figure.row, title: figure.title, unit: figure.unit, subjects, targets }
    }
}

impl Report {
    /// `judge` says whether the run had the sizes that the targets are meant for.
    pub fn of(run: &Run, judge: bool) -> Report {
        let figures = FIGURES.iter().filter(|figure| run.wants(figure.row));
        Report {
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            machine: Machine::this(),
            keepers: run.installs.clone(),
            rounds: run.rounds,
            quick: !judge,
            sizes: run.sizes,
            seconds: run.began.elapsed().as_secs(),
            figures: figures.map(|figure| Measured::of(figure, run, judge)).collect(),
            failures: run.failures.borrow().clone(),
            skipped: run.skipped.borrow().clone(),
        }
    }

    pub fn ptykeep_failed(&self) -> bool {
        self.failures.iter().any(|failure| failure.keeper == Kind::Ptykeep)
    }
}

/// With about three significant digits.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_includes_its_edge_and_needs_a_figure() {
        use Verdict::{Holds, Missed, Unjudged};
        let verdicts = |bound| [Some(0.9), Some(1.0), Some(1.1), None].map(|reached| Verdict::of(bound, reached));
        assert_eq!(verdicts(Bound::AtMost(1.0)), [Holds, Holds, Missed, Unjudged]);
        assert_eq!(verdicts(Bound::AtLeast(1.0)), [Missed, Holds, Holds, Unjudged]);
    }
}
