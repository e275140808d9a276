//! Many byte streams over one. Each has a window of its own, so a stream that is not read holds up no other.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::MissedTickBehavior;

/// How much a channel's sender may be ahead of its reader.
const WINDOW: usize = 256 << 10;
pub const PIECE: usize = 32 << 10;
/// Holds the longest command line that a system takes, even in JSON's escapes.
const FRAME_LIMIT: usize = 16 << 20;
const BEAT: Duration = Duration::from_secs(2);

const OPEN: u8 = 1;
const DATA: u8 = 2;
const CREDIT: u8 = 3;
const END: u8 = 4;
const CLOSE: u8 = 5;
const PULSE: u8 = 6;

/// The channel was closed, or the link has broken. That is never the end of the input.
#[derive(Debug)]
pub struct Broken;

struct Entry {
    /// `None` is the end of the input.
    pieces: mpsc::UnboundedSender<Option<Vec<u8>>>,
    room: Rc<Semaphore>,
    /// Bytes received that have not been credited.
    owed: usize,
    _presence: watch::Sender<()>,
}

/// The sender stops when the entry goes.
impl Drop for Entry {
    fn drop(&mut self) {
        self.room.close();
    }
}

pub struct Mux {
    frames: mpsc::UnboundedSender<Vec<u8>>,
    /// `None` once the link has ended.
    channels: RefCell<Option<HashMap<u32, Entry>>>,
    last_channel: Cell<u32>,
    /// Beats since anything was heard. Counting beats and not time lets this process be stopped without blaming the link.
    silent: Cell<u32>,
    silence_limit: Cell<Option<Duration>>,
}

pub struct Channel {
    mux: Rc<Mux>,
    id: u32,
    pieces: tokio::sync::Mutex<mpsc::UnboundedReceiver<Option<Vec<u8>>>>,
    room: Rc<Semaphore>,
    taken: Cell<usize>,
    present: watch::Receiver<()>,
}

impl Mux {
    /// Gives the task that writes, too. It ends once the mux and its channels are gone and all is written.
    pub fn new(mut output: impl AsyncWrite + Unpin + 'static) -> (Rc<Mux>, tokio::task::JoinHandle<()>) {
        let (frames, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let writer = tokio::task::spawn_local(async move {
            while let Some(mut bytes) = queue.recv().await {
                while bytes.len() < PIECE
                    && let Ok(more) = queue.try_recv()
                {
                    bytes.extend(more);
                }
                // The reading side finds the end, after the last words.
                let _ = output.write_all(&bytes).await;
            }
        });
        let (channels, silence_limit) = (RefCell::new(Some(HashMap::new())), Cell::new(None));
        (Rc::new(Mux { frames, channels, last_channel: Cell::new(0), silent: Cell::new(0), silence_limit }), writer)
    }

    /// Takes the link for broken once nothing has been heard for so long.
    pub fn set_silence_limit(&self, silence_limit: Duration) {
        self.silence_limit.set(Some(silence_limit));
    }

    fn say(&self, kind: u8, id: u32, payload: &[u8]) {
        let length = (payload.len() as u32).to_le_bytes();
        let _ = self.frames.send([&length[..], &[kind], &id.to_le_bytes(), payload].concat());
    }

    fn add(self: &Rc<Mux>, id: u32) -> Channel {
        let ((sender, pieces), room) = (mpsc::unbounded_channel(), Rc::new(Semaphore::new(WINDOW)));
        let (_presence, present) = watch::channel(());
        let entry = Entry { pieces: sender, room: Rc::clone(&room), owed: 0, _presence };
        self.channels.borrow_mut().as_mut().map(|channels| channels.insert(id, entry));
        Channel { mux: Rc::clone(self), id, pieces: pieces.into(), room, taken: Cell::new(0), present }
    }

    fn with<T>(&self, id: u32, act: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.channels.borrow_mut().as_mut()?.get_mut(&id).map(act)
    }

    fn remove(&self, id: u32) -> Option<Entry> {
        self.channels.borrow_mut().as_mut()?.remove(&id)
    }

    /// Only the near end opens channels.
    pub fn open(self: &Rc<Mux>, purpose: &[u8]) -> Channel {
        self.last_channel.update(|last| last.wrapping_add(1));
        self.say(OPEN, self.last_channel.get(), purpose);
        self.add(self.last_channel.get())
    }

    /// Breaks all channels.
    pub fn end(&self) {
        self.channels.take();
    }

    /// Serves the link until it ends, and gives why. `opened` gets each channel that the other end opens.
    pub async fn run(self: &Rc<Mux>, input: impl AsyncRead + Unpin, opened: impl FnMut(Channel, &[u8])) -> io::Error {
        tokio::select! {
            biased;
            Err(error) = self.read(input, opened) => error,
            () = self.beat() => io::ErrorKind::TimedOut.into(),
        }
    }

    async fn beat(&self) {
        let mut beats = tokio::time::interval(BEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.silence_limit.get().is_none_or(|silence_limit| BEAT * self.silent.get() <= silence_limit) {
            beats.tick().await;
            self.silent.update(|beats| beats.saturating_add(1));
            self.say(PULSE, 0, &[]);
        }
    }

    async fn fill(&self, input: &mut (impl AsyncRead + Unpin), mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            if input.read_buf(&mut buffer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.silent.set(0);
        }
        Ok(())
    }

    async fn read(
        self: &Rc<Mux>,
        mut input: impl AsyncRead + Unpin,
        mut opened: impl FnMut(Channel, &[u8]),
    ) -> io::Result<()> {
        let garbled = || io::Error::new(io::ErrorKind::InvalidData, "something other than ptykeep writes to it");
        loop {
            let mut header = [0; 9];
            self.fill(&mut input, &mut header).await?;
            let [a, b, c, d, kind, id @ ..] = header;
            let (length, id) = (u32::from_le_bytes([a, b, c, d]) as usize, u32::from_le_bytes(id));
            let mut payload = if length <= FRAME_LIMIT { vec![0; length] } else { return Err(garbled()) };
            self.fill(&mut input, &mut payload).await?;
            let is_in_order = match kind {
                OPEN => {
                    opened(self.add(id), &payload);
                    None
                }
                DATA => self.with(id, |entry| {
                    entry.owed += length;
                    let _ = entry.pieces.send(Some(payload));
                    entry.owed <= WINDOW
                }),
                CREDIT => self.with(id, |entry| {
                    let count = payload.try_into().map_or(WINDOW + 1, |count| u32::from_le_bytes(count) as usize);
                    entry.room.add_permits(count);
                    entry.room.available_permits() <= WINDOW
                }),
                END => self.with(id, |entry| drop(entry.pieces.send(None))).and(None),
                CLOSE => self.remove(id).and(None),
                // A pulse, or a kind from a later release.
                _ => None,
            };
            if is_in_order == Some(false) {
                return Err(garbled());
            }
        }
    }
}

impl Channel {
    pub async fn send(&self, bytes: &[u8]) -> Result<(), Broken> {
        for piece in bytes.chunks(PIECE) {
            self.room.acquire_many(piece.len() as u32).await.map_err(|_| Broken)?.forget();
            self.mux.say(DATA, self.id, piece);
        }
        Ok(())
    }

    /// Says that the input is whole.
    pub fn end(&self) {
        self.mux.say(END, self.id, &[]);
    }

    /// Gives nothing where the other end has said that the input is whole.
    pub async fn recv(&self) -> Result<Option<Vec<u8>>, Broken> {
        let piece = self.pieces.lock().await.recv().await.ok_or(Broken)?;
        self.taken.update(|taken| taken + piece.as_ref().map_or(0, Vec::len));
        if self.taken.get() >= WINDOW / 4 {
            let count = self.taken.take();
            self.mux.with(self.id, |entry| entry.owed -= count);
            self.mux.say(CREDIT, self.id, &(count as u32).to_le_bytes());
        }
        Ok(piece)
    }

    /// Returns once it is broken, whatever is still to be read.
    pub async fn broken(&self) {
        let _ = self.present.clone().changed().await;
    }

    /// Joins the channel to a socket until either ends, and what it has said last is passed on. `edit` sees each piece
    /// on its way to the socket.
    pub async fn splice(&self, mut socket: UnixStream, edit: impl FnMut(Vec<u8>) -> Vec<u8>) {
        let (reader, writer) = socket.split();
        tokio::select! {
            Ok(()) = self.take_from(reader) => {}
            () = self.give_to(writer, edit) => {}
        }
    }

    async fn take_from(&self, mut reader: ReadHalf<'_>) -> Result<(), Broken> {
        let mut buffer = vec![0; PIECE];
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            self.send(&buffer[..count]).await?;
        }
        Ok(())
    }

    async fn give_to(&self, mut writer: WriteHalf<'_>, mut edit: impl FnMut(Vec<u8>) -> Vec<u8>) {
        while let Ok(Some(piece)) = self.recv().await {
            let _ = writer.write_all(&edit(piece)).await;
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        if self.mux.remove(self.id).is_some() {
            self.mux.say(CLOSE, self.id, &[]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::block_on;

    fn frame(kind: u8, id: u8, payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_le_bytes()[..], &[kind, id, 0, 0, 0], payload].concat()
    }

    #[test]
    fn the_frames_are_as_released() {
        let written = block_on(async {
            let (near, mut far) = tokio::io::duplex(1 << 20);
            let (mux, writer) = Mux::new(near);
            let channel = mux.open(b"{}");
            channel.send(b"hi").await.unwrap();
            channel.end();
            mux.run(&frame(2, 1, &[0; 64 << 10])[..], |_, _| ()).await;
            channel.recv().await.unwrap();
            drop((channel, mux));
            writer.await.unwrap();
            let mut written = Vec::new();
            far.read_to_end(&mut written).await.map(|_| written).unwrap()
        });
        let frames: [&[u8]; 5] = [
            b"\x02\0\0\0\x01\x01\0\0\0{}",
            b"\x02\0\0\0\x02\x01\0\0\0hi",
            b"\0\0\0\0\x04\x01\0\0\0",
            b"\x04\0\0\0\x03\x01\0\0\0\0\0\x01\0",
            b"\0\0\0\0\x05\x01\0\0\0",
        ];
        assert_eq!(written.unwrap(), frames.concat());
    }

    #[test]
    fn a_break_is_not_the_end_of_the_input_and_an_unknown_kind_is_passed_over() {
        block_on(async {
            let (mux, _) = Mux::new(tokio::io::sink());
            let channel = mux.open(b"");
            let error = mux.run(&[frame(99, 1, b"later"), frame(DATA, 1, b"half")].concat()[..], |_, _| ()).await;
            mux.end();
            assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
            assert_eq!(channel.recv().await.unwrap().unwrap(), b"half");
            assert!(channel.recv().await.is_err() && channel.send(b"x").await.is_err());
        })
        .unwrap();
    }

    #[test]
    fn a_peer_that_breaks_the_rules_ends_the_link() {
        let overrun = frame(DATA, 1, &vec![0; WINDOW + 1]);
        for input in [b"Welcome to this machine!\n".to_vec(), overrun, frame(CREDIT, 1, &[1, 0, 0, 0])] {
            let ended = block_on(async {
                let (mux, _) = Mux::new(tokio::io::sink());
                let _channel = mux.open(b"");
                mux.run(&input[..], |_, _| ()).await.kind()
            });
            assert_eq!(ended.unwrap(), io::ErrorKind::InvalidData);
        }
    }
}
