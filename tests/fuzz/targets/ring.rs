//! The ring: a script of what a host and control do with it, and of damage to its header in between.
#![no_main]

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Duration;

use ptykeep::fuzzing::{Archive, History, Now, archive};
use ptykeep_fuzz::{SCROLLBACK, Script, pattern, plant};
use ptykeep_shared::ids::{ClientId, Incarnation, Offset};
use ptykeep_shared::ring::{MARKS_KEPT, Ring, WINDOW};
use ptykeep_shared::size::Size;
use ptykeep_shared::status::Status;

const NOW: Now = Now { wall: 1_000_000, awake: 9000 };
const MOST_STEPS: usize = 24;
/// The header's words up to the end of the second slot, and then those of the first marks.
const WORDS: (u64, u64) = (78, 12);
const MARKS_AT: u64 = 100_664;
/// More steps than a reader needs for all output and marks that a ring can hold.
const MOST_READS: u64 = MARKS_KEPT + 200;

libfuzzer_sys::fuzz_target!(init: plant(seeds()), |input: &[u8]| {
    let (mut script, mut is_sound) = (Script(input), true);
    let mut ring = Ring::create(Incarnation(1), 0, Size::clamped(20, 4), None).unwrap();
    ring.set_note(br#"{"format": 1}"#);
    let file = File::from(ring.as_fd().try_clone_to_owned().unwrap());
    let mut control: Option<Control> = None;
    for _ in 0..MOST_STEPS {
        match script.byte() % 9 {
            _ if script.is_over() => break,
            0 => print(&mut ring, script.number(3) as usize % (6 * WINDOW), true),
            1 => ring.push_mark(script.size(), ClientId::from_raw(script.number(1)), None),
            2 => ring.trim(ring.head().back(script.number(2) as usize)).unwrap(),
            3 => {
                print(&mut ring, script.byte().into(), false);
                let Some(adopted) = adopt(&file) else { return assert!(!is_sound) };
                ring = adopted;
            }
            4 => read(&ring, ring.head().back(script.number(2) as usize), is_sound),
            5 => control.get_or_insert_with(Control::new).drain(&ring, script.byte()),
            6 => {
                // Any length will do for an opener. No page goes that a mapping has, which would be a SIGBUS.
                file.set_len(file.metadata().unwrap().len() + script.number(1)).unwrap();
                is_sound = false;
            }
            _ => {
                let word = script.number(1) % (WORDS.0 + WORDS.1);
                let at = if word < WORDS.0 { 8 * word } else { MARKS_AT + 8 * (word - WORDS.0) };
                file.write_all_at(script.bytes(8), at).unwrap();
                is_sound = false;
            }
        }
    }
    read(&ring, ring.tail(), is_sound);
    ring.push_mark(ring.state().size, None, Some(Status::Code(0)));
    for control in control.iter_mut() {
control.drain(&ring, 0);
}
});

fn seeds() -> Vec<Vec<u8>> {
    let work: &[u8] = &[0, 200, 0, 0, 1, 0x6a, 1, 5, 0, 3, 9, 2, 50, 0, 4, 20, 0, 5, 3];
    let damaged = (1..WORDS.0 + WORDS.1).map(|word| [work, &[7, word as u8, 100, 0, 0, 0, 0, 0, 0, 0], work].concat());
    damaged.chain([[&[0, 0, 0x70, 1], work].concat()]).collect()
}

/// A read that is not published is one whose host was killed.
fn print(ring: &mut Ring, mut length: usize, is_published: bool) {
    while length > 0 {
        let head = ring.head();
        let _ = ring.fill(NOW.awake, |window| {
            let count = length.min(window.len());
            window[..count].copy_from_slice(&pattern(head.0, count));
            length = if is_published { length - count } else { 0 };
            if is_published { Ok(count) } else { Err(std::io::ErrorKind::Interrupted.into()) }
        });
    }
}

fn adopt(file: &File) -> Option<Ring> {
    let mut ring = Ring::open(file.try_clone().unwrap().into()).ok()?;
    ring.recover(NOW.awake);
    for slot in ring.slots() {
        slot.settle();
        // Positions and times are added to without a check.
        assert!(slot.taken().max(slot.doubtful()).max(slot.seen()) <= i64::MAX as u64);
    }
    let _ = (ring.leader(), ring.launch(), ring.status(), ring.state(), ring.note());
    assert!(ring.recent(NOW.awake) <= ring.head());
    Some(ring)
}

/// As the host serves a client: it comes to the head in a bounded number of steps. A sound ring gives what was printed.
fn read(ring: &Ring, mut place: Offset, is_sound: bool) {
    let mut next_mark = ring.mark_at(place).0;
    for _ in 0..MOST_READS {
        let mark = ring.mark_from(next_mark);
        if let Some((number, _)) = mark.filter(|(_, mark)| mark.offset <= place) {
            next_mark = number + 1;
            continue;
        }
        match ring.slice(place, mark.map_or(usize::MAX, |(_, mark)| mark.offset.since(place))) {
            Ok([]) => return assert!(place == ring.head() && mark.is_none()),
            Ok(bytes) => {
                assert!(!is_sound || bytes == pattern(place.0, bytes.len()));
                place += bytes.len();
            }
            Err(lost) => place = lost.tail,
        }
    }
    panic!("a reader never comes to the end");
}

struct Control {
    archive: Rc<Archive>,
    history: Option<History>,
    _folder: tempfile::TempDir,
}

impl Control {
    fn new() -> Control {
        let folder = tempfile::tempdir().unwrap();
        let archive = archive(folder.path(), SCROLLBACK);
        Control { archive, history: None, _folder: folder }
    }

    /// It catches up in a bounded number of steps, so that it would neither spin nor fill the disk.
    fn drain(&mut self, ring: &Ring, flags: u8) {
        let (restarts, emulates) = (flags & 1 != 0, flags < 16 && flags & 2 != 0);
        self.history.take_if(|_| restarts);
        let history = self.history.get_or_insert_with(|| {
            let mut history = History::new(Rc::clone(&self.archive), Incarnation(1), Size::clamped(20, 4));
            history.follow(ring, NOW, None);
            history
        });
        for _ in 0..MOST_READS {
            history.drain(ring, NOW, &mut Vec::new());
            if !history.is_behind(ring) {
                ring.set_progress(history.end(), history.scanned());
                if emulates {
                    history.current_screen(Some(ring), Duration::ZERO);
                    history.bound_lag(ring);
                }
                return;
            }
        }
        panic!("control never catches up");
    }
}
