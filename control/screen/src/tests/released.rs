//! Checkpoints that release 0.1.0 wrote, of screens of 12x3, open whole.

use super::*;

fn opened(checkpoint: &str) -> Screen {
    Screen::from_snapshot(size(12, 3), checkpoint.as_bytes(), 100)
}

#[test]
fn both_screens_and_the_scrollback_open() {
    let mut screen: Screen = opened(
        "\x1b]2;t\x1b\\one\r\n\x1b[0;1;31mlong red lin\x1b[0m\x1b[0;1;31me that wraps\x1b[0m\r\n\
         漢字 \x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\r\n$\x1b[3;3H\x1b[?1049h\x1b[H\r\n\r\n  vim\
         \x1b[?1015h\x1b[?1006h\x1b[?2004h\x1b[?1002h\x1b[3;5Hm",
    );
    assert_eq!(screen.text(true, true), "one\n\x1b[0;1;31mlong red lin\x1b[0m\n\n\n  vim");
    assert!(screen.title() == "t" && screen.modes().bracketed_paste && screen.terminal.settings.is_on(1006));
    feed(&mut screen, b"\x1b[?1049lls");
    assert_eq!(screen.text(true, false), "one\nlong red lin\ne that wraps\n漢字 link\n$ ls");
}

/// That release gave Bengali's vowel sign AA no column.
#[test]
fn text_that_it_took_for_narrower_loses_no_letter() {
    assert_eq!(opened("বাংলা ভাষা $\x1b[1;8H$").text(true, false), "বাংলা ভাষা $");
}
