//! The processes that we started. We are their subreaper, so daemons stay among our descendants.
//!
//! The rig knows its processes by their environment, which another keeper may change or hide.

use std::collections::HashMap;

use ptykeep_drill::rig::process::kill_all;
use ptykeep_shared::sys::{parent_of, pids};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

fn children_by_parent() -> HashMap<u32, Vec<u32>> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for pid in pids() {
        if let Some(parent) = parent_of(pid) {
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
        crate::sys::become_subreaper()?;
        Ok(Reaper { inherited: children() })
    }

    /// Only our own children are signalled, whose pids cannot be reused until we reap them. Theirs then become ours.
    pub fn sweep(&self) {
        let to_pid = |pid: u32| Pid::from_raw(pid as i32);
        let is_reaped = |pid: u32| matches!(waitpid(to_pid(pid), WaitOptions::NOHANG), Ok(Some(_)));
        let find = || children().into_iter().filter(|&pid| !self.inherited.contains(&pid) && !is_reaped(pid)).collect();
        kill_all(find, |pid, number| {
            if let (Some(pid), Some(signal)) = (to_pid(pid), Signal::from_named_raw(number)) {
                let _ = kill_process(pid, signal);
            }
        });
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.sweep();
    }
}
