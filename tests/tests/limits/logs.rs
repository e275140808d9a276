//! The event log, and the daemons' own.

use std::fs;

use ptykeep_api::limits;
use serde_json::{Value, json};

use crate::rig::{MIB, Rig, Setup, USUAL, capped};

fn has_gap(rig: &mut Rig<'_>) -> bool {
    rig.control.ok("events.list", json!({"since": 0}))["gap"] == true
}

#[test]
pub fn the_count_of_events() {
    capped(USUAL, |rig| {
        let label = |number: usize| json!({"session": "bystander", "labels": {"k": number.to_string()}});
        rig.control.all("session.label", (rig.sandbox.events().len()..limits::EVENTS.most).map(label));
        assert!(!has_gap(rig));
        rig.control.ok("session.label", label(0));
        assert!(has_gap(rig));
        assert_eq!(rig.sandbox.events().len(), limits::EVENTS.most);
    });
}

#[test]
pub fn the_size_of_events() {
    capped(Setup { memory: 384 * MIB, ..USUAL }, |rig| {
        // Each of these events has all the labels, which makes it a little under 64 KiB.
        let labels: Value = (0..63).map(|key| (key.to_string(), "v".repeat(1024))).collect();
        rig.control.ok("session.label", json!({"session": "bystander", "labels": labels}));
        let label = |number: usize| json!({"session": "bystander", "labels": {"k": number.to_string()}});
        let fitting = limits::EVENTS_SIZE.most / (64 << 10);
        rig.control.all("session.label", (1..fitting).map(label));
        assert!(!has_gap(rig));
        rig.control.all("session.label", (0..3).map(label));
        assert!(has_gap(rig));
        assert!((fitting..fitting + 3).contains(&rig.sandbox.events().len()));
    });
}

#[test]
pub fn a_log_file() {
    capped(USUAL, |rig| {
        let (log, older) = (rig.dir.log("control"), rig.sandbox.dir.join("control.log.1"));
        for (room, is_moved) in [(4000, false), (0, true)] {
            rig.without_control(|_| fs::write(&log, "\n".repeat(limits::LOG_SIZE.most - room)).unwrap());
            assert!(fs::read_to_string(&log).unwrap().contains("serving"));
            assert_eq!(older.exists(), is_moved);
            assert!(log.metadata().unwrap().len() <= limits::LOG_SIZE.most as u64);
        }
    });
}
