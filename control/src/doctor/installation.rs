//! What several checks need to know. Each thing is found out once, when it is first wanted.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use ptykeep_client::api::{Code, Error, Event, List, ListEvents, Method, Session, Status};
use ptykeep_client::{Client, Need};
use ptykeep_migration::record::{Record, SessionRecord};
use ptykeep_migration::store::{Contents, Manifest, Unusable};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::sys::ProcessId;

use crate::installation::{Generation, poll_until};
use ptykeep_engine::record::is_killed;

/// Control itself waits two seconds for a silent host.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// For a start or an upgrade to end, and for the store's backup to catch up.
const SETTLING: Duration = Duration::from_secs(2);

pub struct Installation {
    pub dir: Dir,
    /// And whether the daemons were being started, stopped or upgraded meanwhile.
    status: OnceLock<(Status, bool)>,
    sessions: OnceLock<Result<Vec<Session>, Error>>,
    backup: OnceLock<Option<Result<Contents, Unusable>>>,
}

impl Installation {
    pub fn new(dir: Dir) -> Installation {
        Installation { dir, status: OnceLock::new(), sessions: OnceLock::new(), backup: OnceLock::new() }
    }

    /// Whether control has ever run here.
    pub fn exists(&self) -> bool {
        ["bin", "store", "control.lock"].iter().any(|name| self.dir.path().join(name).exists())
    }

    /// In a directory that is closed to this user, everything would seem to be absent, and so to be well.
    pub fn check_access(&self) -> anyhow::Result<()> {
        let (path, shown) = (self.dir.path(), self.dir.path().display());
        match fs::read_dir(path).and_then(|_| path.metadata()) {
            Ok(found) if found.uid() != rustix::process::geteuid().as_raw() => bail!("{shown} is another user's"),
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                bail!("cannot read {shown}: {error}")
            }
            _ => Ok(()),
        }
    }

    pub fn is_changing(&self) -> bool {
        matches!(lock::holder(&self.dir.path().join("start.lock")), Holder::Alive(_))
    }

    fn look(&self) -> &(Status, bool) {
        self.status.get_or_init(|| {
            poll_until(SETTLING, || (!self.is_changing()).then_some(()));
            let (was_changing, status) = (self.is_changing(), crate::installation::full_status(&self.dir));
            (status, was_changing || self.is_changing())
        })
    }

    pub fn status(&self) -> &Status {
        &self.look().0
    }

    /// In the middle of an upgrade, much is amiss that will be well in a moment.
    pub fn settled_status(&self) -> anyhow::Result<&Status> {
        match self.look() {
            (_, true) => bail!("another command is starting, stopping or upgrading control: try again"),
            (status, false) => Ok(status),
        }
    }

    pub fn control_answers(&self) -> bool {
        self.status().control.as_ref().is_some_and(|control| control.answering)
    }

    /// The running daemons in words, each with its pid if that can be seen from here. Control comes first.
    pub fn daemons(&self) -> Vec<(String, Option<u32>)> {
        let control =
            self.status().control.iter().map(|control| ("control".to_owned(), self.dir.control_lock(), control.pid));
        let hosts = self.status().hosts.iter();
        let hosts = hosts
            .map(|host| (format!("the host {}", host.incarnation), self.dir.host_lock(host.incarnation), host.pid));
        // A daemon's own word for its pid may be from another namespace, and the lock's is not.
        let seen = |(name, lock, pid): (String, std::path::PathBuf, Option<u32>)| match lock::holder(&lock) {
            Holder::Alive(pid) => Some((name, pid)),
            Holder::Unknown => Some((name, pid)),
            Holder::Free => None,
        };
        control.chain(hosts).filter_map(seen).collect()
    }

    /// How many terminals the hosts are known to hold.
    pub fn terminals(&self) -> u64 {
        self.status().hosts.iter().filter_map(|host| host.sessions).map(u64::from).sum()
    }

    /// Whether, with no control to ask, a recorded program runs whose host cannot be found.
    pub fn has_unseen_terminals(&self) -> bool {
        let is_unseen = |record: &SessionRecord| {
            let is_listed = |host| self.status().hosts.iter().any(|listed| listed.incarnation == host);
            record.run.host().is_some_and(|host| !is_listed(host)) && running_leader(record).is_some()
        };
        !self.control_answers() && self.records().is_ok_and(|records| records.iter().any(is_unseen))
    }

    /// Asks the control that runs, and starts none.
    pub fn call<M: Method>(&self, params: &M) -> Result<M::Reply, Error> {
        let down = |_: &Dir, _: Need| Err(Code::NotFound.error("control is not running"));
        let deadline = Instant::now() + CALL_TIMEOUT;
        Client::with_starter(self.dir.clone(), down).call_until(params, Need::Command, Some(deadline))
    }

    fn needs_control(&self) -> Result<(), Error> {
        match &self.status().control {
            Some(control) if control.answering => Ok(()),
            Some(_) => Err(Code::Unverifiable.error("control does not answer")),
            None => Err(Code::NotFound.error("control is not running")),
        }
    }

    /// The closed ones too.
    pub fn sessions(&self) -> Result<&[Session], Error> {
        let list = || self.needs_control().and_then(|()| self.call(&List::default().all(true)));
        self.sessions.get_or_init(list).as_deref().map_err(Error::clone)
    }

    /// All the events that the log has for a request.
    pub fn events(&self, mut request: ListEvents) -> Result<Vec<Event>, Error> {
        self.needs_control()?;
        let (mut events, end): (Vec<Event>, u64) =
            (Vec::new(), self.call(&ListEvents::default().since(u64::MAX))?.next);
        while request.since < end {
            let piece = self.call(&request)?;
            request.since = if piece.more { piece.next } else { end };
            events.extend(piece.events);
        }
        Ok(events)
    }

    /// What the store in use says of itself.
    pub fn stamp(&self) -> Option<Result<Manifest, Unusable>> {
        fs::read(Generation::current(&self.dir)?.store().join("stamp")).ok().map(|json| Manifest::parse(&json))
    }

    /// The store's backup. Unlike the database, it can be read while control runs, and it needs no control.
    pub fn backup(&self) -> Option<&Result<Contents, Unusable>> {
        let read = || crate::store::backup::read(self.dir.path());
        let read_current = || {
            let commits = self.stamp()?.ok()?.commits;
            if !self.control_answers() {
                return None;
            }
            let is_current = |backup: &Contents| backup.manifest.commits >= commits;
            poll_until(SETTLING, || read().filter(|backup| backup.as_ref().is_ok_and(is_current)))
        };
        self.backup.get_or_init(|| read_current().or_else(read)).as_ref()
    }

    /// One table of that backup.
    pub fn records<R: Record>(&self) -> anyhow::Result<Vec<R>> {
        match self.backup() {
            Some(Ok(contents)) => Ok(contents.clone().migrated()?.table()?),
            Some(Err(why)) => Err(anyhow!("the store's backup cannot be read: {why}")),
            None if self.stamp().is_none() => Ok(Vec::new()),
            None => bail!("the store's backup is missing"),
        }
    }
}

pub fn running_leader(record: &SessionRecord) -> Option<ProcessId> {
    record.run.leader.filter(|leader| record.run.ended.is_none() && !is_killed(record) && leader.is_running())
}
