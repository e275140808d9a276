//! Whatever one session prints, and wherever it is, the others are served as before. Work and writes follow what changed.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::disk::on_a_small_disk;
use crate::support::{Sandbox, WAIT_TIMEOUT, pid_of, until};
use crate::witness::Counter;

/// Answers, in order, to requests on one connection to control.
fn ask_all(sandbox: &Sandbox, requests: impl Iterator<Item = Value>) -> Vec<Value> {
    let socket = UnixStream::connect(sandbox.dir.join("control.sock")).unwrap();
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let mut answers = serde_json::Deserializer::from_reader(std::io::BufReader::new(&socket)).into_iter::<Value>();
    let ask = |mut request: Value| {
        request["id"] = json!(1);
        writeln!(&socket, "{request}").unwrap();
        answers.next().unwrap().unwrap()
    };
    requests.map(ask).collect()
}

#[test]
#[ignore = "needs user namespaces and bindfs"]
fn a_mount_that_hangs_holds_up_neither_the_others_nor_those_in_it() {
    on_a_small_disk("isolation::a_mount_that_hangs_holds_up_neither_the_others_nor_those_in_it", |sandbox, _| {
        let [source, mount, local] = ["source", "mount", "local"].map(|name| sandbox.home.join(name));
        for it in &[source.join("sub"), mount.clone(), local.clone()] {
            fs::create_dir_all(it).unwrap();
        }
        std::os::unix::fs::symlink("local", sandbox.home.join("link")).unwrap();
        let mut server = sandbox.program("bindfs");
        let mut server =
            server.args(["-f", "-o", "attr_timeout=0,entry_timeout=0"]).args([&source, &mount]).spawn().unwrap();
        until("it is mounted", || mount.join("sub").exists());
        let names: Vec<String> = (0..100).map(|number| format!("in-{number}")).collect();
        for name in &names {
            sandbox.script(name, "cd mount/sub; printf '\\033]7;file://%s/.\\aup' $PWD/../sub; exec sleep 600");
            sandbox.wait_for(name, "up");
        }
        sandbox.json(&["new", "below", "--cwd", "mount", "--", "sh", "-c", "cd sub; echo up; exec sleep 600"]);
        sandbox.wait_for("below", "up");
        sandbox.stop(server.id());
        sandbox.text(&["control", "restart"]);

        let listed = sandbox.json(&["ls"]);
        assert!(listed.as_array().unwrap().iter().all(|it| it["liveness"] == "live"), "{listed}");
        until("its directory shows", || sandbox.json(&["show", "below"])["cwd"] == mount.join("sub").to_str().unwrap());
        sandbox.json(&["new", "other", "--cwd", "link", "--", "cat"]);
        assert_eq!(sandbox.json(&["show", "other"])["cwd"], sandbox.home.join("link").to_str().unwrap());
        let threads = || fs::read_dir(format!("/proc/{}/task", sandbox.control_pid())).unwrap().count();
        until("few threads are left", || threads() < 12);
        assert_eq!(sandbox.text(&["read", "below"]).trim(), "up");
        sandbox.text(&["kill", "below"]);

        // A start there is listed, and a close of it holds.
        sandbox.fails(5, &["new", "late", "--cwd", mount.join("sub").to_str().unwrap(), "--", "cat"]);
        assert!(sandbox.list(&[]).iter().any(|it| it["name"] == "late"));
        sandbox.text(&["close", "late"]);
        assert!(sandbox.fails(1, &["backup", mount.join("saved").to_str().unwrap()]).contains("does not answer"));
        sandbox.text(&["backup", "saved"]);
        sandbox.signal(server.id(), libc::SIGCONT);
        until("it starts", || sandbox.show("late")["liveness"] == "live");
        assert_eq!(sandbox.show("late")["closed"], true);

        assert!(sandbox.program("umount").arg("--lazy").arg(&mount).status().unwrap().success());
        assert_eq!(sandbox.show("late")["cwd"], mount.join("sub").to_str().unwrap());
        server.kill().and_then(|()| server.wait()).unwrap();
    });
}

#[test]
fn a_program_that_outruns_the_emulator_can_be_read_with_its_modes() {
    let sandbox = Sandbox::new();
    // Each frame fills every cell, and all of them take hours.
    let frames = |text: &str| format!(r#"yes "$(printf '\033[41m\033[2J\033[42m\033[H\033[2J{text}')""#);
    let script = format!(
        r"printf '\033[?1000h'; {} | head -n 20000; printf '\033c\033[?2004h'; {} | head -n 20000; : > printed; exec sleep 600",
        frames("early"),
        frames("late")
    );
    sandbox.text(&["new", "a", "--size", "1000x500", "--", "sh", "-c", &script]);
    until("it has printed", || sandbox.home.join("printed").exists());
    until("its last frame shows", || sandbox.text(&["read", "a"]).trim() == "late");
    let snapshot = ask_all(&sandbox, [json!({"method": "session.snapshot", "params": {"session": "a"}})].into_iter());
    let snapshot = &snapshot[0]["result"];
    assert_eq!(snapshot["offset"], sandbox.json(&["show", "a"])["offset"]);
    let has_mode = |mode: &str| snapshot["bytes"].as_str().unwrap().contains(&format!("\x1b[?{mode}h"));
    assert!(has_mode("2004") && !has_mode("1000"));
    sandbox.text(&["kill", "a"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_change_is_acknowledged_only_once_it_is_stored() {
    on_a_small_disk("isolation::a_change_is_acknowledged_only_once_it_is_stored", |sandbox, set_full| {
        let ids = ["renamed", "closed", "labelled", "queued", "reopened"]
            .map(|name| sandbox.script(name, "cat")["id"].take());
        sandbox.text(&["close", "reopened"]);
        let requests = [
            ("session.rename", json!({"name": "new name"})),
            ("session.close", json!({})),
            ("session.label", json!({"labels": {"k": "v"}})),
            ("session.queue", json!({"text": "x".repeat(1 << 20), "idle_ms": 3_600_000})),
            ("session.open", json!({})),
        ];
        // The largest first, so that no room is left in the store's own files.
        let codes = || -> Vec<Value> {
            let request = |index: usize| {
                let (method, mut params) = requests[index].clone();
                (params["session"], params["idempotency_key"]) = (ids[index].clone(), json!("k"));
                json!({"method": method, "params": params})
            };
            ask_all(sandbox, [3, 0, 1, 2, 4].into_iter().map(request))
                .iter()
                .map(|it| it["error"]["code"].clone())
                .collect()
        };
        set_full(true);
        assert_eq!([codes(), codes()], [[5; 5]; 2]);
        set_full(false);
        assert_eq!(codes(), vec![Value::Null; 5]);
        sandbox.kill(sandbox.control_pid());
        let now = ids.map(|id| sandbox.json(&["show", id.as_str().unwrap()]));
        let kept = json!([now[0]["name"], now[1]["closed"], now[2]["labels"], now[3]["queued"], now[4]["closed"]]);
        assert_eq!(kept, json!(["new name", true, {"k": "v"}, 1, false]));
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn an_event_that_was_never_stored_keeps_its_number() {
    on_a_small_disk("isolation::an_event_that_was_never_stored_keeps_its_number", |sandbox, set_full| {
        let last_seq = || sandbox.events().last().unwrap()["seq"].as_u64().unwrap();
        sandbox.script("a", "cat");
        set_full(true);
        until("a change is refused", || {
            !sandbox.run(&["label", "a", &format!("k={:0>900}", last_seq())]).status.success()
        });
        let seen = last_seq();
        let control = sandbox.control_pid();
        sandbox.stop(control);
        set_full(false);
        sandbox.kill(control);
        sandbox.text(&["rename", "a", "b"]);
        assert!(last_seq() > seen);
    });
}

#[test]
fn a_flood_of_queries_keeps_nobody_from_killing_it() {
    let sandbox = Sandbox::new();
    let flood = pid_of(&sandbox.script("flood", r#"stty raw -echo; exec yes "$(printf '\033[6n\033]0;a\a\033[c')""#));
    until("it is far ahead", || sandbox.show("flood")["offset"].as_u64().unwrap() > 4 << 20);
    sandbox.text(&["kill", "flood"]);
    assert!(!crate::support::is_running(flood));
}

#[test]
fn a_small_change_to_a_large_store_is_a_small_write_to_its_backup() {
    let sandbox = Sandbox::new();
    let label =
        |name: &str, labels: Value| json!({"method": "session.label", "params": {"session": name, "labels": labels}});
    let large: Value = (0..60).map(|number| (number.to_string(), "x".repeat(1000))).collect();
    for name in ["a", "b", "c", "small"] {
        sandbox.script(name, "true");
        sandbox.wait_for_exit(name);
    }
    ask_all(&sandbox, ["a", "b", "c"].into_iter().map(|name| label(name, large.clone())));
    sandbox.text(&["control", "restart"]);
    let relabel = |value: &str| {
        sandbox.text(&["label", "small", &format!("k={value}")]);
        sandbox.await_backup(value);
        sandbox.dir.join("store.backup").metadata().map(|it| (it.ino(), it.mtime_nsec())).unwrap()
    };
    assert_eq!(relabel("first value"), relabel("second value"));
    assert!(sandbox.dir.join("store.backup.log").metadata().unwrap().len() < 8 << 10);

    // The log counts when the database is damaged.
    let store = sandbox.store();
    sandbox.kill_all_daemons();
    fs::remove_dir_all(store.join("db")).unwrap();
    assert_eq!(sandbox.json(&["show", "small"])["labels"]["k"], "second value");
    assert_eq!(sandbox.json(&["show", "a"])["labels"], large);
}

#[test]
fn terminals_live_through_a_removed_directory_a_kill_of_the_host_and_a_new_control() {
    let sandbox = Sandbox::new();
    let (session, counter) = (sandbox.script("a", "exec cat"), Counter::start(&sandbox, "busy"));
    let (control, host) = (sandbox.control_pid(), sandbox.host_pid());
    until("it is removed", || fs::remove_dir_all(&sandbox.dir).is_ok());
    sandbox.kill(host);
    // So that the next command starts another control, whichever would be quicker.
    sandbox.stop(control);
    sandbox.text(&["ls"]);
    sandbox.signal(control, libc::SIGCONT);
    until("the old control has gone", || !crate::support::is_running(control));
    until("they are listed", || sandbox.sessions().iter().filter(|it| it["liveness"] == "live").count() == 2);
    assert_eq!(pid_of(&sandbox.json(&["show", "a"])), pid_of(&session));
    counter.assert_running();
}
