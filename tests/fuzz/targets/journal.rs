//! The journal: a script of appends, restarts and damage to its files. Forged frames have the right checksums.
#![no_main]

use std::fs;
use std::path::{Path, PathBuf};

use ptykeep::fuzzing::Journal;
use ptykeep_fuzz::{Script, pattern, plant};
use ptykeep_migration::blocks::{self, Frame, Stamp};
use ptykeep_migration::journal as format;
use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;

/// Small, so that there are many segments.
const LIMIT: usize = 4096;
const MOST_STEPS: usize = 24;

libfuzzer_sys::fuzz_target!(init: plant(seeds()), |input: &[u8]| {
    let (folder, mut script) = (tempfile::tempdir().unwrap(), Script(input));
    let (folder, mut journal) = (folder.path(), Journal::open(folder.path(), LIMIT));
    for _ in 0..MOST_STEPS {
        match script.byte() % 13 {
            _ if script.is_over() => break,
            0 => {
                let offset = journal.end().back(script.byte().into());
                append(&mut journal, offset, script.number(2) as usize % 2000);
            }
            1 => append(&mut journal, Offset(script.number(8)), script.byte().into()),
            2 => journal.prune(Offset(script.number(2)), script.byte() % 2 == 1),
            3 => _ = read(&mut journal, Offset(script.number(2)), 1 + usize::from(script.byte())),
            4 => journal = Journal::open(folder, LIMIT),
            10 => drop(journal.copy_latest(LIMIT)),
            11 => journal.resize(stamp(journal.end(), Size::clamped(script.byte().into(), 24))),
            12 => forge_block(folder, &mut script),
            kind => damage(folder, kind, &mut script),
        }
    }
    read_all(&mut journal);
    // A new control reads the same files, and what it adds can be read back.
    journal = Journal::open(folder, LIMIT);
    let end = journal.end();
    append(&mut journal, end, 100);
    if end.0 < 1 << 62 {
        assert_eq!(read(&mut journal, end, 100), Some((end, 100)));
    }
    read_all(&mut journal);
});

fn seeds() -> Vec<Vec<u8>> {
    let appends: &[u8] = &[0, 0, 40, 0, 0, 9, 0xdc, 5, 1, 0, 8, 0, 0, 0, 0, 0, 0, 30];
    let steps: [&[u8]; 8] = [
        &[10, 11, 90],
        &[12, 0, 9, 0, 0, 0, 0, 0, 0, 40, 0, 3, 0x1f, 7, 1],
        &[2, 0, 4, 0, 3, 50, 0, 9, 3, 60, 0, 9],
        &[5, 0, 30, 0],
        &[6, 1, 17, 0, 1, 0xff],
        &[7, 0],
        &[8, 0, 0, 9, 0, 0, 0, 0, 0, 0],
        &[9, 0, 1, 0, 0, 0, 0, 0, 0, 20],
    ];
    steps.map(|step| [appends, step, &[4], appends].concat()).into()
}

fn stamp(offset: Offset, size: Size) -> Stamp {
    Stamp { offset, at: 0, size }
}

/// A frame with the right checksum and any content is read in a folder of its own, as it may well expand to other output.
fn forge_block(folder: &Path, script: &mut Script<'_>) {
    let (start, length) = (Offset(script.number(8)), script.number(2) as usize + 1);
    let count: usize = script.byte().into();
    let stored: &[u8] = script.bytes(count);
    let (header, frame) = (stamp(start, Size::DEFAULT).encode(8), Frame { length, stored: stored.len(), delay: 0 });
    let segment = [&blocks::TAG.bytes()[..], &header, &frame.encode(8 + header.len() as u64, start, stored), stored];
    let own = tempfile::tempdir_in(folder.parent().unwrap()).unwrap();
    fs::write(own.path().join(format::segment_name(start, blocks::ENDING)), segment.concat()).unwrap();
    let mut out: Vec<u8> = Vec::new();
    if let Some(found) = Journal::open(own.path(), LIMIT).read(Offset(0), usize::MAX, &mut out) {
        assert_eq!((found, out.len()), (start, length));
    }
}

/// It fails if the segment's file has gone.
fn append(journal: &mut Journal, offset: Offset, length: usize) {
    let _ = journal.append(stamp(offset, Size::DEFAULT), &pattern(offset.0, length), &|| Ok(()));
}

/// Whatever is read is the output of its offset. Gives that offset, and the length.
fn read(journal: &mut Journal, from: Offset, wanted: usize) -> Option<(Offset, usize)> {
    let mut out: Vec<u8> = Vec::new();
    let start = journal.read(from, wanted, &mut out)?;
    assert!(start >= from && (1..=wanted).contains(&out.len()));
    assert_eq!(out, pattern(start.0, out.len()));
    Some((start, out.len()))
}

fn read_all(journal: &mut Journal) {
    let mut from = Offset(0);
    while let Some((start, length)) = read(journal, from, 1500) {
        assert!(start + length > from);
        from = start + length;
    }
    assert!(journal.stamps(from).all(|stamp| stamp.offset >= from));
}

fn damage(folder: &Path, kind: u8, script: &mut Script<'_>) {
    if kind == 9 {
        let (start, length) = (Offset(script.number(8)), usize::from(script.byte()));
        let frame = |offset: Offset| {
            let output = pattern(offset.0, length);
            [&format::header(offset, &output)[..], &output].concat()
        };
        let segment = [format::TAG.bytes().into(), frame(start), frame(start + length)].concat();
        return fs::write(folder.join(format::segment_name(start, format::ENDING)), segment).unwrap();
    }
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let Some(path) = paths.get(usize::from(script.byte()) % paths.len().max(1)) else { return };
    let mut bytes = fs::read(path).unwrap();
    match kind {
        5 => bytes.truncate(script.number(2) as usize),
        6 => {
            let (at, length) = (script.number(2) as usize % (bytes.len() + 1), usize::from(script.byte() % 32));
            bytes.splice(at..bytes.len().min(at + length), script.bytes(length).iter().copied());
        }
        7 => return fs::remove_file(path).unwrap(),
        _ => {
            let ending: &str = if bytes.starts_with(&blocks::TAG.bytes()) { blocks::ENDING } else { format::ENDING };
            return fs::write(folder.join(format::segment_name(Offset(script.number(8)), ending)), bytes).unwrap();
        }
    }
    fs::write(path, bytes).unwrap();
}
