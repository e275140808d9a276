//! Calls that may block for ever, since they touch a user's files. They run on other threads, with a deadline.
//!
//! A mount that hangs keeps the thread that has touched it. So [`resolve`] lets one thread at a time into each mount, and
//! turns the others away once that one is overdue. A thousand probes of a hung mount thus cost one thread.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

/// Of probes that are within their deadlines.
const AT_ONCE: usize = 8;
/// With those that are past them.
pub const MOST_THREADS: usize = 96;
const SEARCH_THREADS: usize = 48;
const THREADS_A_LANE: usize = 3;
/// A mount that takes longer over one name is taken to hang, until it answers.
const MOUNT_TIMEOUT: Duration = Duration::from_millis(500);
/// As in the kernel.
const MOST_LINKS: usize = 40;

async fn on_thread<T: Send + 'static>(
    threads: &'static Semaphore,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let thread = threads.acquire().await.ok()?;
    let (sender, answer) = oneshot::channel::<T>();
    // Boxed, or each caller would add its own copy of tokio's task code to the executable.
    let work: Box<dyn FnOnce() + Send> = Box::new(move || {
        let found: T = call();
        drop(thread);
        let _ = sender.send(found);
    });
    tokio::task::spawn_blocking(work);
    answer.await.ok()
}

/// For a call that goes through [`resolve`]. Gives `None` if it has not returned in time.
pub async fn run<T: Send + 'static>(timeout: Duration, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    static TURNS: Semaphore = Semaphore::const_new(AT_ONCE);
    static THREADS: Semaphore = Semaphore::const_new(MOST_THREADS - SEARCH_THREADS);
    let probe = async {
        let _turn = TURNS.acquire().await.ok()?;
        on_thread(&THREADS, call).await
    };
    tokio::time::timeout(timeout, probe).await.ok()?
}

/// Searches that are likely to hang together. Those of an agent's files go by its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Account,
    AllStores,
    Store(String),
    /// The files in which running agents name their conversations.
    Conversations(String),
}

/// Like [`run`], for a call that may touch many files. Each one that hangs keeps its thread, so a lane has only a few.
pub async fn search<T: Send + 'static>(
    lane: Lane,
    timeout: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    static THREADS: Semaphore = Semaphore::const_new(SEARCH_THREADS);
    static LANES: Mutex<BTreeMap<Lane, Arc<Semaphore>>> = Mutex::new(BTreeMap::new());
    let new_lane = || Arc::new(Semaphore::new(THREADS_A_LANE));
    let lane: Arc<Semaphore> =
        Arc::clone(LANES.lock().unwrap_or_else(PoisonError::into_inner).entry(lane).or_insert_with(new_lane));
    let probe = async {
        let place = lane.acquire_owned().await.ok()?;
        on_thread(&THREADS, move || {
            let _place = place;
            call()
        })
        .await
    };
    tokio::time::timeout(timeout, probe).await.ok()?
}

/// Runs a call once no other thread is in one under the same name, which is usually a mount's. It fails if that one is overdue.
pub fn enter<T>(mount: &Path, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    static ENTERED: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());
    static LEFT: Condvar = Condvar::new();
    let mut entered = ENTERED.lock().unwrap_or_else(PoisonError::into_inner);
    while let Some(since) = entered.get(mount) {
        let Some(left) = MOUNT_TIMEOUT.checked_sub(since.elapsed()) else {
            return Err(io::Error::new(io::ErrorKind::TimedOut, format!("{} does not answer", mount.display())));
        };
        entered = LEFT.wait_timeout(entered, left).unwrap_or_else(PoisonError::into_inner).0;
    }
    entered.insert(mount.to_owned(), Instant::now());
    drop(entered);
    let result: io::Result<T> = call();
    ENTERED.lock().unwrap_or_else(PoisonError::into_inner).remove(mount);
    LEFT.notify_all();
    result
}

/// As `canonicalize`, for an absolute path and inside [`run`]. It goes a name at a time, and so knows each one's mount.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mounts: Vec<PathBuf> = crate::sys::mount_points();
    let (mut real, mut rest, mut links): (PathBuf, PathBuf, usize) = ("/".into(), path.to_owned(), 0);
    while let Some(part) = rest.components().next() {
        let mut after: PathBuf = rest.components().skip(1).collect();
        match part {
            Component::RootDir => real = "/".into(),
            Component::ParentDir => drop(real.pop()),
            Component::CurDir | Component::Prefix(_) => {}
            Component::Normal(name) => {
                let next: PathBuf = real.join(name);
                let mount = mounts.iter().filter(|mount| next.starts_with(mount)).max_by_key(|it| it.as_os_str().len());
                let target = || next.symlink_metadata()?.is_symlink().then(|| next.read_link()).transpose();
                match enter(mount.map_or(Path::new("/"), PathBuf::as_path), target)? {
                    Some(_) if links == MOST_LINKS => return Err(rustix::io::Errno::LOOP.into()),
                    Some(target) => (after, links) = (target.join(after), links + 1),
                    None => real = next,
                }
            }
        }
        rest = after;
    }
    Ok(real)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_resolve_as_the_system_resolves_them() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        std::fs::create_dir_all(at("a/b")).unwrap();
        for (link, target) in [("near", "a/b".into()), ("a/up", "..".into()), ("far", at("near")), ("loop", at("loop"))]
        {
            symlink::<PathBuf, _>(target, at(link)).unwrap();
        }
        for path in ["a/./b", "near/..", "far", "a/up/a/up/near", "loop", "missing/.."] {
            assert_eq!(resolve(&at(path)).ok(), at(path).canonicalize().ok(), "{path}");
        }
    }
}
