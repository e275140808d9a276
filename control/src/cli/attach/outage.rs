//! How `attach` says that its link is down. On a terminal the words cover the top row, which is then put back.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use ptykeep_screen::Screen;
use ptykeep_shared::size::Size;

use crate::cli::context::warn;
use crate::cli::{table, tty};

/// With no keyboard, there is nobody to give up.
const UNATTENDED_OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// Saves the cursor with its pen and modes, goes to the top row and clears it.
pub const ENTER: &str = "\x1b7\x1b[?6l\x1b[H\x1b[m\x1b(B\x0f\x1b[2K";
pub const LEAVE: &str = "\x1b8";

pub struct Outage {
    has_keyboard: bool,
    /// Since when the link has been down, and why.
    down: Option<(Instant, String)>,
    /// What the terminal shows, if standard output is one.
    screen: Option<Screen>,
    /// The words that cover its top row.
    drawn: Option<String>,
    /// The start of a character, which the words must not cut off from its rest.
    held: Vec<u8>,
}

/// The length of the unfinished UTF-8 character at the end.
pub fn unfinished(bytes: &[u8]) -> usize {
    let is_start =
        |tail: &[u8]| str::from_utf8(tail).is_err_and(|it| it.valid_up_to() == 0 && it.error_len().is_none());
    (1..=bytes.len().min(3)).find(|&length| is_start(&bytes[bytes.len() - length..])).unwrap_or(0)
}

impl Outage {
    pub fn new(has_keyboard: bool) -> Outage {
        let screen = std::io::stdout().is_terminal().then(|| Screen::new(Size::DEFAULT, 0));
        Outage { has_keyboard, down: None, screen, drawn: None, held: Vec::new() }
    }

    pub fn why(&self) -> Option<&str> {
        self.down.as_ref().map(|(_, why)| why.as_str())
    }

    /// Takes why the link is down now, if it is. The error says that it is time to give up.
    pub fn note(&mut self, why: Option<String>) -> Result<(), String> {
        match (&self.down, &why) {
            _ if self.screen.is_some() => {}
            (None, Some(why)) => warn(format!("{why}; reconnecting")),
            (Some(_), None) => warn("reconnected"),
            _ => {}
        }
        let since = self.down.take().map_or_else(Instant::now, |(since, _)| since);
        self.down = why.map(|why| (since, why));
        let is_hopeless = !self.has_keyboard && since.elapsed() > UNATTENDED_OUTAGE_TIMEOUT;
        match self.why() {
            Some(why) if is_hopeless => Err(why.to_owned()),
            _ => Ok(()),
        }
    }

    /// Gives the last bytes that the terminal is owed.
    pub fn finish(&mut self) -> Vec<u8> {
        [self.erase(), std::mem::take(&mut self.held)].concat()
    }

    /// Gives the bytes that put the top row back.
    fn erase(&mut self) -> Vec<u8> {
        let Some(screen) = self.drawn.take().and(self.screen.as_ref()) else { return Vec::new() };
        format!("{ENTER}{}{LEAVE}", screen.text(false, true).lines().next().unwrap_or_default()).into_bytes()
    }

    /// Amends what the terminal is to be given next.
    pub fn draw(&mut self, out: &mut Vec<u8>) {
        let (Some(screen), size) = (&mut self.screen, tty::size().unwrap_or(Size::DEFAULT)) else { return };
        if screen.size() != size {
            screen.resize(size);
        }
        let words = |why: &str| format!("ptykeep: reconnecting ({})", why.lines().last().unwrap_or_default());
        let words = self.why().map(|why| table::cut(&words(why), usize::from(size.cols()) - 1));
        out.splice(..0, std::mem::take(&mut self.held));
        self.held = out.split_off(out.len() - unfinished(out));
        if out.is_empty() && words == self.drawn {
            return;
        }
        let erased = self.erase();
        if let Some(screen) = &mut self.screen {
            screen.feed(out);
        }
        out.splice(..0, erased);
        out.extend(words.iter().flat_map(|words| format!("{ENTER}\x1b[7m{words}{LEAVE}").into_bytes()));
        self.drawn = words;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_leave_no_trace_even_in_the_middle_of_a_character() {
        let size = tty::size().unwrap_or(Size::DEFAULT);
        let mut outage = Outage { screen: Some(Screen::new(size, 0)), ..Outage::new(true) };
        let (mut terminal, mut undisturbed) = (Screen::new(size, 0), Screen::new(size, 0));
        let (before, after) = "\x1b[31mtop\r\n\x1b[1m日本".as_bytes().split_at(18);
        for (bytes, why) in [(before, None), (b"", Some("cut")), (b"", Some("refused")), (after, None)] {
            let mut out = bytes.to_vec();
            outage.note(why.map(str::to_owned)).unwrap();
            outage.draw(&mut out);
            terminal.feed(&out);
            undisturbed.feed(bytes);
            let top = why.map_or_else(|| "top".to_owned(), |why| format!("ptykeep: reconnecting ({why})"));
            assert_eq!(terminal.text(false, false).lines().next().unwrap(), top);
        }
        assert_eq!(terminal.text(false, true), undisturbed.text(false, true));
    }
}
