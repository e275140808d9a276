//! What a program starts with, and what is left when it has ended.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use ptykeep_shared::sys::ProcessInfo;
use serde_json::{Value, json};

use crate::rig::{descriptors, gate};
use crate::support::{Sandbox, eventually, is_running, pid_of, until};

/// Starts `env` with a command that lacks only its arguments, and gives what it printed.
fn environment(sandbox: &Sandbox, command: &mut Command) -> BTreeMap<String, String> {
    let output = command.args(["--json", "--", "env"]).output().unwrap();
    let session: Value = serde_json::from_slice(&output.stdout).unwrap();
    let id = session["id"].as_str().unwrap_or_else(|| panic!("{output:?}"));
    let printed = sandbox.text(&["output", id, "--follow"]);
    let pairs = printed.lines().filter_map(|line| line.split_once('='));
    let variables: BTreeMap<String, String> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    assert_eq!(variables["PTYKEEP_SESSION"], id);
    variables
}

/// Runs `ptykeep` after a shell command.
fn after(sandbox: &Sandbox, preparation: &str, args: &[&str]) -> std::process::Output {
    let script = format!("{preparation}; exec \"$0\" \"$@\"");
    sandbox.program("sh").args(["-c", &script]).arg(&sandbox.executable).args(args).output().unwrap()
}

fn noted_pid(sandbox: &Sandbox, file: &str) -> u32 {
    eventually("the pid is noted", || String::from_utf8(sandbox.file(file)).ok()?.strip_suffix('\n')?.parse().ok())
}

#[test]
fn two_hundred_short_sessions_leave_only_their_statuses() {
    let sandbox = Sandbox::new();
    sandbox.script("kept", "sleep 600");
    let daemons = [sandbox.control_pid(), sandbox.host_pid()];
    let baseline = daemons.map(descriptors);
    for number in 0..200 {
        sandbox.script(&format!("s{number}"), &format!("echo {number}; exit {number}"));
    }
    let pids: Vec<u32> = sandbox.events().iter().filter(|event| event["type"] == "started").map(pid_of).collect();
    assert_eq!(pids.len(), 201);
    let listed = eventually("all have ended", || {
        Some(sandbox.list(&[]).split_off(1)).filter(|listed| listed.iter().all(|it| it["liveness"] == "exited"))
    });
    let statuses: Vec<Option<u64>> = listed.iter().map(|session| session["exit"]["code"].as_u64()).collect();
    assert_eq!(statuses, (0..200).map(Some).collect::<Vec<Option<u64>>>());
    assert_eq!(sandbox.text(&["read", "s123"]), "123\n");
    until("no zombie is left", || pids.iter().all(|&pid| ProcessInfo::of(pid).is_none_or(|info| !info.ended)));
    until("the descriptors are back", || daemons.iter().zip(baseline).all(|(&pid, before)| descriptors(pid) <= before));
    assert_eq!(sandbox.script("s7", "sleep 600")["liveness"], "live");
}

#[test]
fn a_kill_ends_stubborn_jobs_and_spares_daemons_and_strangers() {
    let sandbox = Sandbox::new();
    let mut stranger = sandbox.program("sleep").arg("600").spawn().unwrap();
    let neighbour = sandbox.script("neighbour", "sleep 600");
    let script = "set -m; sh -c 'trap \"\" HUP TERM; echo $$ > job; exec sleep 600' &
                  setsid sh -c 'echo $$ > daemon; exec sleep 600' & exec sleep 600";
    let session = sandbox.script("a", script);
    let (job, daemon) = (noted_pid(&sandbox, "job"), noted_pid(&sandbox, "daemon"));
    let killed = sandbox.json(&["kill", "a"]);
    assert_eq!((&killed["closed"], &killed["exit"]["signal"]), (&json!(true), &json!("SIGHUP")));
    let running = [pid_of(&session), job, daemon, stranger.id(), pid_of(&neighbour)].map(is_running);
    assert_eq!(running, [false, false, true, true, true]);
    stranger.kill().and_then(|()| stranger.wait()).unwrap();
}

#[test]
fn the_exit_is_the_leaders_whoever_holds_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.script("held", "trap '' HUP; sleep 600 & echo last words; exit 4");
    assert_eq!(sandbox.wait_for_exit("held")["exit"]["code"], 4);
    assert_eq!(sandbox.text(&["read", "held"]), "last words\n");
    sandbox.script("let go", &format!("exec <&- >&- 2>&-; : > closed; {}; echo back > /dev/tty; exit 5", gate("go")));
    until("it has let go", || sandbox.home.join("closed").exists());
    assert_eq!(sandbox.show("let go")["liveness"], "live");
    sandbox.release("go");
    assert_eq!(sandbox.wait_for_exit("let go")["exit"]["code"], 5);
    assert_eq!(sandbox.text(&["read", "let go"]), "back\n");
}

#[test]
fn a_session_has_its_creators_environment_and_no_other() {
    let sandbox = Sandbox::new();
    assert_eq!(environment(&sandbox, sandbox.command(&["new"]).env("FIRST", "1"))["FIRST"], "1");
    let second = environment(&sandbox, sandbox.command(&["new", "--env", "GIVEN=a=b"]).env("SECOND", "2"));
    let names: Vec<&str> = second.keys().map(String::as_str).collect();
    assert_eq!(
        names.join(" "),
        "GIVEN HOME LANG PATH PTYKEEP_BIN PTYKEEP_DIR PTYKEEP_NAME PTYKEEP_SESSION PWD SECOND SHELL TERM"
    );
    assert_eq!((second["GIVEN"].as_str(), second["SECOND"].as_str()), ("a=b", "2"));
    assert!(sandbox.program(&second["PTYKEEP_BIN"]).arg("ls").output().unwrap().status.success());
}

#[test]
fn a_session_inherits_nothing_from_whoever_started_the_daemons() {
    let sandbox = Sandbox::new();
    let odd = "trap '' INT QUIT HUP PIPE; umask 077; ulimit -Sn 100; exec 7> leaked; mkdir gone; cd gone";
    assert!(after(&sandbox, odd, &["new", "first", "--", "sleep", "600"]).status.success());
    let output = after(&sandbox, "umask 027; ulimit -Sn 500", &["new", "--json", "--", "sleep", "600"]);
    let process = format!("/proc/{}", pid_of(&serde_json::from_slice(&output.stdout).unwrap()));
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    for line in ["SigBlk:\t0000000000000000", "Umask:\t0027"] {
        assert!(status.contains(line), "no {line} in {status}");
    }
    // Signals 32 and 33 are the C library's own, which no program can use.
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:\t")?, 16).ok());
    assert_eq!(ignored.unwrap() & !(0b11 << 31), 0);
    let limits = fs::read_to_string(format!("{process}/limits")).unwrap();
    assert!(limits.lines().any(|line| line.starts_with("Max open files") && line.contains(" 500 ")), "{limits}");
    assert_eq!(fs::read_link(format!("{process}/cwd")).unwrap(), sandbox.home);
    until("it has three descriptors", || fs::read_dir(format!("{process}/fd")).unwrap().count() == 3);
}

#[test]
fn a_missing_or_unknown_terminal_type_and_locale_get_defaults() {
    let sandbox = Sandbox::new();
    let bare =
        environment(&sandbox, sandbox.command(&["new"]).env_remove("TERM").env_remove("LANG").env_remove("PATH"));
    assert_eq!((bare["TERM"].as_str(), bare["LANG"].as_str()), ("xterm-256color", "C.UTF-8"));
    for (given, wanted) in [("no-such-terminal", "xterm-256color"), ("", "xterm-256color"), ("vt100", "vt100")] {
        assert_eq!(environment(&sandbox, sandbox.command(&["new"]).env("TERM", given))["TERM"], wanted);
    }
}

#[test]
fn a_missing_command_or_directory_is_an_error_and_leaves_no_session() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.home.join("plain"), "").unwrap();
    for command in ["new", "open", "attach"] {
        for args in [["--", "no-such-command"], ["--", "./plain"], ["--cwd", "/no/such/folder"], ["--cwd", "plain"]] {
            let output = sandbox.run(&[&[command, "a"], &args[..]].concat());
            assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
            assert!(String::from_utf8_lossy(&output.stderr).contains(args[1]), "{output:?}");
        }
    }
    assert_eq!(sandbox.list(&["--all"]).len(), 0);
}

/// Starts sessions until one is refused, and checks that the refusal cost nothing. Gives their number and the message.
fn exhaust(sandbox: &Sandbox, preparation: &str) -> (usize, String) {
    let new = || after(sandbox, preparation, &["new", "--", "sleep", "600"]);
    assert!(after(sandbox, preparation, &["new", "first", "--", "cat"]).status.success());
    let daemons = (sandbox.control_pid(), sandbox.host_pid());
    let (started, refusal) = (1..1000).map(|started| (started, new())).find(|(_, it)| !it.status.success()).unwrap();
    assert_eq!(refusal.status.code(), Some(1), "{refusal:?}");
    let listed = sandbox.list(&["--all"]);
    assert!(listed.len() == started && listed.iter().all(|session| session["liveness"] == "live"));
    sandbox.text(&["send", "first", "intact"]);
    sandbox.wait_for("first", "intact");
    assert_eq!((sandbox.control_pid(), sandbox.host_pid()), daemons);
    sandbox.text(&["kill", "sleep"]);
    until("there is room again", || new().status.success());
    (started, String::from_utf8(refusal.stderr).unwrap())
}

#[test]
fn a_low_soft_limit_is_raised_and_the_hard_one_is_a_clear_error() {
    let sandbox = Sandbox::new();
    let (started, message) = exhaust(&sandbox, "ulimit -Sn 256; ulimit -Hn 1400");
    assert!(started >= 200 && message.contains("ulimit"), "after {started}: {message}");
}

#[test]
#[ignore = "needs root"]
fn the_end_of_the_pty_supply_is_a_clear_error() {
    // It gets a small supply of its own, so that the machine's is left alone.
    if !crate::support::is_in_mount_namespace("processes::the_end_of_the_pty_supply_is_a_clear_error") {
        return;
    }
    let sandbox = Sandbox::new();
    let script =
        "mount -t devpts -o newinstance,max=5,ptmxmode=666 devpts /dev/pts && mount --bind /dev/pts/ptmx /dev/ptmx";
    assert!(sandbox.program("sh").args(["-c", script]).status().unwrap().success());
    let (started, message) = exhaust(&sandbox, ":");
    assert!(started == 5 && message.contains("pty"), "after {started}: {message}");
}
