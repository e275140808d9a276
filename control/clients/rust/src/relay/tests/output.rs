use proptest::prelude::*;

use super::{relay, seeded, show};

#[test]
fn only_the_driver_passes_queries_on() {
    let stream = "a\x1b[cb\x1b[31m\x1b]11;?\x07\x1b]52;c;?\x1b\\c";
    let (mut driver, mut viewer) = (relay(), relay());
    assert_eq!(show(&mut driver, Some(0), stream, true), stream);
    assert_eq!(show(&mut viewer, Some(0), stream, false), "ab\x1b[31mc");
    assert_eq!((driver.awaits_reply(), viewer.awaits_reply()), (true, false));
}

#[test]
fn a_query_belongs_to_the_driver_at_its_end() {
    for driver in [true, false] {
        let mut relay = relay();
        assert_eq!(show(&mut relay, Some(0), "a\x1b[6", !driver), "a");
        assert_eq!(show(&mut relay, Some(4), "n", driver), if driver { "\x1b[6n" } else { "" });
    }
}

#[test]
fn a_removed_query_still_aborts_the_sequence_before_it_and_runs_its_controls() {
    assert_eq!(show(&mut relay(), Some(0), "\x1b]11;?\x1b[ctext", false), "\x1b]11;?\x18\x1b\\text");
    assert_eq!(show(&mut relay(), Some(0), "a\x1b[6\nnb", false), "a\nb");
}

#[test]
fn a_snapshot_drops_the_old_unfinished_sequence_and_may_begin_a_new_one() {
    let mut relay = relay();
    show(&mut relay, Some(0), "\x1b]7;cut", true);
    assert_eq!(show(&mut relay, None, "screen\x1b[3", true), "screen");
    assert_eq!(show(&mut relay, Some(90), "1mx", true), "\x1b[31mx");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn cuts_change_neither_the_output_nor_its_undoing(
        pieces in prop::collection::vec(prop::sample::select(&[
            "\x1b", "\x1b[", "\x1b]", "\x1b\\", "\x07", "\x18", "\r\n", "x", "c", "6n", "1m", "?1049h", "?1049l", ">1u",
            "0;", "11;?", "23t", "\x1b[c", "\x1b]2;t\x07",
        ][..]), 0..40),
        step in 1..8_usize,
        driver: bool,
    ) {
        let stream = pieces.concat() + "\x18";
        let (mut whole, mut cut) = (relay(), relay());
        let mut out = Vec::new();
        for (index, chunk) in stream.as_bytes().chunks(step).enumerate() {
            cut.output(Some(crate::Offset((index * step) as u64)), chunk, driver, &mut out);
        }
        prop_assert_eq!(String::from_utf8(out).unwrap(), show(&mut whole, Some(0), &stream, driver));
        prop_assert_eq!(cut.restore(24), whole.restore(24));
    }
}
