//! A quick pass over all output, for what cannot wait until the screen catches up.

use ptykeep_api::escape::{Csi, Query, Scanner, Skimmed, Token, osc_body};
use ptykeep_api::limits::STATUS_REPORT;

use super::dispatch::{SHIFT_IN, SHIFT_OUT};
use super::notification::{Notification, Notifications};
use super::osc::split_osc;
use super::settings::{FOCUS_REPORTS, SIZE_REPORTS};
use super::shortcut::{Run, Shortcut};
use super::status::StatusReport;
use super::title::Title;

const BELL: u8 = 0x07;
const MAX_CALLS: usize = 9;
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
    /// The program has turned focus reports on, with a sequence that ends at this offset.
    FocusReports(u64),
    /// The program has turned size reports on, with a sequence that ends at this offset.
    SizeReports(u64),
    /// The URL of OSC 7.
    Directory(Vec<u8>),
    /// The program says something about itself, which ends at this offset.
    Sign(Sign, u64),
}

/// What a program shows of its activity. Its text has no controls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sign {
    /// The bell rang, once or more.
    Bell,
    /// OSC 9, 99 or 777.
    Notification(Notification),
    /// OSC 7501.
    Status(StatusReport),
    /// OSC 0 or 2.
    Title(String),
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
    notifications: Notifications,
}

impl Skimmer {
    /// Begins at `offset`, which is between sequences, for a screen with that much scrollback.
    pub fn new(offset: u64, scrollback_lines: usize) -> Skimmer {
        let run = Run::new(offset, scrollback_lines);
        let (scanner, notifications) = Default::default();
        Skimmer { scanner, offset, fragment_start: offset, run, earlier: None, notifications }
    }

    /// Reads the next bytes. Bells with no other notice between them count as one, the last.
    pub fn skim(&mut self, bytes: &[u8], notices: &mut Vec<Notice>) {
        let Skimmer { scanner, offset, fragment_start, run, earlier, notifications } = self;
        scanner.skim(bytes, |skimmed, end| {
            let end = *offset + end as u64;
            let token = match skimmed {
                Skimmed::Token(token) => token,
                Skimmed::Styled(lines) => return run.add_styled(memchr::memchr_iter(b'\n', lines).count() as u64),
            };
            let run_goes_on = match token {
                Token::Text(text) => {
                    if skim_text(text, end, run, earlier) {
                        let after_bell = text.iter().rev().take_while(|&&byte| byte != BELL).count();
                        notices.pop_if(|last| matches!(last, Notice::Sign(Sign::Bell, _)));
                        add_sign(notices, Sign::Bell, end - after_bell as u64);
                    }
                    true
                }
                Token::Sequence(sequence) if run.restyle.add(sequence) || stays_in_row(sequence) => true,
                Token::Sequence(sequence) => {
                    if let Some(query) = Query::parse(sequence) {
                        notices.push(Notice::Query { query, end });
                    } else if let Some(sign) = sign(sequence, notifications) {
                        add_sign(notices, sign, end);
                    } else if let Some((7, url)) = osc_body(sequence).and_then(split_osc) {
                        notices.pop_if(|last| matches!(last, Notice::Directory(_)));
                        notices.push(Notice::Directory(url.to_vec()));
                    } else {
                        notices.extend(turns_on(FOCUS_REPORTS, sequence).then_some(Notice::FocusReports(end)));
                        notices.extend(turns_on(SIZE_REPORTS, sequence).then_some(Notice::SizeReports(end)));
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

/// Of a long run of calls for attention, the first few and the last are kept.
fn add_sign(notices: &mut Vec<Notice>, sign: Sign, end: u64) {
    let is_call = |notice: &Notice| matches!(notice, Notice::Sign(Sign::Bell | Sign::Notification(_), _));
    let notice = Notice::Sign(sign, end);
    if is_call(&notice) && notices.last_chunk::<MAX_CALLS>().is_some_and(|run| run.iter().all(is_call)) {
        notices.pop();
    }
    notices.push(notice);
}

fn sign(sequence: &[u8], notifications: &mut Notifications) -> Option<Sign> {
    match split_osc(osc_body(sequence)?)? {
        (0 | 2, text) => Some(Sign::Title(Title::printable(text))),
        (7501, body) if sequence.len() <= STATUS_REPORT.most => StatusReport::parse(body).map(Sign::Status),
        (command, arguments) => notifications.read(command, arguments).map(Sign::Notification),
    }
}

/// For a private mode of four digits.
fn turns_on(mode: u16, sequence: &[u8]) -> bool {
    matches!(sequence, [_, b'[', b'?', _, _, _, _, .., b'h'])
        && Csi::parse(sequence).is_some_and(|csi| csi.params().any(|given| given == mode))
}
