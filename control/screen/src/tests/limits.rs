//! No output makes a screen grow without limit. A snapshot holds all its state, so that is what is measured.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

#[test]
fn floods_of_each_kind_stay_small() {
    for (start, repeated) in [
        ("", "line\r\n"),
        ("e", "\u{301}"),
        ("\x1b]2;", "unterminated"),
        ("\x1bPq", "#0~~"),
        ("\x1b[", "1;"),
        ("", "\x1b[>1u"),
        ("\x1b]2;title\x07", "\x1b[22t"),
        ("\x1bk", "unterminated"),
        ("", "\x1b[1m\x1b[#{\x1b[?1;25;1000;77s\x1b[?1006;1015h"),
        ("", "\x1b]133;A\x07\x1b]133;D;1\x07\x1b]7;file:///\x07\x1b]9;4;1;5\x07"),
        ("", "\x1b[?69h\x1b[2;65535s\x1b[?1045h\x1b[65535D\x1b[65535 @\x1b[65535'}\x1b[65;;;65535;65535$x"),
        ("", "x\x1b[65535L\x1b[65535S\x1b[65535@\x1b[65535I"),
        ("", "\x1b]4;1;red;2;#123\x07"),
    ] {
        let screen = screen_after(20, 5, &(start.to_owned() + &repeated.repeat(20_000)));
        // What stands in for an overlong CSI has to be overlong too.
        let stand_in = if start == "\x1b[" { ptykeep_api::limits::ESCAPE_SEQUENCE.most } else { 0 };
        assert!(screen.snapshot(true).len() < 3_000 + stand_in, "{repeated:?}");
    }
}

#[test]
fn a_line_without_an_end_is_bounded_in_bytes_at_any_width() {
    for cols in [2, 20] {
        for (repeated, count) in [
            ("x", 1_500_000),
            ("x漢", 400_000),
            ("x\x1b[65535b", 6_000),
            ("\x1b]133;A\x07x", 150_000),
            ("\x1b]66;s=7:w=7;x\x07", 30_000),
            ("\x1b[?2027h\u{1100}\u{1100}", 70_000),
        ] {
            let mut screen = screen_after(cols, 5, "");
            feed(&mut screen, repeated.repeat(count).as_bytes());
            assert!(screen.snapshot(true).len() < 1_100_000, "{repeated:?}");
            assert!(screen.terminal.buffer.scrollback.pieces().count() < 70_000, "{repeated:?}");
        }
    }
}

#[test]
fn a_title_is_short_and_has_no_controls() {
    let screen = screen_after(20, 5, &format!("\x1b]2;a\n\u{9b}{}\x07", "b".repeat(5_000)));
    assert_eq!(screen.title(), format!("a{}", "b".repeat(511)));
}

#[test]
fn links_have_a_budget_that_erasing_gives_back() {
    let linked =
        |screen: &Screen| screen.terminal.buffer.page.rows().flatten().filter(|cell| cell.link().is_some()).count();
    let link = format!("\x1b]8;;{}\x07x", "a".repeat(2_047));
    let mut screen = screen_after(80, 24, &link.repeat(1_500));
    assert_eq!(linked(&screen), 512);
    feed(&mut screen, format!("\x1b[2J{link}").as_bytes());
    assert_eq!(linked(&screen), 1);
}

#[test]
fn scrollback_is_bounded_in_bytes_too() {
    let row = format!("\x1b]8;;{}\x07{}\r\n", "a".repeat(2_000), "x\x1b[C".repeat(39));
    let screen = screen_after(80, 2, &row.repeat(200));
    assert!(screen.terminal.buffer.scrollback.pieces().count() < 100);
    assert!(screen.snapshot(true).len() < 1_100_000);
}

#[test]
fn the_extreme_sizes_keep_the_text() {
    let mut screen = screen_after(1_000, 500, &("漢x".repeat(100_000) + "\r\n$"));
    screen.terminal.resize(Size::MIN);
    screen.terminal.resize(Size::MAX);
    assert_eq!(screen.text(true, false).replace('\n', ""), "漢x".repeat(100_000) + "$");
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn random_bytes_stay_small_and_can_be_restored(
        bytes in vec(prop_oneof![any::<u8>(), select(&b"\x1b\x1b\x1b[[[];?0123469hlmr\x07"[..])], 20_000)
    ) {
        let mut screen = screen_after(20, 5, "");
        feed(&mut screen, &bytes);
        let checkpoint = screen.checkpoint();
        prop_assert!(checkpoint.len() < 30_000);
        assert_same(&screen, &Screen::from_snapshot(screen.size(), &checkpoint, 100));
    }
}
