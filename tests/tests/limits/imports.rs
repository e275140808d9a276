//! Files to import, and the records that they make.

use std::fs;
use std::io::{self, Read, Write};

use ptykeep_api::limits;
use serde_json::{Value, json};

use crate::rig::{Answer, MIB, Rig, Setup, USUAL, assert_edge, assert_refused, capped};

/// A file of agent-code with these sessions, and with this JSON in a field that nobody reads.
fn file(sessions: impl Iterator<Item = Value>, extra: &str) -> String {
    let sessions: Value = sessions.enumerate().map(|(id, session)| (id.to_string(), session)).collect();
    let windows = json!([{"windowId": "w", "workspace": {"projects": [], "sessions": sessions}}]);
    format!(r#"{{"version": 3, "windows": {windows}, "extra": {extra}}}"#)
}

fn shell() -> Value {
    json!({"kind": "terminal"})
}

fn import(rig: &mut Rig<'_>, mut content: impl Read, dry_run: bool) -> Answer {
    let path = rig.sandbox.home.join("workspace.json");
    let mut file = io::BufWriter::new(fs::File::create(&path).unwrap());
    io::copy(&mut content, &mut file).and_then(|_| file.flush()).unwrap();
    rig.control.call("session.import", json!({"path": path, "from": "agent-code", "dry_run": dry_run}))
}

#[test]
pub fn the_size_of_a_file() {
    capped(Setup { memory: limits::IMPORT_SIZE.most + 128 * MIB, ..USUAL }, |rig| {
        let text = file([shell()].into_iter(), "0");
        assert_edge(limits::IMPORT_SIZE, |size| {
            import(rig, text.as_bytes().chain(io::repeat(b' ')).take(size as u64), true)
        });
    });
}

#[test]
pub fn its_depth() {
    capped(USUAL, |rig| {
        assert_edge(limits::IMPORT_DEPTH, |depth| {
            let nested = "[".repeat(depth - 1) + &"]".repeat(depth - 1);
            import(rig, file([shell()].into_iter(), &nested).as_bytes(), true)
        });
    });
}

#[test]
pub fn its_values() {
    capped(Setup { memory: 768 * MIB, ..USUAL }, |rig| {
        let mut with_projects = |count: usize| {
            let projects = format!(r#""projects":[{}null]"#, "null,".repeat(count - 1));
            import(rig, file([shell()].into_iter(), "0").replace(r#""projects":[]"#, &projects).as_bytes(), true)
        };
        with_projects(limits::IMPORT_VALUES.most - 100).unwrap();
        assert_refused(limits::IMPORT_VALUES, "bad-input", with_projects(limits::IMPORT_VALUES.most + 1));
    });
}

#[test]
pub fn its_entries_and_the_records_of_all_sessions() {
    assert_eq!(limits::IMPORT_ENTRIES.most, limits::SESSIONS.most);
    capped(Setup { memory: 1536 * MIB, ..USUAL }, |rig| {
        let most = limits::IMPORT_ENTRIES.most;
        let shells = |count: usize| std::iter::repeat_n(shell(), count);
        assert_refused(limits::IMPORT_ENTRIES, "bad-input", import(rig, file(shells(most + 1), "0").as_bytes(), false));
        // The bystander has a record too.
        assert_refused(limits::SESSIONS, "failed", import(rig, file(shells(most), "0").as_bytes(), false));
        assert_eq!(import(rig, file(shells(most - 1), "0").as_bytes(), false).unwrap()["imported"], most - 1);
        assert_refused(limits::SESSIONS, "failed", rig.sleeper("more"));
        rig.control.ok("session.open", json!({"session": "bystander"}));
    });
}
