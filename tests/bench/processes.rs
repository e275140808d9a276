//! The processes that we started. We are their subreaper, so daemons stay among our descendants.

use std::collections::HashMap;
use std::fs;

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid};

fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}

fn children_by_parent() -> HashMap<u32, Vec<u32>> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Ok(pid) = entry.file_name().to_string_lossy().parse()
            && let Some(parent) = parent(pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

fn children() -> Vec<u32> {
    children_by_parent().remove(&std::process::id()).unwrap_or_default()
}

pub fn descendants() -> Vec<u32> {
    let mut children = children_by_parent();
    let (mut found, mut next) = (children.remove(&std::process::id()).unwrap_or_default(), 0);
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Ends all that we have started: when asked to, and when dropped.
pub struct Reaper {
    /// Children from before our exec, such as a shell's process substitution.
    inherited: Vec<u32>,
}

impl Reaper {
    pub fn new() -> anyhow::Result<Reaper> {
        set_child_subreaper(Some(getpid()))?;
        Ok(Reaper { inherited: children() })
    }

    /// Only our own children are signalled, whose pids cannot be reused until we reap them. Theirs then become ours.
    pub fn sweep(&self) {
        loop {
            let ours = children().into_iter().filter(|pid| !self.inherited.contains(pid));
            let ours: Vec<Pid> = ours.filter_map(|pid| Pid::from_raw(pid as i32)).collect();
            if ours.is_empty() {
                return;
            }
            // All are stopped first, because ptykeep's daemons bring each other back.
            for signal in [Signal::STOP, Signal::KILL] {
                for &pid in &ours {
                    let _ = kill_process(pid, signal);
                }
            }
            for pid in ours {
                let _ = waitpid(Some(pid), WaitOptions::empty());
            }
        }
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.sweep();
    }
}
