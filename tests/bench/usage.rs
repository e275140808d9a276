//! What processes use: memory, CPU time and wake-ups.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use ptykeep_drill::rig::process::number_after;

use crate::{sys, wait};

fn field(text: &str, name: &str) -> u64 {
    number_after(text, name).unwrap_or(0)
}

fn entries(pid: u32, folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/{folder}")).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Proportional set size, with each memory file counted once and in full: PSS misses a ring's pages that nobody has mapped.
pub fn memory_kib(pids: &[u32]) -> anyhow::Result<f64> {
    anyhow::ensure!(!pids.is_empty(), "the keeper has no process");
    let (mut total, mut files) = (0, HashMap::new());
    for &pid in pids {
        let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))
            .with_context(|| format!("cannot read the memory use of process {pid}"))?;
        total += field(&rollup, "Pss:") - field(&rollup, "Pss_Shmem:");
        for path in entries(pid, "fd") {
            if fs::read_link(&path).is_ok_and(|target| target.to_string_lossy().starts_with("/memfd:"))
                && let Ok(file) = fs::metadata(&path)
            {
                files.insert(file.ino(), file.blocks() / 2);
            }
        }
    }
    Ok((total + files.values().sum::<u64>()) as f64)
}

/// The most resident memory that each has had so far, added up.
pub fn peak_kib(pids: &[u32]) -> f64 {
    let statuses = pids.iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/status")).ok());
    statuses.map(|status| field(&status, "VmHWM:")).sum::<u64>() as f64
}

/// The bytes that they have sent towards the disk, without those that were deleted before they got there.
pub fn disk_bytes(pids: &[u32]) -> f64 {
    let all = pids.iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/io")).ok());
    all.map(|io| field(&io, "write_bytes:") as f64 - field(&io, "cancelled_write_bytes:") as f64).sum()
}

pub fn cpu_time(pids: &[u32]) -> Duration {
    pids.iter().copied().filter_map(sys::cpu_time).sum()
}

/// Waits until the processes have done the work that they put off, for at most 3 s.
pub fn settle(pids: &[u32]) {
    for _ in 0..60 {
        let before = cpu_time(pids);
        wait::pause(wait::ms(50));
        if cpu_time(pids).saturating_sub(before) < wait::ms(1) {
            return;
        }
    }
}

/// Context switches so far, in the threads whose names are wanted.
pub fn wakeups(pids: &[u32], wanted: impl Fn(&str) -> bool) -> u64 {
    let tasks = pids.iter().flat_map(|&pid| entries(pid, "task"));
    let statuses = tasks.filter_map(|task| fs::read_to_string(task.join("status")).ok());
    statuses
        .filter(|status| wanted(status.lines().next().unwrap_or_default().trim_start_matches("Name:").trim()))
        .map(|status| field(&status, "voluntary_ctxt_switches:") + field(&status, "nonvoluntary_ctxt_switches:"))
        .sum()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_memory_file_counts_once_though_it_is_open_twice_and_not_mapped() {
        let us = [std::process::id()];
        let before = memory_kib(&us).unwrap();
        let mut file = fs::File::from(ptykeep_shared::sys::memory_file("ring").unwrap());
        (0..16 << 10).for_each(|_| file.write_all(&[1; 4096]).unwrap());
        let _twin = file.try_clone().unwrap();
        let grown_mib = (memory_kib(&us).unwrap() - before) / 1024.0;
        assert!((48.0..80.0).contains(&grown_mib), "{grown_mib}");
    }
}
