//! What particular output does to a screen.

use super::*;

#[track_caller]
fn assert_shows(output: &str, text: &str) {
    assert_eq!(screen_after(6, 4, output).text(true, false), text);
}

#[test]
fn relative_moves_stop_at_the_margins() {
    assert_shows("\x1b[2;3r\x1b[3H\x1b[9Aa\x1b[9Bb", "\na\n b");
    assert_shows("\x1b[2;4r\x1b[?6ha\x1b[Bb\x1b[5Gc", "\na\n b  c");
}

#[test]
fn erasing_above_includes_the_first_row() {
    assert_shows("abc\r\ndef\x1b[2G\x1b[1J", "\n  f");
}

#[test]
fn erasing_after_a_full_row_keeps_its_last_character() {
    assert_shows("abcdef\x1b[Kg", "abcdef\ng");
}

#[test]
fn deleting_more_than_a_row_has_keeps_what_is_left_of_the_cursor() {
    assert_shows("abcdef\x1b[3G\x1b[99P", "ab");
}

#[test]
fn an_edit_that_splits_a_wide_character_blanks_it() {
    assert_shows("漢字\x1b[2Gx", " x字");
    assert_shows("漢字\x1b[2G\x1b[P", " 字");
    assert_shows("ab漢字\r\x1b[@", " ab漢");
}

#[test]
fn line_drawing_and_repeats_are_spelled_out() {
    assert_shows("\x1b(0lq\x1b[2bk\x1b(Bq", "┌───┐q");
}

#[test]
fn inserting_or_deleting_rows_returns_to_the_first_column() {
    assert_shows("ab\x1b[LX", "X\nab");
    assert_shows("ab\r\ncd\x1b[A\x1b[MX", "Xd");
}

#[test]
fn columns_scroll_and_are_inserted_and_deleted() {
    assert_shows("abcd\r\nefgh\x1b[2 @", "cd\ngh");
    assert_shows("abcd\x1b[3 A", "   abc");
    assert_shows("abcd\r\nefgh\x1b[2G\x1b['}\x1b[4G\x1b['~", "a bd\ne fh");
    assert_shows("ab\r\x1b6", " ab");
    assert_shows("abcdef\x1b9", "bcdef");
}

#[test]
fn a_windows_name_for_tmux_or_screen_is_not_text() {
    assert_shows("\x1bkls\x1b\\notes", "notes");
    assert_shows("\x1bkls é\x07notes", "notes");
}

#[test]
fn all_four_character_sets_can_be_shifted_in() {
    assert_shows("\x1b*0\x1bNqq\x1bnq\x0fq\x1b+0\x1bOx", "─q─q│");
}

#[test]
fn a_repeat_goes_on_over_several_rows() {
    assert_shows("a\x1b[13bb", "aaaaaa\naaaaaa\naab");
    assert_eq!(screen_after(6, 2, "a\x1b[60001bb").text(false, false), "aaaaaa\naab");
}

#[test]
fn a_selective_erasure_spares_what_is_protected() {
    for erasure in ["\x1b[?2K", "\x1b[?2J", "\x1b[${"] {
        let mut screen = attached(&screen_after(6, 2, "a\x1b[1\"qb\x1b[m漢\x1b[0\"qc"));
        feed(&mut screen, erasure.as_bytes());
        assert_eq!(screen.text(true, false), " b漢");
    }
}

#[test]
fn attributes_change_in_a_stream_of_text_or_in_a_rectangle() {
    let after = |change: &str| screen_after(4, 2, &format!("abc\r\ndef{change}")).text(false, true);
    assert_eq!(after("\x1b[1;2;2;2;1$r"), "a\x1b[0;1mbc\x1b[0m\n\x1b[0;1mde\x1b[0mf");
    assert_eq!(after("\x1b[2*x\x1b[1;2;2;2;7$t\x1b[2;2;2;3;7$t"), "a\x1b[0;7mb\x1b[0mc\nde\x1b[0;7mf\x1b[0m");
}

#[test]
fn pushed_pens_and_saved_modes_outlast_an_attach() {
    let mut screen = attached(&screen_after(6, 2, "\x1b[31m\x1b[#{\x1b[1m\x1b[?2004h\x1b[?2004s\x1b[?2004l"));
    feed(&mut screen, b"\x1b[#}\x1b[?2004ra");
    assert_eq!((screen.text(false, true).as_str(), screen.modes().bracketed_paste), ("\x1b[0;31ma\x1b[0m", true));
}

#[test]
fn the_last_mouse_encoding_is_replayed_last() {
    assert!(snapshot(&screen_after(6, 2, "\x1b[?1016;1006h")).starts_with("\x1b[?1016h\x1b[?1006h"));
}

#[test]
fn reverse_wrap_crosses_only_a_soft_wrap_unless_it_is_extended() {
    assert_shows("\x1b[?45habcdefg\x08\x08X", "abcdeX\ng");
    assert_shows("\x1b[?45hab\r\n\x08X", "ab\nX");
    assert_shows("\x1b[?1045hab\r\n\x1b[2DX", "ab  X");
}

#[test]
fn synchronized_output_withholds_nothing() {
    let screen = screen_after(6, 4, "\x1b[?2026habc");
    assert_eq!(snapshot(&screen), "abc\x1b[1;3Hc");
}

#[test]
fn every_kind_of_alternate_screen_uncovers_the_primary() {
    for mode in [47, 1047, 1049] {
        let mut screen = screen_after(6, 4, &format!("shell\x1b[?{mode}h\r\n\n\n\n\nvim"));
        assert_eq!(screen.text(true, false), "\n\n\nvim");
        feed(&mut screen, format!("\x1b[?{mode}l").as_bytes());
        assert_eq!(screen.text(true, false), "shell");
    }
}

#[test]
fn only_rows_that_scroll_off_the_top_become_history() {
    assert_shows("a\r\nb\r\n\nfixed\x1b[1;2r\x1b[2H\nc", "a\nb\nc\n\nfixed");
    assert_shows("a\r\nb\x1b[H\x1b[M", "b");
}

#[test]
fn clearing_keeps_the_text_until_the_scrollback_is_cleared_too() {
    assert_shows("a\x1b[H\x1b[2Jb", "a\nb");
    assert_shows("a\x1b[H\x1b[2J\x1b[3Jb", "b");
}

#[test]
fn each_screen_has_its_own_keyboard_stack() {
    let mut screen = screen_after(6, 4, "\x1b[>1u\x1b[>3u\x1b[?1049h\x1b[>8u");
    for _ in 0..20 {
        screen = screen_after(6, 4, &snapshot(&screen));
    }
    for (output, flags) in [("", 8), ("\x1b[?1049l", 3), ("\x1b[<u", 1), ("\x1b[<u", 0)] {
        feed(&mut screen, output.as_bytes());
        assert_eq!(screen.modes().kitty_flags, flags);
    }
}

#[test]
fn a_snapshot_has_nothing_but_state() {
    let mut screen =
        screen_after(6, 4, "\x1bc\x1b[2J\x1b[3J\x07\x1b[c\x1b[6n\x1b]11;?\x07\x1b]52;c;aGk=\x07\x1b]9;hi\x07");
    assert_eq!(snapshot(&screen), "");
    feed(&mut screen, b"a long line\r\n\x1b[?2004h\x1b[3");
    assert_eq!(snapshot(&screen), "a long line\x1b[?2004h\x1b[3;1H\x1b[3");
}

#[test]
fn text_comes_by_rows_or_unwrapped() {
    let screen = screen_after(6, 3, "old\r\n\x1b[1;31mred\x1b[m \x1b]8;;http://a\x07a漢字\x1b]8;;\x07  \r\n");
    assert_eq!(screen.text(true, false), "old\nred a\n漢字");
    assert_eq!(screen.text(false, true), "\x1b[0;1;31mred\x1b[0m a\n漢字");
    assert_eq!(screen.unwrapped_text(), "red a漢字");
    assert_eq!(screen.last_line(), "漢字");
}

#[test]
fn bad_utf8_shows_as_replacement_characters() {
    let mut screen = screen_after(9, 1, "");
    feed(&mut screen, b"a\xffb\xe6\xbcc\xe6\x1b[md");
    assert_eq!(screen.last_line(), "a\u{fffd}b\u{fffd}c\u{fffd}d");
}

#[test]
fn a_resize_wraps_history_and_screen_anew_and_the_cursor_follows() {
    let mut screen = screen_after(10, 2, "0123456789abc\r\nab c漢字\r\n$ ls");
    screen.terminal.resize(size(5, 3));
    assert_eq!(screen.text(true, false), "01234\n56789\nabc\nab c\n漢字\n$ ls");
    screen.terminal.resize(size(20, 5));
    feed(&mut screen, b" -l");
    assert_eq!(screen.text(false, false), "0123456789abc\nab c漢字\n$ ls -l");
}

#[test]
fn a_resize_under_the_alternate_screen_keeps_the_shells_place() {
    let mut screen = screen_after(10, 3, "01234567\r\n$ \x1b[?1049hvim");
    screen.terminal.resize(size(4, 2));
    feed(&mut screen, b"\x1b[?1049lx");
    assert_eq!(screen.text(true, false), "0123\n4567\n$ x");
}

#[test]
fn a_restart_keeps_only_the_text() {
    let mut screen = screen_after(6, 2, "a\r\n$ vi\x1b[?1049;2004;1;1003h\x1b[>1u\x1b]2;vi\x07\x1b[31mtext\x1b]0;");
    screen.restart();
    feed(&mut screen, b"$\r");
    assert_same(&screen, &screen_after(6, 2, "a\r\n$ vi\r\n$\r"));
}

#[test]
fn a_gap_ends_a_half_read_sequence() {
    let mut screen = screen_after(6, 2, "a\x1b]2;tit");
    screen.gap();
    feed(&mut screen, b"b");
    assert_eq!((screen.last_line().as_str(), screen.title()), ("ab", ""));
}

#[test]
fn a_panic_costs_only_the_content() {
    let mut screen = screen_after(6, 2, "old");
    screen.terminal.tab_stops.resize(0);
    screen.feed(b"\t");
    screen.feed(b"new");
    assert_same(&screen, &screen_after(6, 2, "new"));
}
