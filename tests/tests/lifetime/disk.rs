//! A disk that takes no more: programs go on, changes are refused honestly, and all is well again once there is room.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::daemons::{assert_says, assert_tidy};
use crate::support::{Sandbox, is_running, pid_of, until};
use crate::witness::{Counter, recorded, start_recorder};

/// `set_full` makes the sandbox's writes fail, or lets them succeed again.
fn survives_a_full_disk(sandbox: &Sandbox, set_full: impl Fn(bool)) {
    let (counter, victim) = (Counter::start(sandbox, "busy"), sandbox.script("victim", "exec sleep 600"));
    start_recorder(sandbox, "recorder");
    sandbox.script("ending", "read line; echo last words; exit 3");
    let pids = sandbox.pids();
    set_full(true);
    until("status warns of the history", || sandbox.warnings().contains("cannot write"));
    // The store may have room left in its files.
    let mut refusal = None;
    for number in 0..2000 {
        let output = sandbox.run(&["label", "busy", &format!("filler={number:0>900}")]);
        if !output.status.success() {
            refusal = Some(output);
            break;
        }
    }
    let refusal = refusal.expect("a change that cannot be stored must not be acknowledged");
    assert_eq!(refusal.status.code(), Some(5), "{refusal:?}");
    assert_says(&sandbox.warnings(), &["cannot write the store"]);
    assert_says(&sandbox.fails(1, &["new", "refused", "--", "touch", "ran"]), &["Nothing was started"]);
    sandbox.text(&["send", "recorder", "typed"]);
    sandbox.text(&["send", "ending", "--enter"]);
    assert_eq!(sandbox.wait_for_exit("ending")["exit"]["code"], 3);
    sandbox.text(&["kill", "victim"]);
    assert!(!is_running(pid_of(&victim)));
    counter.assert_running();
    assert_eq!(sandbox.pids(), pids);
    set_full(false);
    until("the warnings go", || sandbox.warnings() == "[]");
    sandbox.kill(pids[0]);
    assert_eq!(sandbox.json(&["show", "ending"])["exit"]["code"], 3);
    assert_eq!(sandbox.text(&["output", "ending"]), "\r\nlast words\r\n");
    assert_eq!((sandbox.warnings(), recorded(sandbox, "recorder")), ("[]".to_owned(), "typed".to_owned()));
    assert!(sandbox.sessions().len() == 4 && !sandbox.home.join("ran").exists());
    counter.finish();
}

pub fn limit_files(pid: u32, size: Option<u64>) {
    let usual = getrlimit(Resource::Fsize);
    prlimit(Pid::from_raw(pid as i32), Resource::Fsize, Rlimit { current: size.or(usual.current), ..usual }).unwrap();
}

#[test]
fn control_survives_a_limit_on_the_size_of_files() {
    let sandbox = Sandbox::new();
    survives_a_full_disk(&sandbox, |full| limit_files(sandbox.control_pid(), full.then_some(0)));
}

#[test]
fn the_host_survives_a_limit_on_the_size_of_files() {
    let sandbox = Sandbox::new();
    let (counter, pids) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    limit_files(pids[1], Some(0));
    assert_says(&sandbox.fails(1, &["new", "refused"]), &["File too large"]);
    assert_eq!(sandbox.pids(), pids);
    counter.finish();
}

#[test]
fn the_daemons_do_not_inherit_a_soft_limit_on_the_size_of_files() {
    let sandbox = Sandbox::new();
    let mut limited = sandbox.program("sh");
    let limited = limited.args(["-c", r#"ulimit -S -f 1; exec "$0" control start"#]).arg(&sandbox.executable);
    assert!(limited.status().unwrap().success());
    Counter::start(&sandbox, "busy").finish();
    assert_eq!(sandbox.warnings(), "[]");
}

/// Runs a test again in a mount namespace of its own, and there gives it a sandbox on a small file system.
pub fn on_a_small_disk(test: &str, case: impl FnOnce(&Sandbox, &dyn Fn(bool))) {
    if !crate::support::is_in_mount_namespace(test) {
        return;
    }
    let sandbox = Sandbox::new();
    let mount =
        |args: &[&str]| assert!(Command::new(args[0]).args(&args[1..]).arg(&sandbox.dir).status().unwrap().success());
    mount(&["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "tmpfs"]);
    let filler = sandbox.dir.join("filler");
    case(&sandbox, &|full| {
        if full {
            let mut file = fs::OpenOptions::new().append(true).create(true).open(&filler).unwrap();
            std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
        } else {
            fs::remove_file(&filler).unwrap();
        }
    });
    mount(&["umount", "--lazy"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn sessions_survive_a_full_disk() {
    on_a_small_disk("disk::sessions_survive_a_full_disk", |sandbox, set_full| survives_a_full_disk(sandbox, set_full));
}

#[test]
#[ignore = "needs user namespaces"]
fn on_a_full_disk_both_daemons_come_back_and_an_upgrade_is_refused() {
    on_a_small_disk("disk::on_a_full_disk_both_daemons_come_back_and_an_upgrade_is_refused", |sandbox, set_full| {
        let (counter, newer) = (Counter::start(sandbox, "busy"), crate::build::Build::newer(sandbox));
        sandbox.script("over", "exit 3");
        sandbox.wait_for_exit("over");
        for daemon in [0, 1, 0] {
            set_full(true);
            sandbox.kill([sandbox.control_pid(), sandbox.host_pid()][daemon]);
            sandbox.control_pid();
            counter.assert_running();
            assert_eq!(sandbox.json(&["show", "over"])["exit"]["code"], 3);
        }
        let control = sandbox.control_pid();
        assert_says(&newer.fails(1, &["upgrade"]), &["No space left"]);
        assert_eq!(sandbox.control_pid(), control);
        assert!(!sandbox.warnings().contains("damaged"), "a full disk is no damage: {}", sandbox.warnings());
        set_full(false);
        newer.json(&["upgrade"]);
        counter.finish();
        assert_tidy(sandbox);
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn output_that_fits_the_ring_outlasts_a_full_disk_and_a_kill_of_the_host() {
    let test = "disk::output_that_fits_the_ring_outlasts_a_full_disk_and_a_kill_of_the_host";
    on_a_small_disk(test, |sandbox, set_full| {
        sandbox.script("a", "stty -echo; echo up; read x; seq 150000; read x; echo more; read x");
        sandbox.wait_for("a", "up");
        set_full(true);
        sandbox.text(&["send", "a", "--enter"]);
        sandbox.wait_for("a", "150000");
        sandbox.kill(sandbox.host_pid());
        until("it is adopted", || sandbox.json(&["show", "a"])["liveness"] == "live");
        sandbox.text(&["send", "a", "--enter"]);
        sandbox.wait_for("a", "more");
        // Long enough for control to let go of what it takes for saved.
        sandbox.json(&["wait", "a", "--idle", "3s"]);
        set_full(false);
        sandbox.text(&["send", "a", "--enter"]);
        sandbox.wait_for_exit("a");
        until("the warnings go", || sandbox.warnings() == "[]");
        sandbox.kill(sandbox.control_pid());
        let numbers: String = (1..=150_000).map(|number| format!("{number}\r\n")).collect();
        assert!(sandbox.text(&["output", "a", "--since", "0"]) == format!("up\r\n{numbers}more\r\n"));
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn output_that_outruns_the_ring_on_a_full_disk_is_a_reported_gap() {
    on_a_small_disk("disk::output_that_outruns_the_ring_on_a_full_disk_is_a_reported_gap", |sandbox, set_full| {
        fs::write(sandbox.dir.join("config.toml"), "ring_size = '256KiB'").unwrap();
        for (name, then) in [("running", "read x"), ("ended", "exit"), ("restarted", "read x")] {
            let id = sandbox.script(name, &format!("stty -echo; echo up; read x; seq 200000; {then}"))["id"].take();
            sandbox.wait_for(name, "up");
            set_full(true);
            sandbox.text(&["send", name, "--enter"]);
            until("all is printed", || sandbox.text(&["read", name]).contains("200000"));
            if name == "restarted" {
                sandbox.text(&["control", "stop"]);
            }
            set_full(false);
            let is_its = |event: &serde_json::Value| event["type"] == "gap" && event["session"] == id;
            let gaps = || sandbox.events().into_iter().filter(is_its).collect::<Vec<_>>();
            until(name, || !gaps().is_empty());
            let (gaps, kept) = (gaps(), sandbox.run(&["output", name, "--since", "0"]).stdout.len() as u64);
            let missing = gaps[0]["to"].as_u64().unwrap() - gaps[0]["from"].as_u64().unwrap();
            assert_eq!((gaps.len(), Some(kept + missing)), (1, sandbox.json(&["show", name])["offset"].as_u64()));
        }
    });
}
