//! Running the daemons' executables, and waiting for them with a deadline.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use ptykeep_shared::dir::Dir;
use ptykeep_shared::sys::ProcessInfo;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Looks every few milliseconds, since locks cannot be waited for with a deadline.
pub fn poll_until<T>(timeout: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        if let found @ Some(_) = look() {
            return found;
        }
        if began.elapsed() > timeout {
            return None;
        }
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}

/// A child's first line, or all that it printed before it ended. `None` at the deadline.
pub fn first_line(child: &mut Child, deadline: Instant) -> Option<String> {
    read_line(child.stdout.take()?, deadline)
}

pub(super) fn read_line(mut pipe: impl Read + AsFd, deadline: Instant) -> Option<String> {
    let mut line: Vec<u8> = Vec::new();
    while !line.contains(&b'\n') && line.len() < 1 << 16 {
        let left = Timespec::try_from(deadline.checked_duration_since(Instant::now())?).ok()?;
        if rustix::event::poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&left)) == Ok(1) {
            let mut piece = [0; 4096];
            match pipe.read(&mut piece) {
                Ok(0) | Err(_) => break,
                Ok(count) => line.extend(&piece[..count]),
            }
        }
    }
    Some(String::from_utf8_lossy(&line).trim().to_owned())
}

/// Ends an isolated child with all that it has started in its process group, and says how it ended.
pub fn stop_child(mut child: Child, is_leaving: bool) -> String {
    let has_ended = || ProcessInfo::of(child.id()).is_none_or(|info| info.ended).then_some(());
    poll_until(Duration::from_millis(if is_leaving { 500 } else { 0 }), has_ended);
    // It has not been reaped, so its number still names its own group.
    if ProcessInfo::of(child.id()).is_some() {
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&child),
            rustix::process::Signal::KILL,
        );
    }
    child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
}

/// A command for a daemon, which keeps nothing of its starter's environment but where things are.
pub fn daemon_command(program: &std::path::Path, dir: &Dir) -> Command {
    const KEPT: [&str; 6] = ["HOME", "PATH", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME", "RUST_BACKTRACE"];
    let mut command = Command::new(program);
    command.env_clear().envs(KEPT.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("PTYKEEP_DIR", dir.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    ptykeep_shared::sys::isolate(&mut command);
    command
}

/// A caller's limit on the size of files is not meant for the daemons. Where it cannot be lifted, it has to fail a write
/// as a full disk does, and not end the process.
pub fn lift_file_size_limit() {
    let maximum = getrlimit(Resource::Fsize).maximum;
    let _ = setrlimit(Resource::Fsize, Rlimit { current: maximum, maximum });
    let _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::new(AtomicBool::new(false)));
}
