//! Left and right margins.

use super::*;

/// Two halves of three columns, with the margins around the right one.
const SPLIT: &str = "aaa111\r\nbbb222\r\nccc333\x1b[?69h\x1b[4;6s";

/// `output` follows directly, and after an attach.
#[track_caller]
fn assert_shows(output: &str, text: &str) {
    let direct: Screen = screen_after(6, 3, SPLIT);
    for mut screen in [attached(&direct), direct] {
        feed(&mut screen, output.as_bytes());
        assert_eq!(screen.text(true, false), text);
    }
}

#[test]
fn only_what_is_between_the_margins_scrolls_and_none_of_it_becomes_history() {
    assert_shows("\x1b[S", "aaa222\nbbb333\nccc");
    assert_shows("\x1b[3;4H\n", "aaa222\nbbb333\nccc");
    assert_shows("\x1b[1;5H\x1b[Mx", "aaax22\nbbb333\nccc");
    assert_shows("\x1b[1;4H\x1bM", "aaa\nbbb111\nccc222");
    assert_shows("\x1b[2;4H\x1b[L", "aaa111\nbbb\nccc222");
}

#[test]
fn nothing_scrolls_for_a_cursor_outside_the_margins() {
    assert_shows("\x1b[3;1H\n\x1b[L\x1b[Px", "aaa111\nbbb222\nxcc333");
}

#[test]
fn text_wraps_and_returns_to_the_left_margin() {
    assert_shows("\x1b[?6hwxyz\r\n!", "aaawxy\nbbbz22\nccc!33");
}

#[test]
fn a_wide_character_across_a_margin_is_blanked_by_scrolling() {
    assert_shows("\x1b[2;3H漢\x1b[S", "aaa 22\nbb 333\nccc");
}

#[test]
fn the_margins_end_with_their_mode_and_with_a_soft_reset() {
    for end in ["\x1b[?69l", "\x1b[!p"] {
        assert_shows(&format!("{end}\x1b[H\x1b[M"), "bbb222\nccc333");
    }
}
