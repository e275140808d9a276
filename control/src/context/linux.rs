//! Linux shows a process's context in /proc.

use std::fmt::Write;
use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::{fs, io};

/// The lines of `status` that a child inherits through an exec.
const INHERITED: [&str; 10] =
    ["Uid", "Gid", "Groups", "NoNewPrivs", "Seccomp", "Seccomp_filters", "CapInh", "CapBnd", "CapAmb", "Cpus_allowed"];
const NAMESPACES: [&str; 8] = ["cgroup", "ipc", "mnt", "net", "pid_for_children", "time_for_children", "user", "uts"];
/// Niceness, real-time priority and scheduling policy, numbered as in proc(5).
const SCHEDULING: [usize; 3] = [19, 40, 41];
/// Where the hard limit stands in a line of `limits`.
const HARD_LIMIT: std::ops::Range<usize> = 47..68;

fn read(pid: u32, file: &str) -> io::Result<String> {
    // These files give no size, and would be read in many small pieces.
    let mut bytes: Vec<u8> = Vec::with_capacity(4096);
    fs::File::open(format!("/proc/{pid}/{file}"))?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

fn namespace(pid: u32, kind: &str) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/{pid}/ns/{kind}"))
}

/// All of them, as a text that is only compared.
pub fn attributes_of(pid: u32) -> io::Result<String> {
    let (status, stat, limits) = (read(pid, "status")?, read(pid, "stat")?, read(pid, "limits")?);
    let stat: Vec<&str> = stat.rsplit_once(") ").map_or("", |(_, fields)| fields).split(' ').collect();
    let mut all: String = format!(
        "{:?} {:?} {:?} {:?} {:?} {:?} {:?}",
        INHERITED.map(|name| field(&status, name)),
        SCHEDULING.map(|number| stat.get(number - 3)),
        Vec::from_iter(limits.lines().map(|line| line.get(HARD_LIMIT))),
        read(pid, "oom_score_adj")?,
        crate::sys::io_priority_of(pid),
        fs::read_link(format!("/proc/{pid}/root"))?,
        read(pid, "attr/current").unwrap_or_default(),
    );
    for kind in NAMESPACES {
        // A kernel may be built without some kinds.
        let _ = write!(all, " {:?}", namespace(pid, kind).ok());
    }
    Ok(all)
}

/// `no_new_privs`, and how many seccomp filters it has. There is none if it has neither. Landlock needs the first.
pub fn confinement_of(pid: u32) -> Option<(u32, u32)> {
    let status: String = read(pid, "status").ok()?;
    let number = |name: &str| field(&status, name).and_then(|value| value.parse::<u32>().ok());
    let filters: u32 = number("Seccomp_filters").or(number("Seccomp")).unwrap_or(0);
    Some((number("NoNewPrivs").unwrap_or(0), filters)).filter(|&confinement| confinement != (0, 0))
}

/// Its pids, from the namespace of our /proc down to its own.
fn pids_of(pid: u32) -> Option<Vec<u32>> {
    field(&read(pid, "status").ok()?, "NSpid")?.split_whitespace().map(|pid| pid.parse().ok()).collect()
}

fn hard_limit(pid: u32, name: &str) -> Option<u64> {
    let limits: String = read(pid, "limits").ok()?;
    let limit: &str = limits.lines().find(|line| line.starts_with(name))?.get(HARD_LIMIT)?;
    Some(limit.trim().parse().unwrap_or(u64::MAX))
}

/// Mounts have other ids in each namespace, and anybody may read those of the first process.
fn sees_the_machines_files(pid: u32) -> bool {
    let first_mount = |pid: u32| Some(read(pid, "mountinfo").ok()?.split(' ').next()?.to_owned());
    first_mount(pid) == first_mount(1)
}

/// Whether that process has a restriction that this one lacks, and that would keep it from serving this one.
pub fn is_freer_than(pid: u32) -> bool {
    let ours: u32 = std::process::id();
    let is_inside =
        |kind: &str| matches!((namespace(pid, kind), namespace(ours, kind)), (Ok(its), Ok(own)) if its != own);
    let is_lower = |name: &str| hard_limit(pid, name).is_some_and(|its| Some(its) < hard_limit(ours, name));
    confinement_of(pid) > confinement_of(ours)
        || is_inside("pid")
        || is_inside("user")
        || is_lower("Max open files")
        || is_lower("Max file size")
        || (sees_the_machines_files(ours) && !sees_the_machines_files(pid))
}

/// There is no peer if the kernel has no pid for it here.
pub fn shares_our_pids(peer: Option<u32>) -> bool {
    let ours = || fs::read_link("/proc/self/ns/pid").ok();
    peer.is_some_and(|peer| namespace(peer, "pid").ok().is_none_or(|its| Some(its) == ours()))
}

/// What a process is called in the peer's pid namespace, if it is in that.
pub fn pid_as_seen_by(peer: Option<u32>, pid: u32) -> Option<u32> {
    let is_there: bool = namespace(peer?, "pid").ok()? == namespace(pid, "pid").ok()?;
    if is_there { pids_of(pid)?.pop() } else { None }
}

/// The pid that the process behind a pidfd has here, if it can be seen and has not been reaped.
pub fn pid_of_handle(handle: BorrowedFd<'_>) -> Option<u32> {
    let about: String = fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
    field(&about, "Pid")?.parse().ok().filter(|&pid| pid != 0)
}
