//! A quick pass over all output, for what cannot wait until the screen catches up.

use ptykeep_shared::escape::{Query, Scanner, Skimmed, Token, osc_body};

use super::dispatch::{SHIFT_IN, SHIFT_OUT, split_osc};
use super::shortcut::{Run, Shortcut};
use super::title::printable;

const BELL: u8 = 0x07;
const MAX_TITLE_CHARS: usize = 256;
const MAX_BODY_CHARS: usize = ptykeep_shared::limits::NOTIFICATION.most;
const MAX_NOTIFICATIONS: usize = 8;
/// A shortcut can end once in each piece of text, so long ones are divided.
const PIECE: usize = 4096;
/// Below this length, one loop is quicker than two searches.
const SHORT_TEXT: usize = 16;

/// Something in the output that control must act on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The program is waiting for a reply.
    Query {
        /// What it asked.
        query: Query,
        /// The offset just past the query.
        end: u64,
    },
    /// The bell rang, once or more.
    Bell,
    /// A desktop notification: OSC 9 or 777. Its text has no controls.
    Notification {
        /// Empty for OSC 9.
        title: String,
        /// The message.
        body: String,
    },
}

/// Finds queries, calls for attention and shortcuts in a session's output, without emulating it.
#[derive(Debug)]
pub struct Skimmer {
    scanner: Scanner,
    offset: u64,
    /// Where the latest sequence that came in fragments began.
    fragment_start: u64,
    run: Run,
    /// Through the latest finished run that had one.
    earlier: Option<Shortcut>,
}

impl Skimmer {
    /// Begins at `offset`, which is between sequences, for a screen with that much scrollback.
    pub fn new(offset: u64, scrollback_lines: usize) -> Skimmer {
        let run = Run::new(offset, scrollback_lines);
        Skimmer { scanner: Scanner::default(), offset, fragment_start: offset, run, earlier: None }
    }

    /// Reads the next bytes. One call adds every query to `notices`, but at most one bell and a few notifications.
    pub fn skim(&mut self, bytes: &[u8], notices: &mut Vec<Notice>) {
        let Skimmer { scanner, offset, fragment_start, run, earlier } = self;
        let (mut rang, mut notifications) = (false, 0);
        scanner.skim(bytes, |skimmed, end| {
            let end = *offset + end as u64;
            let token = match skimmed {
                Skimmed::Token(token) => token,
                Skimmed::Styled(lines) => return run.add_styled(memchr::memchr_iter(b'\n', lines).count() as u64),
            };
            let run_goes_on = match token {
                Token::Text(text) => {
                    let bell = skim_text(text, end, run, earlier);
                    if bell && !std::mem::replace(&mut rang, true) {
                        notices.push(Notice::Bell);
                    }
                    true
                }
                Token::Sequence(sequence) if run.restyle.add(sequence) || stays_in_row(sequence) => true,
                Token::Sequence(sequence) => {
                    if let Some(query) = Query::parse(sequence) {
                        notices.push(Notice::Query { query, end });
                    } else if notifications < MAX_NOTIFICATIONS
                        && let Some(notice) = notification(sequence)
                    {
                        notifications += 1;
                        notices.push(notice);
                    }
                    false
                }
                Token::Fragment(fragment) => {
                    if fragment.starts_with(b"\x1b") {
                        *fragment_start = end - fragment.len() as u64;
                    }
                    false
                }
            };
            if !run_goes_on {
                *earlier = run.restart(end).or(*earlier);
            }
        });
        *offset += bytes.len() as u64;
    }

    /// The latest offset that is between sequences, where a new skimmer could begin.
    pub fn settled(&self) -> u64 {
        if self.scanner.in_fragment() { self.fragment_start } else { self.offset - self.scanner.held().len() as u64 }
    }

    /// Notes a resize at the current offset. No shortcut crosses it, or counts on lines beyond it.
    pub fn barrier(&mut self) {
        self.earlier = self.run.restart(self.offset).or(self.earlier);
    }

    /// The first known shortcut for a screen that has been fed up to `screen_offset`. Another may follow it.
    pub fn shortcut(&self, screen_offset: u64) -> Option<Shortcut> {
        let mut known = self.earlier.into_iter().chain(self.run.shortcut());
        let mut shortcut = known.find(|shortcut| shortcut.to > screen_offset)?;
        shortcut.from = shortcut.from.max(screen_offset);
        Some(shortcut)
    }
}

/// The controls that a piece of text has.
#[derive(Default)]
struct Controls {
    line_feeds: u64,
    bell: bool,
    /// A change of character set, which would outlast a shortcut.
    shift: bool,
}

impl Controls {
    #[inline]
    fn of(text: &[u8]) -> Controls {
        let mut controls = Controls::default();
        if text.len() > SHORT_TEXT && memchr::memchr3(BELL, SHIFT_OUT, SHIFT_IN, text).is_none() {
            controls.line_feeds = memchr::memchr_iter(b'\n', text).count() as u64;
            return controls;
        }
        for &byte in text.iter().filter(|&&byte| byte <= SHIFT_IN) {
            controls.line_feeds += u64::from(byte == b'\n');
            controls.bell |= byte == BELL;
            controls.shift |= byte >= SHIFT_OUT;
        }
        controls
    }
}

/// Adds text that ends at the offset `end` to the run. Returns whether it rang the bell.
#[inline]
fn skim_text(text: &[u8], end: u64, run: &mut Run, earlier: &mut Option<Shortcut>) -> bool {
    let (mut offset, mut bell) = (end - text.len() as u64, false);
    for piece in text.chunks(PIECE) {
        offset += piece.len() as u64;
        let controls = Controls::of(piece);
        bell |= controls.bell;
        if controls.shift {
            *earlier = run.restart(offset).or(*earlier);
        } else if controls.line_feeds > 0 {
            run.add_lines(controls.line_feeds, piece, offset);
        }
    }
    bell
}

/// Whether a sequence only erases or moves within the cursor's row, as compilers, `grep` and progress bars do.
fn stays_in_row(sequence: &[u8]) -> bool {
    matches!(sequence, [_, b'[', count @ .., b'K' | b'G' | b'C' | b'D' | b'X'] if count.iter().all(u8::is_ascii_digit))
}

fn notification(sequence: &[u8]) -> Option<Notice> {
    let (title, body) = match split_osc(osc_body(sequence)?)? {
        // ConEmu's commands, such as `9;4;1;50` for progress, are numbered from 1 to 12.
        (9, body) if body.is_empty() || matches!(split_osc(body), Some((1..=12, _))) => return None,
        (9, body) => (&b""[..], body),
        (777, arguments) => {
            let mut fields = arguments.strip_prefix(b"notify;")?.splitn(2, |&byte| byte == b';');
            (fields.next()?, fields.next().unwrap_or_default())
        }
        _ => return None,
    };
    Some(Notice::Notification { title: printable(title, MAX_TITLE_CHARS), body: printable(body, MAX_BODY_CHARS) })
}
