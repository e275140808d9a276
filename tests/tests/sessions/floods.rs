//! More output than anybody can keep.

use std::fs;

use ptykeep_client::{Event, Terminal};

use crate::rig::{Puppet, Random, Tmux, Window, attach_request, count, follow, gate, memory};
use crate::support::{Sandbox, is_running, pid_of, until};

/// In KiB: the rings, a screen with its scrollback, and buffers. Far less than any of these floods.
const CONTROL_MOST: u64 = 96 << 10;
const HOST_MOST: u64 = 32 << 10;

#[track_caller]
fn assert_small(sandbox: &Sandbox) {
    let peaks = [sandbox.control_pid(), sandbox.host_pid()].map(|pid| memory(pid, "VmHWM"));
    println!("peak KiB of control and the host: {peaks:?}");
    assert!(peaks[0] < CONTROL_MOST && peaks[1] < HOST_MOST, "control and the host took {peaks:?} KiB");
}

/// A shell command that prints so many bytes of lines, to a terminal in raw mode.
fn flood(bytes: u64) -> String {
    format!("yes '{}\r' | head -c {bytes}", "0123456789".repeat(7))
}

#[test]
#[ignore = "needs tmux"]
fn a_stopped_viewer_holds_up_no_gigabyte_and_is_repainted() {
    let sandbox = Sandbox::new();
    let script = format!("stty raw; echo ready; {}; {}; printf '\\r\\nthe end'; sleep 600", gate("go"), flood(1 << 30));
    let session = sandbox.script("a", &script);
    let tmux = Tmux::new(&sandbox);
    let sleeper = tmux.pane("sleeper", "$P attach -q a --read-only");
    sleeper.expect("ready");
    sandbox.await_clients("a", 1);
    let stopped = sandbox.processes_with(&["--read-only"])[0];
    sandbox.stop(stopped);
    let mut other = Terminal::attach(sandbox.client(), &attach_request(&session, false), true).unwrap();
    follow(&mut other, |event| matches!(event, Event::Size(_)));
    sandbox.release("go");
    while other.offset().0 < 1 << 30 {
        follow(&mut other, |event| match event {
            Event::Gap(gap) => panic!("the other client missed {gap:?}"),
            _ => true,
        });
    }
    sandbox.text(&["wait", "a", "--text", "the end", "--timeout", "60s"]);
    assert_small(&sandbox);
    sandbox.signal(stopped, libc::SIGCONT);
    until("the viewer is repainted", || sleeper.text().trim_end() == sandbox.text(&["read", "a"]).trim_end());
    assert!(memory(stopped, "VmHWM") < HOST_MOST);
}

#[test]
fn a_stopped_driver_is_passed_over_and_can_type_when_it_wakes() {
    let sandbox = Sandbox::new();
    let script = format!("stty raw; echo ready; {}; {}; echo the end; exec cat", gate("go"), flood(20_000_000));
    let window = Window::open(&sandbox, &["attach", "a", "--", "sh", "-c", &script]);
    window.expect("ready");
    sandbox.stop(window.pid());
    sandbox.release("go");
    sandbox.text(&["wait", "a", "--text", "the end", "--timeout", "60s"]);
    sandbox.signal(window.pid(), libc::SIGCONT);
    window.expect("the end");
    window.press("awake");
    window.expect("awake");
}

#[test]
fn without_control_a_flood_pauses_once_and_its_end_is_kept() {
    let sandbox = Sandbox::new();
    let script = format!("stty raw; {}; {}; printf '\\r\\nthe end'; exit 7", gate("go"), flood(200_000_000));
    let session = sandbox.script("a", &script);
    // A viewer holds nothing up, and sees the exit without control.
    let mut viewer = Terminal::attach(sandbox.client(), &attach_request(&session, true), false).unwrap();
    follow(&mut viewer, |event| matches!(event, Event::Size(_)));
    sandbox.text(&["control", "stop"]);
    sandbox.release("go");
    // The flood fills the ring 23 times. If it paused for five seconds each time, this would time out.
    follow(&mut viewer, |event| matches!(event, Event::Exit(_)));
    assert!(!is_running(pid_of(&session)) && sandbox.json(&["status"])["control"].is_null());
    assert_eq!(sandbox.show("a")["exit"]["code"], 7);
    let screen = sandbox.text(&["read", "a"]);
    assert!(screen.starts_with("0123456789") && screen.ends_with("\nthe end\n"), "{screen}");
    let output = sandbox.run(&["output", "a", "--since", "0"]);
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("gap"));
    assert!(output.stdout.len() > 7 << 20 && output.stdout.ends_with(b"the end"));
    assert!(sandbox.events().iter().any(|event| event["type"] == "gap"));
}

#[test]
fn garbage_stays_within_the_memory_caps_and_its_own_session() {
    let sandbox = Sandbox::new();
    let neighbour = Puppet::start(&sandbox, "neighbour");
    neighbour.print("untouched");
    let control = sandbox.control_pid();
    fs::write(sandbox.home.join("random"), Random(4).bytes(10 << 20)).unwrap();
    let endless = "head -c 120000000 /dev/zero | tr '\\0' x";
    let marks = "yes '\u{301}' | tr -d '\\n' | head -c 10000000";
    let script = format!(
        "stty raw -echo; {}; cat random; printf '\\030\\033c'; {endless}; {marks}; printf '\\033]0;'; {endless}
         printf '\\007\\033cthe end'; sleep 600",
        gate("go")
    );
    sandbox.script("a", &script);
    let mut window = Window::open(&sandbox, &["attach", "a"]).mute().ready();
    sandbox.release("go");
    let mut offset = 0;
    while offset < 260_000_000 {
        until("the flood goes on", || {
            let now = sandbox.show("a")["offset"].as_u64().unwrap();
            std::mem::replace(&mut offset, now) < now
        });
        sandbox.text(&["send", "neighbour", "alive"]);
        assert_eq!(neighbour.input_until("alive"), "alive");
    }
    window.expect("the end");
    assert_eq!(sandbox.text(&["read", "a"]), "the end\n");
    assert_eq!(sandbox.text(&["read", "neighbour"]), "untouched\n");
    assert_small(&sandbox);
    assert!(memory(window.pid(), "VmHWM") < HOST_MOST);
    assert_eq!(sandbox.control_pid(), control);
    window.detach();
}

#[test]
fn a_client_that_writes_to_a_pipe_says_what_it_has_missed() {
    let sandbox = Sandbox::with_config("ring_size = \"64KiB\"\nhistory_size = \"64KiB\"");
    sandbox.script("a", &format!("stty raw; {}; {}; printf 'the end'", gate("go"), flood(10_000_000)));
    let client = sandbox.spawn(&["attach", "a"]);
    sandbox.await_clients("a", 1);
    sandbox.release("go");
    sandbox.wait_for_exit("a");
    let output = client.wait_with_output().unwrap();
    assert_eq!((count(&output.stderr, "gap"), count(&output.stdout, "the end")), (1, 1));
}

#[test]
fn a_viewer_that_meets_a_gap_without_control_goes_on_with_the_ring() {
    let sandbox = Sandbox::with_config("ring_size = \"64KiB\"");
    let script =
        format!("stty raw; echo ready; {}; {}; echo the end; : > over; sleep 600", gate("go"), flood(3_000_000));
    sandbox.script("a", &script);
    let mut viewer = Window::open(&sandbox, &["attach", "a", "--read-only"]);
    viewer.expect("ready");
    sandbox.await_clients("a", 1);
    sandbox.text(&["control", "stop"]);
    sandbox.stop(viewer.pid());
    sandbox.release("go");
    until("the flood is over", || sandbox.home.join("over").exists());
    sandbox.signal(viewer.pid(), libc::SIGCONT);
    viewer.expect("the end");
    viewer.detach();
    assert!(sandbox.json(&["status"])["control"].is_null());
}
