//! Control's lock and socket, and making them and the hosts' again when somebody deletes them.

use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use anyhow::Context;
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::leaving::PrepareToLeave;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::Lock;
use ptykeep_shared::socket;
use tokio::io::unix::AsyncFd;
use tokio::task::{JoinHandle, spawn_local};

use crate::daemon::budget::Budget;
use crate::daemon::call::Call;
use crate::daemon::hosts;
use crate::daemon::methods::server;
use crate::daemon::parts::{Daemon, Handle};
use crate::installation::Generation;
use crate::sys::{FolderWatcher, Watched};

/// Somebody who is removing the whole directory gets to finish.
const SETTLE: Duration = Duration::from_millis(300);
/// While there is no directory to watch, or the system has no watcher to spare.
const POLL: Duration = Duration::from_secs(2);

pub struct Files {
    dir: Dir,
    lock: Lock,
    /// Until it is being served.
    listener: Option<UnixListener>,
    socket_inode: u64,
}

fn take_lock(dir: &Dir) -> anyhow::Result<Option<Lock>> {
    let lock =
        Lock::try_take(&dir.control_lock()).with_context(|| format!("cannot lock {}", dir.control_lock().display()))?;
    Ok(lock.inspect(|lock| lock.sign(crate::version())))
}

/// Waits until names have come or gone, and then until that has stopped.
async fn changes(watcher: Option<&AsyncFd<Watched<FolderWatcher>>>) {
    let Some(watcher) = watcher else { return tokio::time::sleep(POLL).await };
    let next = async || {
        let Ok(mut ready) = watcher.readable().await else { return };
        watcher.get_ref().0.clear();
        ready.clear_ready();
    };
    next().await;
    for _ in 0..8 {
        if tokio::time::timeout(SETTLE, next()).await.is_err() {
            return;
        }
    }
}

impl Files {
    pub fn make(dir: &Dir) -> anyhow::Result<Files> {
        let lock = take_lock(dir)?.context("another control is running")?;
        let mut files = Files { dir: dir.clone(), lock, listener: None, socket_inode: 0 };
        files.listen()?;
        Ok(files)
    }

    fn listen(&mut self) -> anyhow::Result<()> {
        let path = self.dir.control_socket();
        self.listener = Some(socket::listen(&path).with_context(|| format!("cannot listen on {}", path.display()))?);
        self.socket_inode = path.metadata()?.ino();
        Ok(())
    }

    /// Gives `false` if another control has taken this one's place.
    fn remake(&mut self) -> anyhow::Result<bool> {
        if !self.lock.is_at(&self.dir.control_lock()) {
            let Some(lock) = take_lock(&self.dir)? else { return Ok(false) };
            self.lock = lock;
        }
        if self.dir.control_socket().metadata().map(|found| found.ino()).ok() != Some(self.socket_inode) {
            self.listen()?;
            tracing::warn!("the socket had been deleted, and was made again");
        }
        Ok(true)
    }

    /// Serves the API, and keeps the files in place.
    pub async fn serve(mut self, handle: Handle) {
        let (mut watcher, mut accepting): (Option<AsyncFd<Watched<FolderWatcher>>>, Option<JoinHandle<()>>) =
            (None, None);
        let budget: Budget = Budget::default();
        loop {
            if self.dir.path().exists() {
                watcher = watcher.or_else(|| FolderWatcher::new(self.dir.path()).and_then(crate::sys::watch).ok());
                match self.remake() {
                    Ok(true) => handle.post(|daemon| daemon.store.handle_root_locked()),
                    Ok(false) => {
                        tracing::warn!("another control has taken over the directory");
                        give_way(&handle).await;
                    }
                    Err(error) => tracing::warn!("{error:#}"),
                }
                handle.post(|daemon| {
                    hosts::find(daemon);
                    hosts::nudge(daemon);
                });
            } else {
                watcher = None;
                handle.post(|daemon| daemon.tell(Input::DirectoryRemoved));
            }
            if let Some(listener) = self.listener.take() {
                accepting
                    .replace(spawn_local(server::accept(handle.clone(), budget.clone(), listener)))
                    .inspect(JoinHandle::abort);
            }
            changes(watcher.as_ref()).await;
            if !self.lock.is_at(&self.dir.control_lock()) {
                // The directory may be another one by now.
                watcher = None;
            }
        }
    }
}

/// Ends, but not while this process alone keeps terminals open. The other control has brought the executable of a host
/// that can adopt them, and finds that host by its files.
async fn give_way(handle: &Handle) -> ! {
    let follow = |daemon: &mut Daemon| {
        daemon.store.handle_root_lost();
        if let Some(current) = Generation::current(&daemon.dir) {
            daemon.generation = current;
        }
        hosts::nudge(daemon);
    };
    loop {
        handle.call(follow).await;
        if Call::new(handle).run(PrepareToLeave::new(POLL.as_millis() as u64)).await {
            std::process::exit(0);
        }
    }
}
