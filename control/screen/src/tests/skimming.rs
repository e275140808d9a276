//! The skimmer's notices, and that lazy emulation equals emulating everything.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use ptykeep_api::escape::Query;

use super::super::notification::Notification;
use super::streams::{Step, sgr, sizes, steps, text};
use super::*;

/// Uses a screen and a skimmer as control does.
struct Lazy {
    screen: Screen,
    skimmer: Skimmer,
    journal: Vec<u8>,
    /// How far the screen has read.
    offset: usize,
    skipped: usize,
}

impl Lazy {
    fn new(size: Size, scrollback_lines: usize) -> Lazy {
        let (screen, skimmer) = (Screen::new(size, scrollback_lines), Skimmer::new(0, scrollback_lines));
        Lazy { screen, skimmer, journal: Vec::new(), offset: 0, skipped: 0 }
    }

    fn output(&mut self, bytes: &[u8]) {
        self.journal.extend(bytes);
        self.skimmer.skim(bytes, &mut Vec::new());
    }

    fn feed_to(&mut self, offset: usize) {
        feed(&mut self.screen, &self.journal[self.offset..offset]);
        self.offset = offset;
    }

    fn take_shortcuts(&mut self) {
        while let Some(shortcut) = self.skimmer.shortcut(self.offset as u64) {
            self.feed_to(shortcut.from as usize);
            if self.screen.skip(&shortcut) {
                self.skipped += (shortcut.to - shortcut.from) as usize;
                self.offset = shortcut.to as usize;
            }
            self.feed_to(shortcut.to as usize);
        }
    }

    fn catch_up(&mut self) {
        self.take_shortcuts();
        self.feed_to(self.journal.len());
    }
}

/// Numbered lines. The pen is set only in the first half, so that a shortcut has to carry it.
fn flood() -> impl Strategy<Value = Step> {
    let extra = select(&["", "\x1b[K", "\x1b[3G", "\t\x08\x07", "\x0e", "\x1b[A"][..]);
    let ending = select(&["\r\n", "\r\n", "\n", "\n\r"][..]);
    let extra =
        (extra, select(&["", "\x1b[0m", "\x1b[m\x1b[4m"][..])).prop_map(|(extra, reset)| format!("{extra}{reset}"));
    (vec(sgr(), 3), text(), extra, ending, 900..2_500usize).prop_map(|(pens, text, extra, ending, count)| {
        let line = |number: usize| match number {
            ..400 => format!("{}{number}{extra}{text}{ending}", pens[number % 3]),
            _ => format!("{number}{ending}"),
        };
        Step::Output((0..count).map(line).collect::<String>().into_bytes())
    })
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn lazy_emulation_equals_emulating_everything(
        size in sizes(),
        rounds in vec((steps(12), flood()), 1..3),
        chunk in 1..9_000usize,
        habit in 0..3,
    ) {
        let (mut eager, mut lazy) = (Screen::new(size, 10), Lazy::new(size, 10));
        for step in rounds.iter().flat_map(|(steps, flood)| steps.iter().chain([flood])) {
            step.apply(&mut eager);
            let Step::Output(bytes) = step else {
                lazy.skimmer.barrier();
                lazy.catch_up();
                step.apply(&mut lazy.screen);
                if matches!(step, Step::Restart) {
                    lazy.skimmer = Skimmer::new(lazy.offset as u64, 10);
                }
                continue;
            };
            for piece in bytes.chunks(chunk) {
                lazy.output(piece);
                match habit {
                    0 => lazy.take_shortcuts(),
                    1 if lazy.offset < 300 => lazy.catch_up(),
                    _ => {}
                }
            }
        }
        lazy.catch_up();
        assert_same(&eager, &lazy.screen);
    }
}

#[test]
fn a_flood_is_mostly_skipped() {
    for (before, after) in [("", ""), ("\x1b[01;31m\x1b[K", "\x1b[m\x1b[K ok")] {
        let flood: String = (0..300_000).map(|number| format!("{before}{number}{after}\r\n")).collect();
        let mut lazy = Lazy::new(Size::DEFAULT, 10_000);
        lazy.output(format!("{flood}\x1b[?2004h$ ").as_bytes());
        lazy.catch_up();
        assert!(lazy.skipped > flood.len() / 100 * 95);
        let text = lazy.screen.text(true, false);
        assert!(text.starts_with("289977") && text.lines().count() == 10_024);
    }
}

#[test]
fn margins_and_reverse_wrap_refuse_a_shortcut() {
    for setting in ["\x1b[2;5r", "\x1b[?69h\x1b[2;9s", "\x1b[?1045h"] {
        let mut lazy = Lazy::new(Size::DEFAULT, 10);
        lazy.output(format!("{setting}{}", "line\r\n".repeat(5_000)).as_bytes());
        assert!(lazy.skimmer.shortcut(0).is_some());
        lazy.catch_up();
        assert_eq!(lazy.skipped, 0);
    }
}

#[test]
fn a_shortcut_counts_no_lines_beyond_a_barrier() {
    let mut lazy = Lazy::new(Size::DEFAULT, 10);
    for _ in 0..10 {
        lazy.output("line\r\n".repeat(900).as_bytes());
        lazy.skimmer.barrier();
    }
    assert!(lazy.skimmer.shortcut(0).is_none());
}

fn notices(output: &str, chunk: usize) -> Vec<Notice> {
    let (mut skimmer, mut notices) = (Skimmer::new(100, 0), Vec::new());
    output.as_bytes().chunks(chunk).for_each(|piece| skimmer.skim(piece, &mut notices));
    notices
}

#[test]
fn notices_are_found_however_the_stream_is_cut() {
    let signs = [
        ("\x1b]2;title\x07", Sign::Title("title".into())),
        ("\x1b]9;4;1;50\x07\x1b]9;3 done\x07", notification("", "3 done")),
        ("\x1b]777;notify;CI;a;\nb\x1b\\", notification("CI", "a;b")),
        ("\x1b]99;;plain\x1b\\", notification("plain", "")),
        (
            "\x1b]99;i=1:d=0;Cl\x07\x1b]99;i=1:d=0:e=1;YXVkZQ==\x07\x1b]99;i=1:d=0:p=body;hi\x07\x1b]99;i=1:a=focus;\x07",
            notification("Claude", "hi"),
        ),
        ("\x1b]99;i=1:p=close;\x07\x07", Sign::Bell),
    ];
    let mut output = String::from("a\x1b[6n\x1b[?1;1004h");
    let mut expected =
        vec![Notice::Query { query: Query::CursorPosition { private: false }, end: 105 }, Notice::FocusReports(115)];
    for (bytes, sign) in signs {
        output += bytes;
        expected.push(Notice::Sign(sign, 100 + output.len() as u64));
    }
    output += "more";
    for chunk in 1..=output.len() {
        assert_eq!(notices(&output, chunk), expected);
    }
}

fn notification(title: &str, body: &str) -> Sign {
    Sign::Notification(Notification { title: title.into(), body: body.into() })
}

#[test]
fn a_flood_of_bells_and_notifications_gives_few_notices() {
    assert_eq!(notices(&"\x07\x1b]9;hi\x07".repeat(10_000), usize::MAX).len(), 9);
}

#[test]
fn the_settled_offset_is_never_inside_a_sequence() {
    let mut skimmer = Skimmer::new(100, 0);
    let long = "x".repeat(20_000);
    for (output, settled) in [("ab\x1b[", 102), ("1m", 106), ("\x1b]52;", 106), (&long, 106), ("\x07", 20_112)] {
        skimmer.skim(output.as_bytes(), &mut Vec::new());
        assert_eq!(skimmer.settled(), settled);
    }
}
