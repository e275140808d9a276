//! One session, caller or signal cannot cost the others anything.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use ptykeep_drill::rig::wait::holds;

use crate::support::{Sandbox, is_running, pid_of, until};

#[test]
fn output_that_is_costly_to_emulate_holds_up_no_other_session() {
    let sandbox = Sandbox::new();
    sandbox.script("other", "cat");
    // Minutes of emulation.
    let clears =
        r#"yes "$(printf '\033[41m\033[2J\033[42m\033[2J')" | head -n 100000 | tr -d '\n'; touch printed; cat"#;
    sandbox.text(&["new", "costly", "--size", "1000x500", "--", "sh", "-c", clears]);
    until("it has printed", || sandbox.home.join("printed").exists());
    for round in ["first", "second"] {
        sandbox.text(&["ls"]);
        sandbox.text(&["send", "other", round, "--enter"]);
        sandbox.wait_for("other", round);
        sandbox.text(&["control", "restart"]);
    }
    assert_eq!(sandbox.text(&["output", "costly"]).len(), 1_800_000);
    assert_eq!(sandbox.json(&["kill", "costly"])["liveness"], "exited");
}

#[test]
fn sends_that_have_timed_out_behind_another_are_not_kept() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "stty raw; echo up; exec sleep 1000");
    sandbox.wait_for("a", "up");
    let (control, text) = (sandbox.control_pid(), "x".repeat(100_000));
    let descriptors = || fs::read_dir(format!("/proc/{control}/fd")).unwrap().count();
    let before = descriptors();
    (0..10).for_each(|_| _ = sandbox.fails(124, &["send", "a", &text, "--id", "k", "--timeout", "100ms"]));
    until("their connections are closed", || descriptors() <= before);
}

#[test]
fn a_host_that_dies_during_a_shutdown_is_replaced_so_that_it_can_finish() {
    let sandbox = Sandbox::new();
    let pid =
        pid_of(&sandbox.script("a", "trap 'touch hupped' HUP; trap '' TERM; echo up; while :; do sleep 0.1; done"));
    sandbox.wait_for("a", "up");
    let (host, mut shutdown) = (sandbox.host_pid(), sandbox.command(&["shutdown", "--kill"]).spawn().unwrap());
    until("the shutdown has begun", || sandbox.home.join("hupped").exists());
    sandbox.kill(host);
    assert!(shutdown.wait().unwrap().success() && !is_running(pid));
    until("no daemon is left", || sandbox.processes().is_empty());
}

#[test]
fn a_sigterm_that_is_put_off_for_long_is_dropped() {
    let sandbox = Sandbox::new();
    let (pid, control, host) = (pid_of(&sandbox.script("a", "cat")), sandbox.control_pid(), sandbox.host_pid());
    sandbox.fault("host-starting", "crash always");
    sandbox.kill_host_and_standby(host);
    sandbox.signal(control, libc::SIGTERM);
    until("control drops it", || fs::read_to_string(sandbox.dir.join("control.log")).unwrap().contains("is dropped"));
    fs::remove_file(sandbox.dir.join("faults/host-starting")).unwrap();
    assert_eq!(sandbox.pids()[0], control);
    assert!(is_running(pid));
}

#[test]
fn sigterm_waits_while_control_alone_holds_terminals() {
    let sandbox = Sandbox::new();
    let (pid, control, host) = (pid_of(&sandbox.script("a", "cat")), sandbox.control_pid(), sandbox.host_pid());
    let log = || fs::read_to_string(sandbox.dir.join("control.log")).unwrap();
    sandbox.fault("host-starting", "crash always");
    sandbox.kill(host);
    until("control has noticed", || log().contains("the host has died"));
    sandbox.signal(control, libc::SIGTERM);
    until("control puts it off", || log().contains("not stopping"));
    fs::remove_file(sandbox.dir.join("faults/host-starting")).unwrap();
    until("control has stopped", || !is_running(control));
    assert_eq!(pid_of(&sandbox.json(&["show", "a"])), pid);
}

#[test]
fn output_that_the_journal_could_not_take_outlives_an_exit_and_a_restart() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.dir.join("history"), "not a folder").unwrap();
    sandbox.script("quiet", "seq 1000; cat");
    sandbox.script("ended", "seq 1000");
    sandbox.wait_for("quiet", "1000");
    sandbox.wait_for_exit("ended");
    sandbox.text(&["control", "stop"]);
    fs::remove_file(sandbox.dir.join("history")).unwrap();
    sandbox.text(&["control", "start"]);
    let journals = || fs::read_dir(sandbox.dir.join("history")).into_iter().flatten().flatten();
    until("both are journaled", || {
        journals().filter(|it| it.path().join("0000000000000000.blocks").exists()).count() == 2
    });
    sandbox.kill_all_daemons();
    for name in ["quiet", "ended"] {
        assert_eq!(sandbox.text(&["output", name, "--since", "0"]).lines().count(), 1000);
    }
}

#[test]
#[ignore = "needs root"]
fn a_client_in_a_pid_namespace_of_its_own_is_served() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "cat");
    let output = sandbox
        .program("unshare")
        .args(["--pid", "--fork"])
        .arg(&sandbox.executable)
        .args(["show", "a"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn callers_that_keep_control_busy_cost_no_flood_its_output() {
    let sandbox = Sandbox::with_config("ring_size = \"256KiB\"\nscrollback_lines = 100000\n");
    sandbox.script("long", r#"yes "$(printf '\033[31ma\033[32mb%.0s' $(seq 30))" | head -n 100000; echo done; cat"#);
    sandbox.wait_for("long", "done");
    let floods: Vec<String> = (0..60).map(|number| format!("flood-{number}")).collect();
    for name in &floods {
        sandbox.script(name, &format!("until [ -e go ]; do sleep 0.2; done; seq 150000; touch {name}; cat"));
    }
    let have_ended = || floods.iter().all(|name| sandbox.home.join(name).exists());
    let (reads, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    reads.fetch_add(sandbox.run(&["read", "long", "--tail", "1"]).status.success().into(), Relaxed);
                }
            });
        }
        holds(Duration::from_secs(60), || reads.load(Relaxed) >= 6);
        fs::write(sandbox.home.join("go"), "").unwrap();
        // Longer than a full ring holds its program up.
        holds(Duration::from_secs(8), have_ended);
        is_over.store(true, Relaxed);
    });
    assert!(reads.into_inner() >= 6);
    until("the floods have ended", have_ended);
    for name in &floods {
        assert_eq!(sandbox.text(&["output", name, "--since", "0"]).lines().count(), 150_000, "{name}");
    }
}
