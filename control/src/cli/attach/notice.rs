//! The words that say where the user is. They cover one row for a moment, while the program is quiet, and leave no trace.

use std::time::{Duration, Instant};

use ptykeep_screen::Screen;
use ptykeep_shared::size::Size;

use super::outage::{ENTER, LEAVE, unfinished};
use crate::cli::table;
use crate::quoting::printable;

const SHOWN_FOR: Duration = Duration::from_secs(4);
const QUIET: Duration = Duration::from_millis(120);
/// With more to emulate than this, they are not worth it.
const MOST_BYTES: usize = 2 << 20;
/// The words are drawn between a save and a restore of the cursor, which would replace what the program has saved.
const SAVED_CURSOR: &[u8] = b"\x1b7";

pub struct Notice {
    words: String,
    size: Size,
    /// What the terminal shows, once it has been fed `unfed`.
    screen: Option<Screen>,
    unfed: Vec<u8>,
    /// When to draw them, unless they are drawn.
    quiet_at: Option<Instant>,
    until: Instant,
    /// Puts their row back.
    erasure: Vec<u8>,
}

impl Notice {
    pub fn new(words: &str, size: Size) -> Notice {
        let words: String = table::cut(&printable(&format!(" {words} ")), usize::from(size.cols()) - 1);
        let (screen, unfed, quiet_at, erasure) = Default::default();
        Notice { words, size, screen, unfed, quiet_at, until: Instant::now() + SHOWN_FOR, erasure }
    }

    pub fn due(&self) -> Instant {
        self.quiet_at.map_or(self.until, |at| at.min(self.until))
    }

    pub fn end(&mut self) {
        self.until = Instant::now();
    }

    pub fn erase(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.erasure)
    }

    /// Amends what the terminal is to be given next. Gives whether the notice goes on.
    pub fn amend(&mut self, out: &mut Vec<u8>, is_last: bool) -> bool {
        let now: Instant = Instant::now();
        let goes_on: bool = !is_last && now < self.until && self.unfed.len() + out.len() <= MOST_BYTES;
        if goes_on && out.is_empty() {
            if self.quiet_at.take_if(|at| *at <= now).is_some() {
                self.draw(out);
            }
            return true;
        }
        if goes_on {
            self.unfed.extend(&*out);
            self.quiet_at = Some(now + QUIET);
        }
        out.splice(..0, self.erase());
        goes_on
    }

    /// In the last row if that is blank, and otherwise in the first.
    fn draw(&mut self, out: &mut Vec<u8>) {
        let (screen, rows) = (self.screen.get_or_insert_with(|| Screen::new(self.size, 0)), self.size.rows());
        let is_whole: bool = unfinished(&self.unfed) == 0;
        screen.feed(&std::mem::take(&mut self.unfed));
        if !is_whole || memchr::memmem::find(&screen.snapshot(false), SAVED_CURSOR).is_some() {
            return;
        }
        let text: String = screen.text(false, true);
        let (enter, covered): (String, &str) = match text.lines().count() < usize::from(rows) {
            true => (ENTER.replace("\x1b[H", &format!("\x1b[{rows}H")), ""),
            false => (ENTER.to_owned(), text.lines().next().unwrap_or_default()),
        };
        out.extend(format!("{enter}\x1b[7m{}{LEAVE}", self.words).into_bytes());
        self.erasure = format!("{enter}{covered}{LEAVE}").into_bytes();
    }
}
