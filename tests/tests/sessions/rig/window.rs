//! A PTY whose far end is the test: it keeps every byte, and answers two queries as a terminal would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use super::bytes::count;
use crate::support::{Sandbox, eventually, until, wait_or_explain};

/// Longer than any query that is answered.
const OVERLAP: usize = 8;
/// Of a flood, at least so much of the end is kept.
const KEPT: usize = 16 << 20;

pub struct Window {
    master: File,
    slave: OwnedFd,
    child: Child,
    shown: Arc<Mutex<Vec<u8>>>,
    is_mute: Arc<AtomicBool>,
    /// The terminal's settings before the program started.
    pub first_settings: String,
}

fn read_and_answer(mut master: File, shown: &Mutex<Vec<u8>>, is_mute: &AtomicBool) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = master.read(&mut buffer) {
        let mut shown = shown.lock().unwrap();
        if shown.len() > 2 * KEPT {
            shown.drain(..KEPT);
        }
        let old = shown.len();
        shown.extend(&buffer[..length]);
        let from = old.saturating_sub(OVERLAP);
        if is_mute.load(Ordering::SeqCst) || !shown[from..].contains(&0x1b) {
            continue;
        }
        let answer = |end: usize| Window::ANSWERS.iter().find(|(query, _)| shown[..end].ends_with(query.as_bytes()));
        let replies: String = (old + 1..=shown.len()).filter_map(answer).map(|(_, reply)| *reply).collect();
        drop(shown);
        let _ = master.write_all(replies.as_bytes());
    }
}

impl Window {
    /// Queries, and replies that control would never give.
    pub const ANSWERS: [(&str, &str); 2] = [("\x1b[c", "\x1b[?64;99c"), ("\x1b[6n", "\x1b[77;77R")];

    /// Runs `ptykeep` in a terminal of 80x24.
    pub fn open(sandbox: &Sandbox, args: &[&str]) -> Window {
        Window::sized(sandbox, args, (80, 24))
    }

    pub fn sized(sandbox: &Sandbox, args: &[&str], size: (u16, u16)) -> Window {
        Window::run(Window::command(sandbox, args), size)
    }

    /// `ptykeep`, made to take its standard input for its controlling terminal. An attach adds no words of its own to the output.
    pub fn command(sandbox: &Sandbox, args: &[&str]) -> Command {
        let mut command = sandbox.program("setsid");
        let (before, after) = args.split_at(args.iter().position(|&word| word == "attach").map_or(0, |at| at + 1));
        command.arg("--ctty").arg(&sandbox.executable).args(before).args(before.first().map(|_| "--quiet")).args(after);
        command
    }

    pub fn run(mut command: Command, (ws_col, ws_row): (u16, u16)) -> Window {
        let master = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        pty::unlockpt(&master).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(pty::ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        termios::tcsetwinsize(&master, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let first_settings = format!("{:?}", termios::tcgetattr(&slave).unwrap());
        let end = || slave.try_clone().unwrap();
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (shown, is_mute): (Arc<Mutex<Vec<u8>>>, Arc<AtomicBool>) = Default::default();
        let (reader, kept, muted) = (master.try_clone().unwrap(), Arc::clone(&shown), Arc::clone(&is_mute));
        std::thread::spawn(move || read_and_answer(reader, &kept, &muted));
        Window { master, slave, child, shown, is_mute, first_settings }
    }

    /// Answers no query from now on.
    pub fn mute(self) -> Window {
        self.is_mute.store(true, Ordering::SeqCst);
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn settings(&self) -> String {
        format!("{:?}", termios::tcgetattr(&self.slave).unwrap())
    }

    /// Waits until keys reach the client as they are typed.
    #[track_caller]
    pub fn ready(self) -> Window {
        until("raw mode", || !termios::tcgetattr(&self.slave).unwrap().local_modes.contains(LocalModes::ICANON));
        self
    }

    pub fn resize(&self, (ws_col, ws_row): (u16, u16)) {
        termios::tcsetwinsize(&self.master, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    pub fn press(&self, keys: impl AsRef<[u8]>) {
        (&self.master).write_all(keys.as_ref()).unwrap();
    }

    /// Like [`Window::press`], and waits until the client has read the keys.
    pub fn press_alone(&self, keys: impl AsRef<[u8]>) {
        let reads = || {
            let io = std::fs::read_to_string(format!("/proc/{}/io", self.pid())).unwrap();
            io.lines().find(|line| line.starts_with("rchar")).unwrap().to_owned()
        };
        let before = reads();
        self.press(keys);
        until("the client reads", || reads() != before);
    }

    pub fn shown(&self) -> Vec<u8> {
        self.shown.lock().unwrap().clone()
    }

    /// Waits until this is among the last 256 KiB shown.
    #[track_caller]
    pub fn expect(&self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        let last = |most: usize| {
            let shown = self.shown.lock().unwrap();
            shown[shown.len().saturating_sub(most)..].to_vec()
        };
        wait_or_explain(|| match count(&last(256 << 10), text) {
            0 => Err(format!("no {} in {}", text.escape_ascii(), last(2000).escape_ascii())),
            _ => Ok(()),
        });
    }

    /// Waits for the client's end and for all that it wrote, and gives its status.
    #[track_caller]
    pub fn status(&mut self) -> i32 {
        let status = eventually("the client ends", || self.child.try_wait().unwrap());
        rustix::io::write(&self.slave, b"<end>").unwrap();
        self.expect("<end>");
        status.code().unwrap_or_else(|| panic!("the client ended by {status}"))
    }

    #[track_caller]
    pub fn detach(&mut self) {
        self.press("\x1c");
        assert_eq!(self.status(), 0);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
