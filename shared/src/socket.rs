//! Local sockets: at paths of any length, and only between processes of one user.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::uds_local_socket::Listener;
use rustix::net::SocketAddrUnix;

use crate::sys;

/// The longest path that every system's `sockaddr_un` takes.
const MAX_PATH: usize = 103;

fn with_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if path.as_os_str().len() > MAX_PATH => {
            let parent = File::open(parent)?;
            sys::within(parent.as_fd(), name.as_ref(), act)
        }
        _ => act(path),
    }
}

/// Listens at `path`, without blocking. The caller holds the lock that goes with it, which proves that whoever made
/// a socket there before is dead.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    // The name appears in one step, and only once it accepts connections.
    let temporary: PathBuf = path.with_extension("draft");
    let _ = fs::remove_file(&temporary);
    let listener: Listener = with_short_path(&temporary, |short| {
        ListenerOptions::new().name(short.to_fs_name::<GenericFilePath>()?).reclaim_name(false).create_sync_as()
    })?;
    let listener = UnixListener::from(OwnedFd::from(listener));
    listener.set_nonblocking(true)?;
    fs::rename(temporary, path)?;
    Ok(listener)
}

/// Connects without ever blocking, even to a stopped listener whose backlog is full. The stream does not block either.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    let socket = sys::stream_socket()?;
    with_short_path(path, |short| Ok(rustix::net::connect(&socket, &SocketAddrUnix::new(short)?)?))?;
    admit(socket.into())
}

/// Passes a connection on only if its peer is this user.
pub fn admit(stream: UnixStream) -> io::Result<UnixStream> {
    if sys::peer_user(stream.as_fd())? != rustix::process::geteuid().as_raw() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the peer is another user"));
    }
    stream.set_nonblocking(true)?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_longer_than_a_socket_address_works() {
        let root = tempfile::tempdir().unwrap();
        let deep = root.path().join("d".repeat(200));
        fs::create_dir(&deep).unwrap();
        let listener = listen(&deep.join("a.sock")).unwrap();
        let _client = connect(&deep.join("a.sock")).unwrap();
        assert!(admit(listener.accept().unwrap().0).is_ok());
    }
}
