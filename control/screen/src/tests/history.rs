//! Neither a resize nor a repaint evicts scrollback.

use super::*;

const LIMIT: usize = 10_000;

fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\r\n")).collect()
}

/// As control does when a session has been quiet.
fn reloaded(screen: &Screen) -> Screen {
    Screen::from_snapshot(screen.size(), &screen.checkpoint(), screen.terminal.buffer.scrollback.limit())
}

#[test]
fn a_visit_from_a_narrow_terminal_costs_no_line() {
    let link = "\x1b]8;;https://example.com/a/long/address\x07";
    for (pen, word) in [("", "xx"), ("\x1b[38;2;100;100;100;48;2;20;20;20m", "xx"), (link, "xx"), ("", "漢")] {
        let line = |number: usize| format!("{pen}{number:06}{}\x1b]8;;\x07\x1b[m\r\n", word.repeat(55));
        let mut screen = Screen::new(size(120, 24), LIMIT);
        feed(&mut screen, (0..5_000).map(line).collect::<String>().as_bytes());
        let before: String = screen.text(true, true);
        for narrow in [size(40, 24), size(3, 10)] {
            screen.terminal.resize(narrow);
            screen = reloaded(&screen);
            screen.terminal.resize(size(120, 24));
            assert!(screen.text(true, true) == before, "{pen:?} at {narrow}");
        }
        assert_eq!(before.lines().count(), 5_000);
    }
}

#[test]
fn the_limit_counts_lines_and_not_rows() {
    let mut screen = Screen::new(size(2, 1), 100);
    feed(&mut screen, numbered(300).as_bytes());
    screen.terminal.resize(size(20, 1));
    assert!(screen.text(true, false).lines().eq(numbered(300).lines().skip(200)));
}

#[test]
fn text_below_the_cursor_survives_a_smaller_screen() {
    let mut screen: Screen = screen_after(20, 10, &(numbered(9) + "\x1b[H"));
    screen.terminal.resize(size(4, 3));
    screen.terminal.resize(size(20, 10));
    assert!(screen.text(true, false).lines().eq(numbered(9).lines()));
}

#[test]
fn repaints_evict_no_earlier_output() {
    // Frames that fit the screen, and frames that scroll.
    for (clear, height) in [("\x1b[H\x1b[2J", 20), ("\x1b[2J\x1b[H", 60), ("\x1bc", 20)] {
        let mut screen = Screen::new(Size::DEFAULT, LIMIT);
        feed(&mut screen, numbered(9_900).as_bytes());
        for frame in 0..600 {
            feed(&mut screen, format!("{clear}{}", format!("frame {frame}\r\n").repeat(height)).as_bytes());
            if frame % 50 == 0 {
                screen = reloaded(&screen);
            }
        }
        let text: String = screen.text(true, false);
        assert!(text.lines().take(9_900).eq(numbered(9_900).lines()));
        assert!(text.contains("frame 590") && text.lines().count() < LIMIT + LIMIT / 10 + 100);
    }
}

#[test]
fn cleared_screens_are_kept_in_order_while_there_is_room_and_then_go_first() {
    let mut screen = screen_after(20, 5, &numbered(90).replace("\r\n", "\x1b[H\x1b[2J"));
    assert!(screen.text(true, false).lines().eq(numbered(90).lines()));
    feed(&mut screen, "output\r\n".repeat(64).as_bytes());
    let text: String = screen.text(true, false);
    assert!(text.starts_with("line 1\nline 52\n") && text.lines().count() == 104, "{text}");
}
