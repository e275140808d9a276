//! Standard input and output, each with a thread: they may be files or a terminal, whose flags are not ours to change.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};

use ptykeep_client::api::{LINE_LIMIT, Notification};
use rustix::event::{PollFd, PollFlags};
use tokio::sync::mpsc;

use crate::rpc::{self, Message};

/// So many lines wait for a caller that does not read. Then whatever makes them waits too.
const LINES_KEPT: usize = 16;

/// A caller may have handed over a descriptor that does not block.
struct Patient(File);

impl Patient {
    fn retry<T>(&self, ready: PollFlags, mut act: impl FnMut(&File) -> io::Result<T>) -> io::Result<T> {
        loop {
            match act(&self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = rustix::event::poll(&mut [PollFd::new(&self.0, ready)], None);
                }
                result => return result,
            }
        }
    }
}

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::IN, |mut file| file.read(buffer))
    }
}

impl Write for Patient {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::OUT, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn patient(file: impl AsFd) -> io::Result<Patient> {
    Ok(Patient(file.as_fd().try_clone_to_owned()?.into()))
}

/// The caller's messages, each with its length.
pub fn input() -> mpsc::Receiver<(Message, usize)> {
    let (sender, receiver) = mpsc::channel(1);
    thread::spawn(move || -> io::Result<()> {
        let mut stdin = io::BufReader::new(patient(io::stdin())?);
        loop {
            let mut line: Vec<u8> = Vec::new();
            let length = (&mut stdin).take(LINE_LIMIT as u64 + 1).read_until(b'\n', &mut line)?;
            if length == 0 || rpc::parse(&line).is_some_and(|message| sender.blocking_send((message, length)).is_err())
            {
                return Ok(());
            }
            if rpc::is_cut(&line) {
                stdin.skip_until(b'\n')?;
            }
        }
    });
    receiver
}

pub struct Output(mpsc::Sender<String>);

/// The thread ends once the [`Output`] is gone and all is written, or at the first failure.
pub fn output() -> (Output, JoinHandle<io::Result<()>>) {
    let (sender, mut lines) = mpsc::channel::<String>(LINES_KEPT);
    let writer = thread::spawn(move || {
        let mut stdout = BufWriter::with_capacity(64 << 10, patient(io::stdout())?);
        while let Some(mut line) = lines.blocking_recv() {
            line.push('\n');
            stdout.write_all(line.as_bytes())?;
            if lines.is_empty() {
                stdout.flush()?;
            }
        }
        stdout.flush()
    });
    (Output(sender), writer)
}

pub fn notification<N: Notification>(params: &N) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{}","params":{}}}"#, N::NAME, encode(params))
}

impl Output {
    pub async fn say(&self, line: String) {
        let _ = self.0.send(line).await;
    }

    /// Waits for room for one line. Without a reader there is none.
    pub async fn room(&self) -> mpsc::Permit<'_, String> {
        match self.0.reserve().await {
            Ok(room) => room,
            Err(_) => std::future::pending().await,
        }
    }

    /// Waits until nobody reads any more.
    pub async fn closed(&self) {
        // A caller that is killed while nothing is written shows only as a hang-up.
        let watched = io::stdout().as_fd().try_clone_to_owned().and_then(crate::sys::register);
        let hung_up = async {
            let watched = watched.ok()?;
            loop {
                let mut ready = watched.writable().await.ok()?;
                if ready.ready().is_write_closed() {
                    return Some(());
                }
                ready.clear_ready();
            }
        };
        tokio::select! {
            () = self.0.closed() => {}
            Some(()) = hung_up => {}
        }
    }
}

pub fn encode(reply: &impl serde::Serialize) -> String {
    serde_json::to_string(reply).expect("an answer is plain data")
}
