use super::{relay, show};

fn undoing(output: &str) -> String {
    let mut relay = relay();
    show(&mut relay, Some(0), output, true);
    let undoing = String::from_utf8(relay.restore(24)).unwrap();
    assert_eq!(relay.restore(24), b"", "a restored relay is fresh");
    undoing
}

#[test]
fn what_the_program_undid_itself_is_left_alone() {
    assert_eq!(undoing("plain\r\n\x1b(B\x1b[m"), "");
    assert_eq!(undoing("\x1b[?1049;1000h\x1b[>1u\x1b=\x1b[2;9rx\x1b[r\x1b>\x1b[<u\x1b[?1000;1049l"), "");
    assert_eq!(undoing("\x1b]4;1;red\x07\x1b]11;red\x07\x1b]104\x07\x1b]111\x07\x1b]10;?\x07"), "");
    assert_eq!(undoing("\x1b[?1049;1000h\x1bc"), "");
}

#[test]
fn each_change_is_undone_by_itself() {
    for (change, undo) in [
        ("\x1b[?1002;1006h", "\x1b[?1002l\x1b[?1006l"),
        ("\x1b[?2026;2004;1004;1h", "\x1b[?2026l\x1b[?1l\x1b[?1004l\x1b[?2004l"),
        ("\x1b[?1000r", "\x1b[?1000l"),
        ("\x1b[?7l", "\x1b[?7h"),
        ("\x1b[?45;67;1045h", "\x1b[?45l\x1b[?67l\x1b[?1045l"),
        ("\x1b[2*x", "\x1b[0*x"),
        ("\x1b[#{\x1b[#{\x1b[#p\x1b[#}", "\x1b[#}\x1b[#}"),
        ("\x1b[1\"q", "\x1b[0\"q"),
        ("\x1bn", "\x1b(B\x1b)B\x1b*B\x1b+B\x0f"),
        ("\x1b[4h", "\x1b[4l"),
        ("\x1b=", "\x1b>"),
        ("\x1b[>4;2m", "\x1b[>4m"),
        ("\x1b[=5u", "\x1b[=0u"),
        ("\x1b[5 q", "\x1b[0 q"),
        ("\x1b[1m", "\x1b[0m"),
        ("\x1b(0", "\x1b(B\x1b)B\x1b*B\x1b+B\x0f"),
        ("\x0e", "\x1b(B\x1b)B\x1b*B\x1b+B\x0f"),
        ("\x1b]8;;http://a\x07", "\x1b]8;;\x1b\\"),
        ("\x1b]9;4;1;50\x07", "\x1b]9;4;0\x1b\\"),
        ("\x1b]4;7;red\x07\x1b]10;?;red\x07", "\x1b]104;7\x1b\\\x1b]111\x1b\\"),
    ] {
        assert_eq!(undoing(change), undo, "{change:?}");
    }
    assert!(undoing("\x1b[?69h\x1b[2;5s").starts_with("\x1b[?69l"));
    assert!(undoing("\x1b[3g").starts_with("\r\x1b[3g\x1b[8C\x1bH"));
}

#[test]
fn each_keyboard_stack_is_popped_on_its_own_screen() {
    let pushes = "\x1b[>1u\x1b[?1049h\x1b[>1u\x1b[>3u";
    assert_eq!(undoing(pushes), "\x1b[<2u\x1b[?1049l\x1b[<1u");
    assert_eq!(undoing(&format!("{pushes}\x1b[?1049l")), "\x1b[?1049h\x1b[<2u\x1b[?1049l\x1b[<1u");
}

#[test]
fn the_prompt_gets_a_free_line() {
    assert_eq!(undoing("$ "), "\r\n");
    assert_eq!(undoing("$ vim\r\n\x1b[?1049h\x1b[1;23r\x1b[5;5Htext"), "\x1b[r\x1b[?1049l");
    assert_eq!(undoing("\x1b[1;20r"), "\x1b[r\x1b[24;1H\r\n");
    assert_eq!(undoing("\x1b[?6h"), "\x1b[?6l\x1b[24;1H\r\n");
    assert_eq!(undoing("\x1b[?25l"), "\x1b[?25h\x1b[24;1H\r\n");
    assert_eq!(undoing("\x1b[?47h"), "\x1b[?47l\x1b[24;1H\r\n");
}

#[test]
fn the_users_title_is_pushed_once_and_survives_the_programs_pops() {
    let mut relay = relay();
    let shown = show(&mut relay, Some(0), "\x1b]0;a\x07\x1b[23t\x1b]2;b\x07\x1b[22t", false);
    assert_eq!(shown, "\x1b[22;0t\x1b]0;a\x07\x1b]2;b\x07\x1b[22t");
    assert_eq!(relay.restore(24), b"\x1b[23;0t\x1b[23;0t");
}

#[test]
fn a_sequence_is_ended_only_if_the_terminal_saw_its_start() {
    assert_eq!(undoing("\x1b]52;c;AAAA"), "");
    assert_eq!(undoing(&format!("\x1b]52;c;{}", "A".repeat(10_000))), "\x18\x1b\\");
    assert_eq!(undoing("\x1b]7;x\x1b["), "\x18\x1b\\");
}
