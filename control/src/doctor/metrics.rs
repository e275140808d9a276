//! An installation in Prometheus's text format. What cannot be known is left out, and never given as 0.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use ptykeep_client::api::{Event, ListEvents, Liveness, Session, Status};

use super::Installation;

/// The events that somebody may have noticed.
const INCIDENTS: [&str; 5] = ["gap", "host-died", "host-silent", "rolled-back", "store-recovered"];

#[derive(Default)]
struct Page(String);

impl Page {
    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        let _ = writeln!(self.0, "# HELP ptykeep_{name} {help}\n# TYPE ptykeep_{name} gauge\nptykeep_{name} {value}");
    }

    fn gauges<'a>(&mut self, name: &str, help: &str, label: &str, samples: impl IntoIterator<Item = (&'a str, u64)>) {
        let mut head = format!("# HELP ptykeep_{name} {help}\n# TYPE ptykeep_{name} gauge\n");
        for (text, value) in samples {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let _ = writeln!(self.0, "{}ptykeep_{name}{{{label}=\"{text}\"}} {value}", std::mem::take(&mut head));
        }
    }

    fn daemons(&mut self, installation: &Installation, status: &Status) {
        self.gauge("control_up", "Whether control answers.", u8::from(installation.control_answers()));
        let version = status.control.as_ref().and_then(|control| control.version.as_deref());
        self.gauges("control_info", "The running control's version.", "version", version.map(|version| (version, 1)));
        // Control signs its lock when it starts.
        if status.control.is_some()
            && let Ok(signed) = fs::metadata(installation.dir.control_lock())
        {
            self.gauge("control_start_time_seconds", "When the running control started, since 1970.", signed.mtime());
        }
        let answering = status.hosts.iter().filter(|host| host.answering).count() as u64;
        let states = [("answering", answering), ("silent", status.hosts.len() as u64 - answering)];
        self.gauges("hosts", "Hosts that are not proven dead.", "state", states);
        let versions: BTreeMap<&str, u64> =
            status.hosts.iter().filter_map(|it| Some((it.version.as_deref()?, 1))).collect();
        self.gauges("host_info", "Each version that a running host has.", "version", versions);
        if status.hosts.iter().all(|host| host.sessions.is_some()) && !installation.has_unseen_terminals() {
            self.gauge("terminals", "Terminals that the hosts hold.", installation.terminals());
        }
        self.gauge(
            "protected",
            "Whether any two of the daemons could die now, and no terminal be lost.",
            u8::from(status.protected),
        );
        self.gauge("warnings", "Warnings that ptykeep status shows.", status.warnings.len());
    }

    fn sessions(&mut self, sessions: &[Session]) {
        let count = |holds: &dyn Fn(&Session) -> bool| sessions.iter().filter(|session| holds(session)).count() as u64;
        let all = [("live", Liveness::Live), ("exited", Liveness::Exited), ("unverifiable", Liveness::Unverifiable)];
        let by_liveness = all.map(|(name, liveness)| (name, count(&|it| !it.closed && it.liveness == liveness)));
        self.gauges("sessions", "Open sessions.", "liveness", by_liveness);
        let lost = count(&|it| !it.closed && it.lost);
        self.gauge("lost_sessions", "Open sessions that ended with their host or machine, and await a restore.", lost);
        self.gauge("closed_sessions", "Closed sessions whose records are still kept.", count(&|it| it.closed));
        self.gauge(
            "attached_clients",
            "Clients attached to terminals.",
            sessions.iter().map(|it| it.clients).sum::<u32>(),
        );
    }

    fn incidents(&mut self, events: &[Event]) {
        let seconds = |event: &Event| {
            Some(humantime::parse_rfc3339(&event.time).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs())
        };
        let last =
            |kind: &'static str| (kind, events.iter().rfind(|it| it.kind == kind).and_then(seconds).unwrap_or(0));
        let help = "When the last event of this type was, since 1970; 0 if the event log has none.";
        self.gauges("last_incident_timestamp_seconds", help, "type", INCIDENTS.map(last));
    }
}

/// The room that a folder takes. Executables that two generations share count once.
pub fn disk_use(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => found.blocks() * 512 + disk_use(&entry.path()),
        Ok(found) => found.blocks() * 512 / found.nlink().max(1),
        Err(_) => 0,
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

pub fn text(installation: &Installation) -> String {
    let mut page = Page::default();
    page.daemons(installation, installation.status());
    if let Ok(sessions) = installation.sessions() {
        page.sessions(sessions);
    }
    if let Ok(events) = installation.events(ListEvents::default().types(INCIDENTS.map(str::to_owned).into())) {
        page.incidents(&events);
    }
    page.gauge(
        "directory_size_bytes",
        "Room that the installation takes on its disk.",
        disk_use(installation.dir.path()),
    );
    page.0
}
