//! Hears, on another thread, when `switch` has been run in the session that this terminal drives.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use ptykeep_client::api::{AwaitSwitch, Destination};
use ptykeep_client::{Client, Need};
use tokio::sync::oneshot;

use crate::cli::context::Context;

/// It is readable once there is a destination, or there will be none. Dropping it withdraws the request.
pub struct Switches {
    pipe: UnixStream,
    destination: mpsc::Receiver<Destination>,
    _wanted: oneshot::Sender<()>,
}

impl Switches {
    pub fn listen(context: &Context, request: AwaitSwitch) -> Option<Switches> {
        // Starting control is left to those who need it.
        let passive = || Client::with_starter(context.dir.clone(), |_, _| Ok(()));
        let client: Client = if context.ssh.is_some() { context.client.clone() } else { passive() };
        let ((pipe, far_end), (sender, destination), (wanted, unwanted)) =
            (UnixStream::pair().ok()?, mpsc::channel(), oneshot::channel());
        let listen = async move {
            let (client, _far_end) = (ptykeep_client::tokio::Client::from(client), far_end);
            tokio::select! {
                answer = client.call_until(&request, Need::Reconnect, None) => drop(answer.map(|to| sender.send(to))),
                _ = unwanted => {}
            }
        };
        std::thread::Builder::new().spawn(|| crate::remote::block_on(listen)).ok()?;
        Some(Switches { pipe, destination, _wanted: wanted })
    }

    pub fn destination(self) -> Option<Destination> {
        self.destination.try_recv().ok()
    }
}

impl AsFd for Switches {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
