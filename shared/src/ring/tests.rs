//! A ring whose header is damaged.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::*;

fn print(ring: &mut Ring) {
    ring.fill(9000, |window| io::Read::read(&mut &b"output"[..], window)).unwrap();
}

#[test]
fn any_damaged_word_leaves_the_numbers_in_order_and_the_session_going() {
    let words = (16..640).chain(100_664..100_712).step_by(8);
    for (at, value) in words.flat_map(|at| [0, 100, 1 << 40, u64::MAX - (1 << 20)].map(|value| (at, value))) {
        let ring = &mut Ring::create(Incarnation(1), 0, Size::DEFAULT, None).unwrap();
        print(ring);
        ring.push_mark(Size::MIN, None, None);
        let file = File::from(ring.as_fd().try_clone_to_owned().unwrap());
        file.write_all_at(&value.to_le_bytes(), at).unwrap();

        let ring = &mut Ring::open(file.into()).unwrap();
        ring.recover(9000);
        ring.slots().iter().for_each(Slot::settle);
        let (head, case) = (ring.head(), format!("{value} at {at}"));
        let marks = [ring.state().offset, ring.mark_at(Offset(0)).1.offset];
        let offsets = [ring.tail(), ring.journaled(), ring.scanned(), ring.replied(), ring.recent(9000)];
        assert!(offsets.iter().chain(&marks).all(|&offset| offset <= head), "{case}");
        assert!(head.since(ring.tail()) <= ring.capacity, "{case}");
        assert!(ring.slots().iter().all(|slot| slot.taken().max(slot.doubtful()) <= i64::MAX as u64), "{case}");

        print(ring);
        ring.push_mark(Size::MIN, None, Some(Status::Code(3)));
        assert_eq!(ring.slice(head, 1), Ok(&b"o"[..]), "{case}");
        assert_eq!(ring.state().exit, Some(Status::Code(3)), "{case}");
    }
}
