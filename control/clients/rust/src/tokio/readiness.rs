//! Waits for a socket that others read and write.

use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use ptykeep_api::{Code, Error};
use tokio::io::Interest;

use crate::connection::wait_for;

/// A duplicate of the socket, which the runtime watches.
#[derive(Debug)]
pub struct Readiness(tokio::net::UnixStream);

impl Readiness {
    pub fn of(socket: BorrowedFd<'_>) -> Result<Readiness, Error> {
        let watched = socket.try_clone_to_owned().map(UnixStream::from).and_then(tokio::net::UnixStream::from_std);
        watched.map(Readiness).map_err(|error| Code::Failed.error(format!("cannot watch a socket: {error}")))
    }

    /// Returns once the socket can be read, or written if that is wanted.
    pub async fn wait(&self, writable: bool) {
        let interest = if writable { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        // The runtime hears only of changes, so the kernel is asked before readiness is forgotten.
        let look = || match wait_for(&self.0, writable, Some(Instant::now())) {
            true => Ok(()),
            false => Err(std::io::ErrorKind::WouldBlock.into()),
        };
        let _ = self.0.async_io(interest, look).await;
    }
}

/// Never ends without a deadline.
pub async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) if deadline <= Instant::now() => {}
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
