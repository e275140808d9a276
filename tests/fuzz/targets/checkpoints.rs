//! Checkpoints: a head's JSON, a line feed, a snapshot, the byte 0xff, then the output that follows. The checksums are
//! filled in.
#![no_main]

use std::rc::Rc;
use std::time::Duration;

use ptykeep::fuzzing::{History, Now, Screen, archive, assert_same};
use ptykeep_fuzz::{OUTPUTS, SCROLLBACK, plant, restored};
use ptykeep_migration::checkpoint::{self, Summary};
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Ring;
use ptykeep_shared::size::Size;

const SEPARATOR: u8 = 0xff;
/// A larger screen would take most of the time. Both the widest and the highest are within this.
const MOST_CELLS: usize = 2000;
const NOW: Now = Now { wall: 1_000_000, awake: 9000 };

libfuzzer_sys::fuzz_target!(init: plant(seeds()), |input: &[u8]| {
    let (head, rest) = split(input, b'\n');
    let (snapshot, output) = split(rest, SEPARATOR);
    let _ = checkpoint::decode(&[&checkpoint::TAG.bytes(), input].concat());
    let json = [head, format!(r#","crc32":{}}}"#, crc32fast::hash(snapshot)).as_bytes()].concat();
    let sum = format!("{:08x}", crc32fast::hash(&json));
    let file = [&checkpoint::TAG.bytes(), sum.as_bytes(), &json, b"\n", snapshot].concat();
    let Some((summary, size, snapshot)) = checkpoint::decode(&file) else { return };
    assert_eq!(checkpoint::summary(&file).as_ref(), Some(&summary));
    assert_eq!(checkpoint::decode(&checkpoint::encode(&summary, size, snapshot)), Some((summary, size, snapshot)));
    if usize::from(size.cols()) * usize::from(size.rows()) <= MOST_CELLS {
        go_on(&file, size, output);
    }
});

fn split(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    bytes.iter().position(|&byte| byte == separator).map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + 1..]))
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |(number, output): (usize, &str)| {
        let screen = Screen::from_snapshot(Size::clamped(12, 4), output.as_bytes(), SCROLLBACK);
        // A fuzzer is slow to spell a large number in decimal.
        let [offset, next_mark] = [number / 3, number % 3].map(|choice| [0, 1, u64::MAX][choice]);
        let summary = Summary { offset: Offset(offset), next_mark, last_output_at: Some(offset), ..Summary::default() };
        let file = checkpoint::encode(&summary, screen.size(), &screen.checkpoint());
        let (line, snapshot) = split(&file[checkpoint::TAG.bytes().len() + 8..], b'\n');
        let (head, _) = str::from_utf8(line).unwrap().rsplit_once(r#","crc32""#).unwrap();
        [head.as_bytes(), b"\n", snapshot, &[SEPARATOR], OUTPUTS[(number + 1) % OUTPUTS.len()].as_bytes()].concat()
    };
    OUTPUTS.into_iter().enumerate().map(seed).collect()
}

/// Control finds the checkpoint, takes more output and a resize, and saves. The next control has the same screen, and
/// can carry it over to a new program.
fn go_on(file: &[u8], size: Size, output: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let archive = archive(folder.path(), SCROLLBACK);
    std::fs::create_dir_all(archive.folder(Incarnation(1))).unwrap();
    std::fs::write(archive.folder(Incarnation(1)).join(checkpoint::NAME), file).unwrap();
    let [mut history, mut next] = [(); 2].map(|()| History::new(Rc::clone(&archive), Incarnation(1), size));

    let mut ring = Ring::create(Incarnation(1), 0, size, None).unwrap();
    history.follow(&ring, NOW, None);
    let (before, after) = output.split_at(output.len() / 2);
    for mut part in [before, after] {
        ring.fill(NOW.awake, |window| std::io::Read::read(&mut part, window)).unwrap();
        ring.push_mark(Size::clamped(size.cols() / 2 + 1, size.rows() % 7 + 1), None, None);
    }
    while history.is_behind(&ring) {
        history.drain(&ring, NOW, &mut Vec::new());
    }
    history.bound_lag(&ring);
    let screen = restored(history.current_screen(Some(&ring), Duration::from_secs(60)).0);
    assert!(history.settle(Some(&ring)) && history.failure().is_none());

    assert_same(&screen, next.current_screen(Some(&ring), Duration::from_secs(60)).0);
    next.summary(None, ring.head(), true);
    restored(&next.screen_for_successor(None, Size::clamped(9, 3)));
}
