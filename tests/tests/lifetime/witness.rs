//! Programs that keep their own record of what happened to them, so that the product's word is not needed.

use std::fs;

use serde_json::Value;

use crate::support::{Sandbox, eventually, pid_of, until};

/// Prints numbered lines until it is told to stop, and then exits with 7.
const COUNTER: &str = r#"echo $$ >> "$0.runs"; n=0
while seq $((n + 1)) $((n + 200)); n=$((n + 200)); [ ! -e "$0.stop" ]; do sleep 0.03; done
echo $n > "$0.printed"; exit 7"#;

pub struct Counter<'a> {
    sandbox: &'a Sandbox,
    name: String,
    pub session: Value,
}

/// The exit code that a program which has outlived its host must be given: only from Linux 6.15 is it always known.
#[track_caller]
pub fn assert_orphan_code(session: &Value, code: u8) {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let kernel: Vec<u32> = release.split(['.', '-']).take(2).map(|number| number.parse().unwrap()).collect();
    let exit = &session["exit"];
    assert!(exit["code"] == code || (exit["code"].is_null() && kernel < vec![6, 15]), "{session}");
    assert!(exit["cause"] == "reported" && exit["signal"].is_null(), "{session}");
}

pub fn numbered_lines(last: u64) -> String {
    (1..=last).map(|number| format!("{number}\r\n")).collect()
}

impl<'a> Counter<'a> {
    #[track_caller]
    pub fn start(sandbox: &'a Sandbox, name: &str) -> Counter<'a> {
        let session = sandbox.json(&["new", name, "--", "sh", "-c", COUNTER, name]);
        Counter { sandbox, name: name.to_owned(), session }
    }

    fn file(&self, extension: &str) -> std::path::PathBuf {
        self.sandbox.home.join(format!("{}.{extension}", self.name))
    }

    /// It is the same process in the same terminal, and its output still flows.
    #[track_caller]
    pub fn assert_running(&self) {
        let show = || self.sandbox.json(&["show", &self.name]);
        let now = eventually("its owner answers", || Some(show()).filter(|now| now["liveness"] != "unverifiable"));
        assert_eq!(now["liveness"], "live", "{now}");
        for field in ["id", "incarnation", "pid"] {
            assert_eq!(now[field], self.session[field], "{field}");
        }
        until("it prints more", || show()["offset"].as_u64() > now["offset"].as_u64());
    }

    /// Lets it end, and gives the session and all that it printed. It must have run exactly once.
    #[track_caller]
    pub fn end(self) -> (Value, String) {
        fs::write(self.file("stop"), "").unwrap();
        let session = self.sandbox.wait_for_exit(&self.name);
        assert_eq!(fs::read_to_string(self.file("runs")).unwrap(), format!("{}\n", pid_of(&self.session)));
        assert_orphan_code(&session, 7);
        let printed = fs::read_to_string(self.file("printed")).unwrap();
        (session, numbered_lines(printed.trim().parse().unwrap()))
    }

    /// Ends it. It must still have been running, and each byte of its output must be there once.
    #[track_caller]
    pub fn finish(self) -> Value {
        self.assert_running();
        let (sandbox, name) = (self.sandbox, self.name.clone());
        let (session, printed) = self.end();
        let kept = sandbox.text(&["output", &name, "--since", "0"]);
        assert!(kept == printed, "{name} printed {} bytes, and other {} are kept", printed.len(), kept.len());
        session
    }
}

#[track_caller]
pub fn finish_all<const N: usize>(counters: [Counter<'_>; N]) {
    for counter in counters {
        counter.finish();
    }
}

/// Starts a session that copies its input to the file `NAME.input` in the home.
pub fn start_recorder(sandbox: &Sandbox, name: &str) -> Value {
    let session = sandbox.script(name, &format!("stty raw -echo; : > {name}.input; echo ready; cat >> {name}.input"));
    sandbox.wait_for(name, "ready");
    session
}

/// All that a recorder has got, once it has had all that was sent.
#[track_caller]
pub fn recorded(sandbox: &Sandbox, name: &str) -> String {
    sandbox.text(&["send", name, "<end>"]);
    let path = sandbox.home.join(format!("{name}.input"));
    eventually("the input arrives", || Some(fs::read_to_string(&path).ok()?.strip_suffix("<end>")?.to_owned()))
}
