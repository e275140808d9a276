//! `ptykeep --ssh DEST bridge`: keeps a link up for a client library, which starts it and reads the path of its folder.
//!
//! A connection to the socket there names its purpose in a line of JSON, and is then control's or a host's. When the
//! link breaks, all are closed, and the file `outage` says why. Clients resume as they do after a daemon's restart.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use ptykeep_client::api::{Code, Error};
use ptykeep_shared::socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until};

use super::near::{Destination, Prompts, SshLink, Succession};
use super::purpose::{Purpose, refusal};
use super::runtime::block_on;

const SILENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Servers ban those whom they have to refuse often.
const PAUSE_WHEN_REFUSED: Duration = Duration::from_secs(60);
/// Before a client gives up on its own, and so cannot tell that nothing was sent.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const PARTING: Duration = Duration::from_secs(1);

struct Caller {
    socket: UnixStream,
    purpose: Purpose,
}

impl Caller {
    /// Byte by byte, since what follows the line is not for us.
    async fn hear(mut socket: UnixStream) -> Option<Caller> {
        let mut line: Vec<u8> = Vec::new();
        while line.last() != Some(&b'\n') && line.len() < 1024 {
            line.push(socket.read_u8().await.ok()?);
        }
        let purpose = serde_json::from_slice(&line).ok().filter(|it| !matches!(it, Purpose::Command(_)))?;
        Some(Caller { socket, purpose })
    }

    fn only_reconnects(&self) -> bool {
        matches!(self.purpose, Purpose::Control { reconnect: true })
    }

    fn refuse(mut self, error: &Error) {
        let line = refusal(error, true);
        if matches!(self.purpose, Purpose::Control { .. }) {
            // Node drops what it has not read when a write fails, so the client is left to hang up.
            spawn_local(async move {
                let _ = self.socket.write_all(&line).await.and(self.socket.shutdown().await);
                tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await
            });
        }
    }
}

struct Bridge {
    to: Destination,
    /// Once a link has been up, the keyboard may be a session's.
    prompts: Prompts,
    /// Ends when the client has gone.
    callers: mpsc::UnboundedReceiver<Caller>,
    outage: Option<Error>,
    outage_file: PathBuf,
    succession: Succession,
    pause: Duration,
    retry_at: Instant,
}

impl Bridge {
    fn set_outage(&mut self, outage: Option<Error>) {
        let _ = match &outage {
            Some(error) => {
                crate::file::replace(&self.outage_file, error.message.as_bytes(), crate::file::Durability::Cached)
            }
            None => fs::remove_file(&self.outage_file),
        };
        if outage.is_some() {
            let is_refused = std::mem::take(&mut self.succession.was_refused);
            let is_unattended = self.prompts == Prompts::Never;
            self.retry_at = Instant::now() + if is_refused && is_unattended { PAUSE_WHEN_REFUSED } else { self.pause };
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
        self.outage = outage;
    }

    /// Logs in once somebody calls. Gives the link and those who wait for it, or nothing if the client has gone.
    async fn connect(&mut self) -> Option<(SshLink, Vec<Caller>)> {
        loop {
            let (first, mut waiting) = (self.callers.recv().await?, VecDeque::<(Instant, Caller)>::new());
            let prompts = if first.only_reconnects() { Prompts::Never } else { self.prompts };
            let slow = Code::Unverifiable.error(format!("cannot reach {}: the login has not finished", self.to.name));
            let (mut next, why) = (Some(first), self.outage.clone().unwrap_or(slow));
            let result = {
                let mut attempt = std::pin::pin!(async {
                    sleep_until(self.retry_at).await;
                    SshLink::succeed(&self.to, prompts, &mut self.succession).await
                });
                loop {
                    let gives_up_at = Instant::now() + LONGEST_WAIT;
                    match next.take() {
                        // A terminal that asks control has a keyboard to get back to.
                        Some(caller) if self.outage.is_some() && caller.only_reconnects() => caller.refuse(&why),
                        Some(caller) if self.retry_at > gives_up_at => caller.refuse(&why),
                        caller => waiting.extend(caller.map(|caller| (gives_up_at, caller))),
                    }
                    tokio::select! {
                        result = &mut attempt => break result,
                        caller = self.callers.recv() => next = Some(caller?),
                        () = sleep_until(waiting.front().map_or(gives_up_at, |(at, _)| *at)) => {
                            if let Some((_, caller)) = waiting.pop_front() { caller.refuse(&why); }
                        }
                    }
                }
            };
            self.set_outage(result.as_ref().err().cloned());
            let waiting = waiting.into_iter().map(|(_, caller)| caller);
            match result {
                Ok(link) => return Some((link, waiting.collect())),
                Err(error) => waiting.for_each(|caller| caller.refuse(&error)),
            }
        }
    }

    async fn serve(&mut self) {
        while let Some((mut link, waiting)) = self.connect().await {
            self.prompts = Prompts::Never;
            let (open, began) = (link.opener(), Instant::now());
            let callers = &mut self.callers;
            let join_all = async move {
                let join = |Caller { socket, purpose }: Caller| {
                    let channel = open(&purpose);
                    spawn_local(async move { channel.splice(socket, |bytes| bytes).await });
                };
                waiting.into_iter().for_each(join);
                while let Some(caller) = callers.recv().await {
                    join(caller);
                }
            };
            let error = tokio::select! {
                error = link.carry(SILENCE) => error,
                () = join_all => return link.close(PARTING).await,
            };
            self.pause = if began.elapsed() > LONGEST_PAUSE { Duration::ZERO } else { self.pause.min(4 * FIRST_PAUSE) };
            let why = link.explain(&error).await;
            self.set_outage(Some(Code::Unverifiable.error(why)));
            link.abandon(&error, &mut self.succession);
        }
    }
}

/// Passes callers on until standard input ends, or a signal says to.
async fn accept(listener: UnixListener, callers: mpsc::UnboundedSender<Caller>) -> io::Result<()> {
    let (ended, mut input_ends) = oneshot::channel::<()>();
    std::thread::Builder::new().spawn(move || (io::copy(&mut io::stdin(), &mut io::sink()), drop(ended)))?;
    // Ctrl-C is the client's to deal with, and it may want to say goodbye.
    let _ignored = [signal(SignalKind::interrupt())?, signal(SignalKind::quit())?];
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut pending = tokio::task::JoinSet::new();
    loop {
        tokio::select! {
            biased;
            Some(heard) = pending.join_next() => {
                heard.into_iter().flatten().for_each(|caller: Caller| _ = callers.send(caller));
            }
            accepted = listener.accept() => {
                match accepted.and_then(|(socket, _)| UnixStream::from_std(socket::admit(socket.into_std()?)?)) {
                    Ok(socket) => drop(pending.spawn_local(Caller::hear(socket))),
                    Err(_) => sleep(Duration::from_millis(50)).await,
                }
            }
            _ = &mut input_ends => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            _ = hang_up.recv() => return Ok(()),
        }
    }
}

pub fn bridge(to: Destination, prompts: Prompts) -> anyhow::Result<()> {
    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("ptykeep-bridge-").permissions(private).tempdir()?;
    let listener = socket::listen(&folder.path().join("socket"))?;
    writeln!(io::stdout(), "{}", serde_json::json!({"folder": folder.path().to_str()}))?;
    let (sender, callers) = mpsc::unbounded_channel();
    let mut bridge = Bridge {
        to,
        prompts,
        callers,
        outage: None,
        outage_file: folder.path().join("outage"),
        succession: Succession::default(),
        pause: Duration::ZERO,
        retry_at: Instant::now(),
    };
    Ok(block_on(async { tokio::join!(accept(UnixListener::from_std(listener)?, sender), bridge.serve()).0 })??)
}
