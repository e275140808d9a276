use proptest::prelude::*;

use super::{relay, seeded, show};
use crate::relay::{Input, Relay};

/// Feeds the chunks, and describes each piece that comes out. Neighbouring typing is joined.
fn sort<'a>(relay: &mut Relay, chunks: impl IntoIterator<Item = &'a [u8]>, flush_each: bool) -> Vec<String> {
    let mut pieces: Vec<String> = Vec::new();
    let mut note = |input: Input<'_>| match (input, pieces.last_mut()) {
        (Input::Typed(bytes), Some(last)) if last.starts_with("typed") => *last += &String::from_utf8_lossy(bytes),
        (Input::Typed(bytes), _) => pieces.push(format!("typed {}", String::from_utf8_lossy(bytes))),
        (Input::Passive(bytes), _) => pieces.push(format!("passive {}", String::from_utf8_lossy(bytes))),
        (Input::Reply { sequence, bytes }, _) => pieces.push(format!("{sequence} {}", String::from_utf8_lossy(bytes))),
        (Input::Color { slot, value }, _) => pieces.push(format!("{slot:?} {value}")),
        (Input::Detach, _) => pieces.push("detach".to_owned()),
    };
    for chunk in chunks {
        relay.input(chunk, &mut note);
        if flush_each {
            relay.flush_input(&mut note);
        }
    }
    pieces
}

/// Checks how `input` is sorted after `queries` at offset 100, in chunks of every size.
#[track_caller]
fn assert_sorts(queries: &str, input: &str, expected: &[&str]) {
    for step in 1..=input.len() {
        let mut relay = relay();
        show(&mut relay, Some(100), queries, true);
        assert_eq!(sort(&mut relay, input.as_bytes().chunks(step), false), expected);
    }
}

#[test]
fn the_detach_key_is_found_in_every_form_and_at_every_cut() {
    for key in ["\x1c", "\x1b[92;5u", "\x1b[92:124;133:1u", "\x1b[27;5;92~"] {
        assert_sorts("", &format!("a{key}"), &["typed a", "detach"]);
        let slowly = sort(&mut relay(), key.as_bytes().chunks(1), true);
        assert_eq!(slowly.last().unwrap(), "detach");
    }
}

#[test]
fn an_unfinished_sequence_does_not_hide_the_detach_key() {
    for prefix in ["\x1b", "\x1b[1", "\x1b[M", "\x1b]11;", "\x1bP"] {
        assert_sorts("", &format!("{prefix}\x1c"), &[&format!("typed {prefix}"), "detach"]);
    }
}

#[test]
fn a_paste_is_all_typing_however_slowly_it_comes() {
    let paste = "\x1b[200~\x1c\x1b[92;5u\x1b[I\x1b[?1c\x1b]11;\x1b[M\x1b[201~";
    let (input, expected) = (format!("{paste}\x1c"), [&format!("typed {paste}"), "detach"]);
    assert_sorts("\x1b[c", &input, &expected);
    assert_eq!(sort(&mut relay(), input.as_bytes().chunks(1), true), expected);
}

#[test]
fn a_lone_escape_comes_out_at_the_flush_and_only_once() {
    let mut relay = relay();
    assert!(sort(&mut relay, [&b"\x1b"[..]], false).is_empty() && relay.holds_input());
    assert_eq!(sort(&mut relay, [&b""[..]], true), ["typed \x1b"]);
    assert!(!relay.holds_input());
    assert_eq!(sort(&mut relay, [&b"P1"[..]], false), ["typed P1"]);
}

#[test]
fn only_what_the_user_meant_counts_as_typing() {
    for report in ["[I", "[O", "[<35;4;5M", "[<0;4;5m", "[MC!!", "[13;1:3u", "[92;5:3u", "[57442;5u", "[48;9;9;0;0t"] {
        assert_sorts("", &format!("\x1b{report}"), &[&format!("passive \x1b{report}")]);
    }
    for key in ["[A", "OA", "x", "]x", "[<0;4;5M", "[M !!", "[97;5u", "[15~"] {
        assert_sorts("", &format!("\x1b{key}"), &[&format!("typed \x1b{key}")]);
    }
}

#[test]
fn a_reply_carries_the_offset_past_its_query() {
    for (query, reply) in [
        ("[c", "[?62;4c"),
        ("[>c", "[>1;2;0c"),
        ("[=c", "P!|00\x1b\\"),
        ("[5n", "[0n"),
        ("[?6n", "[?3;4;1R"),
        ("[?2026$p", "[?2026;2$y"),
        ("[>q", "P>|term 1\x1b\\"),
        ("[?u", "[?0u"),
        ("[?4m", "[>4;2m"),
        ("[18t", "[8;24;80t"),
        ("[14t", "[4;480;640t"),
        ("[?996n", "[?997;1n"),
        ("P$qm\x1b\\", "P1$r0m\x1b\\"),
        ("P+q41;42\x1b\\", "P1+r41=31;42=32\x1b\\"),
        ("]52;c;?\x07", "]52;c;aGk=\x07"),
        ("_Ga=q\x1b\\", "_Gi=1;OK\x1b\\"),
    ] {
        let expected = format!("{} \x1b{reply}", 101 + query.len());
        assert_sorts(&format!("\x1b{query}"), &format!("a\x1b{reply}b"), &["typed a", &expected, "typed b"]);
    }
}

#[test]
fn several_replies_count_up_to_their_querys_end_and_teach_colours() {
    let expected = ["108 \x1b]10;red\x07", "Foreground red", "109 \x1b]11;blue\x1b\\", "Background blue"];
    assert_sorts("\x1b]10;?;?\x07", "\x1b]10;red\x07\x1b]11;blue\x1b\\", &expected);
}

#[test]
fn a_query_that_the_terminal_skipped_is_given_up() {
    let mut relay = relay();
    show(&mut relay, Some(0), "\x1b[?u\x1b[c", true);
    relay.restore(24);
    assert_eq!(sort(&mut relay, [&b"\x1b[?1c\x1b[?0u"[..]], false), ["7 \x1b[?1c", "passive \x1b[?0u"]);
    assert!(!relay.awaits_reply());
}

#[test]
fn shift_f3_is_a_reply_only_when_one_is_awaited() {
    assert_sorts("\x1b[6n", "\x1b[1;2R\x1b[1;2R\x1b[7;2R", &["104 \x1b[1;2R", "typed \x1b[1;2R", "passive \x1b[7;2R"]);
}

#[test]
fn an_endless_sequence_is_not_held_for_ever() {
    for start in ["\x1b[", "\x1b]52;"] {
        let mut relay = relay();
        let input = format!("{start}{}", "1".repeat(300_000));
        assert_eq!(sort(&mut relay, input.as_bytes().chunks(4096), false), [format!("typed {input}")]);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_input_comes_through_intact_and_sequences_rise(
        pieces in prop::collection::vec(prop_oneof![
            1 => any::<u8>().prop_map(|byte| vec![byte]),
            4 => prop::sample::select(&[
                "\x1b", "\x1b[", "\x1b]", "\x1bP", "\x1b\\", "\x07", "M", "I", "1", "200~", "201~", "\x1b[?1c",
                "\x1b[1;2R", "\x1b]11;x",
            ][..]).prop_map(|text| text.as_bytes().to_vec()),
        ], 0..60),
        step in 1..20_usize,
        flush_every in 1..6_usize,
    ) {
        let input = pieces.concat();
        let mut relay = Relay::new(None);
        show(&mut relay, Some(0), &"\x1b[c\x1b[6n\x1b]11;?\x07".repeat(3), true);
        let (mut passed, mut sequences) = (Vec::new(), Vec::new());
        let mut note = |input: Input<'_>| match input {
            Input::Typed(bytes) | Input::Passive(bytes) => passed.extend_from_slice(bytes),
            Input::Reply { sequence, bytes } => {
                sequences.push(sequence);
                passed.extend_from_slice(bytes);
            }
            Input::Color { .. } | Input::Detach => {}
        };
        for (index, chunk) in input.chunks(step).enumerate() {
            relay.input(chunk, &mut note);
            if index % flush_every == 1 {
                relay.flush_input(&mut note);
            }
        }
        relay.flush_input(&mut note);
        prop_assert_eq!(passed, input);
        prop_assert!(sequences.is_sorted_by(|earlier, later| earlier < later));
    }
}
