//! Control is killed or stopped, and nobody notices.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ptykeep_client::{Event, Terminal};
use ptykeep_shared::ids::Offset;
use serde_json::{Value, json};

use crate::rig::{Puppet, Random, Window, assert_same, attach_request, follow, gate};
use crate::support::{Sandbox, eventually, is_running, pid_of, until};

/// Prints numbered lines until the gate with its name is released, then notes how many and exits.
fn printer(sandbox: &Sandbox, name: &str, status: usize) -> Value {
    let script = format!(
        "n=0; until [ -e {name} ]; do n=$((n+1)); echo {name} $n; [ $((n % 40)) = 0 ] && sleep 0.02; done
         echo $n > {name}.count; exit {status}"
    );
    sandbox.script(name, &script)
}

fn printed(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    let last: u32 = String::from_utf8(sandbox.file(&format!("{name}.count"))).unwrap().trim().parse().unwrap();
    (1..=last).flat_map(|number| format!("{name} {number}\r\n").into_bytes()).collect()
}

/// Ends a loop in another thread, also when this one fails.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

#[test]
fn two_hundred_kills_of_control_change_nothing() {
    let (sandbox, mut random) = (Sandbox::new(), Random(2));
    let names: Vec<String> = (0..8).map(|index| format!("p{index}")).collect();
    let started: Vec<Value> = names.iter().zip(10..).map(|(name, status)| printer(&sandbox, name, status)).collect();
    let copy = File::create(sandbox.home.join("copy")).unwrap();
    let mut follower = sandbox.command(&["output", "p7", "--since", "0", "--follow"]).stdout(copy).spawn().unwrap();
    let waiter = sandbox.spawn(&["wait", "p6", "--exit", "--json"]);
    let mut window = Window::open(&sandbox, &["attach", "echo", "--", "sh", "-c", "stty raw -echo; echo go; exec cat"]);
    window.expect("go\n");
    let (host, mut typed, finished) = (sandbox.host_pid(), String::new(), AtomicBool::new(false));
    let mut echo = |word: String| {
        window.press(&word);
        window.expect(&word);
        typed += &word;
    };
    std::thread::scope(|scope| {
        let _finish = Finish(&finished);
        scope.spawn(|| {
            while !finished.load(Ordering::SeqCst) {
                let listed = sandbox.list(&[]);
                assert_eq!(listed.len(), 9);
                assert_eq!((&listed[7]["liveness"], &listed[7]["pid"]), (&json!("live"), &started[7]["pid"]));
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        for round in 0..200 {
            // About a third of the kills meet a control that is still starting.
            let is_early = round % 4 != 0 && random.below(2) == 0;
            let control = match is_early {
                true => eventually("a control starts", || sandbox.processes_with(&["control", "serve"]).pop()),
                false => sandbox.control_pid(),
            };
            std::thread::sleep(Duration::from_micros(random.below(if is_early { 8_000 } else { 40_000 })));
            if round % 40 == 20 {
                sandbox.stop(control);
                echo(format!("<stopped {round}>"));
                sandbox.release(&names[round / 40]);
                until("the program ends", || !is_running(pid_of(&started[round / 40])));
            }
            sandbox.kill(control);
            echo(format!("<{round}>"));
        }
    });
    for ((name, first), status) in names.iter().zip(&started).zip(10..) {
        if status >= 15 {
            let now = sandbox.show(name);
            assert_eq!((&now["liveness"], &now["pid"]), (&json!("live"), &first["pid"]));
            sandbox.release(name);
        }
        let ended = sandbox.wait_for_exit(name);
        assert_eq!(ended["exit"], json!({"cause": "reported", "code": status, "signal": null}));
        assert_eq!(ended["incarnation"], first["incarnation"]);
        assert_same(sandbox.text(&["output", name, "--since", "0"]).as_bytes(), &printed(&sandbox, name), name);
    }
    assert!(follower.wait().unwrap().success());
    assert_same(&sandbox.file("copy"), &printed(&sandbox, "p7"), "the follower");
    let waited: Value = serde_json::from_slice(&waiter.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(waited["exit"]["code"], 16);
    assert!(window.shown().ends_with(format!("go\n{typed}").as_bytes()));
    window.detach();
    assert_eq!(sandbox.host_pid(), host);
    let events = sandbox.events();
    let counts = ["started", "exited", "gap"].map(|kind| events.iter().filter(|event| event["type"] == kind).count());
    assert_eq!(counts, [9, 8, 0]);
}

#[test]
fn an_attached_client_needs_no_control_to_the_very_end() {
    let sandbox = Sandbox::new();
    let script = "echo go; read line; stty size; read line; exit 9";
    let mut window = Window::open(&sandbox, &["attach", "a", "--", "sh", "-c", script]);
    window.expect("go");
    sandbox.text(&["control", "stop"]);
    window.resize((100, 30));
    window.press("\r");
    window.expect("30 100");
    window.press("\r");
    assert_eq!(window.status(), 9);
    assert_eq!(sandbox.json(&["status"])["control"], Value::Null);
    assert_eq!(sandbox.show("a")["exit"]["code"], 9);
}

#[test]
fn clients_that_reconnect_at_random_see_each_number_once() {
    // The ring is small, so an old offset has to come from the journal.
    let (sandbox, mut random) = (Sandbox::with_config("ring_size = \"64KiB\""), Random(5));
    let session = printer(&sandbox, "p", 3);
    let (mut resumed, mut fresh): (Vec<u8>, Vec<Vec<u8>>) = Default::default();
    let resume = |resumed: &mut Vec<u8>, wanted: usize| {
        let (request, offset) = (attach_request(&session, wanted.is_multiple_of(2)), Offset(resumed.len() as u64));
        follow(&mut Terminal::resume(sandbox.client(), &request, offset).unwrap(), |event| match event {
            Event::Output { offset, bytes, .. } => {
                assert_eq!(offset.0, resumed.len() as u64);
                resumed.extend(&*bytes);
                resumed.len() >= wanted
            }
            Event::Size(_) => false,
            Event::Exit(exit) => exit.code == Some(3),
            other => panic!("{other:?}"),
        });
    };
    for round in 0..40 {
        let wanted = resumed.len() + 1 + random.below(500) as usize;
        resume(&mut resumed, wanted);
        // Whatever follows the last byte that a reader has kept is asked for again.
        resumed.truncate(wanted);
        let mut terminal =
            Terminal::attach(sandbox.client(), &attach_request(&session, round % 2 == 0), false).unwrap();
        let (mut seen, mut left) = (Vec::new(), 1 + random.below(500) as usize);
        follow(&mut terminal, |event| {
            match event {
                Event::Snapshot(snapshot) => {
                    // After the plain text it only places the cursor.
                    seen.extend(snapshot.bytes.0.iter().take_while(|&&byte| byte != 0x1b));
                    assert!(seen.starts_with(b"p"));
                }
                Event::Output { bytes, .. } => {
                    seen.extend(&*bytes);
                    left = left.saturating_sub(bytes.len());
                }
                _ => {}
            }
            left == 0
        });
        fresh.push(seen);
        if round % 10 == 5 {
            sandbox.kill(sandbox.control_pid());
        }
    }
    until("the ring has lapped the reader", || {
        sandbox.show("p")["offset"].as_u64() > Some(resumed.len() as u64 + 70_000)
    });
    let wanted = resumed.len() + 70_000;
    resume(&mut resumed, wanted);
    sandbox.release("p");
    sandbox.wait_for_exit("p");
    resume(&mut resumed, usize::MAX);
    assert_same(&resumed, &printed(&sandbox, "p"), "by offset");
    // A snapshot does not spell blanks and line ends as the program did.
    let visible = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(char::is_whitespace, "");
    let all = visible(&resumed);
    for seen in fresh {
        assert!(all.contains(&visible(&seen)), "a fresh client saw {}", seen.escape_ascii());
    }
}

#[test]
fn an_offset_that_was_never_reached_is_refused() {
    let sandbox = Sandbox::new();
    let session = sandbox.script("a", &gate("end"));
    let resume = || {
        let mut terminal = Terminal::resume(sandbox.client(), &attach_request(&session, true), Offset(1000))?;
        eventually("an error", || terminal.step(|_| {}).err().map(Err::<(), _>))
    };
    assert_eq!(resume().unwrap_err().code.exit_status(), 2);
    sandbox.release("end");
    sandbox.wait_for_exit("a");
    assert_eq!(resume().unwrap_err().code.exit_status(), 2);
}

#[test]
fn a_request_whose_answer_was_lost_is_not_carried_out_twice() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let through_crash = |step: &str, args: &[&str]| {
        let control = sandbox.control_pid();
        sandbox.fault(step, "crash");
        sandbox.text(args);
        assert_ne!(sandbox.control_pid(), control, "{step} was not reached");
    };
    for step in ["send-recorded", "send-written"] {
        through_crash(step, &["send", "a", step]);
        assert_eq!(puppet.input(), step);
    }
    let steps = ["spawn-recorded", "spawn-asked", "spawn-held", "spawn-launched"];
    for step in steps {
        through_crash(step, &["new", "--", "sh", "-c", &format!("echo {step} >> launches; exec sleep 600")]);
        until("the program runs", || sandbox.file("launches").ends_with(format!("{step}\n").as_bytes()));
    }
    through_crash("kill-recorded", &["kill", "a"]);
    assert_eq!(sandbox.list(&[]).len(), steps.len());
    assert_eq!(String::from_utf8(sandbox.file("launches")).unwrap(), steps.join("\n") + "\n");
}
