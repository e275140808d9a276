//! The bound on the whole installation.

use std::fs;
use std::path::PathBuf;

use ptykeep_api::limits::{self, Limit};
use serde_json::{Value, json};

use crate::rig::{MIB, Rig, Setup, USUAL, assert_names, assert_refused, capped, noise};
use crate::support::until;

const SMALL: Setup = Setup { config: "disk_size = '256MiB'", ..USUAL };

fn limit() -> Limit {
    limits::DISK_SIZE.at(256 * MIB)
}

fn used(rig: &Rig<'_>) -> usize {
    let output = rig.sandbox.program("du").arg("-sk").arg(&rig.sandbox.dir).output().unwrap();
    String::from_utf8(output.stdout).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
}

/// Takes up room with what control never deletes, until so much is used.
fn fill_to(rig: &mut Rig<'_>, bytes: usize) -> PathBuf {
    let path = rig.sandbox.dir.join("store.damaged-1");
    rig.without_control(|rig| {
        let _ = fs::remove_file(&path);
        fs::write(&path, vec![1; bytes - used(rig)]).unwrap();
    });
    path
}

fn gaps(rig: &Rig<'_>) -> Vec<Value> {
    rig.sandbox.events().into_iter().filter(|event| event["type"] == "gap").collect()
}

#[test]
pub fn the_largest_history_gives_way_and_says_so() {
    capped(SMALL, |rig| {
        // Room is made from 232 MiB on at the earliest, and from 240 at the latest.
        fill_to(rig, 212 * MIB);
        rig.finished("fits", &format!("{}; echo the end", noise(18 * MIB)));
        assert!(gaps(rig).is_empty() && rig.sandbox.text(&["output", "fits", "--since", "0"]).len() > 18 * MIB);
        rig.finished("small", "seq 1000");
        let flood = format!("{}; echo the end; exec sleep 600", noise(40 * MIB));
        let floods = ["a", "b"].map(|name| rig.sandbox.script(name, &flood)["pid"].take());
        until("the floods are over", || {
            assert!(used(rig) <= limit().most);
            ["a", "b"].iter().all(|name| rig.sandbox.json(&["show", name])["last_line"] == "the end")
        });
        for name in ["fits", "a", "b"] {
            let gap = gaps(rig).into_iter().find(|gap| gap["name"] == name).unwrap();
            assert_names(limit(), gap["reason"].as_str().unwrap());
            assert!(gap["from"] == 0 && gap["to"].as_u64() > Some(0), "{gap}");
            assert!(rig.sandbox.fails(1, &["output", name, "--since", "0"]).contains("gap"));
            assert!(rig.sandbox.text(&["read", name]).contains("the end"));
        }
        assert_eq!(["a", "b"].map(|name| rig.sandbox.json(&["show", name])["pid"].take()), floods);
        assert_eq!(rig.sandbox.text(&["output", "small", "--since", "0"]).lines().count(), 1000);
    });
}

#[test]
fn scrollback_goes_after_the_journal_and_the_screen_stays() {
    capped(SMALL, |rig| {
        let script = r"printf '\033]2;its title\a'; base64 -w 69 /dev/urandom | head -n 10000 | nl -n rz -s ''";
        let names: Vec<String> = (0..16).map(|number| number.to_string()).collect();
        for name in names.iter() {
            drop(rig.finished(name, script));
        }
        // Half of the 24 MiB of history are journals, and over three quarters have to go.
        fill_to(rig, 253 * MIB);
        until("room is made", || used(rig) <= 235 * MIB);
        assert!(used(rig) > 232 * MIB, "what fits is kept");
        let gap = gaps(rig).into_iter().find(|gap| gap["reason"].as_str().unwrap().contains("scrollback")).unwrap();
        let name = gap["name"].as_str().unwrap();
        rig.without_control(|_| {});
        let screen = rig.sandbox.text(&["read", name, "--scrollback"]);
        assert!(screen.lines().count() <= 24 && screen.contains("010000"), "{screen}");
        assert_eq!(rig.sandbox.json(&["show", name])["title"], "its title");
        assert!(rig.sandbox.fails(1, &["output", name]).contains("gap"));
        assert_eq!(rig.sandbox.json(&["ls"]).as_array().unwrap().len(), names.len() + 1);
    });
}

/// Leaves the same records as before, and some megabytes more in sled's folder.
fn bloat_store(rig: &mut Rig<'_>, round: usize) {
    let listing = (0..1000).map(|name| json!({"name": format!("{round}{name:0>1000}"), "views": []}));
    rig.apply("app", listing.collect()).unwrap();
    let none = json!({"app": "app", "complete": true, "as_of": 0, "workspaces": []});
    rig.control.ok("workspace.apply", json!({"inventory": none}));
}

#[test]
fn a_bloated_store_is_written_anew_long_before_the_disk_is_short() {
    capped(USUAL, |rig| {
        let (before, mut peak) = (used(rig), 0);
        let has_shrunk = (0..60).any(|round| {
            bloat_store(rig, round);
            let now = used(rig).saturating_sub(before);
            peak = peak.max(now);
            now < peak / 3
        });
        assert!(has_shrunk, "it has grown by {peak}");
        rig.without_control(|_| {});
    });
}

#[test]
fn a_store_that_cannot_be_written_anew_goes_on_as_it_is() {
    capped(Setup { memory: 384 * MIB, ..SMALL }, |rig| {
        fill_to(rig, 200 * MIB);
        fs::write(rig.sandbox.dir.join("store/1/db.draft"), "in the way").unwrap();
        let is_bloated = |round| {
            bloat_store(rig, round);
            used(rig) > 212 * MIB
        };
        assert!((0..60).any(is_bloated));
        rig.finished("some", &noise(30 * MIB));
        assert!(!gaps(rig).is_empty());
        rig.sandbox.text(&["label", "some", "still=stored"]);
        rig.excuse_history();
    });
}

#[test]
fn the_stores_spare_room_goes_before_any_history() {
    capped(Setup { memory: 384 * MIB, ..SMALL }, |rig| {
        fill_to(rig, 200 * MIB);
        // After this there is room for the output only if the store shrinks.
        (0..4).for_each(|round| bloat_store(rig, round));
        rig.finished("some", &noise(20 * MIB));
        assert!(used(rig) <= 240 * MIB);
        assert_eq!(gaps(rig), [Value::Null; 0]);
        rig.without_control(|_| {});
        assert_eq!(rig.sandbox.json(&["ls"]).as_array().unwrap().len(), 2);
    });
}

#[test]
fn without_any_room_no_session_is_made_and_those_that_run_go_on() {
    let sandbox = crate::support::Sandbox::with_config("disk_size = '255MiB'");
    assert!(sandbox.fails(2, &["control", "restart"]).contains("from 256MiB"));
    capped(SMALL, |rig| {
        let filler = fill_to(rig, 241 * MIB);
        until("status warns", || rig.sandbox.json(&["status"])["warnings"].to_string().contains(&limit().to_string()));
        assert_refused(limit(), "failed", rig.sleeper("more"));
        assert_eq!(gaps(rig)[0]["name"], "bystander");
        rig.type_into_bystander();
        fs::remove_file(filler).unwrap();
        rig.sleeper("more").unwrap();
        rig.excuse_history();
    });
}

#[test]
#[ignore = "needs perl"]
fn a_busy_screen_sees_its_output_before_that_goes() {
    capped(SMALL, |rig| {
        fill_to(rig, 230 * MIB);
        // Drawn in place, which cannot be skipped, and never quiet enough for a checkpoint.
        let script = r#"perl -e '$| = 1; print "header\n"; print "\e[5;1H\e[1mstep $_ ", map(chr(65 + rand 26), 1..24), "\e[m" for 1..70000;
            print "\e[6;1Hdone"; while (1) { print "\e[7;1H."; select undef, undef, undef, 0.05 }'"#;
        let names = ["a", "b", "c", "d", "e", "f"];
        for name in names.iter() {
            drop(rig.sandbox.script(name, script));
        }
        until("room is made", || !gaps(rig).is_empty());
        for name in names {
            until("it is drawn", || rig.sandbox.text(&["read", name]).contains("done"));
        }
        rig.without_control(|_| {});
        for name in names {
            let screen = rig.sandbox.text(&["read", name]);
            assert!(screen.starts_with("header") && screen.contains("step 70000"), "{name}: {screen}");
        }
    });
}
