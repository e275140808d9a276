//! A screen is stored as its size and its snapshot. Any emulator can load that, whatever its internals.
//!
//! No terminal needs to know which lines of the scrollback are frames, so only a checkpoint says it, in a first
//! sequence that other emulators ignore: `OSC ptykeep ; SINCE ; RUN ; RUN ... ST`. `SINCE` is the scrollback's
//! `since_clearing`, or empty. The runs count lines of output and of frames by turns.

use ptykeep_shared::size::Size;

use super::cell::{Cell, Ending};
use super::scrollback::{Kind, Scrollback};
use super::{Screen, text};

const HEAD_START: &str = "\x1b]ptykeep;";
const HEAD_END: &str = "\x1b\\";
const KINDS: [Kind; 2] = [Kind::Output, Kind::Frame];

impl Screen {
    /// What is stored of it: the snapshot with its scrollback, after a head if the screen has ever been cleared.
    pub fn checkpoint(&self) -> Vec<u8> {
        [head(&self.terminal.buffer.scrollback).into_bytes(), self.snapshot(true)].concat()
    }

    /// The screen that gave a checkpoint or a snapshot, ready for the byte that came next.
    pub fn from_snapshot(size: Size, snapshot: &[u8], scrollback_lines: usize) -> Screen {
        let Some((head, snapshot)) = split_head(snapshot) else {
            return Screen::load(size, snapshot, scrollback_lines);
        };
        // Frames can be there on top of the limit, and nothing may be evicted before they are known.
        let mut screen = Screen::load(size, snapshot, usize::MAX);
        let mut fields = head.split(';').map(|field| field.parse::<usize>().ok());
        let since_clearing: Option<usize> = fields.next().flatten();
        let runs = fields.flatten().zip(KINDS.into_iter().cycle());
        let mut kinds = runs.flat_map(|(count, kind)| std::iter::repeat_n(kind, count)).peekable();

        let mut scrollback = Scrollback::new(scrollback_lines);
        for (_, piece) in screen.terminal.buffer.scrollback.take() {
            // Only output can go on into the screen, so an unfinished last line is beyond the runs.
            let kind: Option<Kind> = if piece.ending() == Ending::Hard { kinds.next() } else { kinds.peek().copied() };
            scrollback.push_as(kind.unwrap_or(Kind::Output), piece);
        }
        scrollback.since_clearing = since_clearing;
        screen.terminal.buffer.scrollback = scrollback;
        screen
    }

    /// The plain [joined text](Screen::joined_text) of a checkpoint, with its scrollback. Only the last lines are emulated.
    pub fn text_of_checkpoint(size: Size, checkpoint: &[u8]) -> String {
        let snapshot: &[u8] = split_head(checkpoint).map_or(checkpoint, |(_, snapshot)| snapshot);
        // Both screens' rows come after the scrollback.
        let last_lines: Option<usize> = memchr::memmem::rfind_iter(snapshot, b"\r\n").nth(2 * usize::from(size.rows()));
        let (history, rest) = snapshot.split_at(last_lines.map_or(0, |end| end + 2));
        let mut text: String = text::text_of_painted_lines(&String::from_utf8_lossy(history));
        text.push_str(&Screen::load(size, rest, usize::MAX).joined_text(true, false));
        text.truncate(text.trim_end_matches('\n').len());
        text
    }

    /// A snapshot ends by placing the cursor, and may print the character before it again. If the release that
    /// wrote it gave some character in that row another width, this lands on a different one, and is taken back.
    fn load(size: Size, snapshot: &[u8], scrollback_lines: usize) -> Screen {
        let mut screen = Screen::new(size, scrollback_lines);
        let (painting, rest) = snapshot.split_at(end_of_last_cursor_position(snapshot).unwrap_or(snapshot.len()));
        screen.feed(painting);
        let y: usize = screen.terminal.buffer.cursor.y;
        let painted: Vec<Cell> = screen.terminal.buffer.page.row(y).to_vec();
        screen.feed(rest);
        if screen.terminal.buffer.page.row(y) != painted {
            screen.terminal.buffer.page.replace_row(y, &painted);
            (screen.terminal.printer.repeatable, screen.terminal.buffer.cursor.pending_wrap) = (None, false);
        }
        screen
    }
}

fn head(scrollback: &Scrollback) -> String {
    let mut runs: Vec<usize> = vec![0];
    for (kind, _) in scrollback.pieces().filter(|(_, piece)| piece.ending() == Ending::Hard) {
        if kind != KINDS[(runs.len() - 1) % 2] {
            runs.push(0);
        }
        *runs.last_mut().expect("there is a first run") += 1;
    }
    if runs.len() == 1 && scrollback.since_clearing.is_none() {
        return String::new();
    }
    let since: String = scrollback.since_clearing.map(|count| count.to_string()).unwrap_or_default();
    let runs: Vec<String> = runs.iter().map(usize::to_string).collect();
    format!("{HEAD_START}{since};{}{HEAD_END}", runs.join(";"))
}

fn split_head(checkpoint: &[u8]) -> Option<(&str, &[u8])> {
    let rest: &[u8] = checkpoint.strip_prefix(HEAD_START.as_bytes())?;
    let length: usize = memchr::memmem::find(rest, HEAD_END.as_bytes())?;
    Some((str::from_utf8(&rest[..length]).ok()?, &rest[length + HEAD_END.len()..]))
}

/// The index just past the last `CSI row ; column H`.
fn end_of_last_cursor_position(snapshot: &[u8]) -> Option<usize> {
    memchr::memmem::rfind_iter(snapshot, b"\x1b[").find_map(|start| {
        let params: usize = start + 2;
        let end: usize = params + snapshot[params..].iter().position(|byte| !matches!(byte, b'0'..=b'9' | b';'))?;
        (end > params && snapshot[end] == b'H').then_some(end + 1)
    })
}
