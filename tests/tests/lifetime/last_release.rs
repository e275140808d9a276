//! The real executables of the last release: what they have stored opens whole, and their sessions go on under this build.

use serde_json::{Value, json};

use crate::backup::save;
use crate::build::{CONTROL, built_versions};
use crate::frozen::says_all_of;
use crate::support::{Sandbox, built};
use crate::witness::{Counter, numbered_lines};

const CONFIG: &str = "keep_exited = '1h'\nundo_window = '1h'\n";
const PAINTED: &str =
    r"seq 3000; printf '\033]2;a title\a\033[1;38;5;208m日本語 é\033[m %0200d\n' 7; printf '\033[?1049h\033[5;9Htop'";
const SESSIONS: [&str; 4] = ["painted", "failed", "closed", "waiting"];

fn under_the_last_release() -> Sandbox {
    let mut sandbox = Sandbox::with_config(CONFIG);
    sandbox.executable = built().join("../matrix/last-release").join(CONTROL);
    assert!(sandbox.executable.exists(), "run tests/matrix.sh, which builds the last release");
    sandbox
}

/// Leaves sessions of each kind, with views, labels, a parent and queued input.
fn work_in(sandbox: &Sandbox) {
    sandbox.json(&[
        "new",
        "painted",
        "--size",
        "100x30",
        "--workspace",
        "w",
        "--",
        "sh",
        "-c",
        &format!("{PAINTED}; exec cat"),
    ]);
    sandbox.json(&["new", "failed", "--label", "k=v é", "--env", "A=b", "--", "sh", "-c", "echo result; exit 3"]);
    sandbox.script("closed", "echo gone");
    sandbox.script("waiting", "echo up; exec sleep 600");
    sandbox.text(&["reparent", "waiting", "--parent", "painted"]);
    sandbox.text(&["send", "waiting", "later", "--when-idle", "1h", "--id", "k"]);
    sandbox.wait_for("painted", "top");
    sandbox.wait_for("waiting", "up");
    for name in ["failed", "closed"] {
        drop(sandbox.wait_for_exit(name));
    }
    sandbox.text(&["close", "closed"]);
}

/// All that the commands say of those sessions, but for how the running ones have ended.
fn look(sandbox: &Sandbox) -> Value {
    let session = |name: &str| {
        let mut record = sandbox.json(&["show", name]);
        record.as_object_mut().unwrap().retain(|field, value| !(value.is_null() || field == "undo_ms"));
        let screen = sandbox.text(&["read", name, "--scrollback", "--ansi"]);
        json!([record, screen, sandbox.text(&["output", name, "--since", "0"])])
    };
    let mut pending = sandbox.json(&["pending", "waiting"]);
    pending[0].as_object_mut().unwrap().remove("needs_requeue");
    json!([SESSIONS.map(session), pending, sandbox.json(&["workspace", "show", "w"])])
}

#[track_caller]
fn assert_whole(sandbox: &Sandbox, before: &Value) {
    let now = look(sandbox);
    assert!(says_all_of(&now, before), "{now}\nwas\n{before}");
    assert!(!sandbox.warnings().contains("damaged"), "{}", sandbox.warnings());
}

#[test]
#[ignore = "needs the last release, which tests/matrix.sh builds"]
fn its_directory_opens_whole() {
    let mut sandbox = under_the_last_release();
    work_in(&sandbox);
    let (before, events) = (look(&sandbox), sandbox.events());
    sandbox.text(&["control", "restart"]);
    sandbox.kill_all_daemons();
    sandbox.executable = built().join(CONTROL);
    sandbox.json(&["upgrade"]);
    assert_whole(&sandbox, &before);
    assert_eq!((&sandbox.versions()[0], &sandbox.events()[..events.len()]), (&built_versions()[0], &events[..]));
}

#[test]
#[ignore = "needs the last release, which tests/matrix.sh builds"]
fn its_backup_loads_whole() {
    let (old, new) = (under_the_last_release(), Sandbox::with_config(CONFIG));
    work_in(&old);
    assert_eq!(new.json(&["backup", "--load", &save(&old)])["warnings"], json!([]));
    assert_whole(&new, &look(&old));
}

#[test]
#[ignore = "needs the last release, which tests/matrix.sh builds"]
fn its_sessions_go_on_through_an_upgrade_and_a_rollback() {
    let sandbox = under_the_last_release();
    work_in(&sandbox);
    let (counter, before, versions) = (Counter::start(&sandbox, "busy"), look(&sandbox), sandbox.versions());
    for (args, versions) in [(&["upgrade"][..], built_versions()), (&["upgrade", "--rollback"], versions)] {
        let output = sandbox.program(built().join(CONTROL)).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(sandbox.versions(), versions);
        assert_whole(&sandbox, &before);
        counter.assert_running();
    }
    counter.finish();
}

#[test]
#[ignore = "needs the last release, which tests/matrix.sh builds"]
fn an_earlier_run_outlasts_a_rollback() {
    let mut sandbox = under_the_last_release();
    sandbox.script("kept", "exec sleep 600");
    sandbox.executable = built().join(CONTROL);
    sandbox.json(&["upgrade"]);
    let first = sandbox.script("job", "echo first")["incarnation"].take();
    sandbox.wait_for_exit("job");
    sandbox.json(&["open", "job", "--", "sleep", "600"]);
    sandbox.json(&["upgrade", "--rollback"]);
    sandbox.text(&["label", "job", "changed=by the last release"]);
    assert_eq!(sandbox.json(&["status"])["warnings"].as_array().unwrap().len(), 1, "only that it has no standby");
    sandbox.json(&["upgrade"]);
    assert_eq!(sandbox.text(&["output", "job", "--incarnation", first.as_str().unwrap()]), "first\r\n");
}

#[test]
#[ignore = "needs the last release, which tests/matrix.sh builds"]
fn after_a_rollback_status_promises_no_more_than_it_and_sessions_stay_out_of_a_callers_host() {
    let mut sandbox = under_the_last_release();
    sandbox.script("kept", "exec sleep 600");
    sandbox.executable = built().join(CONTROL);
    sandbox.json(&["upgrade"]);
    assert!(sandbox.settled()["hosts"][0]["standby"]["pid"].is_u64());
    let mut niced = sandbox.program("nice");
    assert!(niced.arg(&sandbox.executable).args(["new", "niced", "--", "cat"]).output().unwrap().status.success());
    sandbox.json(&["upgrade", "--rollback"]);
    assert_eq!(sandbox.script("later", "exec cat")["owner"], sandbox.show("kept")["owner"]);
    assert!(sandbox.json(&["status"])["protected"] == false && sandbox.warnings().contains("without a standby"));
}

/// Leaves only the journal to say what a session has printed.
fn print_and_end(sandbox: &Sandbox, name: &str) {
    sandbox.script(name, "seq 100000");
    sandbox.wait_for_exit(name);
}

#[track_caller]
fn assert_all_is_kept(sandbox: &Sandbox, names: &[&str]) {
    for name in names {
        assert!(sandbox.text(&["output", name, "--since", "0"]) == numbered_lines(100_000), "{name}");
    }
}

#[test]
#[ignore = "needs the last release, which tests/matrix.sh builds"]
fn compressed_history_is_whole_after_a_rollback_that_is_asked_for_or_automatic() {
    for way in ["rollback", "downgrade", "crashes"] {
        let mut sandbox = under_the_last_release();
        let (old, new) = (sandbox.executable.clone(), built().join(CONTROL));
        print_and_end(&sandbox, "before");
        let versions = sandbox.versions();
        sandbox.executable = new.clone();
        sandbox.json(&["upgrade"]);
        if way != "crashes" {
            // As if the upgrade were long ago, so that no copies are written along the way.
            let path = sandbox.current().join("release.json");
            let mut release: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
            release["upgraded_at"] = json!(1);
            std::fs::write(path, release.to_string()).unwrap();
            sandbox.text(&["control", "restart"]);
        }
        print_and_end(&sandbox, "between");
        match way {
            "rollback" => {
                sandbox.text(&["control", "stop"]);
                sandbox.json(&["upgrade", "--rollback"]);
            }
            "downgrade" => {
                assert!(sandbox.program(&old).args(["upgrade", "--downgrade"]).output().unwrap().status.success())
            }
            _ => (0..5).for_each(|_| sandbox.kill(sandbox.control_pid())),
        }
        sandbox.executable = old;
        sandbox.control_pid();
        assert_eq!(sandbox.versions()[0], versions[0], "{way}");
        print_and_end(&sandbox, "after");
        assert_all_is_kept(&sandbox, &["before", "between", "after"]);
        sandbox.executable = new;
        sandbox.json(&["upgrade"]);
        assert_all_is_kept(&sandbox, &["before", "between", "after"]);
    }
}

#[test]
#[ignore = "needs the last release, which tests/matrix.sh builds"]
fn a_rollback_beside_a_full_disk_size_costs_no_scrollback() {
    let mut sandbox = under_the_last_release();
    sandbox.configure("disk_size = '1GiB'").unwrap();
    sandbox.script("kept", "exec cat");
    sandbox.executable = built().join(CONTROL);
    sandbox.json(&["upgrade"]);
    print_and_end(&sandbox, "a");
    let (screen, incarnation) = (sandbox.text(&["read", "a", "--scrollback"]), sandbox.show("a")["incarnation"].take());
    sandbox.text(&["control", "stop"]);
    let ballast = sandbox.dir.join("history").join(incarnation.as_str().unwrap()).join("ballast.blocks");
    rustix::fs::fallocate(std::fs::File::create(&ballast).unwrap(), rustix::fs::FallocateFlags::empty(), 0, 1000 << 20)
        .unwrap();
    sandbox.json(&["upgrade", "--rollback"]);
    print_and_end(&sandbox, "b");
    assert_all_is_kept(&sandbox, &["a", "b"]);
    assert!(sandbox.text(&["read", "a", "--scrollback"]) == screen && !ballast.exists());
    let aside = sandbox.dir.join("history.aside");
    std::fs::File::create(aside.join(incarnation.as_str().unwrap()).join("ballast.blocks")).unwrap();
    sandbox.json(&["upgrade"]);
    assert!(ballast.exists() && !aside.exists());
}
