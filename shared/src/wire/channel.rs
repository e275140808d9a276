//! Frames and descriptors on a socket that never blocks.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer, SendAncillaryMessage,
};

use super::Inbox;
use crate::sys;

/// A session's descriptors: the PTY master, the leader's pidfd (on macOS, the PTY slave) and the ring.
pub type Descriptors = [OwnedFd; 3];

/// Descriptors arrive with the frame that names them, so only a peer that breaks the protocol has more waiting.
const MAX_PARCELS: usize = 4;

/// What one read found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Received {
    /// Bytes, and there may be more.
    More,
    /// Bytes, which were all that there was.
    All,
    /// Nothing yet.
    Nothing,
    /// The end of the connection.
    End,
}

/// One end of a connection.
#[derive(Debug)]
pub struct Channel {
    socket: UnixStream,
    /// What has been read.
    pub inbox: Inbox,
    /// What [`Channel::flush`] is to send.
    pub outbox: Vec<u8>,
    /// `None` stands for descriptors that were sent, and did not fit under this process's limit.
    parcels: VecDeque<Option<Descriptors>>,
}

impl Channel {
    /// Takes a socket that does not block.
    pub fn new(socket: UnixStream) -> Channel {
        Channel { socket, inbox: Inbox::default(), outbox: Vec::new(), parcels: VecDeque::new() }
    }

    /// Reads once, with room for at least `room` bytes. The kernel closes any descriptors that came along.
    pub fn receive(&mut self, room: usize) -> Received {
        let buffer = self.inbox.spare(room);
        match rustix::net::recv(&self.socket, rustix::buffer::spare_capacity(buffer), RecvFlags::empty()) {
            Err(Errno::AGAIN) => Received::Nothing,
            Err(Errno::INTR) => Received::More,
            Ok((0, _)) | Err(_) => Received::End,
            Ok(_) if buffer.len() == buffer.capacity() => Received::More,
            Ok(_) => Received::All,
        }
    }

    /// Reads once, and keeps descriptors for [`Channel::take_descriptors`].
    pub fn receive_with_descriptors(&mut self) -> Received {
        let mut bytes = [0; 16 << 10];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let message =
            match rustix::net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut bytes)], &mut extra, sys::RECEIVE) {
                Err(Errno::AGAIN) => return Received::Nothing,
                Err(Errno::INTR) => return Received::More,
                Ok(message) if message.bytes > 0 && self.parcels.len() < MAX_PARCELS => message,
                _ => return Received::End,
            };
        self.inbox.push(&bytes[..message.bytes]);
        let mut descriptors: Vec<OwnedFd> = Vec::new();
        for item in extra.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = item {
                descriptors.extend(rights.map(sys::received));
            }
        }
        if !descriptors.is_empty() || message.flags.contains(ReturnFlags::CTRUNC) {
            self.parcels.push_back(descriptors.try_into().ok());
        }
        Received::More
    }

    /// The descriptors of the frame that was just taken from the inbox, if they all arrived.
    pub fn take_descriptors(&mut self) -> Option<Descriptors> {
        self.parcels.pop_front().flatten()
    }

    fn send(&self, more: &[u8], extra: &mut SendAncillaryBuffer<'_, '_, '_>) -> io::Result<usize> {
        let parts = [IoSlice::new(&self.outbox), IoSlice::new(more)];
        match rustix::io::retry_on_intr(|| rustix::net::sendmsg(&self.socket, &parts, extra, sys::SEND)) {
            // The second is how macOS says that there is no room for descriptors.
            Err(Errno::AGAIN | Errno::MSGSIZE) => Ok(0),
            sent => Ok(sent?),
        }
    }

    /// Sends as much of the outbox as the socket takes, and says whether that was all.
    pub fn flush(&mut self) -> io::Result<bool> {
        self.flush_with(&[])
    }

    /// Like [`Channel::flush`] with `more` at the end of the outbox, but copies only what could not be sent.
    pub fn flush_with(&mut self, more: &[u8]) -> io::Result<bool> {
        if !self.outbox.is_empty() || !more.is_empty() {
            let sent = self.send(more, &mut SendAncillaryBuffer::default())?;
            let of_outbox = sent.min(self.outbox.len());
            self.outbox.drain(..of_outbox);
            self.outbox.extend_from_slice(&more[sent - of_outbox..]);
        }
        Ok(self.outbox.is_empty())
    }

    /// Sends a frame with descriptors, or gives `false` if the socket is full and this has to be tried again.
    pub fn send_with_descriptors(&mut self, frame: &[u8], descriptors: [BorrowedFd<'_>; 3]) -> io::Result<bool> {
        if !self.flush()? {
            return Ok(false);
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        extra.push(SendAncillaryMessage::ScmRights(&descriptors));
        let sent = self.send(frame, &mut extra)?;
        if sent > 0 {
            self.outbox.extend_from_slice(&frame[sent..]);
        }
        Ok(sent > 0)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
