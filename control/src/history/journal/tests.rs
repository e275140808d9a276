use std::fs;
use std::ops::Range;

use ptykeep_migration::blocks;
use ptykeep_migration::journal::{self, segment_name};
use ptykeep_shared::size::Size;

use super::*;

/// Stretches that repeat, and stretches that do not.
fn output(range: Range<u64>) -> Vec<u8> {
    let noise = |offset: u64| {
        ((offset ^ (offset >> 3)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 29).wrapping_mul(offset | 1) >> 11
    };
    range.map(|offset| if offset / 4096 % 2 == 0 { (offset % 13) as u8 } else { noise(offset) as u8 }).collect()
}

fn stamp(offset: u64) -> Stamp {
    Stamp { offset: Offset(offset), at: 1000, size: Size::DEFAULT }
}

fn append(journal: &mut Journal, range: Range<u64>) {
    journal.append(stamp(range.start), &output(range), &|| Ok(())).unwrap();
}

/// As release 0.1.0 does.
fn append_plain(journal: &mut Journal, range: Range<u64>) {
    journal.append_copy(Offset(range.start), &output(range), &|| Ok(())).unwrap();
}

/// The ranges that can be read, each checked.
fn kept(journal: &mut Journal) -> Vec<(u64, u64)> {
    let (mut ranges, mut out) = (Vec::<(u64, u64)>::new(), Vec::new());
    while let Some(Offset(start)) = journal.read(Offset(ranges.last().map_or(0, |last| last.1)), 7777, &mut out) {
        let end = start + out.len() as u64;
        assert!(out == output(start..end), "{start}..{end}");
        match ranges.last_mut() {
            Some(last) if last.1 == start => last.1 = end,
            _ => ranges.push((start, end)),
        }
    }
    ranges
}

fn fresh(limit: usize) -> (tempfile::TempDir, Journal) {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::open(folder.path(), limit);
    (folder, journal)
}

#[test]
fn a_repeat_is_stored_once_and_a_gap_stays_a_gap() {
    let (folder, mut journal) = fresh(1 << 20);
    append(&mut journal, 0..1000);
    journal = Journal::open(folder.path(), 1 << 20);
    append(&mut journal, 500..2000);
    append(&mut journal, 5000..6000);
    assert_eq!(kept(&mut journal), [(0, 2000), (5000, 6000)]);
}

#[test]
fn a_journal_torn_or_changed_at_any_byte_gives_no_wrong_output_and_goes_on() {
    for (ending, add) in [(journal::ENDING, append_plain as fn(&mut Journal, Range<u64>)), (blocks::ENDING, append)] {
        let (folder, mut journal) = fresh(1 << 20);
        (0..3).for_each(|frame| add(&mut journal, frame * 40..frame * 40 + 40));
        let sound = fs::read(folder.path().join(segment_name(Offset(0), ending))).unwrap();
        for at in 8..sound.len() {
            let mut changed = sound.clone();
            changed[at] ^= 0x10;
            for bytes in [&sound[..at], &changed] {
                let folder = tempfile::tempdir().unwrap();
                fs::write(folder.path().join(segment_name(Offset(0), ending)), bytes).unwrap();
                let mut journal = Journal::open(folder.path(), 1 << 20);
                append(&mut journal, 120..200);
                let ranges = kept(&mut journal);
                assert!(ranges != [(0, 200)] && ranges.last().unwrap().1 == 200, "{ending} {at} {ranges:?}");
            }
        }
    }
}

#[test]
fn damage_at_any_byte_of_a_block_costs_that_block_alone() {
    let (folder, mut journal) = fresh(1 << 20);
    let (path, mut ends) = (folder.path().join(segment_name(Offset(0), blocks::ENDING)), Vec::new());
    for block in 0..3 {
        append(&mut journal, block * 200..block * 200 + 100);
        append(&mut journal, block * 200 + 100..block * 200 + 200);
        journal.close();
        ends.push(fs::read(&path).unwrap().len());
    }
    let sound = fs::read(&path).unwrap();
    for (at, flipped) in (ends[0]..ends[1]).flat_map(|at| [(at, 0x01), (at, 0x80)]) {
        let mut bytes = sound.clone();
        bytes[at] ^= flipped;
        fs::write(&path, bytes).unwrap();
        let ranges = kept(&mut Journal::open(folder.path(), 1 << 20));
        assert!(matches!(ranges[..], [(0, 200 | 300), (400, 600)]), "{at} {ranges:?}");
    }
}

#[test]
fn a_frame_that_would_end_beyond_the_last_offset_is_not_read() {
    for add in [append, append_plain] {
        let (_folder, mut journal) = fresh(1 << 20);
        add(&mut journal, u64::MAX - 30..u64::MAX - 10);
        journal.append(stamp(u64::MAX - 10), &[0; 20], &|| Ok(())).unwrap();
        assert_eq!(kept(&mut journal), [(u64::MAX - 30, u64::MAX - 10)]);
    }
}

#[test]
fn the_bound_holds_but_for_what_the_screen_still_needs() {
    let (_folder, mut journal) = fresh(64 << 10);
    append(&mut journal, 0..400_000);
    journal.prune(Offset(20_000), false);
    assert!((Offset(1)..=Offset(20_000)).contains(&journal.start().unwrap()));
    journal.prune(Offset(400_000), false);
    assert!((48 << 10..=64 << 10).contains(&journal.compressed.files.size()));
    assert_eq!(kept(&mut journal), [(journal.start().unwrap().0, 400_000)]);
}

#[test]
fn a_repaint_costs_under_a_tenth_of_its_bytes() {
    let (_folder, mut journal) = fresh(32 << 20);
    for length in [500, 4000, 40_000] {
        let (mut random, before, from) = (fastrand::Rng::with_seed(1), journal.compressed.files.size(), journal.end());
        let screen: String = (0..length).map(|_| random.alphanumeric()).collect();
        for frame in 0..300 {
            journal.append(stamp(journal.end().0), format!("{screen} {frame}").as_bytes(), &|| Ok(())).unwrap();
        }
        assert!((journal.compressed.files.size() - before) * 10 < journal.end().since(from) as u64, "{length}");
    }
}

#[test]
fn output_that_does_not_shrink_takes_hardly_more_room() {
    let ((_folder, mut journal), mut bytes, mut out) = (fresh(32 << 20), vec![0; 3 << 20], Vec::new());
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    assert!(journal.append(stamp(0), &bytes, &|| Ok(())).unwrap() < bytes.len() + 1000);
    assert_eq!(journal.read(Offset(500_000), 500_000, &mut out), Some(Offset(500_000)));
    assert!(out == bytes[500_000..1_000_000]);
}

#[test]
fn times_and_sizes_come_back() {
    let ((_folder, mut journal), wide) = (fresh(1 << 20), Size::clamped(200, 50));
    let at = |offset: u64, at: u64, size: Size| Stamp { offset: Offset(offset), at, size };
    journal.append(at(0, 1000, Size::DEFAULT), b"one", &|| Ok(())).unwrap();
    journal.append(at(3, 1250, Size::DEFAULT), b"two", &|| Ok(())).unwrap();
    journal.resize(at(6, 2000, wide));
    journal.append(at(6, 900_000, wide), b"three", &|| Ok(())).unwrap();
    let mut stamps = Vec::from_iter(journal.stamps(Offset(4)));
    stamps.dedup();
    assert_eq!(stamps, [at(4, 1250, Size::DEFAULT), at(6, 2000, wide), at(6, 900_000, wide)]);
}

#[test]
fn a_rollback_gets_copies_and_the_next_upgrade_drops_only_those() {
    let (folder, mut journal) = fresh(1 << 20);
    append_plain(&mut journal, 0..1000);
    append(&mut journal, 1000..1_200_000);
    journal.copy_latest(1 << 20).unwrap();
    let copied = 1_200_000 - (1 << 20);
    assert_eq!(journal.plain.files.spans().nth(1).unwrap().0, Offset(copied));
    append_plain(&mut journal, 1_200_000..1_300_000);

    journal = Journal::open(folder.path(), 1 << 20);
    append(&mut journal, 1_300_000..1_310_000);
    assert_eq!(kept(&mut journal), [(0, 1_310_000)]);
    journal.prune(Offset(1_310_000), false);
    assert_eq!(kept(&mut journal), [(0, 1_310_000)]);
    assert!(journal.plain.files.size() < 250_000);

    // A second rollback needs copies before what the first has left, and after it.
    journal.copy_latest(1 << 20).unwrap();
    while let Some((start, _)) = { journal.compressed.files.spans().next() } {
        journal.compressed.files.remove(start);
    }
    assert_eq!(kept(&mut journal), [(0, 1000), (1_310_000 - (1 << 20), 1_310_000)]);
}
