//! What a maintainer needs, and nothing that a user or a program has written.
//!
//! All is built from lists of what is allowed, so a field or a log line that is added elsewhere stays out of it.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ptykeep_client::api::{Code, Event, ListEvents, LogLine};
use ptykeep_migration::record::SessionRecord;
use regex::Regex;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Installation, Report, directory, metrics, supervision};
use crate::config::Config;
use crate::installation::Generation;
use crate::sys::machine;
use crate::time::rfc3339;
use ptykeep_api::event_data::EventType;

const GATHER_TIMEOUT: Duration = Duration::from_secs(5);
const LOG_LINES: usize = 2000;

/// Fields, as JSON pointers. Each holds an id, a time, a number or one of a few words.
const SESSION_FIELDS: &str = "/id /incarnation /liveness /pid /orphan_pid /exit/cause /exit/code /exit/signal \
    /owner/incarnation /cols /rows /offset /clients /created_at /last_output_at /closed /killed /reap_in_ms /lost /parent";
const RECORD_FIELDS: &str = "/id /order /created_at /run/incarnation /run/leader/pid /run/leader/started /run/ended/at \
    /run/ended/exit/cause /run/ended/exit/code /run/ended/exit/signal /run/ended/lost /closed/seq /closed/kill";
const EVENT_FIELDS: &str =
    "/seq /time /type /session /incarnation /exit/cause /exit/code /exit/signal /lost /pid /reap_in_ms";
/// Details that are safe in events of one type alone.
const EVENT_DETAILS: [(&str, &str); 6] = [
    ("host-", "/host /version /sessions"),
    ("control-", "/version"),
    ("gap", "/from /to"),
    ("killed", "/reason"),
    ("deleted", "/reason"),
    ("signalled", "/signal"),
];

/// The rest of this log line quotes config.toml, so not even facts are kept of it.
const BAD_CONFIG: &str = "using the last good configuration";

/// How the daemons' log lines begin. What follows may name a path, a session or a line of config.toml.
const LOG_BEGINNINGS: &[&str] = &[
    "a checkpoint is damaged",
    "a session's descriptors did not arrive",
    "another control has taken over the directory",
    "cannot carry its history over",
    "cannot free a ring's pages",
    "cannot make the socket again",
    "cannot make",
    "cannot point the link to the SSH agent",
    "cannot roll back",
    "cannot serve",
    "cannot start a host",
    "cannot start control",
    "cannot start",
    "cannot sync or back up the store",
    "cannot tell systemd that control is ready",
    "cannot write the store",
    "control has gone, and is wanted back",
    "control was rolled back to the previous release",
    "does not start, so control is started outside it",
    "dropped a client",
    "dropped a connection",
    "dropped control",
    "made the socket again",
    "no host answers",
    "not adopted",
    "not stopping until a host has taken over",
    "not upgraded",
    "panic",
    "recovered a session that the store did not have",
    "refused another user",
    "refused",
    "retired",
    "serving",
    "start",
    "stopped",
    "the host has died",
    "the socket had been deleted, and was made again",
    "the store was damaged",
    "the terminal emulator failed",
    "the upgraded host kept crashing",
    "upgrading in place",
    BAD_CONFIG,
];

/// What is kept of the rest of a line: our ids, the numbers of errors and signals, and places in our source.
static LOG_FACTS: LazyLock<Regex> = LazyLock::new(|| {
    let ours = r"\b(?:host=h|session=s|incarnation=i)_[0-9a-f]{16}\b|\b(?:pid|sessions)=[0-9]{1,7}\b";
    let rest =
        r#"\(os error [0-9]{1,3}\)|\bsignal: [0-9]{1,2}\b|\bversion="[0-9]+\.[0-9]+\.[0-9]+(?:\+[0-9a-f]{16})?""#;
    let source = r"\b(?:control|control/[a-z]+|pty-host|shared|shared/api|migration)/src/[a-z_/]+\.rs:[0-9]+";
    Regex::new(&[ours, rest, source].join("|")).expect("it is a valid expression")
});

fn allowed(whole: &impl Serialize, pointers: &str) -> Map<String, Value> {
    let whole = json!(whole);
    let field = |pointer: &str| {
        let value =
            whole.pointer(pointer).filter(|value| !value.is_null() && !value.is_object() && !value.is_array())?;
        Some((pointer[1..].replace('/', "."), value.clone()))
    };
    pointers.split_whitespace().filter_map(field).collect()
}

fn event(event: &Event) -> Option<Map<String, Value>> {
    let details = EVENT_DETAILS.iter().find(|(kind, _)| event.kind.starts_with(kind)).map_or("", |(_, fields)| fields);
    EventType::of(event).is_some().then(|| allowed(event, &format!("{EVENT_FIELDS} {details}")))
}

/// A line of another kind shows only that there was one.
fn log_line(line: &LogLine) -> Value {
    let (first, rest) = line.message.split_once(' ').unwrap_or_default();
    let rest = rest
        .trim_start()
        .split_once(".service ")
        .filter(|(unit, _)| !unit.contains(' '))
        .map_or(rest, |(_, rest)| rest);
    let level = ["INFO", "WARN", "ERROR"].into_iter().find(|level| *level == first);
    let message =
        level.and_then(|_| LOG_BEGINNINGS.iter().find(|beginning| rest.trim_start().starts_with(**beginning)));
    let has_facts = message.is_some_and(|message| *message != BAD_CONFIG);
    let facts: Vec<&str> =
        if has_facts { LOG_FACTS.find_iter(rest).map(|found| found.as_str()).collect() } else { Vec::new() };
    json!({"time": line.time, "daemon": line.daemon, "level": level, "message": message, "facts": facts})
}

fn machine_part(installation: &Installation) -> Value {
    let path = installation.dir.path();
    let (free_bytes, free_files) = directory::room(path).unwrap_or_default();
    json!({
        "kernel": machine::kernel_release(),
        "systemd": supervision::has_systemd(),
        "root": rustix::process::geteuid().is_root(),
        "ptys": machine::pty_supplies().ok().map(|all| Vec::from_iter(all.iter().map(|it| it.supply))),
        "filesystem": machine::filesystem_of(directory::nearest(path)).ok(),
        "free_bytes": free_bytes,
        "free_files": free_files,
        "directory_bytes": metrics::disk_use(path),
    })
}

fn config_part(installation: &Installation) -> Value {
    let (config, broken) = Config::read_or_last_good(&installation.dir);
    json!({
        "broken": broken.is_some(),
        "undo_window_s": config.undo_window.as_secs(),
        "reap_grace_s": config.reap_grace.as_secs(),
        "keep_exited_s": config.keep_exited.as_secs(),
        "scrollback_lines": config.scrollback_lines,
        "history_size": config.history_size,
        "ring_size": config.ring_size,
        "agent_kinds": config.agents.len(),
    })
}

fn store_part(installation: &Installation) -> Value {
    let current = Generation::current(&installation.dir);
    let release = current.as_ref().map(Generation::release).unwrap_or_default();
    json!({
        "generation": current.map(|current| current.number),
        "previous": release.previous,
        "upgraded_at": release.upgraded_at.map(rfc3339),
        "stamp": installation.stamp().and_then(Result::ok),
        "backup": installation.backup().and_then(|backup| Some(backup.as_ref().ok()?.manifest)),
    })
}

fn daemons_part(installation: &Installation) -> Value {
    let status = installation.status();
    let process = |(name, pid): (String, Option<u32>)| {
        let descriptors = pid.and_then(|pid| machine::descriptors_of(pid).ok());
        json!({"name": name, "pid": pid, "descriptors": descriptors, "unit": pid.and_then(supervision::kind_of_unit)})
    };
    json!({
        "control": status.control.as_ref().map(|control| allowed(control, "/pid /version /answering")),
        "hosts": Vec::from_iter(status.hosts.iter().map(|host| allowed(host, "/pid /version /incarnation /sessions /answering"))),
        "protected": status.protected,
        "processes": Vec::from_iter(installation.daemons().into_iter().map(process)),
    })
}

/// It is `null` if it cannot be had.
type Part = fn(&Installation) -> Value;

const PARTS: [(&str, Part); 8] = [
    ("machine", machine_part),
    ("config", config_part),
    ("store", store_part),
    ("daemons", daemons_part),
    ("logs", |it| crate::installation::log_lines(&it.dir, Some(LOG_LINES)).iter().map(log_line).collect()),
    ("records", |it| {
        json!(
            it.records::<SessionRecord>()
                .ok()
                .map(|all| Vec::from_iter(all.iter().map(|it| allowed(it, RECORD_FIELDS))))
        )
    }),
    ("sessions", |it| {
        json!(it.sessions().ok().map(|all| Vec::from_iter(all.iter().map(|it| allowed(it, SESSION_FIELDS)))))
    }),
    ("events", |it| {
        json!(it.events(ListEvents::default()).ok().map(|all| Vec::from_iter(all.iter().filter_map(event))))
    }),
];

/// The findings go in without their messages, which name sessions and quote files.
pub fn gather(installation: &Arc<Installation>, report: &Report) -> Value {
    let mut bundle = json!({
        "bundle": 1,
        "created_at": rfc3339(crate::time::now().wall),
        "version": crate::version(),
        "target": format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
        "findings": Vec::from_iter(report.findings.iter().map(|finding| allowed(finding, "/id /severity"))),
        "unchecked": Vec::from_iter(report.unchecked.iter().map(|it| &it.check)),
    });
    // A thread each, so that a part which hangs costs no other.
    let begun = PARTS.map(|(name, part)| {
        let (installation, (done, result)) = (Arc::clone(installation), mpsc::channel::<Value>());
        let _ = std::thread::Builder::new().spawn(move || done.send(part(&installation)));
        (name, result)
    });
    let deadline = Instant::now() + GATHER_TIMEOUT;
    for (name, result) in begun {
        bundle[name] = result.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or_default();
    }
    bundle
}

/// Writes a bundle. The file appears whole or not at all, with mode 0600.
pub fn save(path: &Path, bundle: &Value, force: bool) -> anyhow::Result<()> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        bail!(Code::Conflict.error(format!("{} exists and is not a plain file", path.display())));
    }
    let write = || -> io::Result<()> {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut temporary = tempfile::Builder::new().prefix("ptykeep-").suffix(".draft").tempfile_in(folder)?;
        temporary.write_all(format!("{bundle:#}\n").as_bytes())?;
        if force { temporary.persist(path) } else { temporary.persist_noclobber(path) }.map(drop).map_err(|it| it.error)
    };
    match write() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!(Code::Conflict.error(format!("{} exists: `--force` replaces it", path.display())))
        }
        written => written.with_context(|| format!("cannot write {}", path.display())),
    }
}
