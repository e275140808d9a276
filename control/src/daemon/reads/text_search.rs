//! Waits for text: in the output, and on the screen, where a program may have painted it in pieces.

use std::ops::Range;
use std::rc::Rc;

use ptykeep_api::escape::{Csi, Scanner, Token};
use ptykeep_api::limits::{COMPILED_PATTERN, PATTERN};
use ptykeep_api::{Code, Error, Match};
use ptykeep_engine::record::Found;
use ptykeep_engine::state::waits::Topic;
use ptykeep_screen::Screen;
use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;
use regex::bytes::{Regex, RegexBuilder};
use tokio::time::Instant;

use crate::daemon::budget::{Budget, Share};
use crate::daemon::call;
use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::daemon::reads::output;
use crate::daemon::rings::screens;
use crate::history::{ANSWER, TURN, feed_until};

/// A match may begin this far back in output that has been searched already.
const OVERLAP: usize = PATTERN.most;
/// A pattern is compiled within each of these in turn, to learn what memory it takes. The first is not counted.
const COMPILED_SIZES: [usize; 7] = [16 << 10, 64 << 10, 256 << 10, 1 << 20, 2 << 20, 4 << 20, COMPILED_PATTERN.most];
/// After more output than this at once the screen is not looked at: that would slow a flood to the emulator's pace.
const FLOOD: usize = 64 << 10;
const FLOOD_PAUSE: std::time::Duration = std::time::Duration::from_millis(50);
/// Between two looks at a screen that is far behind.
const LAG_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);
/// A replay begins this far before the output that it judges, to have the cells that were not painted again.
const REPLAY_CONTEXT: usize = 1 << 20;
/// It judges no more than this, the latest.
const REPLAY_LIMIT: usize = 4 << 20;
/// It looks at its screen at the end of each synchronized frame, and at least after this many bytes.
const REPLAY_STEP: usize = 4096;
const END_OF_FRAME: &[u8] = b"\x1b[?2026l";
/// It lets other sessions have a turn after this many bytes.
const REPLAY_TURN: usize = 32 << 10;

/// Looks for a pattern in output without its escape sequences and carriage returns.
pub struct Search {
    pattern: Rc<Regex>,
    scanner: Scanner,
    text: Vec<u8>,
    /// The output has moved the cursor since this was last cleared, so the screen may read otherwise.
    has_painted: bool,
    _memory: Option<Share>,
}

/// What a person reads for a sequence that moves the cursor: a space within the row, and otherwise a new line.
fn separator(sequence: &[u8]) -> Option<u8> {
    match sequence {
        [_, b'[', .., b'C' | b'G' | b'`' | b'a' | b'I'] => Csi::parse(sequence).map(|_| b' '),
        [_, b'[', .., b'A' | b'B' | b'D' | b'E' | b'F' | b'H' | b'd' | b'f'] | [_, b'8' | b'D' | b'E' | b'M'] => {
            Some(b'\n')
        }
        _ => None,
    }
}

fn is_read(byte: u8) -> bool {
    byte >= b' ' || byte == b'\n' || byte == b'\t'
}

fn describe(text: &[u8], found: Range<usize>, offset: Offset) -> Match {
    let start: usize = memchr::memrchr(b'\n', &text[..found.start]).map_or(0, |at| at + 1);
    let end: usize = memchr::memchr(b'\n', &text[found.start..]).map_or(text.len(), |at| found.start + at);
    let string = |part: Range<usize>| {
        String::from_utf8_lossy(&text[part.start..part.end.min(part.start + OVERLAP)]).into_owned()
    };
    Match { line: string(start.max(found.start.saturating_sub(OVERLAP / 2))..end), text: string(found), offset }
}

impl Search {
    pub fn new(pattern: &str, budget: &Budget) -> Result<Search, Error> {
        for size in COMPILED_SIZES {
            let _memory = (size > COMPILED_SIZES[0]).then(|| budget.take(size)).transpose()?;
            match RegexBuilder::new(pattern).multi_line(true).size_limit(size).build() {
                Ok(pattern) => {
                    let (scanner, text, has_painted) = Default::default();
                    return Ok(Search { pattern: Rc::new(pattern), scanner, text, has_painted, _memory });
                }
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(error) => return Err(Code::BadInput.error(format!("bad regular expression: {error}"))),
            }
        }
        Err(Code::BadInput.error(format!("bad regular expression: it repeats too much {COMPILED_PATTERN}")))
    }

    /// `start` is the offset of the output.
    fn find(&mut self, start: Offset, output: &[u8]) -> Option<Match> {
        // The byte before the overlap stays too, so that `^` does not match where the text was cut.
        let cut = self.text.len().saturating_sub(OVERLAP + 1);
        let from = usize::from(self.text.len() > OVERLAP);
        self.text.drain(..cut);
        // For each run of text: where it ends in `text`, and in the output.
        let mut runs: Vec<(usize, usize)> = Vec::new();
        self.scanner.scan(output, |token, end| match token {
            Token::Text(text) => {
                self.has_painted |=
                    text.contains(&0x08) || text.windows(2).any(|two| two[0] == b'\r' && two[1] >= b' ');
                self.text.extend(text.iter().filter(|&&byte| is_read(byte)));
                runs.push((self.text.len(), end));
            }
            Token::Sequence(sequence) => {
                self.has_painted |= !sequence.ends_with(b"m");
                if let Some(separator) = separator(sequence)
                    && self.text.last().is_some_and(|last| *last != b'\n' && *last != separator)
                {
                    self.text.push(separator);
                }
            }
            Token::Fragment(_) => {}
        });
        let found: Range<usize> = self.pattern.find_at(&self.text, from)?.range();
        let (text_end, end) =
            runs.into_iter().find(|&(text_end, _)| text_end >= found.end).unwrap_or((found.end, output.len()));
        let last: Option<usize> = (0..end).rev().filter(|&at| is_read(output[at])).nth(text_end - found.end);
        Some(describe(&self.text, found, start + last.map_or(0, |last| last + 1)))
    }

    /// Output has been lost here, so nothing before it is part of a match with what follows.
    fn skip_gap(&mut self) {
        self.scanner.reset();
        self.text.clear();
    }
}

/// The ways to read a screen. A prompt's last blanks count too, though they look like none.
fn readings(screen: &Screen) -> [String; 3] {
    let as_read: String = screen.unwrapped_text();
    [as_read.replace('\u{a0}', " "), as_read, screen.cursor_text().before]
}

fn count(pattern: &Regex, screen: &Screen) -> usize {
    readings(screen).iter().map(|text| pattern.find_iter(text.as_bytes()).count()).max().unwrap_or(0)
}

fn last_match(pattern: &Regex, screen: &Screen, offset: Offset) -> Option<Match> {
    let find =
        |text: &String| Some(describe(text.as_bytes(), pattern.find_iter(text.as_bytes()).last()?.range(), offset));
    readings(screen).iter().find_map(find)
}

/// With `screen`, text that is on the screen counts however old it is. Without, only what came there after `from`.
pub async fn wait_for_text(
    call: &Call,
    found: Found,
    mut search: Search,
    mut from: Offset,
    screen: bool,
    deadline: Option<Instant>,
) -> Result<Option<Match>, Error> {
    // The screen has been judged up to this offset, and showed the pattern so often then.
    let (mut judged, mut shown): (Offset, Option<usize>) = (from, None);
    loop {
        let output = call.with(move |daemon| output::piece(daemon, found, from)).await?;
        if output.offset > from {
            search.skip_gap();
        }
        from = output.offset + output.bytes.0.len();
        if !output.bytes.0.is_empty()
            && let Some(found) = search.find(output.offset, &output.bytes.0)
        {
            return Ok(Some(found));
        }
        let is_last_look = output.exit.is_some() || deadline.is_some_and(|deadline| deadline <= Instant::now());
        let is_calm = from >= output.head && (output.bytes.0.len() < FLOOD || is_last_look);
        let needs_screen = is_calm && (screen || search.has_painted);
        let is_lagging = needs_screen && !screens::await_screen(call, found.incarnation).await;
        let pattern: Rc<Regex> = Rc::clone(&search.pattern);
        if is_lagging
            && screen
            && let Some(found) =
                screens::look_at(call, found.incarnation, move |it, at| last_match(&pattern, it, at)).await
        {
            return Ok(Some(found));
        }
        if needs_screen && !is_lagging {
            let pattern: Rc<Regex> = Rc::clone(&search.pattern);
            let on_screen = move |daemon: &mut Daemon| {
                let (screen, offset) = daemon.terminals.screen(found.incarnation, ANSWER)?;
                Some((last_match(&pattern, screen, offset)?, count(&pattern, screen)))
            };
            let (last, count): (Option<Match>, Option<usize>) = call.with(on_screen).await.unzip();
            let count: usize = count.unwrap_or(0);
            let may_be_new = search.has_painted && shown.is_none_or(|shown| count > shown);
            if screen && last.is_some() {
                return Ok(last);
            }
            if may_be_new && let Some(found) = find_painted(call, found, &search.pattern, judged).await {
                return Ok(Some(found));
            }
            (judged, shown, search.has_painted) = (from, Some(count), false);
        }
        if output.exit.is_some() {
            return Err(Code::Ended.error("the program ended without printing that"));
        }
        let has_news = move |daemon: &mut Daemon| {
            let runs: bool = daemon.state().find(&found.pinned()).is_ok_and(|record| record.run.ended.is_none());
            (!runs || output::head(daemon, found) != Ok(from)).then_some(())
        };
        let is_late = || deadline.is_some_and(|deadline| deadline <= Instant::now());
        // The screen is looked at once a flood has ended.
        let pause = match (is_calm, is_lagging) {
            (false, _) => call::after(FLOOD_PAUSE),
            (true, true) => call::after(LAG_PAUSE),
            (true, false) => None,
        };
        let wake = deadline.into_iter().chain(pause).min();
        if from >= output.head
            && (is_late() || (call.watch(Topic::Session(found.id), wake, has_news).await.is_none() && wake == deadline))
        {
            return Ok(None);
        }
    }
}

/// Output of one size, which is known while the ring has its marks.
struct Replayed {
    size: Option<Size>,
    start: Offset,
    bytes: Vec<u8>,
}

fn read_for_replay(daemon: &mut Daemon, found: Found, at: Offset, mut until: Offset) -> Replayed {
    let ((history, ring), mut size, mut bytes) = (daemon.terminal(found.incarnation).parts(), None, Vec::new());
    if let Some(ring) = ring {
        let (number, mark) = ring.mark_at(at);
        size = Some(mark.size);
        until = ring.mark_from(number + 1).map_or(until, |(_, next)| next.offset.clamp(at + 1, until));
    }
    let start: Offset = history.read(ring, at, until.since(at).min(REPLAY_TURN), &mut bytes);
    Replayed { size, start, bytes }
}

/// Replays the output on a screen of its own, to see whether the pattern came onto it after `since`.
async fn find_painted(call: &Call, found: Found, pattern: &Regex, since: Offset) -> Option<Match> {
    let begin = move |daemon: &mut Daemon| {
        Some((output::head(daemon, found).ok()?, daemon.terminals.screen(found.incarnation, ANSWER)?.0.size()))
    };
    let (end, size) = call.with(begin).await?;
    let since: Offset = since.max(end.back(REPLAY_LIMIT));
    let (mut screen, mut at, mut shown): (Screen, Offset, Option<usize>) =
        (Screen::new(size, 0), since.back(REPLAY_CONTEXT), None);
    while at < end {
        let until: Offset = if at < since { since } else { end };
        let Replayed { size, start, mut bytes } =
            call.with(move |daemon| read_for_replay(daemon, found, at, until)).await;
        if let Some(size) = size.filter(|size| *size != screen.size()) {
            screen.resize(size);
        }
        if start > at || bytes.is_empty() {
            (screen, shown, at) = (Screen::new(screen.size(), 0), None, start.max(at + 1));
            continue;
        }
        if at < since {
            let taken: usize = feed_until(&mut screen, &bytes, std::time::Instant::now() + TURN);
            bytes.truncate(taken);
        } else {
            let mut before = shown.unwrap_or_else(|| count(pattern, &screen));
            let mut fed: Offset = at;
            for step in frames(&bytes) {
                screen.feed(step);
                fed += step.len();
                let now: usize = count(pattern, &screen);
                if now > before {
                    return last_match(pattern, &screen, fed);
                }
                before = now;
            }
            shown = Some(before);
        }
        at += bytes.len();
    }
    None
}

/// Cuts output where a person may have seen the screen.
fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let window = &bytes[..bytes.len().min(REPLAY_STEP)];
        let length = memchr::memmem::find(window, END_OF_FRAME).map_or(window.len(), |at| at + END_OF_FRAME.len());
        bytes.split_off(..length).filter(|frame| !frame.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_found_across_pieces_and_escape_sequences() {
        let mut search = Search::new("^all done$", &Budget::default()).unwrap();
        let found: Vec<bool> = [&b"x\r\n\x1b]0;all done\x07al"[..], b"l \x1b[3", b"2mdone\r\n"]
            .map(|piece| search.find(Offset(0), piece).is_some())
            .into();
        assert_eq!(found, [false, false, true]);
    }

    #[test]
    fn the_place_where_old_text_was_cut_is_not_the_start_of_a_line() {
        let mut search = Search::new("^b", &Budget::default()).unwrap();
        assert!(search.find(Offset(0), &[&b"a"[..], &[b'b'; 2 * OVERLAP]].concat()).is_none());
        assert!(search.find(Offset(0), b"b").is_none());
    }
}
