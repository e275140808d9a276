//! What shells and other programs tell a terminal about themselves is replayed in a snapshot.

use super::*;

fn mark(letter: &str) -> String {
    format!("\x1b]133;{letter}\x1b\\")
}

#[test]
fn prompt_marks_stay_with_their_text_through_scrolling_and_resizes() {
    let [prompt, input, output, done] = ["A", "B", "C", "D;3"].map(mark);
    let session: String = format!("{prompt}$ {input}make all\r\n{output}failed\r\n{done}{prompt}$ {input}ls");
    let mut screen: Screen = screen_after(20, 2, &session);
    assert!(snapshot(&screen).starts_with(&session));
    screen.terminal.resize(size(2, 2));
    screen = attached(&screen);
    screen.terminal.resize(size(20, 2));
    assert!(snapshot(&screen).starts_with(&session));
    assert_eq!(screen.text(true, true), "$ make all\nfailed\n$ ls");
}

#[test]
fn a_prompt_mark_outlasts_the_erasure_before_its_prompt_but_not_a_clearing() {
    let prompt: String = mark("A");
    let mut screen: Screen = screen_after(20, 2, &format!("{prompt}\r\x1b[J\x1b[K$"));
    assert!(snapshot(&screen).starts_with(&format!("{prompt}$")));
    feed(&mut screen, b"\x1b[2J\x1b[3J");
    assert!(!snapshot(&screen).contains(&prompt));
}

#[test]
fn the_latest_directory_and_progress_are_replayed() {
    let mut screen = screen_after(6, 2, "\x1b]7;file:///a\x07\x1b]7;file://host/b\x07\x1b]9;4;1;40\x07\x1b]9;4;2\x07");
    assert_eq!(snapshot(&screen), "\x1b]7;file://host/b\x1b\\\x1b]9;4;2;40\x1b\\\x1b[1;1H");
    feed(&mut screen, b"\x1b]9;4;0\x07");
    assert_eq!(snapshot(&screen), "\x1b]7;file://host/b\x1b\\\x1b[1;1H");
    feed(&mut screen, b"\x1b]9;4;3\x07");
    screen.restart();
    assert_eq!(snapshot(&screen), "");
}
