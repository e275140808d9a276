//! A session's state, turns and attention follow what its program reports, whatever restarts.

use serde_json::{Value, json};

use crate::rig::{Puppet, Window, report};
use crate::support::{Sandbox, until};

const QUERY: &str = "\x1b]7501;?\x1b\\";

fn gist(sandbox: &Sandbox, name: &str) -> Value {
    let session = sandbox.show(name);
    json!([session["activity"]["state"], session["turns"], session["attention"]["kind"]])
}

fn states(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.events().into_iter().filter(|event| event["type"] == "activity").map(|it| it["state"].clone()).collect()
}

#[test]
fn reports_become_states_turns_attention_and_events() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    assert_eq!(gist(&sandbox, "a"), json!(["unknown", 0, null]));
    assert!(!sandbox.text(&["ls"]).contains("ACTIVITY"));
    puppet.report("working:progress=40");
    assert_eq!(sandbox.show("a")["activity"]["progress"], 40);
    puppet.report("blocked:kind=permission:msg=YXBwcm92ZSBCYXNoOiBtYWtl");
    let Value::Object(mut activity) = sandbox.show("a")["activity"].take() else { panic!() };
    assert!(activity.remove("since").unwrap().is_string());
    let message = "approve Bash: make";
    assert_eq!(
        Value::Object(activity),
        json!({"state": "blocked", "kind": "permission", "message": message, "progress": null, "source": "program"})
    );
    assert_eq!(sandbox.show("a")["attention"]["body"], message);
    for command in ["ls", "tree"] {
        assert!(sandbox.text(&[command]).contains("! blocked: approve Bash: make"));
    }
    puppet.print([report("asleep"), report("done:msg=Gw=="), report("done:id=a//b")].concat());
    assert_eq!(gist(&sandbox, "a"), json!(["blocked", 0, "blocked"]));
    puppet.print([report("working"), report("done"), report("done")].concat());
    assert_eq!(gist(&sandbox, "a"), json!(["done", 1, "done"]));
    assert_eq!(states(&sandbox), ["working", "blocked", "working", "done"]);
}

#[test]
fn what_is_printed_while_control_is_away_counts_once() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let turn = [report("working"), report("done")].concat();
    for (number, step) in [(1, None), (2, Some("journal-appended")), (3, Some("signs-taken"))] {
        let control = sandbox.control_pid();
        sandbox.stop(control);
        puppet.begin_printing(turn.repeat(100) + &report("blocked"));
        step.inspect(|step| sandbox.fault(step, "crash"));
        sandbox.kill(control);
        puppet.print("");
        assert_eq!(gist(&sandbox, "a"), json!(["blocked", 100 * number, "blocked"]));
        assert!(step.is_none_or(|step| !sandbox.dir.join("faults").join(step).exists()));
        // At once, so that the last updates have not been stored.
        sandbox.kill(sandbox.control_pid());
        sandbox.control_pid();
        sandbox.kill(sandbox.host_pid());
        sandbox.text(&["upgrade", "--host"]);
        assert_eq!(gist(&sandbox, "a"), json!(["blocked", 100 * number, "blocked"]));
    }
    sandbox.text(&["seen", "a"]);
    sandbox.kill(sandbox.control_pid());
    assert_eq!(gist(&sandbox, "a"), json!(["blocked", 300, null]));
    sandbox.kill_all_daemons();
    assert_eq!(gist(&sandbox, "a"), json!(["unknown", 300, null]));
    sandbox.text(&["restore", "a"]);
    assert_eq!(gist(&sandbox, "a"), json!(["unknown", 300, null]));
}

#[test]
fn a_flood_of_reports_is_counted_exactly_and_makes_few_events() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let began = std::time::Instant::now();
    puppet.print([report("working"), report("done")].concat().repeat(99_999) + &report("working") + &report("error"));
    assert_eq!(gist(&sandbox, "a"), json!(["error", 100_000, "error"]));
    until("the last state is an event", || states(&sandbox).last() == Some(&json!("error")));
    // Events are limited to a rate, so a slow machine is only allowed more of them.
    assert!(states(&sandbox).len() as u64 <= 40 + 4 * began.elapsed().as_secs());
}

#[test]
fn attention_is_the_latest_call_until_somebody_has_seen_it() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let kind = || sandbox.show("a")["attention"]["kind"].take();
    puppet.print("\x07\x1b]99;i=1:d=0;Agent\x1b\\\x1b]99;i=1:p=body;needs you\x1b\\");
    let attention = sandbox.show("a")["attention"].take();
    assert_eq!(["kind", "title", "body"].map(|field| &attention[field]), ["notification", "Agent", "needs you"]);
    sandbox.text(&["keys", "a", "x"]);
    assert_eq!(kind(), Value::Null);

    puppet.print("\x07");
    let _viewer = Window::open(&sandbox, &["attach", "a", "--read-only"]).ready();
    sandbox.await_clients("a", 1);
    assert_eq!(kind(), "bell");
    let driver = Window::open(&sandbox, &["attach", "a"]).ready();
    sandbox.await_clients("a", 2);
    assert_eq!(kind(), Value::Null);

    puppet.print("\x07");
    driver.press("\x1b[I");
    puppet.input_until("\x1b[I");
    assert_eq!(kind(), "bell");
    driver.press("y");
    puppet.input_until("y");
    assert_eq!(kind(), Value::Null);

    for (name, script, expected) in [("good", "true", Value::Null), ("bad", "exit 3", json!("failed"))] {
        sandbox.script(name, script);
        assert_eq!(sandbox.wait_for_exit(name)["attention"]["kind"], expected);
    }
    assert_eq!(sandbox.json(&["kill", "a"])["attention"], Value::Null);
}

#[test]
fn a_job_that_ends_leaves_no_state_but_its_result() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "a"]);
    for (state, left) in [("blocked", "unknown"), ("done", "done")] {
        sandbox.text(&["send", "a", &format!(r#"sh -c 'printf "\033]7501;state={state}\007"; read x'"#), "--enter"]);
        assert_eq!(sandbox.json(&["wait", "a", "--state", state, "--timeout", "60s"])["takes_messages"], true);
        sandbox.text(&["keys", "a", "Enter"]);
        until("the shell is back", || {
            let session = sandbox.show("a");
            session["takes_messages"] == false && session["activity"]["state"] == left
        });
    }
}

#[test]
fn a_kind_is_known_by_its_titles_unless_it_reports() {
    let script = "stty raw -echo; mkfifo out; exec cat <> out";
    let kind = format!(
        "[agents.k]\nstart = ['sh', '-c', '{script}']\nsignals.working_title = '^busy'\nsignals.ready_title = '^ready'"
    );
    let sandbox = Sandbox::with_config(&kind);
    sandbox.json(&["new", "a", "--agent", "k"]);
    until("it starts", || sandbox.home.join("out").exists());
    for (output, state, source) in [
        ("\x1b]0;ready\x07", "idle", "title"),
        ("\x1b]2;busy\x07", "working", "title"),
        ("\x1b]0;ready\x07\x1b]0;ready again\x07", "done", "title"),
        ("\x1b]7501;state=blocked\x07\x1b]0;ready\x07", "blocked", "program"),
    ] {
        std::fs::write(sandbox.home.join("out"), output).unwrap();
        assert_eq!(sandbox.json(&["wait", "a", "--state", state, "--timeout", "60s"])["activity"]["source"], source);
    }
    assert_eq!(sandbox.show("a")["turns"], 1);
    Puppet::start(&sandbox, "other").print("\x1b]0;busy\x07");
    assert_eq!(gist(&sandbox, "other"), json!(["unknown", 0, null]));
}

#[test]
fn a_hook_reports_from_inside_the_session_only() {
    let sandbox = Sandbox::new();
    let session = sandbox.script("a", r#"while read -r state; do "$PTYKEEP_BIN" agent state "$state" 'may I?'; done"#);
    for state in ["working", "blocked", "done"] {
        sandbox.text(&["send", "a", state, "--enter", "--now"]);
        let activity = sandbox.json(&["wait", "a", "--state", state, "--timeout", "60s"])["activity"].take();
        assert_eq!([&activity["source"], &activity["message"]], ["hook", "may I?"]);
    }
    let mut outside = sandbox.command(&["agent", "state", "error"]);
    assert_eq!(
        outside.env("PTYKEEP_SESSION", session["id"].as_str().unwrap()).output().unwrap().status.code(),
        Some(4)
    );
    sandbox.kill(sandbox.control_pid());
    assert_eq!(gist(&sandbox, "a"), json!(["done", 1, "done"]));
}

#[test]
fn the_query_is_answered_once_and_in_its_turn_whoever_drives() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.begin_printing(format!("{QUERY}\x1b[c"));
    assert_eq!(puppet.input_until("c"), format!("{QUERY}\x1b[?62;22c"));
    let window = Window::open(&sandbox, &["attach", "a"]).ready();
    sandbox.await_clients("a", 1);
    let [(_, attributes), (_, position)] = Window::ANSWERS;
    puppet.begin_printing(format!("\x1b[c{QUERY}\x1b[6n"));
    assert_eq!(puppet.input_until("R"), format!("{attributes}{QUERY}{position}"));
    puppet.begin_printing(QUERY);
    assert_eq!(puppet.input_until("\\"), QUERY);
    // A terminal that knows the protocol answers too.
    window.press(format!("{QUERY}x"));
    assert_eq!(puppet.input_until("x"), "x");
}

#[test]
fn a_program_that_asks_is_told_whether_anybody_drives() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.begin_printing("\x1b[?1004h");
    assert_eq!(puppet.input_until("O"), "\x1b[O");
    for _ in 0..2 {
        let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
        assert_eq!(puppet.input_until("I"), "\x1b[I");
        window.detach();
        assert_eq!(puppet.input_until("O"), "\x1b[O");
    }
    sandbox.kill(sandbox.control_pid());
    assert_eq!(puppet.input(), "");
}

#[test]
fn an_agent_that_ends_in_mid_turn_is_not_done() {
    let sandbox = Sandbox::new();
    sandbox.script("a", &format!("printf '%s' '{}'", report("working") + &report("done:id=child")));
    sandbox.json(&["wait", "a", "--exit"]);
    assert_eq!(gist(&sandbox, "a"), json!(["unknown", 0, null]));
}

#[test]
fn a_report_at_a_prompt_does_not_hide_the_title_of_a_later_agent() {
    let sandbox = Sandbox::with_config("[agents.k]\nstart = ['cat']\nsignals.blocked_title = '^Asks'");
    sandbox.json(&["new", "a"]);
    sandbox.json(&["send", "a", r"printf '\033]7501;state=done\007'", "--enter"]);
    sandbox.json(&["wait", "a", "--state", "done", "--timeout", "60s"]);
    std::fs::write(sandbox.home.join("title"), "\x1b]2;Asks\x07").unwrap();
    sandbox.json(&["send", "a", "cat title -", "--enter"]);
    until("its title counts", || sandbox.show("a")["activity"]["state"] == "blocked");
}
