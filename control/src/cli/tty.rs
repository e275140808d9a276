//! The user's own terminal, and the signals that concern it.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::size::Size;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};

/// The terminal's size, if there is one and it knows.
pub fn size() -> Option<Size> {
    let size = termios::tcgetwinsize(stdout()).or_else(|_| termios::tcgetwinsize(stdin())).ok()?;
    (size.ws_col != 0 && size.ws_row != 0).then(|| Size::clamped(size.ws_col, size.ws_row))
}

/// The path of the terminal that shows standard output.
pub fn path() -> Option<Bytes> {
    termios::ttyname(stdout(), []).ok().map(|name| Bytes(name.into_bytes()))
}

/// Writes to standard output, unbuffered, even if somebody has made it non-blocking.
pub fn write(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(stdout(), bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN) => drop(rustix::event::poll(&mut [PollFd::new(&stdout(), PollFlags::OUT)], None)),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Stops a background job until it is in the foreground. Before that, the settings are those of the shell's prompt.
pub fn await_foreground() {
    let _ = termios::tcdrain(stdin());
}

/// Stops this process, as the SIGTSTP that it has caught would have.
pub fn stop_until_foreground() {
    let _ = signal_hook::low_level::emulate_default_handler(libc::SIGTSTP);
    await_foreground();
}

/// Standard input in raw mode, until this is dropped.
pub struct Raw(Termios);

impl Raw {
    /// `None` if standard input is no terminal.
    pub fn enter() -> Option<Raw> {
        Some(Raw(termios::tcgetattr(stdin()).ok()?)).inspect(Raw::apply)
    }

    /// Also after a stop, during which the user's shell has put its own settings back.
    pub fn apply(&self) {
        let mut raw = self.0.clone();
        raw.make_raw();
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &raw);
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

/// Readable when the window has changed, the process goes on after a stop, or it is to stop or end.
pub struct Signals {
    pipe: UnixStream,
    ending: Arc<AtomicUsize>,
    come: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        const ENDING: [i32; 6] =
            [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
        let ((pipe, wake), ending) = (UnixStream::pair()?, Arc::new(AtomicUsize::new(0)));
        let come = Arc::new(AtomicBool::new(false));
        pipe.set_nonblocking(true)?;
        for signal in ENDING {
            signal_hook::flag::register_usize(signal, Arc::clone(&ending), signal as usize)?;
            crate::sys::die_after_signal(signal, 5)?;
        }
        // Output to a file or a pipe has no modes to undo, and simply goes on after a stop.
        let stopping = termios::isatty(stdout()).then_some(libc::SIGTSTP);
        if let Some(signal) = stopping {
            signal_hook::flag::register_usize(signal, Arc::clone(&ending), signal as usize)?;
        }
        for signal in ENDING.into_iter().chain(stopping).chain([libc::SIGWINCH, libc::SIGCONT]) {
            signal_hook::flag::register(signal, Arc::clone(&come))?;
            signal_hook::low_level::pipe::register(signal, wake.try_clone()?)?;
        }
        Ok(Signals { pipe, ending, come })
    }

    /// Whether there is something to take, without a system call.
    pub fn have_come(&self) -> bool {
        self.come.load(Ordering::SeqCst)
    }

    /// Gives the signal that is to stop or end this process, if one has come.
    pub fn take(&mut self) -> Option<u8> {
        self.come.store(false, Ordering::SeqCst);
        while self.pipe.read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        Some(self.ending.swap(0, Ordering::SeqCst) as u8).filter(|&signal| signal != 0)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
