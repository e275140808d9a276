//! Messages to a program that reports its activity.

use ptykeep_drill::rig::process::number_after;
use serde_json::{Value, json};

use crate::rig::{Puppet, Window, report};
use crate::support::{Sandbox, is_stopped, until};

fn agent<'a>(sandbox: &'a Sandbox, state: &str) -> Puppet<'a> {
    let puppet = Puppet::start(sandbox, "a");
    puppet.print(format!("\x1b[?2004h{}", report(state)));
    puppet
}

fn pasted(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

fn send(sandbox: &Sandbox, text: &str) -> Value {
    sandbox.json(&["send", "a", text, "--enter"])
}

#[track_caller]
fn await_hold(sandbox: &Sandbox, why: &str) {
    until(why, || sandbox.json(&["pending", "a"])[0]["held"].as_str().is_some_and(|held| held.contains(why)));
}

fn turn(puppet: &Puppet) {
    puppet.print([report("working"), report("done")].concat());
}

#[test]
fn messages_wait_for_the_turn_before_and_arrive_in_order() {
    let sandbox = Sandbox::new();
    let puppet = agent(&sandbox, "idle");
    assert_eq!(send(&sandbox, "one\r\ntwo\x1b[201~\x03\n")["queued"], false);
    assert_eq!(puppet.input(), pasted("one\ntwo␛[201~␃") + "\r");
    puppet.report("working");
    for text in ["second", "third"] {
        assert_eq!(send(&sandbox, text)["queued"], true);
    }
    assert!(sandbox.text(&["ls"]).contains("working: 2 queued: the agent is working"));
    assert_eq!(puppet.input(), "");
    puppet.report("done");
    assert_eq!(puppet.input_until("\r"), pasted("second") + "\r");
    turn(&puppet);
    assert_eq!(puppet.input_until("\r"), pasted("third") + "\r");
}

#[test]
fn a_dialog_is_answered_only_by_keys_and_now() {
    let sandbox = Sandbox::new();
    let puppet = agent(&sandbox, "blocked");
    for text in ["yes", ""] {
        assert!(sandbox.fails(4, &["send", "a", text, "--enter"]).contains("is blocked"));
    }
    let long = sandbox.run_with_input(&["send", "a", "--enter"], &vec![b'y'; (2 << 20) + 1]);
    assert_eq!(long.status.code(), Some(4));
    sandbox.json(&["send", "a", "p", "--when-idle", "0s"]);
    sandbox.json(&["send", "a", "later", "--enter", "--when-idle", "0s"]);
    await_hold(&sandbox, "blocked");
    sandbox.text(&["send", "a", "2", "--enter", "--now"]);
    sandbox.text(&["keys", "a", "Enter"]);
    assert_eq!(puppet.input(), "2\r\r");
    puppet.report("idle");
    assert_eq!(puppet.input_until("\r"), format!("p{}\r", pasted("later")));
    sandbox.fails(2, &["send", "a", " ", "--enter"]);
    sandbox.fails(2, &["send", "a", " ", "--enter", "--when-idle", "0s"]);
}

#[test]
fn a_dialog_that_opens_after_the_paste_gets_no_enter() {
    for keeps_the_paste in [true, false] {
        let sandbox = Sandbox::new();
        let puppet = agent(&sandbox, "working");
        send(&sandbox, "hello");
        // Control stands still between the two writes, for as long as this test needs.
        sandbox.fault("send-written", "hang");
        let control = sandbox.control_pid();
        puppet.begin_printing(report("done"));
        assert_eq!(puppet.input_until("~"), pasted("hello"));
        until("control hangs", || !sandbox.dir.join("faults/send-written").exists());
        puppet.begin_printing(report("blocked"));
        sandbox.kill(control);
        await_hold(&sandbox, "blocked");
        assert_eq!(puppet.input(), "");
        puppet.report("idle");
        assert_eq!(puppet.input_until("\r"), "\r");
        if keeps_the_paste {
            turn(&puppet);
        } else {
            assert_eq!(puppet.input_until("\r"), pasted("hello") + "\r");
        }
        until("the queue is empty", || sandbox.json(&["pending", "a"]) == json!([]));
        assert_eq!(puppet.input(), "");
    }
}

#[test]
fn a_message_arrives_once_wherever_control_is_killed() {
    for step in ["send-recorded", "send-written"] {
        for at_enter in [false, true] {
            let sandbox = Sandbox::new();
            let puppet = agent(&sandbox, "idle");
            let mut input = String::new();
            sandbox.fault(if at_enter { "message-pasted" } else { step }, if at_enter { "hang" } else { "crash" });
            let control = sandbox.control_pid();
            let mut sender = sandbox.spawn(&["send", "a", "hello", "--enter", "--wait"]);
            if at_enter {
                input = puppet.input_until("~");
                until("control hangs", || !sandbox.dir.join("faults/message-pasted").exists());
                sandbox.fault(step, "crash");
                sandbox.kill(control);
            }
            assert_eq!(input + &puppet.input_until("\r"), pasted("hello") + "\r");
            puppet.begin_printing([report("working"), report("done")].concat());
            assert!(sender.wait().unwrap().success());
            assert!(!sandbox.dir.join("faults").join(step).exists());
            assert_eq!((puppet.input().as_str(), &sandbox.show("a")["turns"]), ("", &json!(1)));
        }
    }
}

#[test]
fn an_id_is_submitted_once() {
    let sandbox = Sandbox::new();
    let puppet = agent(&sandbox, "idle");
    for state in ["blocked", "done"] {
        assert_eq!(sandbox.json(&["send", "a", "hello", "--enter", "--id", "k"])["queued"], false);
        puppet.report(state);
    }
    assert_eq!(puppet.input(), pasted("hello") + "\r");
}

#[test]
fn a_message_does_not_cut_into_a_line_that_is_being_typed() {
    let sandbox = Sandbox::new();
    let puppet = agent(&sandbox, "idle");
    let window = Window::open(&sandbox, &["attach", "a"]).ready();
    sandbox.await_clients("a", 1);
    window.press("half");
    puppet.input_until("half");
    assert_eq!(send(&sandbox, "hello")["queued"], true);
    sandbox.fails(124, &["wait", "a", "--timeout", "2s"]);
    await_hold(&sandbox, "typing");
    window.press(" a line\r");
    assert_eq!(puppet.input_until("\r"), " a line\r");
    turn(&puppet);
    assert_eq!(puppet.input_until("\r"), pasted("hello") + "\r");
}

/// Starts a kind that describes its input line, and gives a function that draws its screen.
fn agent_with_input_line(more_signals: &str) -> (Sandbox, impl Fn(&str)) {
    let script = "stty raw -echo; mkfifo out; cat <> out & exec cat > in";
    let sandbox = Sandbox::with_config(&format!(
        "[agents.k]\nstart = ['sh', '-c', '{script}']\nsignals.input = '^> {{cursor}}$'\n{more_signals}"
    ));
    sandbox.json(&["new", "a", "--agent", "k"]);
    until("it starts", || sandbox.home.join("in").exists());
    let out = sandbox.home.join("out");
    (sandbox, move |text: &str| std::fs::write(&out, format!("\x1b[?2004h\x1b[H\x1b[J{text}")).unwrap())
}

#[test]
fn a_message_that_a_person_may_have_submitted_is_not_pasted_again() {
    let (sandbox, show) = agent_with_input_line("");
    show(&format!("{}> ", report("idle")));
    sandbox.json(&["send", "a", "hello", "--enter", "--when-idle", "0s"]);
    until("it is pasted", || sandbox.file("in") == pasted("hello").as_bytes());
    show("> [a placeholder]");
    await_hold(&sandbox, "shows a dialog");
    show(&format!("{}{}> ", report("working"), report("done")));
    await_hold(&sandbox, "somebody else may have submitted it");
    assert_eq!(sandbox.file("in"), pasted("hello").as_bytes());
}

#[test]
fn an_agent_that_is_ready_and_silent_is_at_rest() {
    let (sandbox, show) = agent_with_input_line("");
    show("Trust this folder? ");
    sandbox.fails(124, &["wait", "a", "--timeout", "4s"]);
    show("> ");
    assert_eq!(sandbox.json(&["wait", "a", "--timeout", "60s"])["activity"]["state"], "unknown");
}

#[test]
fn a_kind_with_an_input_line_needs_no_bracketed_paste() {
    let (sandbox, show) = agent_with_input_line("");
    show(&format!("\x1b[?2004l{}> ", report("idle")));
    sandbox.json(&["send", "a", "hello", "--enter", "--when-idle", "0s"]);
    until("it is written", || sandbox.file("in") == b"hello");
}

#[test]
fn a_kind_with_an_input_line_gets_enter_only_once_the_message_shows_there() {
    let (sandbox, show) = agent_with_input_line("");
    let has_got = |input: String| until(&input, || sandbox.file("in") == input.as_bytes());
    show(&format!("{}Log in: ", report("idle")));
    send(&sandbox, "hello");
    await_hold(&sandbox, "shows a dialog");
    assert_eq!(sandbox.file("in"), b"");
    show("> ");
    has_got(pasted("hello"));
    // A dialog that reports nothing has swallowed it.
    show("Trust this folder? ");
    await_hold(&sandbox, "shows a dialog");
    show("> ");
    has_got(pasted("hello").repeat(2));
    show("> hello");
    has_got(pasted("hello").repeat(2) + "\r");
}

#[test]
fn a_kind_without_signals_and_any_other_program_get_the_same_bytes_as_typed() {
    let sandbox = Sandbox::with_config("[agents.k]\nstart = ['sh', '-c', 'stty raw -echo; echo up; exec cat > in']");
    sandbox.json(&["new", "a", "--agent", "k"]);
    sandbox.wait_for("a", "up");
    assert!(sandbox.fails(4, &["send", "a", "x", "--enter", "--wait"]).contains("no turn to wait for"));
    assert_eq!(send(&sandbox, "one\ntwo")["queued"], false);
    until("it arrives", || sandbox.file("in") == b"one\ntwo\r");
}

#[test]
fn a_message_for_a_job_never_reaches_the_shell() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "a"]);
    send(&sandbox, r#"sh -c 'printf "\033]7501;state=working\007"; read x'"#);
    sandbox.json(&["wait", "a", "--state", "working", "--timeout", "60s"]);
    assert_eq!(send(&sandbox, "touch ran")["queued"], true);
    sandbox.text(&["keys", "a", "C-z"]);
    await_hold(&sandbox, "not in the foreground");
    send(&sandbox, "kill -KILL %1; while kill -0 %1; do sleep 0.01; done; echo $((6 * 7))x");
    sandbox.wait_for("a", "42x");
    await_hold(&sandbox, "has ended");
    assert_eq!(sandbox.json(&["pending", "a"])[0]["needs_requeue"], true);
    assert!(!sandbox.home.join("ran").exists());
}

#[test]
fn a_message_for_a_program_in_a_script_never_reaches_what_follows_it() {
    for next in ["exec bash --norc", "read answer; $answer; sleep 600"] {
        let sandbox = Sandbox::new();
        let agent = format!("printf '%s' '{}'; read x; printf '%s' '{}'", report("working"), report("done"));
        std::fs::write(sandbox.home.join("agent"), agent).unwrap();
        sandbox.script("a", &format!("sh agent; {next}"));
        sandbox.json(&["wait", "a", "--state", "working", "--timeout", "60s"]);
        assert_eq!(send(&sandbox, "touch ran")["queued"], true);
        sandbox.text(&["keys", "a", "Enter"]);
        await_hold(&sandbox, "has ended");
        assert!(!sandbox.home.join("ran").exists());
    }
}

#[test]
fn the_shell_runs_nothing_of_a_paste_that_its_agent_leaves_unread() {
    let sandbox = Sandbox::new();
    let agent = format!("stty raw -echo; printf '%s' '\x1b[?2004h{}'; head -c 100 > read; stty sane", report("idle"));
    std::fs::write(sandbox.home.join("agent"), agent).unwrap();
    sandbox.json(&["new", "a"]);
    send(&sandbox, "sh agent");
    sandbox.json(&["wait", "a", "--state", "idle", "--timeout", "60s"]);
    let lines = "touch ran\n".repeat(2000);
    assert!(sandbox.fails(1, &["send", "a", &lines, "--enter"]).contains("while it was being pasted"));
    send(&sandbox, "; echo $((6 * 7))x");
    sandbox.wait_for("a", "42x");
    assert!(!sandbox.home.join("ran").exists());
}

#[test]
fn a_message_that_comes_before_control_has_the_terminal_meets_no_dialog() {
    let sandbox = Sandbox::new();
    let puppet = agent(&sandbox, "blocked");
    let host = sandbox.host_pid();
    assert!(sandbox.signal(host, libc::SIGSTOP));
    sandbox.kill(sandbox.control_pid());
    // Control serves once it has given up waiting for the host, and then asks it again for this request.
    sandbox.text(&["control", "start"]);
    let control = sandbox.control_pid();
    sandbox.fault("send-unaddressed", "hang");
    let mut sender = sandbox.spawn(&["send", "a", "yes", "--enter"]);
    until("it has the request", || is_stopped(control));
    assert!(sandbox.signal(host, libc::SIGCONT) && sandbox.signal(control, libc::SIGCONT));
    assert!(matches!(sender.wait().unwrap().code(), Some(4 | 5)));
    assert_eq!(puppet.input(), "");
}

#[test]
fn a_dialog_that_opens_just_after_the_last_look_gets_nothing() {
    let sandbox = Sandbox::new();
    let (puppet, control) = (agent(&sandbox, "idle"), sandbox.control_pid());
    let host = sandbox.host_pid();
    let bytes_read = || number_after(&std::fs::read_to_string(format!("/proc/{host}/io")).unwrap(), "rchar:").unwrap();
    sandbox.fault("message-allowed", "hang");
    let mut sender = sandbox.spawn(&["send", "a", "yes", "--enter"]);
    until("it is about to write", || is_stopped(control));
    let (read, dialog) = (bytes_read(), report("blocked") + &" ".repeat(2000));
    puppet.begin_printing(&dialog);
    until("the host has the dialog", || bytes_read() >= read + dialog.len() as u64);
    assert!(sandbox.signal(control, libc::SIGCONT));
    sender.wait().unwrap();
    assert_eq!(puppet.input(), "");
}

#[test]
fn an_agent_in_a_subshell_takes_messages() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "a"]);
    send(&sandbox, r#"(sh -c 'printf "\033]7501;state=blocked\007"; read x'; :)"#);
    sandbox.json(&["wait", "a", "--state", "blocked", "--timeout", "60s"]);
    sandbox.fails(4, &["send", "a", "yes", "--enter"]);
}

#[test]
fn a_first_message_that_its_agent_drops_is_pasted_and_entered_again() {
    let (sandbox, show) = agent_with_input_line("signals.drops_early_input = true");
    let has_got = |input: String| until(&input, || sandbox.file("in") == input.as_bytes());
    show(&format!("{}> ", report("idle")));
    sandbox.json(&["send", "a", "hello", "--enter", "--when-idle", "0s"]);
    has_got(pasted("hello").repeat(2));
    show("> hello");
    has_got(pasted("hello").repeat(2) + "\r\r");
    show(&format!("{}> ", report("working")));
    until("it is delivered", || sandbox.json(&["pending", "a"]) == json!([]));
}

#[test]
fn a_later_enter_that_its_agent_takes_for_a_new_line_is_pressed_again() {
    let (sandbox, show) = agent_with_input_line("signals.drops_early_input = true");
    let mut input = String::new();
    for (text, misses_enter) in [("first", false), ("second", true)] {
        show(&format!("{}> ", report("done")));
        sandbox.json(&["send", "a", text, "--enter", "--when-idle", "0s"]);
        input += &pasted(text);
        until("it is pasted", || sandbox.file("in") == input.as_bytes());
        show(&format!("> {text}"));
        input += "\r";
        until("Enter is pressed", || sandbox.file("in").starts_with(input.as_bytes()));
        if misses_enter {
            show(&format!("> {text}\r\n  "));
            input += "\r";
            until("Enter is pressed again", || sandbox.file("in") == input.as_bytes());
        }
        show(&format!("{}> ", report("working")));
        until("it is delivered", || sandbox.json(&["pending", "a"]) == json!([]));
    }
}

#[test]
fn a_wait_for_a_turn_ends_once_the_answer_is_drawn() {
    let (sandbox, show) = agent_with_input_line("");
    show(&format!("{}> question", report("working")));
    sandbox.json(&["wait", "a", "--state", "working", "--timeout", "60s"]);
    let waiter = sandbox.spawn(&["--json", "wait", "a", "--timeout", "60s"]);
    show(&format!("{}> question", report("done")));
    sandbox.json(&["wait", "a", "--state", "done", "--timeout", "60s"]);
    // One that has no time for that still finds the agent at rest.
    sandbox.json(&["wait", "a", "--timeout", "200ms"]);
    show("answer\r\n> ");
    let waited: Value = serde_json::from_slice(&waiter.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(waited["last_line"].as_str().map(str::trim), Some(">"), "{waited}");
}
