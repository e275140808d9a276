//! Asks a tmux server for its panes. The commands only read, and none of them starts a server.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ptykeep_api::signal::signal_name;
use ptykeep_api::{Cause, Exit};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::ClientId;
use ptykeep_shared::size::Size;
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, memory_file, open_process};

use ptykeep_engine::effect::PaneState;

const MOST_OUTPUT: u64 = 64 << 20;
const FIELDS: [&str; 13] = [
    "pane_id",
    "session_name",
    "window_index",
    "pane_index",
    "pane_pid",
    "pane_width",
    "pane_height",
    "pane_dead",
    "pane_dead_status",
    "pane_dead_signal",
    "pane_current_path",
    "pane_start_command",
    "window_active",
];

/// A pane in one session. Grouped sessions and linked windows list a pane more than once.
#[derive(Debug)]
pub struct ListedPane {
    pub id: u32,
    pub session: String,
    pub window: u32,
    pub index: u32,
    pub pid: u32,
    /// It was started with a command, and not as a plain shell.
    pub has_command: bool,
    /// Its window is its session's current one.
    pub visible: bool,
    pub state: PaneState,
}

/// All panes of whichever server answered.
#[derive(Debug)]
pub struct Listing {
    pub pid: u32,
    pub panes: Vec<ListedPane>,
}

fn number<T: std::str::FromStr>(field: &[u8]) -> Option<T> {
    str::from_utf8(field).ok()?.parse().ok()
}

/// tmux calls a pane dead once its terminal has closed, which can be long before it has reaped the program.
fn exit(pid: u32, code: Option<u8>, signal: Option<u8>) -> Option<Exit> {
    match ProcessInfo::of(pid) {
        Some(info) if code.is_none() && signal.is_none() => {
            info.ended.then(|| Exit::reported(info.wait_status.map_or(Status::Unknown, Status::from_wait)))
        }
        _ => Some(Exit { cause: Cause::Reported, code, signal: signal.map(signal_name) }),
    }
}

fn pane(fields: &[&[u8]]) -> Option<ListedPane> {
    let &[id, session, window, index, pid, cols, rows, dead, code, signal, cwd, command, active] = fields else {
        return None;
    };
    let pid: u32 = number(pid).unwrap_or(0);
    Some(ListedPane {
        id: number(id.strip_prefix(b"%")?)?,
        session: String::from_utf8_lossy(session).into_owned(),
        window: number(window)?,
        index: number(index)?,
        pid,
        has_command: !command.is_empty(),
        visible: active == b"1",
        state: PaneState {
            size: Size::clamped(number(cols)?, number(rows)?),
            cwd: (cwd.starts_with(b"/") && !cwd.ends_with(b" (deleted)")).then(|| Bytes(cwd.to_vec())),
            exit: if dead == b"1" { exit(pid, number(code), number(signal)) } else { None },
        },
    })
}

fn split<'a>(bytes: &'a [u8], separator: &str) -> Vec<&'a [u8]> {
    let mut start: usize = 0;
    let ends = memchr::memmem::find_iter(bytes, separator.as_bytes());
    ends.map(|end| &bytes[std::mem::replace(&mut start, end + separator.len())..end]).collect()
}

/// A list that is cut short or garbled would make a pane look ended, so it is all or nothing.
fn parse(output: &[u8], mark: &str) -> Option<Listing> {
    let (mut pid, mut has_sessions, mut is_whole, mut panes) = (None, false, false, Vec::new());
    for line in split(output, &format!("{mark}.\n")) {
        match split(line, &format!("{mark},"))[..] {
            [b"session"] => has_sessions = true,
            [b"server", field] => pid = number(field),
            [b"pane", ref fields @ ..] => panes.push(pane(fields)?),
            [b"end"] => is_whole = true,
            _ => return None,
        }
    }
    // Without a session, `list-panes` fails and the commands after it are dropped.
    if is_whole || !has_sessions { Some(Listing { pid: pid?, panes }) } else { None }
}

/// Our own tmux client, which must not be left waiting for a server that stands still.
struct Asker(Child);

impl Drop for Asker {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Whether a process ends within that time.
pub async fn ends_within(process: ProcessId, patience: Duration) -> bool {
    if let Some(watcher) = open_process(process).and_then(|handle| crate::sys::watch(handle).ok()) {
        let _ = tokio::time::timeout(patience, watcher.readable()).await;
    }
    !process.is_running()
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes: Vec<u8> = Vec::new();
    file.rewind()?;
    file.take(MOST_OUTPUT).read_to_end(&mut bytes).map(|_| bytes)
}

/// The error goes on from the words "the server".
pub async fn list(program: &Bytes, socket: &Bytes, patience: Duration) -> Result<Listing, String> {
    let listing = ask(program, socket, patience).await?;
    // It may have reaped a program between its answer and our look, and know the status by now.
    let mut exits = listing.panes.iter().filter_map(|pane| pane.state.exit.as_ref());
    if exits.any(|exit| exit.shell_status().is_none()) { ask(program, socket, patience).await } else { Ok(listing) }
}

async fn ask(program: &Bytes, socket: &Bytes, patience: Duration) -> Result<Listing, String> {
    // Names and directories can hold any separator but one that nobody could know.
    let mark = ClientId::random().to_string();
    let line = |kind: &str, fields: &[&str]| {
        format!("{kind}{mark},{}{mark}.", fields.iter().map(|field| format!("#{{{field}}}{mark},")).collect::<String>())
    };
    let cannot = |error: io::Error| format!("cannot be asked with {}: {error}", program.lossy());
    // Not pipes: a client passes its own to the server, and one that is stopped would hold them open.
    let file = || memory_file("tmux").map(File::from).map_err(cannot);
    let (output, errors) = (file()?, file()?);
    let mut command = Command::new(program.as_os_str());
    command.env_clear().env("LC_ALL", "C.UTF-8").args(["-u", "-S"]).arg(socket.as_os_str());
    command.args(["list-sessions", "-F", &line("session", &[]), ";"]);
    command.args(["display-message", "-p", &line("server", &["pid"]), ";"]);
    command.args(["list-panes", "-a", "-F", &line("pane", &FIELDS), ";"]);
    command.args(["display-message", "-p", &line("end", &[])]);
    command
        .stdin(Stdio::null())
        .stdout(output.try_clone().map_err(cannot)?)
        .stderr(errors.try_clone().map_err(cannot)?);
    let asker = Asker(command.spawn().map_err(cannot)?);
    if let Some(client) = ProcessInfo::of(asker.0.id())
        && !ends_within(client.id, patience).await
    {
        return Err("does not answer".to_owned());
    }
    let (output, errors) = (content(output).map_err(cannot)?, content(errors).map_err(cannot)?);
    parse(&output, &mark).ok_or_else(|| {
        let said: String = String::from_utf8_lossy(&errors).lines().next().unwrap_or("").chars().take(200).collect();
        format!("cannot be asked: {}", if said.is_empty() { "its answer is unreadable" } else { &said })
    })
}
