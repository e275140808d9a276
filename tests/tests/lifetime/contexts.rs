//! A session has its creator's context, and never that of whoever started the daemons.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::Output;

use serde_json::{Value, json};

use crate::support::{Sandbox, is_running, pid_of, until};

/// Runs a command line behind a wrapper, such as `nice -n 5`.
fn wrapped(sandbox: &Sandbox, wrapper: &str, words: &[&str]) -> Output {
    let output =
        sandbox.program("sh").args(["-c", &format!(r#"exec {wrapper} "$@""#), "sh"]).args(words).output().unwrap();
    assert!(output.status.success(), "{wrapper} {words:?}: {output:?}");
    output
}

fn ptykeep(sandbox: &Sandbox, wrapper: &str, args: &[&str]) -> String {
    String::from_utf8(wrapped(sandbox, wrapper, &[&[sandbox.executable.to_str().unwrap()], args].concat()).stdout)
        .unwrap()
}

/// `look` is a script that prints the attribute. A session must show what its creator's own child shows.
fn assert_is_the_creators(wrapper: &str, look: &str) {
    for (starter, creator) in [(wrapper, ""), ("", wrapper)] {
        let sandbox = Sandbox::new();
        fs::write(sandbox.home.join("look"), look).unwrap();
        ptykeep(&sandbox, starter, &["new", "first", "--", "sleep", "600"]);
        let script =
            format!(r#"sh look > own; "{}" new a -- sh -c 'sh look > its; mv its done'"#, sandbox.executable.display());
        wrapped(&sandbox, creator, &["sh", "-c", &script]);
        until("the session has looked", || sandbox.home.join("done").exists());
        let starters = wrapped(&sandbox, starter, &["sh", "look"]).stdout;
        let [own, its] = ["own", "done"].map(|name| String::from_utf8(sandbox.file(name)).unwrap());
        assert!(own.as_bytes() != starters && !own.is_empty(), "{wrapper} changes nothing");
        assert_eq!(its, own, "with daemons from {starter:?}");
        assert_eq!(sandbox.show("first")["liveness"], "live");
    }
}

fn status_line(name: &str) -> String {
    format!("grep '^{name}' /proc/self/status")
}

#[test]
fn no_new_privs() {
    assert_is_the_creators("setpriv --no-new-privs", &status_line("NoNewPrivs"));
}

#[test]
fn hard_limits() {
    assert_is_the_creators("prlimit --cpu=5000:5000", "ulimit -Ht");
}

#[test]
fn niceness() {
    assert_is_the_creators("nice -n 1", "nice");
}

#[test]
fn the_oom_score() {
    assert_is_the_creators("choom -n 999 --", "cat /proc/self/oom_score_adj");
}

#[test]
#[ignore = "needs two cores"]
fn affinity() {
    let allowed = fs::read_to_string("/proc/self/status").unwrap();
    let list = allowed.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    assert_is_the_creators(
        &format!("taskset -c {}", list.split(['-', ',']).next().unwrap()),
        &status_line("Cpus_allowed"),
    );
}

#[test]
fn the_io_class() {
    assert_is_the_creators("ionice -c 2 -n 7", "ionice");
}

#[test]
fn the_scheduling_class() {
    assert_is_the_creators("chrt --batch 0", "chrt -p $$ | cut -d: -f2");
}

#[test]
#[ignore = "needs root"]
fn capability_bounds() {
    assert_is_the_creators("setpriv --bounding-set=-net_raw", &status_line("CapBnd"));
}

#[test]
#[ignore = "needs root"]
fn groups() {
    assert_is_the_creators("setpriv --groups=12345", &status_line("Groups"));
}

#[test]
#[ignore = "needs root"]
fn namespaces() {
    for (option, kind) in
        [("net", "net"), ("mount", "mnt"), ("ipc", "ipc"), ("uts", "uts"), ("cgroup", "cgroup"), ("time", "time")]
    {
        assert_is_the_creators(&format!("unshare --{option}"), &format!("readlink /proc/self/ns/{kind}"));
    }
    assert_is_the_creators("unshare --user --map-root-user", "readlink /proc/self/ns/user");
}

/// Runs a command under a seccomp filter that refuses one call with EPERM.
fn refusing(call: libc::c_long) -> String {
    let program = format!("pack('(SCCL)*', 0x20,0,0,0, 0x15,0,1,{call}, 6,0,0,0x50001, 6,0,0,0x7fff0000)");
    let install = format!("syscall({}, 1, 0, my \\$p = pack('S x![P] P', 4, \\$f)) == 0 or die", libc::SYS_seccomp);
    format!(r#"setpriv --no-new-privs perl -e "\$f = {program}; {install}; exec @ARGV" --"#)
}

#[test]
#[ignore = "needs perl"]
fn seccomp_filters() {
    assert_is_the_creators(&refusing(libc::SYS_sethostname), &status_line("Seccomp"));
}

#[test]
#[ignore = "needs perl"]
fn two_sandboxes_that_look_alike_are_kept_apart() {
    let (sandbox, [no_uname, no_sync]) = (Sandbox::new(), [libc::SYS_uname, libc::SYS_sync].map(refusing));
    for (name, wrapper, status) in [("a", &no_uname, 1), ("b", &no_sync, 0), ("c", &no_uname, 1)] {
        ptykeep(&sandbox, wrapper, &["new", &format!("{name}-stays"), "--", "sleep", "600"]);
        ptykeep(&sandbox, wrapper, &["new", name, "--", "uname"]);
        assert_eq!(sandbox.wait_for_exit(name)["exit"]["code"], status);
    }
}

#[test]
#[ignore = "needs perl"]
fn a_sandbox_without_a_call_that_the_standby_needs_has_the_older_promise_and_says_so() {
    let sandbox = Sandbox::new();
    let session: Value =
        serde_json::from_str(&ptykeep(&sandbox, &refusing(libc::SYS_signalfd4), &["--json", "new", "--", "cat"]))
            .unwrap();
    let status = sandbox.json(&["status"]);
    assert!(status["protected"] == false && sandbox.warnings().contains("has no standby"), "{status}");
    sandbox.kill(pid_of(status["hosts"].as_array().unwrap().last().unwrap()));
    until("it is adopted", || sandbox.list(&[])[0]["liveness"] == "live");
    assert!(is_running(pid_of(&session)));
}

#[test]
#[ignore = "needs root"]
fn pids_are_right_on_both_sides_of_a_pid_namespace_and_its_end_takes_only_its_own() {
    for starts_the_daemons in [true, false] {
        let sandbox = Sandbox::new();
        if !starts_the_daemons {
            sandbox.text(&["ls"]);
        }
        let script = r#""$0" new inner -- sh -c 'echo $$ > own; exec sleep 600'; "$0" new victim -- sleep 601; : > ready
            until [ -e look ]; do sleep 0.02; done; "$0" ls --json > seen.tmp; mv seen.tmp seen; exec sleep 600"#;
        let mut unshare = sandbox.program("unshare");
        let unshare = unshare.args(["--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script]);
        let mut namespace = unshare.arg(&sandbox.executable).spawn().unwrap();
        until("it has its sessions", || sandbox.home.join("ready").exists() && !sandbox.file("own").is_empty());
        let outer = pid_of(&sandbox.script("outer", "exec sleep 602"));
        assert_eq!(sandbox.processes_with(&["601"]), [pid_of(&sandbox.show("victim"))]);
        sandbox.text(&["kill", "victim"]);
        assert!(sandbox.processes_with(&["601"]).iter().all(|&pid| !is_running(pid)));

        sandbox.release("look");
        until("it has looked", || sandbox.home.join("seen").exists());
        let seen: Value = serde_json::from_slice(&sandbox.file("seen")).unwrap();
        let own: Value = serde_json::from_slice(&sandbox.file("own")).unwrap();
        assert_eq!(json!([seen[0]["pid"], seen[1]["name"], seen[1]["pid"]]), json!([own, "outer", null]));

        namespace.kill().and_then(|()| namespace.wait()).unwrap();
        sandbox.wait_for_exit("inner");
        assert!(is_running(outer) && sandbox.show("outer")["liveness"] == "live");
    }
}

#[test]
fn a_callers_host_goes_with_its_last_session_and_serves_its_restores() {
    let sandbox = Sandbox::new();
    let hosts = || sandbox.json(&["status"])["hosts"].as_array().unwrap().len();
    sandbox.script("lost", "nice >> niceness; exec sleep 600");
    until("it runs", || !sandbox.file("niceness").is_empty());
    sandbox.kill_all_daemons();
    sandbox.text(&["ls"]);
    ptykeep(&sandbox, "nice -n 1", &["restore", "lost"]);
    ptykeep(&sandbox, "nice -n 1", &["new", "more", "--", "cat"]);
    let niceness = || {
        Vec::from_iter(
            String::from_utf8(sandbox.file("niceness")).unwrap().lines().map(|it| it.parse::<i32>().unwrap()),
        )
    };
    until("it runs again", || niceness().len() == 2);
    assert_eq!((niceness()[1] - niceness()[0], hosts()), (1, 2));
    sandbox.text(&["kill", "lost"]);
    sandbox.text(&["kill", "more"]);
    until("its host has gone", || hosts() == 1);
}

#[test]
fn a_caller_on_the_bare_socket_is_told_what_to_do() {
    let sandbox = Sandbox::new();
    ptykeep(&sandbox, "nice -n 1", &["ls"]);
    let start = || -> Value {
        let (socket, mut line) = (UnixStream::connect(sandbox.dir.join("control.sock")).unwrap(), String::new());
        writeln!(&socket, "{}", json!({"id": 1, "method": "session.new", "params": {"command": ["cat"]}})).unwrap();
        BufReader::new(&socket).read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    };
    let refusal = start()["error"]["data"].take();
    assert_eq!([&refusal["code"], &refusal["field"]], ["conflict", "context"]);
    assert!(sandbox.sessions().is_empty());
    sandbox.text(&["control", "start"]);
    assert_eq!(start()["result"]["liveness"], "live");
}

#[test]
fn the_first_callers_limit_on_open_files_does_not_bound_the_others() {
    let sandbox = Sandbox::new();
    ptykeep(&sandbox, "prlimit --nofile=60:60", &["new", "first", "--", "cat"]);
    for _ in 0..5 {
        sandbox.text(&["new", "--", "cat"]);
    }
    assert!(sandbox.sessions().iter().all(|session| session["liveness"] == "live"));
}

#[test]
fn a_host_that_never_gets_a_session_goes() {
    let sandbox = Sandbox::new();
    let hosts = || sandbox.json(&["status"])["hosts"].as_array().unwrap().len();
    sandbox.text(&["ls"]);
    ptykeep(&sandbox, "nice -n 1", &["control", "start"]);
    assert_eq!(hosts(), 2);
    until("it has gone", || hosts() == 1);
}
