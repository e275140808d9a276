//! That memory, descriptors and disk use stay flat under a steady load: sampled in the system and on the disk.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fmt, fs};

use serde::Serialize;

use crate::cli::Status;
use crate::rig::Installation;
use crate::rig::sys::{descriptors, memory, ring_bytes};

/// Each quarter needs a few, for its median to mean something.
pub const FEWEST_SAMPLES: usize = 40;
/// The share of its level by which a measure may rise.
const ALLOWED_PERCENT: u64 = 5;
const ENDED: &str = "a daemon has ended under churn";
const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    ControlMemory,
    HostMemory,
    RingMemory,
    ControlDescriptors,
    HostDescriptors,
    HistoryDisk,
    OtherDisk,
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Measure::ControlMemory => "control's memory",
            Measure::HostMemory => "the host's memory",
            Measure::RingMemory => "the rings' memory",
            Measure::ControlDescriptors => "control's descriptors",
            Measure::HostDescriptors => "the host's descriptors",
            Measure::HistoryDisk => "history on disk",
            Measure::OtherDisk => "all else on disk",
        }
    }

    fn is_count(self) -> bool {
        matches!(self, Measure::ControlDescriptors | Measure::HostDescriptors)
    }

    /// By how much it may rise from this level. The sessions that pass come and go in steps, which a busy machine
    /// makes uneven; but descriptors have no other reason to vary, however many there are.
    fn allowance(self, level: u64) -> u64 {
        match self {
            Measure::ControlDescriptors | Measure::HostDescriptors => 24,
            Measure::HostMemory => (level * ALLOWED_PERCENT / 100).max(MIB / 4),
            // Under a steady load it wanders by about this much, with no trend.
            Measure::ControlMemory => (level * ALLOWED_PERCENT / 100).max(2 * MIB),
            // The store grows by some megabytes until it is written anew, which deletions cause every 30 s.
            Measure::OtherDisk => (level * ALLOWED_PERCENT / 100).max(8 * MIB),
            _ => (level * ALLOWED_PERCENT / 100).max(MIB),
        }
    }

    pub fn show(self, value: u64) -> String {
        if self.is_count() { value.to_string() } else { format!("{:.1} MiB", value as f64 / MIB as f64) }
    }
}

#[derive(Serialize)]
pub struct Sample {
    at_ms: u64,
    #[serde(flatten)]
    values: BTreeMap<Measure, u64>,
}

/// A sample has the least since the last one, because control takes megabytes for a moment each time it backs up its store.
#[derive(Clone, Copy)]
pub struct Memory {
    control: u64,
    hosts: u64,
}

impl Memory {
    pub fn of(status: &Status) -> Result<Memory, String> {
        let control: Option<u64> = status.control.as_ref().and_then(|control| memory(control.pid?));
        let hosts: Option<u64> = status.hosts.iter().map(|host| memory(host.pid?)).sum();
        control.zip(hosts).map(|(control, hosts)| Memory { control, hosts }).ok_or_else(|| ENDED.to_owned())
    }

    pub fn least(self, other: Memory) -> Memory {
        Memory { control: self.control.min(other.control), hosts: self.hosts.min(other.hosts) }
    }
}

/// As `du` counts it, without the entry that is called `but`.
fn disk(folder: &Path, but: &str) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.file_name() != but);
    let size = |entry: fs::DirEntry| -> Option<u64> {
        let found: fs::Metadata = entry.metadata().ok()?;
        Some(found.blocks() * 512 + if found.is_dir() { disk(&entry.path(), "") } else { 0 })
    };
    entries.filter_map(size).sum()
}

impl Sample {
    pub fn take(at_ms: u64, installation: &Installation, status: &Status, memory: Memory) -> Result<Sample, String> {
        let take = || -> Option<BTreeMap<Measure, u64>> {
            let control: u32 = status.control.as_ref()?.pid?;
            let hosts: Vec<u32> = status.hosts.iter().map(|host| host.pid).collect::<Option<_>>()?;
            // A daemon that has none has ended.
            let held = |&pid: &u32| Some(descriptors(pid).len() as u64).filter(|&count| count > 0);
            Some(BTreeMap::from([
                (Measure::ControlMemory, memory.control),
                (Measure::HostMemory, memory.hosts),
                (Measure::RingMemory, hosts.iter().copied().map(ring_bytes).sum()),
                (Measure::ControlDescriptors, held(&control)?),
                (Measure::HostDescriptors, hosts.iter().map(held).sum::<Option<u64>>()?),
                (Measure::HistoryDisk, disk(&installation.dir.join("history"), "")),
                (Measure::OtherDisk, disk(&installation.dir, "history")),
            ]))
        };
        take().map(|values| Sample { at_ms, values }).ok_or_else(|| ENDED.to_owned())
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self.values.iter().map(|(measure, &value)| format!("{} {}", measure.name(), measure.show(value)));
        f.write_str(&values.collect::<Vec<String>>().join(", "))
    }
}

/// How one measure went.
#[derive(Serialize)]
pub struct Trend {
    pub measure: Measure,
    /// The medians of the second quarter of the samples and of the last. The first is for warming up.
    pub early: u64,
    pub late: u64,
    pub allowed: u64,
    pub peak: u64,
}

impl Trend {
    fn of(measure: Measure, values: &[u64]) -> Trend {
        let median = |quarter: usize| {
            let mut part: Vec<u64> = values[values.len() * quarter / 4..values.len() * (quarter + 1) / 4].to_vec();
            part.sort_unstable();
            part[part.len() / 2]
        };
        let (early, late, peak): (u64, u64, u64) = (median(1), median(3), values.iter().copied().max().unwrap_or(0));
        Trend { measure, early, late, allowed: early + measure.allowance(early), peak }
    }

    fn complaint(&self) -> Option<String> {
        let [early, late, allowed] = [self.early, self.late, self.allowed].map(|value| self.measure.show(value));
        let name: &str = self.measure.name();
        (self.late > self.allowed).then(|| format!("{name} grew from {early} to {late}, past {allowed}"))
    }
}

/// One step of `churn`.
#[derive(Serialize)]
pub struct Stretch {
    pub trends: Vec<Trend>,
    samples: Vec<Sample>,
}

impl Stretch {
    pub fn of(samples: Vec<Sample>) -> Stretch {
        let trend = |&measure: &Measure| {
            Trend::of(measure, &samples.iter().map(|sample| sample.values[&measure]).collect::<Vec<u64>>())
        };
        Stretch { trends: samples[0].values.keys().map(trend).collect(), samples }
    }

    /// Fails with each measure that has grown by more than it may.
    pub fn verdict(&self) -> Result<(), String> {
        let complaints: Vec<String> = self.trends.iter().filter_map(Trend::complaint).collect();
        if complaints.is_empty() { Ok(()) } else { Err(complaints.join("; ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_flat(measure: Measure, value: impl Fn(u64) -> u64) -> bool {
        Trend::of(measure, &(0..240).map(value).collect::<Vec<u64>>()).complaint().is_none()
    }

    #[test]
    fn a_warm_up_a_sawtooth_a_spike_and_a_fall_are_flat() {
        assert!(is_flat(Measure::ControlMemory, |at| at.min(60) * MIB));
        assert!(is_flat(Measure::HistoryDisk, |at| (50 + at % 20) * MIB));
        assert!(is_flat(Measure::OtherDisk, |at| if at > 230 { 500 * MIB } else { 50 * MIB }));
        assert!(is_flat(Measure::RingMemory, |at| (300 - at) * MIB));
    }

    #[test]
    fn a_slow_leak_is_not_flat_even_under_a_sawtooth() {
        assert!(!is_flat(Measure::ControlMemory, |at| 40 * MIB + at * (20 << 10)));
        assert!(is_flat(Measure::ControlMemory, |at| 40 * MIB + at * (15 << 10)));
        assert!(!is_flat(Measure::HistoryDisk, |at| (50 + at % 20) * MIB + at * (30 << 10)));
        assert!(!is_flat(Measure::HostDescriptors, |at| 1500 + at / 4));
        assert!(!is_flat(Measure::OtherDisk, |at| if at > 150 { 60 * MIB } else { 50 * MIB }));
    }
}
