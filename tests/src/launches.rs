//! The files that the policy workload's programs leave each time that they start, one for each pid.

use std::fs;
use std::path::{Path, PathBuf};

use crate::rig::Installation;
use crate::rig::process::is_running;

/// The names of the policy workload's sessions begin with this.
pub const POLICY_PREFIX: &str = "policy-";

/// Has a folder for each session. The programs know it as `$HOME/policy`.
pub fn policy_folder(installation: &Installation) -> PathBuf {
    installation.home.join("policy")
}

/// Each pid that a session's program has had.
pub fn all(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|file| file.file_name().to_str()?.parse().ok())
}

/// The pids of a session's programs that still run.
pub fn running(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    all(folder).filter(|&pid| is_running(pid))
}

/// The running programs of the whole policy workload.
pub fn policy_processes(installation: &Installation) -> Vec<u32> {
    let folders = fs::read_dir(policy_folder(installation)).into_iter().flatten().flatten();
    folders.flat_map(|folder| running(&folder.path())).collect()
}
