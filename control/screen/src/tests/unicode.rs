//! The columns that text takes: by the C library's widths, by grapheme cluster, and as OSC 66 says.

use super::*;

/// Checks the text and the cursor's column, directly and after an attach.
#[track_caller]
fn assert_takes(output: &str, text: &str, columns: usize) {
    let direct: Screen = screen_after(30, 2, output);
    for screen in [&direct, &attached(&direct)] {
        assert_eq!((screen.text(true, true).as_str(), screen.terminal.buffer.cursor.x), (text, columns));
    }
}

/// Each text, with its columns by `wcwidth` and by grapheme cluster.
const TEXTS: [(&str, usize, usize); 9] = [
    ("👍🏽", 4, 2),
    ("👨‍👩‍👧", 6, 2),
    ("বাংলা ভাষা", 10, 5),
    ("காலை", 4, 2),
    ("❤\u{fe0f}", 1, 2),
    ("1\u{fe0f}\u{20e3}", 1, 2),
    ("🇩🇪🇯🇵", 4, 4),
    ("a\u{ad}b", 3, 3),
    ("\u{1112}\u{1161}\u{11ab}", 2, 2),
];

#[test]
fn text_takes_the_columns_that_the_c_library_gives_it() {
    for (text, columns, _) in TEXTS {
        assert_takes(text, text, columns);
    }
}

#[test]
fn under_mode_2027_a_grapheme_cluster_is_one_cell() {
    for (text, _, columns) in TEXTS {
        assert_takes(&format!("\x1b[?2027h{text}"), text, columns);
    }
}

#[test]
fn text_keeps_its_columns_when_mode_2027_changes() {
    assert_takes("👍🏽\x1b[?2027h👍🏽\x1b[?2027l👍🏽\x1b[?2027h", "👍🏽👍🏽👍🏽", 10);
}

#[test]
fn a_cluster_that_grows_in_the_last_column_wraps_whole_and_survives_a_resize() {
    let mut screen: Screen = screen_after(4, 3, "\x1b[?2027habc❤\u{fe0f}👨‍👩‍👧");
    assert_eq!(screen.text(true, false), "abc\n❤\u{fe0f}👨‍👩‍👧");
    screen.terminal.resize(size(8, 3));
    assert_eq!((screen.text(true, false).as_str(), screen.terminal.buffer.cursor.x), ("abc❤\u{fe0f}👨‍👩‍👧", 7));
}

#[test]
fn sized_text_is_shown_in_the_columns_that_it_claims() {
    assert_takes("A\x1b]66;w=2;日\x1b\\B", "A日B", 4);
    assert_takes("A\x1b]66;w=2;👨‍👩‍👧\x07B", "A👨‍👩‍👧B", 4);
    assert_takes("A\x1b]66;w=2;x\x07B", "Ax B", 4);
    assert_takes("A\x1b]66;s=2;Hi\x07B", "AHi  B", 6);
    assert_takes("A\x1b]66;n=1:d=2:w=1;a;b\x07B", "Aa;bB", 3);
    assert_takes("A\x1b]66;w=2\x07\x1b]66;w=2;\n\x07B", "AB", 2);
}
