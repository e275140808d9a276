//! Many machines.

use serde_json::{Value, json};

use crate::build::{Build, CONTROL, passing_the_probe, write_script};
use crate::network::{Desk, Machine};
use crate::rig::assert_same;
use crate::support::until;

const ALL: [&str; 6] = ["--ssh", "a", "--ssh", "b", "--ssh", "c"];
const COUNTER: &str = r#"stty -opost; perl -e '$| = 1; until (-e "stop") { print ++$n, "\n" for 1..50; select undef, undef, undef, 0.01 } print "end\n"'"#;

fn on_all(desk: &Desk, args: &[&str]) -> (i32, Vec<Value>) {
    let output = desk.run(&[&["--json"], &ALL[..], args].concat());
    let lines: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(column(&lines, "/ssh"), json!(["a", "b", "c"]));
    (output.status.code().unwrap(), lines)
}

fn column(lines: &[Value], pointer: &str) -> Value {
    lines.iter().map(|line| line.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[track_caller]
fn roll_out(desk: &Desk, args: &[&str], status: i32, actions: [&str; 3]) -> Vec<Value> {
    let (ended, lines) =
        on_all(desk, &[&["upgrade", "--watch", if args.contains(&"--host") { "1s" } else { "0s" }], args].concat());
    assert_eq!((ended, column(&lines, "/action")), (status, json!(actions)), "{lines:#?}");
    lines
}

fn majors(machines: &[Machine]) -> String {
    let major = |daemon: &Value| daemon["version"].as_str().unwrap()[..1].to_owned();
    let both = |status: Value| major(&status["control"]) + &major(&status["hosts"][0]);
    machines.iter().map(|machine| both(machine.json(&["status"]))).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs OpenSSH"]
fn three_machines_under_load_are_upgraded_in_turn_and_a_bad_build_stops_the_roll_out() {
    let desk = Desk::new();
    let machines = ["a", "b", "c"].map(|name| desk.machine(name));
    let sessions = machines.each_ref().map(|machine| ["one", "two", "three"].map(|name| machine.script(name, COUNTER)));
    let watchers = ["a", "b", "c"].map(|name| {
        let file = std::fs::File::create(desk.home.join(name)).unwrap();
        desk.command(&["--ssh", name, "attach", "one", "--read-only"]).stdout(file).spawn().unwrap()
    });
    for machine in machines.iter() {
        machine.await_clients("one", 1);
    }
    let (status, lines) = on_all(&desk, &["ls"]);
    assert_eq!(
        (status, column(&lines, "/result/2/id")),
        (0, sessions.iter().map(|all| all[2]["id"].clone()).collect())
    );
    roll_out(&desk, &[], 0, ["skipped"; 3]);

    let (newer, bad) = (Build::newer(&desk), Build::with_major(&desk, 6));
    for machine in machines.iter() {
        machine.install(&newer.folder);
    }
    roll_out(&desk, &["--dry-run"], 0, ["pending"; 3]);
    // A host that cannot even give its version is found before anything changes.
    machines[2].install(&bad.folder);
    write_script(&bad.folder.join("ptykeep-host"), "exit 1");
    roll_out(&desk, &[], 1, ["pending", "pending", "failed"]);
    assert_eq!(majors(&machines), "00 00 00");

    // One that only crashes in service is found on its own machine.
    let probe = passing_the_probe("ptykeep-host", "kill -SEGV $$")
        .replace(crate::support::built().to_str().unwrap(), newer.folder.to_str().unwrap());
    write_script(&bad.folder.join("ptykeep-host"), &probe);
    machines[1].install(&bad.folder);
    machines[2].install(&newer.folder);
    let lines = roll_out(&desk, &[], 1, ["upgraded", "failed", "pending"]);
    assert!(lines[1]["error"]["message"].as_str().unwrap().contains("the new host failed"), "{lines:#?}");
    assert_eq!(majors(&machines), "55 00 00");

    let untouched = machines[0].control_pid();
    let bin = newer.folder.join(CONTROL);
    roll_out(&desk, &["--host", "--remote-bin", bin.to_str().unwrap()], 0, ["skipped", "upgraded", "upgraded"]);
    assert_eq!((majors(&machines), machines[0].control_pid()), ("55 55 55".to_owned(), untouched));

    machines[1].install(&newer.folder);
    desk.text(&["--ssh", "b", "upgrade", "--rollback"]);
    roll_out(&desk, &["--rollback"], 0, ["upgraded", "skipped", "upgraded"]);
    roll_out(&desk, &["--rollback"], 0, ["skipped"; 3]);
    assert_eq!(majors(&machines), "00 00 00");

    for ((machine, sessions), (name, mut watcher)) in
        machines.iter().zip(sessions).zip(["a", "b", "c"].into_iter().zip(watchers))
    {
        assert_eq!(column(&machine.list(&[]), "/pid"), column(&sessions, "/pid"));
        machine.release("stop");
        assert!(watcher.wait().unwrap().success());
        for session in ["one", "two", "three"] {
            let printed = machine.text(&["output", session, "--since", "0", "--follow"]);
            let counted: String = (1..printed.lines().count()).map(|number| format!("{number}\n")).collect();
            assert_same(printed.as_bytes(), (counted + "end\n").as_bytes(), session);
        }
        // After the first paint, whose last line may be a part of one.
        let watched = String::from_utf8(desk.file(name)).unwrap();
        let streamed = watched.rsplit(['\x1b', '\r']).next().unwrap().split_once('\n').unwrap().1;
        assert!(streamed.len() > 1000 && machine.text(&["output", "one"]).ends_with(streamed), "{name}");
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_machine_out_of_reach_is_unverifiable_and_hides_no_other() {
    let desk = Desk::new();
    let machines = ["a", "b", "c"].map(|name| desk.machine(name));
    machines[2].script("kept", "exec cat");
    until("it is protected", || machines[2].json(&["status"])["protected"] == true);
    machines[1].unplug();
    let (status, lines) = on_all(&desk, &["status"]);
    assert_eq!((status, column(&lines, "/result/protected")), (5, json!([false, null, true])));
    assert_eq!(column(&lines, "/error/code"), json!([null, "unverifiable", null]));
    let (status, lines) = on_all(&desk, &["doctor"]);
    assert_eq!((status, lines[2]["result"]["findings"].is_array()), (5, true));
    roll_out(&desk, &[], 5, ["skipped", "failed", "skipped"]);

    let output = desk.run(&["--ssh", "a", "--ssh=b", "ls", "--ssh", "c"]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(5));
    assert!(text.starts_with("a\n  No sessions.\nb\n  unverifiable: cannot reach b"), "{text}");
    assert!(text.contains("\nc\n  NAME") && text.contains("\n  kept"), "{text}");
    assert_eq!(desk.json(&["--ssh", "a", "--fleet", "ls"]), json!([{"ssh": "a", "result": [], "error": null}]));
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_machine_whose_host_is_silent_is_not_counted_as_done() {
    let desk = Desk::new();
    let machines = ["a", "b", "c"].map(|name| desk.machine(name));
    machines[0].script("kept", "exec cat");
    machines[0].stop(machines[0].host_pid());
    roll_out(&desk, &[], 5, ["failed", "skipped", "skipped"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_build_that_crashes_only_later_stops_the_roll_out_and_its_repeat() {
    let desk = Desk::new();
    let machines = ["a", "b", "c"].map(|name| desk.machine(name));
    let bad = Build::with_major(&desk, 6);
    for machine in &machines {
        machine.script("kept", "exec cat");
        machine.install(&bad.folder);
    }
    for _ in 0..2 {
        let logins = machines[0].logins();
        let rolling = desk.spawn(&[&ALL[..], &["--json", "upgrade", "--watch", "50s"]].concat());
        until("it is being watched", || machines[0].logins() > logins + 6);
        machines[0].kill(machines[0].host_pid());
        let output = rolling.wait_with_output().unwrap();
        let lines: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), column(&lines, "/action")),
            (Some(1), json!(["failed", "pending", "pending"]))
        );
        assert_eq!(majors(&machines[1..]), "00 00");
        until("it has recovered", || machines[0].json(&["status"])["protected"] == true);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_machine_with_two_names_is_rolled_back_once_and_a_closed_pipe_hides_no_failure() {
    let desk = Desk::new();
    let machines = [desk.machine("a")];
    machines[0].script("kept", "exec cat");
    Build::newer(&machines[0]).json(&["upgrade"]);
    let port = std::fs::read_to_string(desk.home.join("ssh_config")).unwrap();
    std::fs::write(desk.home.join("ssh_config"), port.replace("Host a\n", "Host a alias\n")).unwrap();
    let lines = desk.json(&["--ssh", "a", "--ssh", "alias", "upgrade", "--rollback", "--watch", "0s"]);
    assert_eq!(column(lines.as_array().unwrap(), "/action"), json!(["upgraded", "skipped"]));
    assert_eq!(majors(&machines), "00");
    for command in ["ls", "upgrade"] {
        let (_, closed) = std::io::pipe().unwrap();
        let status = desk.command(&["--ssh", "unknown", "--fleet", command]).stdout(closed).status().unwrap();
        assert_eq!(status.code(), Some(5));
    }
}
