//! The bundle tells what happened, and holds no secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::stand_in;
use crate::support::{Sandbox, until};

fn bundle(sandbox: &Sandbox) -> String {
    let output = sandbox.command(&["doctor", "--bundle", "b.json", "--force"]).env("A", "HUSHdoctor").output().unwrap();
    assert!(output.stderr.is_empty(), "{output:?}");
    fs::read_to_string(sandbox.home.join("b.json")).unwrap()
}

#[test]
fn no_planted_secret_is_in_it() {
    let mut sandbox =
        stand_in::sandbox("[agents.HUSHkind]\nstart = [\"HUSHstart\"]\nresume = [\"HUSHresume\", \"{conversation}\"]");
    fs::rename(&sandbox.dir, sandbox.root().join("HUSHdirectory")).unwrap();
    sandbox.dir = sandbox.root().join("HUSHdirectory");
    fs::create_dir(sandbox.home.join("HUSHcwd")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", sandbox.home.join("HUSHprogram")).unwrap();
    let program = sandbox.home.join("HUSHprogram").display().to_string();
    let script = r"printf '\033]2;HUSHtitle\a\033]777;notify;HUSHhead;HUSHbody\aHUSHline'; while :; do read x; done";
    let options = "--cwd HUSHcwd --env HUSHkey=HUSHvalue --label HUSHlabel=HUSHtext --app HUSHapp --project HUSHproject \
                   --workspace HUSHworkspace --view-key HUSHview";
    let mut new = sandbox.command(&["new", "HUSHname"]);
    new.args(options.split_whitespace()).args(["--", &program, "-c", script, "HUSHargument"]);
    assert!(new.env("HUSHinherited", "HUSHtoken").output().unwrap().status.success());
    let session = sandbox.wait_for("HUSHname", "HUSHline");
    sandbox.text(&["send", "HUSHname", "HUSHtyped", "--id", "HUSHsend"]);
    sandbox.text(&["send", "HUSHname", "HUSHqueued", "--when-idle", "1h", "--id", "HUSHqueue"]);
    sandbox.text(&["label", "HUSHname", "HUSHlater=HUSHtoo"]);
    sandbox.text(&["rename", "HUSHname", "HUSHrenamed"]);
    let conversation = stand_in::conversation(&sandbox, "HUSHconversation");
    sandbox.text(&["new", "agent", "--agent", "mine", "--conversation", &conversation, "--prompt", "HUSHprompt"]);
    sandbox.run(&["new", "missing", "--", "HUSHmissing"]);
    let mut killer = sandbox.program(&program);
    assert!(killer.args(["-c", r#""$0" kill agent; true"#]).arg(&sandbox.executable).status().unwrap().success());
    until("the notification is an event", || sandbox.text(&["events"]).contains("HUSHbody"));
    sandbox.kill(sandbox.host_pid());
    until("the session is adopted", || sandbox.json(&["show", "HUSHrenamed"])["liveness"] == "live");
    // Control quotes the broken line in its log, in its warnings and to doctor.
    fs::write(sandbox.dir.join("config.toml"), "HUSHsetting = \"HUSHpassword\"\n").unwrap();
    sandbox.text(&["control", "stop"]);
    sandbox.text(&["control", "start"]);
    assert!(sandbox.text(&["logs"]).contains("HUSHpassword"));
    let panic =
        "2030-01-01T00:00:00Z ERROR panicked at pty-host/src/host.rs:7:1:\nHUSHpanic\nWARN refused: HUSHreason\n";
    fs::write(sandbox.dir.join("host.log.1"), panic).unwrap();

    let running = bundle(&sandbox);
    sandbox.text(&["control", "stop"]);
    let stopped = bundle(&sandbox);
    for text in [&running, &stopped] {
        assert!(!text.contains("HUSH") && !text.contains(sandbox.root().to_str().unwrap()), "{text}");
        for wanted in ["config-broken", "the host has died", "pty-host/src/host.rs:7", session["id"].as_str().unwrap()]
        {
            assert!(text.contains(wanted), "{wanted} is not in {text}");
        }
    }
    let [running, stopped] = [running, stopped].map(|text| serde_json::from_str::<Value>(&text).unwrap());
    let events = running["events"].as_array().unwrap();
    assert!(events.iter().any(|event| event["type"] == "killed" && event["reason"] == "requested"));
    assert!(events.iter().any(|event| event["type"] == "exited" && event["exit.signal"] == "SIGHUP"));
    assert_eq!((&running["sessions"][0]["liveness"], &running["daemons"]["protected"]), (&json!("live"), &json!(true)));
    assert_eq!((&stopped["events"], stopped["records"].as_array().unwrap().len()), (&Value::Null, 2));
}

#[test]
fn it_is_private_and_replaces_a_file_only_when_told_to() {
    let sandbox = Sandbox::new();
    let path = sandbox.home.join("b.json");
    fs::write(&path, "mine").unwrap();
    assert!(sandbox.fails(4, &["doctor", "--bundle", "b.json"]).contains("--force"));
    std::os::unix::fs::symlink("b.json", sandbox.home.join("link")).unwrap();
    sandbox.fails(4, &["doctor", "--bundle", "link", "--force"]);
    assert!(sandbox.fails(1, &["doctor", "--bundle", "no/b.json"]).contains("cannot write no/b.json"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
    assert!(bundle(&sandbox).contains("kernel"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(&sandbox.home).unwrap().count(), 2);
}
