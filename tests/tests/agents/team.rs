//! A lead runs a worker of each kind.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::messages::{answer, ask};
use crate::rig::{KINDS, Rig};
use crate::support::until;

/// The lead runs it as a tool call.
const SCRIPT: &str = r#"set -e
keep="$PTYKEEP_BIN"
for kind in claude codex gemini opencode; do
    "$keep" open "$kind" --agent "$kind"
    "$keep" send "$kind" "task for $kind SLOW2" --enter
done
"$keep" send gemini 'RUN<touch approved>' --enter --when-idle 0s
"$keep" send claude 'second task for claude' --enter
"$keep" wait --children "$PTYKEEP_SESSION" --timeout 110s --json > children.tmp
mv children.tmp children.json
"#;

const MESSAGES: [&str; 7] = [
    "RUN<sh team.sh>",
    "RUN<touch approved>",
    "second task for claude",
    "task for claude SLOW2",
    "task for codex SLOW2",
    "task for gemini SLOW2",
    "task for opencode SLOW2",
];

fn lead_the_team(rig: &Rig) {
    fs::write(rig.project.join("team.sh"), SCRIPT).unwrap();
    rig.json(&["open", "lead", "--agent", "claude"]);
    assert_eq!(ask(rig, "lead", MESSAGES[0])["activity"]["kind"], "permission");
    answer(rig, "lead", "Enter");
    rig.json(&["wait", "lead", "--state", "done", "--timeout", "3m"]);
}

fn check_the_team(rig: &Rig) {
    let children: Vec<Value> = serde_json::from_slice(&fs::read(rig.project.join("children.json")).unwrap()).unwrap();
    let gist = |session: &Value| json!([session["name"], session["activity"]["state"], session["turns"]]);
    let expected =
        json!([["claude", "done", 2], ["codex", "done", 1], ["gemini", "blocked", 1], ["opencode", "done", 1]]);
    assert_eq!(Value::from_iter(children.iter().map(gist)), expected);
    assert_eq!(Value::from_iter(rig.json(&["tree"])[0]["children"].as_array().unwrap().iter().map(gist)), expected);
    assert_eq!(rig.json(&["wait", "--children", "lead", "--state", "blocked", "--any"])["name"], "gemini");
    let mut messages: Vec<String> = rig.mock.messages().iter().map(|it| it.user.trim().to_owned()).collect();
    messages.sort();
    assert_eq!(messages, MESSAGES);
    assert!(!rig.project.join("approved").exists());
}

rig_test!(a_lead_waits_for_its_workers);
fn a_lead_waits_for_its_workers(rig: &Rig) {
    lead_the_team(rig);
    check_the_team(rig);
}

rig_test!(kills_change_nothing_and_all_five_come_back);
fn kills_change_nothing_and_all_five_come_back(rig: &Rig) {
    rig.text(&["control", "start"]);
    let is_over = AtomicBool::new(false);
    let kills = std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let (mut random, mut kills) = (0x9e37_79b9_7f4a_7c15_u64, 0);
            while !is_over.load(Ordering::Relaxed) {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                std::thread::sleep(Duration::from_millis((random >> 33) % 900));
                let status = rig.json(&["status"]);
                if status["protected"] == true {
                    let daemon = if random >> 63 == 0 { &status["control"] } else { &status["hosts"][0] };
                    rig.kill(crate::support::pid_of(daemon));
                    kills += 1;
                }
            }
            kills
        });
        let led = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| lead_the_team(rig)));
        is_over.store(true, Ordering::Relaxed);
        led.map(|()| killer.join().unwrap()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    println!("{kills} kills");
    assert!(kills >= 10);
    check_the_team(rig);

    let names = [&["lead"], &KINDS[..]].concat();
    let conversations = |rig: &Rig| names.iter().map(|name| rig.conversation(name)).collect::<Vec<String>>();
    let (before, pids) = (conversations(rig), rig.json(&["ls"]));
    until("the daemons are protected", || rig.json(&["status"])["protected"] == true);
    rig.kill_all_daemons();
    let runs = |session: &Value| crate::support::is_running(crate::support::pid_of(session));
    until("the agents end", || !pids.as_array().unwrap().iter().any(runs));
    for action in ["resumed", "kept"] {
        let restored = rig.json(&["restore"]);
        assert_eq!(
            Value::from_iter(restored.as_array().unwrap().iter().map(|it| it["action"].clone())),
            json!(vec![action; 5])
        );
    }
    for name in &names {
        ask(rig, name, &format!("welcome back {name}"));
        let earlier = rig.mock.wait_for(&format!("welcome back {name}")).earlier;
        let first = if *name == "lead" { MESSAGES[0].to_owned() } else { format!("task for {name}") };
        assert!(earlier[0].contains(&first), "{name}: {earlier:?}");
    }
    assert_eq!(conversations(rig), before);
    assert_eq!(rig.events().iter().filter(|event| event["type"] == "restored").count(), 5);
}
