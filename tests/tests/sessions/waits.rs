//! Waits for states, turns, several sessions and painted text.

use serde_json::Value;

use crate::rig::{Puppet, gate, report};
use crate::support::Sandbox;

fn result(child: std::process::Child) -> Value {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn send_waits_for_its_own_turn() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.report("working");
    let mut sender = sandbox.spawn(&["--json", "send", "a", "hello", "--enter", "--wait", "--id", "k"]);
    crate::support::until("it is queued", || sandbox.show("a")["queued"] == 1);
    puppet.report("done");
    puppet.input_until("hello\r");
    // The turn before has ended, and its state lasts until the program reacts.
    sandbox.fails(124, &["wait", "a", "--turn", "k", "--timeout", "4s"]);
    puppet.report("working");
    sandbox.kill(sandbox.control_pid());
    assert!(sender.try_wait().unwrap().is_none());
    puppet.report("blocked");
    assert_eq!(result(sender)["activity"]["state"], "blocked");
    sandbox.fails(3, &["wait", "a", "--turn", "other"]);
}

#[test]
fn a_state_is_found_at_once_or_however_briefly_it_lasted() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.report("idle");
    let since = sandbox.json(&["wait", "a", "--state", "done,idle", "--timeout", "0s"])["offset"].to_string();
    sandbox.fails(124, &["wait", "a", "--state", "working", "--since", &since, "--timeout", "0s"]);
    puppet.print([report("working"), report("done")].concat());
    sandbox.kill(sandbox.control_pid());
    sandbox.json(&["wait", "a", "--state", "working", "--since", &since, "--timeout", "0s"]);
    sandbox.fails(2, &["wait", "a", "--state", "busy"]);
    sandbox.script("b", "true");
    sandbox.fails(1, &["wait", "b", "--state", "done"]);
}

#[test]
fn several_sessions_and_children_are_waited_for_through_a_restart() {
    let sandbox = Sandbox::new();
    let puppets = ["lead", "a", "b"].map(|name| Puppet::start(&sandbox, name));
    sandbox.fails(3, &["wait", "--children", "lead"]);
    sandbox.fails(3, &["wait", "a", "nobody", "--any"]);
    for name in ["a", "b"] {
        sandbox.text(&["reparent", name, "--parent", "lead"]);
    }
    for puppet in puppets.iter() {
        puppet.report("working");
    }
    let all = sandbox.spawn(&["--json", "wait", "--children", "lead"]);
    let any = sandbox.spawn(&["--json", "wait", "a", "b", "--any", "--state", "blocked"]);
    sandbox.kill(sandbox.control_pid());
    puppets[2].report("blocked");
    assert_eq!(result(any)["name"], "b");
    assert!(sandbox.fails(124, &["wait", "--children", "lead", "--timeout", "50ms"]).ends_with("for a\n"));
    puppets[1].report("done");
    let all = result(all);
    assert_eq!([0, 1].map(|index| &all[index]["activity"]["state"]), ["done", "blocked"]);
}

#[test]
fn check_gives_the_programs_own_status() {
    let sandbox = Sandbox::new();
    sandbox.script("good", "true");
    sandbox.script("bad", &format!("{}; exit 7", gate("go")));
    sandbox.script("killed", "kill -TERM $$");
    sandbox.text(&["wait", "good", "bad", "--exit", "--check", "--any"]);
    sandbox.release("go");
    sandbox.fails(7, &["wait", "good", "bad", "--exit", "--check"]);
    sandbox.fails(143, &["wait", "killed", "--exit", "--check"]);
    sandbox.text(&["wait", "bad", "--exit"]);
}

#[test]
fn text_is_found_however_it_was_painted_and_old_text_is_not() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let finds = |text: &str, since: &str| {
        let status = sandbox.run(&["wait", "a", "--text", text, "--since", since, "--timeout", "0s"]).status;
        assert!(matches!(status.code(), Some(0 | 124)));
        status.success()
    };
    puppet.print("old words\r\ntests failed");
    let since = sandbox.show("a")["offset"].to_string();
    // Only the cells that differ are painted, and a move stands for a space.
    puppet.print("\x1b[2;7Hpass\x1b[3;1Htwo\x1b[Cwords\x1b[4;1Hup\x1b[5;1Hdown\x1b[6;1H>\u{a0}ok");
    for (text, expected) in
        [("tests passed", true), ("two words", true), ("> ok", true), ("old words", false), ("updown", false)]
    {
        assert_eq!(finds(text, &since), expected, "{text}");
    }
    puppet.print("\x1b[?2026l\x1b[H\x1b[J>>> ");
    assert!(finds("tests passed", &since));
    sandbox.text(&["wait", "a", "--text", ">>> ", "--timeout", "0s"]);

    let since = sandbox.show("a")["offset"].to_string();
    let waiter = sandbox.spawn(&["--json", "wait", "a", "--text", ">!>", "--since", &since]);
    puppet.print("\x1b[1;2H!");
    result(waiter);
}

#[test]
fn no_text_matches_across_a_gap() {
    let sandbox = Sandbox::with_config("ring_size = '256KiB'");
    // Only what does not show stands between the two halves.
    let flood = r"yes $(printf '\033[m') | tr -d '\n' | head -c 3000000";
    sandbox.script("a", &format!("printf one; {}; {flood}; printf two; : > printed; sleep 600", gate("go")));
    sandbox.wait_for("a", "one");
    sandbox.text(&["control", "stop"]);
    sandbox.release("go");
    crate::support::until("all is printed", || sandbox.home.join("printed").exists());
    sandbox.wait_for("a", "two");
    assert!(sandbox.events().iter().any(|event| event["type"] == "gap"));
    sandbox.fails(124, &["wait", "a", "--regex", "one.*two", "--since", "0", "--timeout", "0s"]);
    sandbox.fails(124, &["wait", "a", "--regex", "one.*two", "--timeout", "0s"]);
}
