//! A file that is not quite what `backup` wrote loads as the clean one does, or is refused and changes nothing.

use std::fs;
use std::io::Read;

use ptykeep_drill::rig::Random;
use serde_json::{Value, json};
use tar::EntryType;

use crate::backup::{assert_empty, assert_same, populate, save};
use crate::daemons::{assert_says, names_in};
use crate::support::Sandbox;

type Members = Vec<(String, EntryType, Vec<u8>)>;

pub fn members_of(path: &str) -> Members {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(path).unwrap()));
    let member = |mut entry: tar::Entry<_>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.path().unwrap().display().to_string(), EntryType::Regular, content)
    };
    archive.entries().unwrap().map(Result::unwrap).map(member).collect()
}

/// Without compression, and with any names at all.
fn packed(members: &Members) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, kind, content) in members {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, &content[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn with_text(members: &Members, index: usize, change: impl FnOnce(String) -> String) -> Members {
    let mut members = members.clone();
    members[index].2 = change(String::from_utf8(members[index].2.clone()).unwrap()).into();
    members
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, file: &[u8], status: i32, phrases: &[&str]) {
    fs::write(sandbox.home.join("given"), file).unwrap();
    let message = sandbox.fails(status, &["backup", "--load", "given"]);
    assert_says(&message, &[phrases, &["cannot load", "Nothing was changed"]].concat());
    assert!(!message.trim_end().contains(char::is_control), "{message:?}");
}

#[test]
fn a_file_that_is_cut_short_or_damaged_is_refused() {
    // Always the same bytes: a few changes to a compressed file leave its content as it is, and are rightly loaded.
    let path = format!("{}/fixtures/format-1/backup.tar.gz", env!("CARGO_MANIFEST_DIR"));
    let (new, mut random) = (Sandbox::new(), Random(1));
    new.text(&["ls"]);
    let (sound, plain, control) = (fs::read(&path).unwrap(), packed(&members_of(&path)), new.control_pid());
    for length in (0..20).map(|_| 2 + random.index(sound.len() - 2)).chain([sound.len() - 1, sound.len() - 8]) {
        assert_refused(&new, &sound[..length], 2, &["cut short"]);
    }
    // The first ten bytes are gzip's own, and hold nothing of ours.
    for at in (0..40).map(|_| 10 + random.index(sound.len() - 10)).chain([sound.len() - 5]) {
        let mut damaged = sound.clone();
        damaged[at] ^= 0x11;
        assert_refused(&new, &damaged, 2, &[]);
    }
    for length in (0..plain.len()).step_by(512) {
        assert_refused(&new, &plain[..length], 2, &[]);
    }
    assert_refused(&new, "some text\n".repeat(200).as_bytes(), 2, &["not a ptykeep backup"]);
    assert!(new.program("mkfifo").arg("pipe").status().unwrap().success());
    for (name, status, cause) in [("pipe", 2, "not a file"), (".", 2, "not a file"), ("missing", 3, "no such file")] {
        assert_says(&new.fails(status, &["backup", "--load", name]), &[cause]);
    }
    assert_empty(&new);
    assert_eq!(new.control_pid(), control);
}

#[test]
fn members_and_records_that_make_no_sense_are_refused() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    populate(&old, 100);
    let sound = members_of(&save(&old));
    let with = |name: &str, kind: EntryType| packed(&[sound.clone(), vec![(name.into(), kind, Vec::new())]].concat());
    for name in ["../../../home/escaped", new.home.join("escaped").to_str().unwrap(), "history/../\x1b[2J"] {
        assert_refused(&new, &with(name, EntryType::Regular), 2, &["leads out of the archive"]);
    }
    for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo, EntryType::GNUSparse] {
        assert_refused(&new, &with("history", kind), 2, &["neither a file nor a folder"]);
    }
    for (name, ..) in &sound {
        assert_refused(&new, &with(name, EntryType::Regular), 2, &[name, "twice"]);
    }
    let mut huge = tar::Header::new_ustar();
    huge.set_size((256 << 20) + 1);
    huge.set_cksum();
    assert_refused(&new, huge.as_bytes(), 2, &["over 256 MiB"]);
    for index in 0..2 {
        assert_refused(
            &new,
            &packed(&[&sound[..index], &sound[index + 1..]].concat()),
            2,
            &["has no", &sound[index].0],
        );
    }
    assert_refused(&new, &packed(&with_text(&sound, 1, |_| String::new())), 2, &["saved with 2 sessions"]);
    let deep = format!("\"labels\":{}1{},\"x\":{{", "[".repeat(200), "]".repeat(200));
    for (from, to, cause) in [
        ("\"value\":{\"id\"", "\"value\":{{", "is not a record"),
        ("\"labels\":{", &deep, "nested too deep"),
        ("\"name\":\"noisy\"", "\"name\":\"over\"", "two sessions"),
        ("\"name\":\"noisy\"", "\"name\":\"\\u001b[2J\"", "unreadable"),
        ("\"workspace\":\"default\"", "\"workspace\":\"\\u001b[2J\"", "control characters"),
        ("\"made\":", "\"made\":99999999999999999", "impossible `made`"),
    ] {
        assert_refused(&new, &packed(&with_text(&sound, 1, |text| text.replace(from, to))), 2, &[cause]);
    }
    assert_empty(&new);
    assert_eq!(names_in(&new.home), ["given"]);
}

#[test]
fn whatever_is_newer_in_a_backup_is_refused_by_name() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    populate(&old, 100);
    let sound = members_of(&save(&old));
    let headers = [(json!({"backup": 9}), "backup format 9"), (json!({"backup": 1, "format": 9}), "store format 9")];
    for (header, format) in headers {
        assert_refused(&new, &packed(&with_text(&sound, 0, |_| header.to_string())), 1, &["newer ptykeep", format]);
    }
    for (index, format) in [(2, "journal format 9"), (3, "checkpoint format 9")] {
        let mut members = sound.clone();
        members[index].2[4..8].copy_from_slice(&[9, 0, !9, !0]);
        assert_refused(&new, &packed(&members), 1, &["newer ptykeep", format]);
    }
    assert_empty(&new);
}

#[test]
fn a_backup_that_was_unpacked_edited_and_packed_again_loads() {
    let old = Sandbox::new();
    populate(&old, 100);
    let path = save(&old);
    let sound = members_of(&path);
    let as_edited = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"));
    let edited = with_text(&with_text(&sound, 0, as_edited), 1, |text| as_edited(text.repeat(2)));
    let later = with_text(&sound, 1, |text| text + r#"{"key": "later/1", "value": {"kept": true}, "more": null}"#);
    let stray = vec![(".DS_Store".to_owned(), EntryType::Regular, b"stray".to_vec())];
    let script = r#"mkdir x && tar xzf "$0" -C x && tar czf again --format=pax -C x . && ln -s again link"#;
    assert!(old.program("sh").args(["-c", script, &path]).status().unwrap().success());
    fs::write(old.home.join("edited"), packed(&edited.into_iter().rev().collect())).unwrap();
    fs::write(old.home.join("later"), packed(&[later, stray].concat())).unwrap();
    for name in ["link", "edited", "later"] {
        let new = Sandbox::new();
        let warnings: Value = new.json(&["backup", "--load", old.home.join(name).to_str().unwrap()])["warnings"].take();
        assert_same(&old, &new);
        let is_kept = String::from_utf8_lossy(&members_of(&save(&new))[1].2).contains("later/1");
        assert_eq!([warnings != json!([]), is_kept], [name == "later"; 2], "{warnings}");
    }
}

#[test]
fn the_name_of_a_signal_in_a_backup_cannot_act_on_the_terminal() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    old.script("a", "kill -TERM $$");
    old.wait_for_exit("a");
    let edited = with_text(&members_of(&save(&old)), 1, |text| text.replace("SIGTERM", "SIG\\u001b[2JODD"));
    fs::write(new.home.join("given"), packed(&edited)).unwrap();
    new.text(&["backup", "--load", "given"]);
    for args in [&["ls"][..], &["show", "a"], &["wait", "a", "--exit"], &["events"]] {
        let shown = new.text(args);
        assert!(shown.contains("ODD") && !shown.contains('\x1b'), "{args:?}: {shown:?}");
    }
}

#[test]
fn a_backup_goes_through_a_link_and_one_that_leads_nowhere_is_refused() {
    let sandbox = Sandbox::new();
    let (link, file) = (sandbox.home.join("link"), sandbox.home.join("file"));
    std::os::unix::fs::symlink(&file, &link).unwrap();
    for args in [&["backup", "link"][..], &["backup", "--force", "link"]] {
        assert_says(&sandbox.fails(2, args), &["leads nowhere", "Nothing was changed"]);
        assert!(link.is_symlink() && names_in(&sandbox.home) == ["link"]);
    }
    fs::write(&file, "older").unwrap();
    sandbox.text(&["backup", "--force", "link"]);
    assert!(link.is_symlink() && members_of(file.to_str().unwrap())[0].0 == "ptykeep-backup.json");
}
