//! Cutting a stream anywhere, restoring and going on equals never cutting it.

use proptest::prelude::*;
use proptest::sample::Index;

use super::streams::{Step, sizes, steps};
use super::*;

const SCROLLBACK: usize = 12;

/// Replaces the screen by `restore` of it after every step, and at one byte within each piece of output.
fn check_cuts(size: Size, steps: &[Step], cut: Index, restore: impl Fn(&Screen) -> Screen) {
    let (mut whole, mut restored) = (Screen::new(size, SCROLLBACK), Screen::new(size, SCROLLBACK));
    for step in steps {
        step.apply(&mut whole);
        if let Step::Output(bytes) = step {
            let (before, after) = bytes.split_at(cut.index(bytes.len()));
            feed(&mut restored, before);
            restored = restore(&restored);
            feed(&mut restored, after);
        } else {
            step.apply(&mut restored);
        }
        restored = restore(&restored);
        assert_same(&whole, &restored);
    }
}

fn replay(screen: &Screen, scrollback: bool) -> Screen {
    let mut copy = Screen::new(screen.size(), SCROLLBACK);
    feed(&mut copy, &screen.snapshot(scrollback));
    copy
}

fn forget_frames(screen: &mut Screen) {
    let scrollback = &mut screen.terminal.buffer.scrollback;
    scrollback.take().for_each(|(_, piece)| scrollback.push(piece));
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn a_snapshot_at_any_byte_changes_nothing(size in sizes(), steps in steps(80), cut: Index) {
        // Only a checkpoint tells frames from output, so that is left aside, and the scrollback never fills.
        let [mut whole, mut cut_screen] = [(); 2].map(|()| Screen::new(size, usize::MAX));
        for step in &steps {
            step.apply(&mut whole);
            let Step::Output(bytes) = step else {
                step.apply(&mut cut_screen);
                continue;
            };
            let (before, after) = bytes.split_at(cut.index(bytes.len()));
            feed(&mut cut_screen, before);
            let snapshot = cut_screen.snapshot(true);
            cut_screen = Screen::new(cut_screen.size(), usize::MAX);
            feed(&mut cut_screen, &[&snapshot, after].concat());
            [&mut whole, &mut cut_screen].into_iter().for_each(forget_frames);
            assert_same(&whole, &cut_screen);
        }
    }

    #[test]
    fn a_checkpoint_at_any_byte_changes_nothing(size in sizes(), steps in steps(80), cut: Index) {
        check_cuts(size, &steps, cut, |screen| Screen::from_snapshot(screen.size(), &screen.checkpoint(), SCROLLBACK));
    }

    #[test]
    fn a_snapshot_without_scrollback_has_all_else(size in sizes(), steps in steps(80)) {
        let mut screen = Screen::new(size, SCROLLBACK);
        for step in steps.iter() {
step.apply(&mut screen);
}
        let copy = replay(&screen, false);
        drop(screen.terminal.buffer.scrollback.take());
        assert_same(&screen, &copy);
    }
}

#[test]
fn the_rest_of_an_overlong_sequence_is_swallowed_after_a_snapshot() {
    for (start, end) in [
        ("\x1b]52;c;", "\x07"),
        ("\x1bPq", "\x1b\\"),
        ("\x1bk", "\x1b\\"),
        ("\x1b_G", "\x1b\\"),
        ("\x1b\u{e9}]", "\x07"),
    ] {
        let mut screen = Screen::new(size(10, 2), SCROLLBACK);
        feed(&mut screen, format!("a{start}{}", "1".repeat(20_000)).as_bytes());
        assert!(screen.snapshot(true).len() < 30);
        let mut copy = replay(&screen, true);
        for screen in [&mut screen, &mut copy] {
            feed(screen, format!("1{end}b").as_bytes());
        }
        assert_same(&screen, &copy);
        assert_eq!(copy.text(true, true), "ab");
    }
}

#[test]
fn a_snapshot_inside_an_overlong_sequence_keeps_the_state_of_the_parser() {
    for start in ["\x1b", "\x1b(", "\x1b[", "\x1b\n]", "\x1bP", "\x1bP1", "\x1bP$", "\x1bP1?", "\x1bPq"] {
        for rest in [&b"[2Cb"[..], b"\nmb", b"?q\x9cb", b"1q\x9cb", b"x\x07b", b"\x1b\\b"] {
            let mut screen = screen_after(10, 2, &format!("a{start}{}", "\x7f".repeat(9_000)));
            let mut copy = Screen::new(screen.size(), 100);
            feed(&mut copy, &screen.snapshot(true));
            for screen in [&mut screen, &mut copy] {
                feed(screen, rest);
            }
            assert_same(&screen, &copy);
        }
    }
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn a_checkpoint_gives_the_text_of_its_screen_without_being_loaded(size in sizes(), steps in steps(200)) {
        let mut screen = Screen::new(size, usize::MAX);
        steps.iter().for_each(|step| step.apply(&mut screen));
        let loaded = Screen::from_snapshot(screen.size(), &screen.checkpoint(), usize::MAX);
        prop_assert_eq!(Screen::text_of_checkpoint(screen.size(), &screen.checkpoint()), loaded.joined_text(true, false));
    }
}
