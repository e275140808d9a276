//! Builds of different versions in one installation.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::lock::Lock;
use ptykeep_shared::socket;
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::Inbox;
use ptykeep_shared::wire::handshake::{Hello, LIMIT, Role, Welcome};
use serde_json::{Value, json};

use crate::build::{Build, CONTROL, HOST, built_versions, write_executable, write_script};
use crate::daemons::assert_says;
use crate::support::{Sandbox, WAIT_TIMEOUT};
use crate::witness::Counter;

const FAR: Range = Range { min: 900, max: 901 };

fn connect(path: &std::path::Path) -> UnixStream {
    let stream = socket::connect(path).unwrap();
    stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(WAIT_TIMEOUT))).unwrap();
    stream
}

#[test]
fn an_old_client_uses_newer_daemons_and_never_replaces_them() {
    let sandbox = Sandbox::new();
    let newer = Build::newer(&sandbox);
    newer.json(&["control", "start"]);
    let (counter, pids) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    assert_says(&sandbox.text(&["upgrade", "--host"]), &["it is newer", "--downgrade"]);
    assert_eq!(sandbox.pids(), pids);
    for command in [&["control", "restart"][..], &["control", "stop"], &["upgrade"], &["ls"]] {
        sandbox.text(command);
    }
    assert_eq!(sandbox.versions(), newer.versions());
    counter.finish();
    sandbox.text(&["shutdown"]);
    sandbox.text(&["ls"]);
    assert_eq!(sandbox.versions(), newer.versions());
}

#[test]
fn a_downgrade_replaces_newer_daemons() {
    let sandbox = Sandbox::new();
    Build::newer(&sandbox).json(&["control", "start"]);
    let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
    sandbox.json(&["upgrade", "--downgrade"]);
    assert_eq!((sandbox.versions(), sandbox.host_pid()), (built_versions(), host));
    counter.finish();
}

#[test]
fn a_new_client_uses_older_daemons_and_leaves_them_alone() {
    let sandbox = Sandbox::new();
    let (counter, newer, pids) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox), sandbox.pids());
    newer.json(&["new", "brief", "--", "sh", "-c", "exit 3"]);
    assert_eq!(newer.json(&["wait", "brief", "--exit"])["exit"]["code"], 3);
    assert_eq!(sandbox.pids(), pids);
    newer.json(&["control", "restart"]);
    assert_eq!(sandbox.versions(), built_versions());
    counter.finish();
}

/// A copy of this build whose host, alone, gives this version.
fn with_host<'a>(sandbox: &'a Sandbox, major: u8, version: &str) -> Build<'a> {
    let build = Build::with_major(sandbox, major);
    let mut host = fs::read(build.folder.join(HOST)).unwrap();
    writeln!(host, "stamped-release {version} 0").unwrap();
    write_executable(&build.folder.join(HOST), &host);
    build
}

#[test]
fn an_upgrade_replaces_the_host_if_and_only_if_its_sources_differ() {
    let sandbox = Sandbox::new();
    let (counter, [_, built]) = (Counter::start(&sandbox, "busy"), built_versions());
    let (release, sources) = built.split_once('+').expect("the host's version has a hash");

    let report = with_host(&sandbox, 5, &format!("5.0.0+{sources}")).json(&["upgrade"]);
    assert_says(report["host"]["reason"].as_str().unwrap(), &["unchanged"]);
    assert_eq!(sandbox.versions(), ["5.0.0", &built]);

    let fixed = format!("{release}+0123456789abcdef");
    let (build, host) = (with_host(&sandbox, 6, &fixed), sandbox.host_pid());
    build.json(&["upgrade"]);
    assert_eq!(sandbox.versions(), ["6.0.0", &fixed]);
    build.json(&["upgrade", "--rollback"]);
    assert_eq!(sandbox.versions(), ["5.0.0", &built]);
    assert_eq!(sandbox.host_pid(), host);
    counter.finish();
}

#[test]
fn control_tells_a_client_that_it_cannot_talk_to_both_versions_and_the_remedy() {
    let sandbox = Sandbox::new();
    let (counter, pids) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    for (range, remedy) in [(FAR, "ptykeep upgrade"), (Range { min: 0, max: 0 }, "bin/current/ptykeep")] {
        let mut stream = connect(&sandbox.dir.join("control.sock"));
        let hello = json!({"id": 1, "method": "hello", "params": {"protocol": range, "version": "77.0.0"}});
        let kill = json!({"id": 2, "method": "session.kill", "params": {"session": "busy"}});
        stream.write_all(format!("{hello}\n{kill}\n").as_bytes()).unwrap();
        let answers: Vec<String> = BufReader::new(stream).lines().map_while(Result::ok).collect();
        assert_eq!(answers.len(), 1, "{answers:?}");
        let error = serde_json::from_str::<Value>(&answers[0]).unwrap()["error"]["data"].take();
        assert_eq!(error["code"], "unsupported");
        assert_says(error["message"].as_str().unwrap(), &["77.0.0", &built_versions()[0], remedy]);
    }
    assert_eq!(sandbox.pids(), pids);
    counter.finish();
}

#[test]
fn a_host_tells_a_control_that_it_cannot_talk_to_its_version_and_keeps_serving() {
    let sandbox = Sandbox::new();
    let (counter, pids) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    let host = sandbox.settled()["hosts"][0]["incarnation"].as_str().unwrap().to_owned();
    let (mut stream, mut bytes) = (connect(&sandbox.dir.join(format!("{host}.sock"))), Vec::new());
    Hello { range: FAR, capabilities: 0, role: Role::Control }.encode(&mut bytes);
    stream.write_all(&std::mem::take(&mut bytes)).unwrap();
    stream.read_to_end(&mut bytes).unwrap();
    let mut inbox = Inbox::default();
    inbox.push(&bytes);
    let welcome = Welcome::decode(inbox.next(LIMIT).unwrap().unwrap()).unwrap();
    assert_eq!((welcome.range, &welcome.version), (Range::HOST, &built_versions()[1]));
    assert_eq!(sandbox.pids(), pids);
    counter.finish();
}

#[test]
fn control_names_a_host_that_it_cannot_talk_to_and_takes_nothing_from_it() {
    let sandbox = Sandbox::new();
    // Installed first, or the missing host executable would be taken from this process.
    sandbox.text(&["control", "start"]);
    sandbox.text(&["shutdown"]);
    let (dir, host, done) = (Dir::at(&sandbox.dir).unwrap(), HostId::random(), AtomicBool::new(false));
    let _lock = Lock::try_take(&dir.host_lock(host)).unwrap().unwrap();
    let listener = socket::listen(&dir.host_socket(host)).unwrap();
    let (pid, version, mut welcome) = (std::process::id(), "77.0.0".to_owned(), Vec::new());
    Welcome { range: FAR, capabilities: 0, host, pid, sessions: 1, version }.encode(&mut welcome);
    let (status, opened) = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                match listener.accept() {
                    Ok((mut stream, _)) => drop(stream.read(&mut [0; 64]).and_then(|_| stream.write_all(&welcome))),
                    Err(_) => std::thread::sleep(Duration::from_millis(5)),
                }
            }
        });
        let opened = sandbox.run(&["open", "maybe-there"]);
        let status = sandbox.run(&["status"]);
        // This process passes for the host, and control would signal it to make its socket again.
        sandbox.run(&["control", "stop"]);
        done.store(true, Ordering::Relaxed);
        (status, opened)
    });
    assert_says(&String::from_utf8_lossy(&status.stdout), &["77.0.0", &built_versions()[0], "use the newer ptykeep"]);
    assert_eq!(opened.status.code(), Some(5), "{opened:?}");
    assert!(dir.host_socket(host).exists() && dir.host_lock(host).exists());
}

#[test]
fn an_upgrade_to_a_pair_that_cannot_talk_is_refused_before_anything_stops() {
    let sandbox = Sandbox::new();
    let (counter, newer, pids) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox), sandbox.pids());
    let [version, _] = newer.versions();
    write_script(&newer.folder.join(HOST), &format!("echo '{}'", json!({"version": "77.0.0", "protocol": FAR})));
    assert_says(&newer.fails(1, &["upgrade"]), &["77.0.0", &version, "900 to 901", "speaks both"]);
    assert_eq!(sandbox.pids(), pids);
    counter.finish();
}

#[test]
fn going_back_to_a_build_that_cannot_read_the_store_is_refused_before_anything_stops() {
    let sandbox = Sandbox::new();
    let (counter, previous) = (Counter::start(&sandbox, "busy"), sandbox.current().join(CONTROL));
    sandbox.json(&["upgrade"]);
    let pids = sandbox.pids();
    fs::remove_file(&previous).unwrap();
    write_script(&previous, &format!("echo '{}'", json!({"version": "0.0.1", "protocol": Range::HOST, "format": 0})));
    assert_says(&sandbox.fails(4, &["upgrade", "--rollback"]), &["0.0.1", "format", "Nothing was changed"]);
    assert_eq!(sandbox.pids(), pids);
    counter.finish();
}
