//! The server of `ptykeep dashboard`. It serves the page on loopback, and joins each tab to control through the public client.

mod board;
mod calls;
mod feed;
mod http;
mod page;
mod protocol;
mod tab;
mod token;

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Instant;

use axum::serve::ListenerExt;
use board::Board;
pub use http::Origin;
pub use page::Page;
pub use protocol::Surroundings;
use ptykeep_client::Dir;
use ptykeep_client::api::Process;
use ptykeep_client::tokio::Client;
pub use token::Token;
use tokio::net::TcpListener;

pub struct Options {
    pub client: Client,
    pub dir: Dir,
    pub page: Page,
    /// Under which the page may be reached, besides the listener's own.
    pub origins: Vec<Origin>,
    /// What the sessions that it starts inherit.
    pub process: Process,
    pub surroundings: Surroundings,
}

/// What all tabs share.
struct Server {
    options: Options,
    board: Board,
    began: Instant,
}

impl Server {
    fn now_ms(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }
}

pub struct Listener {
    socket: TcpListener,
    pub port: u16,
    /// Tells a second start whose port this is.
    _lock: File,
}

fn lock_of(dir: &Dir, port: u16) -> io::Result<File> {
    File::options().append(true).create(true).open(dir.path().join(format!("dashboard-{port}.lock")))
}

impl Listener {
    /// There is none if a dashboard of this installation has the port already.
    pub async fn bind(dir: &Dir, port: u16) -> io::Result<Option<Listener>> {
        let socket: TcpListener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Err(error)
                if error.kind() == io::ErrorKind::AddrInUse && lock_of(dir, port)?.try_lock_shared().is_err() =>
            {
                return Ok(None);
            }
            socket => socket?,
        };
        let port: u16 = socket.local_addr()?.port();
        let lock: File = lock_of(dir, port)?;
        lock.lock()?;
        Ok(Some(Listener { socket, port, _lock: lock }))
    }

    /// Runs until the process ends. The terminals are not its own, so there is nothing to do then.
    pub async fn serve(self, mut options: Options) -> io::Result<()> {
        options.origins.extend(Origin::own(self.port));
        let board: Board = Board::start(options.client.clone(), options.dir.clone());
        let server: Arc<Server> = Arc::new(Server { options, board, began: Instant::now() });
        axum::serve(self.socket.tap_io(|stream| _ = stream.set_nodelay(true)), http::router(server)).await
    }
}
