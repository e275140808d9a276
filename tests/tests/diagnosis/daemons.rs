//! Daemons that are missing, stopped or of other releases. Where a remedy is a command, it is run.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::lock::Lock;
use ptykeep_shared::socket;
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::handshake::Welcome;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::build::{Build, CONTROL, write_script};
use crate::report::Report;
use crate::support::{Sandbox, until};

#[test]
pub fn a_control_that_was_stopped() {
    let sandbox = Sandbox::new();
    sandbox.text(&["control", "start"]);
    sandbox.text(&["control", "stop"]);
    sandbox.doctor().is_clean();
    sandbox.script("a", "exec sleep 600");
    sandbox.text(&["control", "stop"]);
    sandbox.follow(&sandbox.doctor().finds("unprotected", "danger", &["not running"]), "ptykeep control start");
    sandbox.doctor().is_clean();
}

#[test]
pub fn both_daemons_frozen() {
    let sandbox = Sandbox::with_a_session();
    let (control, host) = (sandbox.control_pid(), sandbox.host_pid());
    for pid in [control, host] {
        sandbox.stop(pid);
    }
    let report = sandbox.doctor();
    assert_eq!(report.unchecked("owners"), Some("control does not answer"));
    sandbox.follow(&report.finds("host-silent", "danger", &[]), "kill -CONT");
    sandbox.follow(&report.finds("control-silent", "danger", &[]), "ptykeep control restart");
    sandbox.doctor().is_clean();
    assert_eq!(sandbox.json(&["show", "a"])["liveness"], "live");
}

#[test]
fn a_host_that_hangs_for_good() {
    let sandbox = Sandbox::with_a_session();
    sandbox.stop(sandbox.host_pid());
    let report = sandbox.doctor();
    assert_eq!(report.own_ids(), ["host-silent"]);
    sandbox.follow(&report.finds("host-silent", "danger", &["unverifiable"]), "kill -KILL");
    sandbox.doctor_until(|report| report.own_ids().is_empty());
    assert_eq!(sandbox.json(&["show", "a"])["liveness"], "live");
}

#[test]
fn a_control_that_started_while_the_host_hung() {
    let sandbox = Sandbox::with_a_session();
    sandbox.text(&["control", "stop"]);
    sandbox.stop(sandbox.host_pid());
    sandbox.text(&["control", "start"]);
    let report = sandbox.doctor();
    report.finds("unprotected", "danger", &["does not hold the terminals"]);
    // The standby has them.
    sandbox.follow(&report.finds("host-silent", "danger", &[]), "kill -KILL");
    until("a host has it", || sandbox.json(&["show", "a"])["liveness"] == "live");
}

#[test]
pub fn private_copies_that_were_deleted() {
    let sandbox = Sandbox::with_a_session();
    for name in ["ptykeep", "ptykeep-host"] {
        fs::remove_file(sandbox.dir.join("bin/current").join(name)).unwrap();
        let report = sandbox.doctor();
        assert_eq!(report.own_ids(), ["copy-missing"]);
        sandbox.follow(&report.finds("copy-missing", "danger", &[&format!("current/{name}\n")]), "ptykeep upgrade");
    }
    sandbox.doctor().is_clean();
}

#[test]
pub fn a_control_that_cannot_start() {
    let sandbox = Sandbox::with_a_session();
    sandbox.text(&["control", "stop"]);
    let stamp = sandbox.dir.join("store/1/stamp");
    let good = fs::read(&stamp).unwrap();
    fs::write(&stamp, r#"{"format": 900}"#).unwrap();
    sandbox.fails(1, &["control", "start"]);
    let remedy = sandbox.doctor().finds("control-cannot-start", "danger", &["newer ptykeep"]);
    fs::write(stamp, good).unwrap();
    sandbox.follow(&remedy, "ptykeep control start");
    sandbox.doctor().is_clean();
}

#[test]
pub fn a_control_that_cannot_write() {
    let sandbox = Sandbox::with_a_session();
    let (control, usual) = (Pid::from_raw(sandbox.control_pid() as i32), getrlimit(Resource::Fsize));
    prlimit(control, Resource::Fsize, Rlimit { current: Some(0), ..usual }).unwrap();
    sandbox.fails(5, &["label", "a", "k=v"]);
    sandbox.doctor().finds("writes-fail", "danger", &["cannot write the store", "ulimit -f"]);
    prlimit(control, Resource::Fsize, usual).unwrap();
    sandbox.doctor_until(|report| report.own_ids().is_empty());
}

#[test]
pub fn releases_that_differ() {
    let sandbox = Sandbox::with_a_session();
    let newer = Build::newer(&sandbox);
    let newer_doctor = || Report::of(sandbox.program(newer.folder.join(CONTROL)));
    newer_doctor().finds("mixed-versions", "warning", &["not in use", "control is", "the host h_", "ptykeep upgrade"]);
    newer.json(&["upgrade"]);
    newer_doctor().is_clean();
    sandbox.doctor().finds("mixed-versions", "warning", &["older than what runs", "bin/current/ptykeep"]);
}

#[test]
pub fn an_upgrade_that_was_cut_short() {
    let sandbox = Sandbox::with_a_session();
    sandbox.fault("upgrade-switched", "crash");
    assert!(!sandbox.run(&["upgrade", "--host"]).status.success());
    sandbox.follow(&sandbox.doctor().finds("upgrade-unfinished", "warning", &[]), "ptykeep upgrade");
    sandbox.doctor().is_clean();
}

#[test]
pub fn a_release_that_was_rolled_back() {
    let sandbox = Sandbox::with_a_session();
    Build::newer(&sandbox).json(&["upgrade"]);
    let control = sandbox.control_pid();
    write_script(&sandbox.dir.join("bin/current/ptykeep"), "exit 1");
    sandbox.kill(control);
    until("the previous control serves", || sandbox.control_pid() != control);
    let report = sandbox.doctor_until(|report| report.unchecked("versions").is_none());
    sandbox.follow(&report.finds("rolled-back", "warning", &["previous release"]), "ptykeep upgrade");
    report.lacks("control-warning");
    sandbox.doctor().lacks("rolled-back");
}

/// Stands in for a daemon meanwhile, with one answer for each caller.
fn answering<T>(listener: UnixListener, answer: impl Fn(&[u8]) -> Vec<u8> + Sync, meanwhile: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let Ok((mut stream, _)) = listener.accept() else {
                    std::thread::sleep(Duration::from_millis(5));
                    continue;
                };
                let mut asked = [0; 1024];
                let _ = stream.read(&mut asked).and_then(|count| stream.write_all(&answer(&asked[..count])));
            }
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        done.store(true, Ordering::Relaxed);
        result.unwrap()
    })
}

#[test]
pub fn a_host_that_speaks_another_protocol() {
    let sandbox = Sandbox::new();
    sandbox.text(&["control", "start"]);
    sandbox.text(&["shutdown"]);
    let (dir, host, mut welcome) = (Dir::at(&sandbox.dir).unwrap(), HostId::random(), Vec::new());
    let _lock = Lock::try_take(&dir.host_lock(host)).unwrap().unwrap();
    let (range, pid, version) = (Range { min: 900, max: 901 }, std::process::id(), "77.0.0".to_owned());
    Welcome { range, capabilities: 0, host, pid, sessions: 1, version }.encode(&mut welcome);
    let look = || {
        sandbox.run(&["control", "start"]);
        let report = sandbox.run(&["doctor", "--json"]);
        // This process passes for the host, and control would signal it to make its socket again.
        sandbox.run(&["control", "stop"]);
        Report(serde_json::from_slice(&report.stdout).unwrap())
    };
    let report = answering(socket::listen(&dir.host_socket(host)).unwrap(), |_| welcome.clone(), look);
    report.finds("incompatible-versions", "danger", &["77.0.0", "900 to 901", "\nuse the newer ptykeep"]);
    report.lacks("host-silent");
}

#[test]
fn a_control_that_speaks_another_protocol() {
    let real = Sandbox::new();
    real.text(&["control", "start"]);
    // The stand-in has the real control answer a client of a far release, which gets the same refusal.
    let refusal = |asked: &[u8]| {
        let first = asked.split(|&byte| byte == b'\n').next().unwrap();
        let mut hello: serde_json::Value = serde_json::from_slice(first).unwrap();
        hello["params"]["protocol"] = serde_json::json!(Range { min: 900, max: 901 });
        let (mut control, mut answer) = (socket::connect(&real.dir.join("control.sock")).unwrap(), Vec::new());
        control.set_nonblocking(false).and_then(|()| writeln!(control, "{hello}")).unwrap();
        control.read_to_end(&mut answer).map(|_| answer).unwrap()
    };
    let sandbox = Sandbox::new();
    let _lock = Lock::try_take(&sandbox.dir.join("control.lock")).unwrap().unwrap();
    let report = answering(socket::listen(&sandbox.dir.join("control.sock")).unwrap(), refusal, || sandbox.doctor());
    report.finds("incompatible-versions", "warning", &["900 to 901", "\nrun `ptykeep upgrade`"]);
    report.lacks("control-silent");
}

/// Has control wait in a read, as it would on a disk that hangs, until the result is dropped.
fn block_control(sandbox: &Sandbox) -> fs::File {
    let path = sandbox.dir.join("bin/current/release.json");
    let _ = fs::remove_file(&path);
    assert!(sandbox.program("mkfifo").arg(&path).status().unwrap().success());
    let mut caller = std::os::unix::net::UnixStream::connect(sandbox.dir.join("control.sock")).unwrap();
    writeln!(caller, r#"{{"jsonrpc": "2.0", "id": 1, "method": "control.status"}}"#).unwrap();
    let writer = fs::File::options().write(true).open(&path).unwrap();
    fs::remove_file(path).unwrap();
    writer
}

#[test]
fn a_blocked_control_that_alone_holds_the_terminals_is_not_killed() {
    let sandbox = Sandbox::with_a_session();
    sandbox.doctor().is_clean();
    let (host, program) = (sandbox.host_pid(), sandbox.json(&["show", "a"])["pid"].take());
    let blocker = block_control(&sandbox);
    sandbox.kill_host_and_standby(host);
    sandbox.doctor().finds("control-silent", "danger", &["do not kill it"]);
    assert!(!sandbox.text(&["status", "--metrics"]).contains("ptykeep_terminals"));
    let host_copy = fs::read(sandbox.dir.join("bin/current/ptykeep-host")).unwrap();
    Build::newer(&sandbox).fails(5, &["upgrade"]);
    assert!(fs::read(sandbox.dir.join("bin/current/ptykeep-host")).unwrap() == host_copy);
    assert!(sandbox.fails(5, &["control", "restart"]).contains("control alone may hold"));
    drop(blocker);
    until("a host has it", || sandbox.json(&["show", "a"])["liveness"] == "live");
    assert_eq!(sandbox.json(&["show", "a"])["pid"], program);
}

#[test]
fn nor_is_one_that_blocks_while_it_deals_with_the_death() {
    let (sandbox, log) = (Sandbox::with_a_session(), "control.log");
    sandbox.doctor().is_clean();
    let (host, program) = (sandbox.host_pid(), sandbox.json(&["show", "a"])["pid"].take());
    fs::remove_file(sandbox.dir.join(log)).unwrap();
    assert!(sandbox.program("mkfifo").arg(sandbox.dir.join(log)).status().unwrap().success());
    sandbox.kill_host_and_standby(host);
    let status = sandbox.run(&["control", "restart"]).status.code();
    let _reader = fs::File::options().read(true).write(true).open(sandbox.dir.join(log)).unwrap();
    fs::remove_file(sandbox.dir.join(log)).unwrap();
    assert_eq!(status, Some(5));
    until("a host has it", || sandbox.json(&["show", "a"])["liveness"] == "live");
    assert_eq!(sandbox.json(&["show", "a"])["pid"], program);
    until("the dead host's lock has gone", || Dir::at(&sandbox.dir).unwrap().hosts().len() == 1);
}

#[test]
fn with_control_down_the_records_tell_of_an_unseen_host_and_of_a_loss() {
    let sandbox = Sandbox::with_a_session();
    sandbox.doctor().is_clean();
    let (dir, program) = (Dir::at(&sandbox.dir).unwrap(), crate::support::pid_of(&sandbox.json(&["show", "a"])));
    let (host, id) = (sandbox.host_pid(), dir.hosts()[0]);
    sandbox.text(&["control", "stop"]);
    sandbox.stop(host);
    for path in [dir.host_lock(id), dir.host_socket(id)] {
        fs::remove_file(path).unwrap();
    }
    sandbox.doctor().finds("unprotected", "danger", &["not running"]);
    sandbox.kill(sandbox.processes_with(&["spare"])[0]);
    sandbox.kill_host_and_standby(host);
    until("the program ends", || !crate::support::is_running(program));
    assert!(
        sandbox.doctor().0["notes"].to_string().contains("`ptykeep restore -- a` runs again each command that seems")
    );
}

#[test]
fn an_empty_copy_of_the_host_is_no_protection() {
    let sandbox = Sandbox::with_a_session();
    crate::build::write_executable(&sandbox.dir.join("bin/current/ptykeep-host"), b"");
    assert_eq!(sandbox.json(&["status"])["protected"], false);
}

#[test]
pub fn a_standby_that_is_stopped() {
    let sandbox = Sandbox::with_a_session();
    sandbox.stop(crate::support::pid_of(&sandbox.settled()["hosts"][0]["standby"]));
    sandbox.follow(&sandbox.doctor().finds("no-standby", "warning", &["stopped"]), "kill -CONT");
    sandbox.doctor_until(|report| report.own_ids().is_empty());
}

#[test]
pub fn a_host_that_dies_at_each_start() {
    let sandbox = Sandbox::with_a_session();
    let host = sandbox.host_pid();
    sandbox.text(&["control", "stop"]);
    sandbox.fault("host-starting", "crash always");
    sandbox.kill(host);
    until("the standby gives up", || sandbox.text(&["logs"]).contains("no host is started"));
    let remedy = sandbox.doctor().finds("host-cannot-start", "danger", &["keeps their terminals"]);
    fs::remove_file(sandbox.dir.join("faults/host-starting")).unwrap();
    sandbox.follow(&remedy, "kill -USR1");
    until("a host has it", || sandbox.json(&["show", "a"])["liveness"] == "live");
}
