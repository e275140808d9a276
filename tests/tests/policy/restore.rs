use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::stand_in::*;
use crate::support::{Sandbox, until};

fn restored_names(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.events().into_iter().filter(|event| event["type"] == "restored").collect(), "name")
}

#[test]
fn ninety_agents_with_parents_come_back_once_each_in_order() {
    let sandbox = sandbox("");
    // Each one's parent is younger than it, and so would come later but for the rule.
    for number in 0..90 {
        let id = conversation(&sandbox, &format!("c{number}-"));
        sandbox.text(&[
            "open",
            &format!("a{number}"),
            "--agent",
            "mine",
            "--conversation",
            &id,
            "--prompt",
            "first prompt",
            "--",
            "extra",
        ]);
    }
    let children = || (0..90).filter(|number| number % 3 != 2);
    children().for_each(|number| {
        _ = sandbox.text(&["reparent", &format!("a{number}"), "--parent", &format!("a{}", number + 1)])
    });
    until("all have started", || launches(&sandbox).len() == 90);
    assert!(launches(&sandbox).iter().all(|launch| launch.ends_with(" extra first prompt")));
    let before = sandbox.json(&["ls"]);
    sandbox.kill_all_daemons();
    let plan = sandbox.json(&["restore", "--dry-run"]);
    assert_eq!(
        (&column(&plan, "name")[..4], launches(&sandbox).len()),
        (&["a2", "a1", "a0", "a5"].map(String::from)[..], 90)
    );
    let results = race(&sandbox, &[vec!["restore"], vec!["restore"]], || {});
    assert!(
        results
            .iter()
            .flat_map(|result| column(result, "action"))
            .all(|action| action == "resumed" || action == "kept")
    );
    until("all have started", || launches(&sandbox).len() >= 180);
    let resumed = &launches(&sandbox)[90..];
    assert!(
        resumed.len() == 90
            && resumed.iter().collect::<BTreeSet<_>>().len() == 90
            && resumed.iter().all(|it| it.ends_with(" extra"))
    );
    let (order, after) = (restored_names(&sandbox), sandbox.json(&["ls"]));
    let rank = |number: usize| order.iter().position(|name| *name == format!("a{number}")).unwrap();
    assert!(children().all(|number| rank(number + 1) < rank(number)));
    assert!(["id", "name", "parent", "agent"].iter().all(|field| column(&before, field) == column(&after, field)));
    assert_eq!(column(&after, "liveness"), ["live"; 90]);
}

#[test]
fn slow_agents_come_a_few_at_a_time_visible_ones_first_and_a_hung_one_blocks_nobody() {
    let sandbox = sandbox("[restore]\nconcurrency = 3");
    sandbox.text(&["workspace", "resize", "w", "120x10"]);
    for number in 0..90 {
        let id = conversation(&sandbox, &format!("{}{number}-", if number == 87 { "hung" } else { "slow" }));
        let name = format!("a{number}");
        sandbox.text(&["open", &name, "--workspace", "w", "--focus", "--agent", "mine", "--conversation", &id]);
    }
    sandbox.text(&["reparent", "a5", "--parent", "a87"]);
    until("all have started", || launches(&sandbox).len() == 90);
    sandbox.kill_all_daemons();
    touch(&sandbox, "hold");
    let result = race(&sandbox, &[vec!["restore"]], || {
        until("the slots are taken", || launches(&sandbox).len() >= 93);
        assert_eq!(
            restored_names(&sandbox).into_iter().collect::<BTreeSet<_>>(),
            ["a87", "a88", "a89"].map(String::from).into()
        );
        touch(&sandbox, "go");
    });
    assert_eq!(column(&result[0], "action"), ["resumed"; 90]);
    assert_eq!(restored_names(&sandbox).len(), 90);
}

#[test]
fn a_shell_comes_back_in_its_last_directory_with_its_history_and_reset_modes() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.home.join("deep")).unwrap();
    let before = sandbox.json(&["new", "a", "--env", "STORED=yes", "--size", "100x30"]);
    sandbox.script("job", "echo ran >> ran; cat");
    sandbox.text(&["send", "a", r"cd deep; seq 100 200; printf '\033[?2004h\033[?1049hcovered-%s\n' 1", "--enter"]);
    sandbox.wait_for("a", "covered-1");
    until("the directory is recorded", || {
        fs::read_to_string(sandbox.dir.join("store.backup")).is_ok_and(|text| text.contains("/deep"))
    });
    sandbox.kill_all_daemons();
    let restored = sandbox.command(&["--json", "restore"]).env("CALLER", "now").output().unwrap();
    assert_eq!(column(&serde_json::from_slice(&restored.stdout).unwrap(), "action"), ["started", "skipped"]);
    sandbox.kill(sandbox.control_pid());
    sandbox.text(&["send", "a", "--paste", "echo \"$STORED-$CALLER-$(basename $PWD)\"", "--enter"]);
    let after = sandbox.wait_for("a", "yes-now-deep");
    assert!(after["id"] == before["id"] && after["incarnation"] != before["incarnation"] && after["cols"] == 100);
    let text = sandbox.text(&["read", "a", "--scrollback"]);
    assert!(text.find("100\n101\n").unwrap() < text.find("yes-now-deep").unwrap() && !text.contains("200~"), "{text}");
    assert_eq!(column(&sandbox.json(&["restore", "job"]), "action"), ["started"]);
    until("the job has run again", || fs::read_to_string(sandbox.home.join("ran")).unwrap() == "ran\nran\n");
}

#[test]
fn failures_are_listed_and_a_restore_killed_five_times_brings_each_back_once() {
    let sandbox = sandbox("[restore]\nconcurrency = 1");
    let folder = |number: usize| sandbox.home.join(format!("d{number}"));
    for number in 0..12 {
        fs::create_dir(folder(number)).unwrap();
        sandbox.text(&["open", &format!("a{number}"), "--agent", "mine", "--cwd", &format!("d{number}")]);
    }
    until("all have started", || launches(&sandbox).len() == 12);
    sandbox.kill_all_daemons();
    let before = sandbox.json(&["show", "a11"]);
    (10..12).for_each(|number| fs::remove_dir(folder(number)).unwrap());
    for _ in 0..5 {
        sandbox.fault("restore-midway", "hang");
        let (control, mut restore) =
            (sandbox.control_pid(), sandbox.command(&["restore"]).stdout(Stdio::null()).spawn().unwrap());
        until("the restore is midway", || !sandbox.dir.join("faults/restore-midway").exists());
        restore.kill().and_then(|()| restore.wait()).unwrap();
        sandbox.kill(control);
    }
    let output = sandbox.run(&["--json", "restore"]);
    let lines: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &column(&lines, "action")[9..]),
        (Some(1), &["resumed", "failed", "failed"].map(String::from)[..])
    );
    assert!(lines[11]["reason"].as_str().unwrap().contains("d11"));
    assert_eq!(sandbox.json(&["show", "a11"]), before);
    (10..12).for_each(|number| fs::create_dir(folder(number)).unwrap());
    sandbox.text(&["restore"]);
    assert_eq!((launches(&sandbox).len(), launches(&sandbox).iter().collect::<BTreeSet<_>>().len()), (24, 24));
}

#[test]
fn an_agent_that_exited_is_not_resumed_and_one_whose_conversation_is_gone_stays_lost() {
    let sandbox = sandbox("");
    for name in ["quit", "gone"] {
        sandbox.text(&["open", name, "--agent", "mine", "--conversation", &conversation(&sandbox, name)]);
        sandbox.wait_for(name, "ready");
    }
    sandbox.text(&["send", "quit", "quit", "--enter"]);
    sandbox.wait_for_exit("quit");
    sandbox.kill_all_daemons();
    touch(&sandbox, "gone");
    let lines: Value = serde_json::from_slice(&sandbox.run(&["--json", "restore"]).stdout).unwrap();
    assert_eq!(lines[0]["action"], "skipped");
    assert_eq!(sandbox.wait_for_exit("gone")["lost"], true);
    fs::remove_file(sandbox.home.join("gone")).unwrap();
    assert_eq!(sandbox.json(&["open", "gone"])["agent"]["conversation"], conversation(&sandbox, "gone"));
    assert!(launches(&sandbox).iter().all(|launch| launch.starts_with("--resume")));
}

#[test]
fn what_is_unverifiable_is_restored_only_on_the_callers_word() {
    let sandbox = Sandbox::new();
    let shell = crate::support::pid_of(&sandbox.json(&["new", "a"]));
    sandbox.stop(sandbox.host_pid());
    assert_eq!(column(&sandbox.json(&["restore", "--assume-stopped"]), "action"), ["skipped"]);
    sandbox.kill(shell);
    assert_eq!(column(&sandbox.json(&["restore"]), "action"), ["skipped"]);
    assert_eq!(column(&sandbox.json(&["restore", "--assume-stopped"]), "action"), ["started"]);
    assert_eq!(sandbox.json(&["show", "a"])["liveness"], "live");
}
