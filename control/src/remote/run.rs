//! A command of the far machine's CLI, over one channel. Its input goes as it is, and what it prints and its status come
//! back as records: a tag, a length and the bytes.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Command as Process, Stdio};
use std::time::Duration;

use ptykeep_client::api::{Code, Error};
use ptykeep_shared::dir::Dir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::sync::{Mutex, mpsc};

use super::mux::{Broken, Channel, PIECE};
use super::near::{SshLink, Succession};
use super::purpose::{Command, Purpose};

const STDOUT: u8 = 1;
const STDERR: u8 = 2;
/// One byte, or none if a signal ended it.
const STATUS: u8 = 3;
const COMMAND_SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// Where a command's output goes.
pub trait Output {
    async fn stdout(&mut self, bytes: Vec<u8>) -> io::Result<()>;
    async fn stderr(&mut self, bytes: Vec<u8>);
}

/// All that a command printed.
#[derive(Default)]
pub struct Printed {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output for Printed {
    async fn stdout(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        self.stdout.extend(bytes);
        Ok(())
    }

    async fn stderr(&mut self, bytes: Vec<u8>) {
        self.stderr.extend(bytes);
    }
}

fn record(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn take_record(bytes: &mut Vec<u8>) -> Option<(u8, Vec<u8>)> {
    let ([tag, length @ ..], rest) = bytes.split_first_chunk::<5>()?;
    let record = (*tag, rest.get(..u32::from_le_bytes(*length) as usize)?.to_vec());
    bytes.drain(..5 + record.1.len());
    Some(record)
}

/// Input that cannot be read to its end is an error, and never passed off as whole.
async fn feed(channel: &Channel, input: Option<impl Read + Send + 'static>) -> io::Result<()> {
    if let Some(mut input) = input {
        let (sender, mut pieces) = mpsc::channel::<io::Result<Vec<u8>>>(1);
        std::thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; PIECE];
            loop {
                let piece = match input.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|count| buffer[..count].to_vec()),
                };
                let Ok(()) = sender.blocking_send(piece) else { return };
            }
        })?;
        while let Some(piece) = pieces.recv().await {
            let Ok(()) = channel.send(&piece?).await else { return Ok(()) };
        }
    }
    channel.end();
    Ok(())
}

/// Gives the command's status, if it had one.
async fn drain(channel: &Channel, output: &mut impl Output) -> io::Result<Result<Option<u8>, Broken>> {
    let mut bytes: Vec<u8> = Vec::new();
    while let Ok(Some(piece)) = channel.recv().await {
        bytes.extend(piece);
        while let Some((tag, content)) = take_record(&mut bytes) {
            match tag {
                STDOUT => output.stdout(content).await?,
                STDERR => output.stderr(content).await,
                STATUS => return Ok(Ok(content.first().copied())),
                _ => {}
            }
        }
    }
    Ok(Err(Broken))
}

impl SshLink {
    /// Runs a command and gives its status. If the link breaks first, the outcome is unknown.
    pub async fn run(
        mut self,
        command: Command,
        input: Option<impl Read + Send + 'static>,
        output: &mut impl Output,
    ) -> anyhow::Result<u8> {
        let (channel, name) = (self.opener()(&Purpose::Command(command)), self.name.clone());
        let mut why = format!("ptykeep on {name} was killed");
        let carried = async {
            let error = self.carry(COMMAND_SILENCE_TIMEOUT).await;
            why = self.explain(&error).await;
            // What has arrived is still to be printed, and the status may be among it.
            self.abandon(&error, &mut Succession::default());
            std::future::pending().await
        };
        let status = tokio::select! {
            status = drain(&channel, output) => status?,
            Err(error) = feed(&channel, input) => anyhow::bail!("cannot read standard input: {error}"),
            never = carried => never,
        };
        let unknown =
            || -> Error { Code::OutcomeUnknown.error(format!("{why}. The command may have been carried out")) };
        Ok(status.ok().flatten().ok_or_else(unknown)?)
    }
}

/// The far end's side.
pub async fn serve(channel: Channel, dir: &Dir, command: Command) {
    let last = match execute(&channel, dir, command).await {
        Ok(status) => record(STATUS, status.as_slice()),
        Err(error) => {
            [record(STDERR, format!("ptykeep: cannot run itself: {error}\n").as_bytes()), record(STATUS, &[1])].concat()
        }
    };
    let _ = channel.send(&last).await;
}

async fn execute(channel: &Channel, dir: &Dir, command: Command) -> io::Result<Option<u8>> {
    // By its own name where it can be, since events say which program asked.
    let named = std::env::current_exe().ok().filter(|path| path.exists());
    let mut process = Process::new(named.unwrap_or_else(crate::sys::own_executable));
    process.arg(format!("--linked={}", command.columns.unwrap_or(0)));
    process.args(command.args.iter().map(|arg| arg.as_os_str())).env("PTYKEEP_DIR", dir.path());
    let mut child = process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().map(|it| pipe::Sender::from_owned_fd(it.into())).transpose()?;
    let turn = Mutex::new(());
    let pass = async |tag: u8, from: Option<OwnedFd>| {
        let Some(Ok(mut from)) = from.map(pipe::Receiver::from_owned_fd) else { return };
        let mut buffer = vec![0; PIECE - 5];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            let _turn = turn.lock().await;
            let _ = channel.send(&record(tag, &buffer[..count])).await;
        }
    };
    let (stdout, stderr) = (child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from));
    let feed = async {
        while let Ok(piece) = channel.recv().await {
            match (piece, &mut stdin) {
                (Some(piece), Some(stdin)) => drop(stdin.write_all(&piece).await),
                _ => stdin = None,
            }
        }
    };
    let stop = async {
        tokio::select! {
            () = feed => {}
            () = channel.broken() => {}
        }
        // Its input stays open until it is dead, or it would take the half that came for the whole.
        if !command.finishes {
            let _ = child.kill();
        }
        std::future::pending().await
    };
    tokio::select! {
        _ = async { tokio::join!(pass(STDOUT, stdout), pass(STDERR, stderr)) } => {}
        () = stop => {}
    }
    let status = tokio::task::spawn_blocking(move || child.wait()).await??;
    Ok(status.code().map(|code| code as u8))
}
