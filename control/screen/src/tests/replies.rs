//! Answers to queries.

use std::collections::BTreeMap;

use ptykeep_api::escape::{ColorSlot, Query};

use super::*;

fn reply(output: &str, query: &str) -> Option<String> {
    let colors = BTreeMap::from([(ColorSlot::Background, "rgb:1e1e/1e1e/1e1e".to_owned())]);
    let reply = screen_after(10, 5, output).answer(&Query::parse(query.as_bytes()).unwrap(), &colors)?;
    Some(String::from_utf8(reply).unwrap())
}

#[test]
fn replies_report_the_state() {
    for (output, query, expected) in [
        ("", "\x1b[c", "\x1b[?62;22c"),
        ("\n0123456789", "\x1b[6n", "\x1b[2;10R"),
        ("\x1b[3;5r\x1b[?6h\n", "\x1b[?6n", "\x1b[?2;1R"),
        ("\x1b[?69h\x1b[3;8s\x1b[?6ha", "\x1b[6n", "\x1b[1;2R"),
        ("\x1b[?69h\x1b[3;8s", "\x1bP$qs\x1b\\", "\x1bP1$r3;8s\x1b\\"),
        ("", "\x1b[?69$p", "\x1b[?69;2$y"),
        ("\x1b[?2004h", "\x1b[?2004$p", "\x1b[?2004;1$y"),
        ("\x1b[?1000h\x1b[?1002h", "\x1b[?1000$p", "\x1b[?1000;2$y"),
        ("", "\x1b[?2048$p", "\x1b[?2048;2$y"),
        ("\x1b[>1u\x1b[=4;2u", "\x1b[?u", "\x1b[?5u"),
        ("\x1b[>4;2m", "\x1b[?4m", "\x1b[>4;2m"),
        ("", "\x1b[18t", "\x1b[8;5;10t"),
        ("\x1b[4:3;38:2::1:2:3;101m", "\x1bP$qm\x1b\\", "\x1bP1$r0;4:3;38;2;1;2;3;101m\x1b\\"),
        ("", "\x1bP$qx\x1b\\", "\x1bP0$r\x1b\\"),
        ("", "\x1bP+q544e;436f\x1b\\", "\x1bP0+r544e\x1b\\"),
    ] {
        assert_eq!(reply(output, query).as_deref(), Some(expected));
    }
}

#[test]
fn the_programs_own_colour_wins_until_it_is_reset() {
    assert_eq!(reply("\x1b]11;#ff8000\x07", "\x1b]11;?\x07").unwrap(), "\x1b]11;rgb:ffff/8080/0000\x07");
    assert_eq!(reply("\x1b]11;#f80\x07\x1b]111\x07", "\x1b]11;?\x1b\\").unwrap(), "\x1b]11;rgb:1e1e/1e1e/1e1e\x1b\\");
}

#[test]
fn no_colour_is_made_up() {
    assert_eq!(reply("", "\x1b]10;?\x07"), None);
    assert_eq!(reply("", "\x1b]4;1;?\x07"), None);
    assert_eq!(reply("\x1b]11;salmon\x07", "\x1b]11;?\x07"), None);
}
