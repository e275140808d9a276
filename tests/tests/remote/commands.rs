//! Commands that run on the other machine.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use serde_json::Value;

use crate::build::{Build, write_script};
use crate::network::Desk;
use crate::rig::{Random, Window, assert_same};
use crate::support::until;

#[test]
#[ignore = "needs OpenSSH, fish, zsh and tcsh"]
fn arguments_stay_data_whatever_the_shell() {
    let desk = Desk::new();
    let words: [&[u8]; 9] = [
        b"$(touch ran)",
        b"`touch ran`; touch ran",
        b"it's \"so\" \\",
        b"a\nb",
        b"",
        b"!! * ~ {a,b}",
        b"--ssh",
        b"\xff\xfe",
        b"%h",
    ];
    for shell in ["sh", "bash", "zsh", "fish", "tcsh"] {
        let machine = desk.machine_with_shell(shell, shell);
        let folder = machine.home.join("it's a $(touch ran)! \\");
        std::os::unix::fs::symlink(crate::support::built(), &folder).unwrap();
        let (name, bin) = ("x; touch ran #'", folder.join("ptykeep"));
        let mut new = desk.command(&["--ssh", shell, "--remote-bin", bin.to_str().unwrap(), "new", name, "--"]);
        let made =
            new.args(["sh", "-c", r#"printf '%s\0' "$@" > got"#, "sh"]).args(words.map(OsStr::from_bytes)).output();
        assert!(made.as_ref().unwrap().status.success(), "{shell}: {made:?}");
        machine.wait_for_exit(name);
        assert_same(&machine.file("got"), &[words.join(&0), vec![0]].concat(), shell);
        assert!(!machine.home.join("ran").exists(), "{shell}");
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_command_has_the_other_machines_output_status_and_environment() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let script = r#"echo "<$MACHINE:$SECRET:$PWD>"; exec cat"#;
    assert!(
        desk.command(&["--ssh", "box", "new", "a", "--", "sh", "-c", script])
            .env("SECRET", "s")
            .output()
            .unwrap()
            .status
            .success()
    );
    machine.wait_for("a", &format!("<box::{}>", machine.home.display()));
    assert_eq!(desk.json(&["show", "a", "--ssh=box"])["id"], machine.show("a")["id"]);
    assert_eq!(desk.fails(3, &["--ssh", "box", "show", "b"]), machine.fails(3, &["show", "b"]));
    assert_eq!(desk.run(&["--ssh", "box", "--json", "new", "a"]).stdout, machine.run(&["--json", "new", "a"]).stdout);
    assert!(desk.json(&["status"])["control"].is_null(), "nothing was started here");

    desk.text(&["--ssh", "box", "--remote-dir", "~/second", "new", "b", "--cwd", "~/second", "--", "cat"]);
    assert!(machine.home.join("second/control.sock").exists());
    assert_eq!(machine.list(&[]).len(), 1);

    desk.text(&["--ssh", "box", "close", "a"]);
    assert!(desk.text(&["--ssh", "box", "events", "--session", "a"]).contains("by ptykeep (pid"));
    machine.text(&["undo", "a"]);

    let mut window = Window::sized(&desk, &["--ssh", "box", "ls"], (30, 10));
    assert_eq!(window.status(), 0);
    window.expect("…\r\n");
}

#[test]
#[ignore = "needs OpenSSH"]
fn input_and_output_of_any_size_and_bytes_cross_whole() {
    let (desk, bytes) = (Desk::new(), Random(1).bytes(3 << 20));
    let machine = desk.machine("box");
    machine.script("a", "stty raw -echo; echo ready; head -c 3145728 > got; cat got");
    machine.wait_for("a", "ready");
    assert!(desk.run_with_input(&["--ssh", "box", "send", "a"], &bytes).status.success());
    assert_same(&desk.run(&["--ssh", "box", "output", "a", "--since", "6", "--follow"]).stdout, &bytes, "output");
}

#[test]
#[ignore = "needs OpenSSH"]
fn input_that_a_command_does_not_want_is_left_to_the_script() {
    let desk = Desk::new();
    let _machine = desk.machine("box");
    let script = "printf 'one\\ntwo\\n' | while read line; do ./ptykeep --ssh box status > /dev/null; echo $line; done";
    assert_eq!(desk.program("sh").args(["-c", script]).output().unwrap().stdout, b"one\ntwo\n");
}

#[test]
#[ignore = "needs OpenSSH"]
fn half_of_an_input_is_never_taken_for_the_whole() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    machine.script("a", "exec cat");
    let mut send = desk.command(&["--ssh", "box", "send", "a", "--enter"]);
    let mut send = send.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // More than all buffers on the way hold, so the far command has read some of it.
    let mut input = send.stdin.take().unwrap();
    input.write_all(&b"rm -r x\n".repeat(128 << 10)).unwrap();
    machine.cut();
    assert_eq!(send.wait().unwrap().code(), Some(5));
    until("the far end has gone", || machine.processes_with(&["link"]).is_empty());
    assert_eq!(machine.processes_with(&["send", "a"]), [0; 0]);
    assert_eq!(machine.json(&["send", "a", "x"])["offset"], 0);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_broken_link_is_unverifiable_and_never_an_exit() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    machine.script("a", "exec cat");
    let wait = desk.spawn(&["--ssh", "box", "--json", "wait", "a", "--exit"]);
    until("it waits", || !machine.processes_with(&["wait", "a"]).is_empty());
    machine.unplug();
    let waited = wait.wait_with_output().unwrap();
    let error = serde_json::from_slice::<Value>(&waited.stdout).unwrap()["error"].take();
    assert_eq!((waited.status.code(), &error["code"]), (Some(5), &"outcome-unknown".into()), "{error}");
    until("the far command has gone", || machine.processes_with(&["wait", "a"]).is_empty());
    for command in [&["show", "a"][..], &["status"], &["kill", "a"], &["attach", "a"]] {
        assert!(desk.fails(5, &[&["--ssh", "box"], command].concat()).contains("cannot reach box"));
    }
    assert_eq!(machine.show("a")["liveness"], "live");
}

#[test]
#[ignore = "needs OpenSSH"]
fn an_upgrade_finishes_although_its_link_breaks() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    machine.script("a", "exec cat");
    let newer = Build::newer(&machine);
    machine.install(&newer.folder);
    machine.fault("upgrade-stopped", "hang");
    let mut upgrade = desk.spawn(&["--ssh", "box", "upgrade"]);
    let stands =
        |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|it| it.contains("State:\tT"));
    let pid = crate::support::eventually("it stands", || machine.processes_with(&["upgrade"]).into_iter().find(stands));
    machine.cut();
    assert_eq!(upgrade.wait().unwrap().code(), Some(5));
    assert!(machine.signal(pid, libc::SIGCONT));
    until("it is done", || machine.json(&["status"])["hosts"][0]["version"] == *newer.versions()[1]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn what_is_wrong_with_the_other_end_is_named() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let with = |bin: &str| desk.fails(5, &["--ssh", "box", "--remote-bin", bin, "ls"]);
    assert!(with("/nowhere/ptykeep").contains("it has no /nowhere/ptykeep"));
    write_script(&machine.home.join("broken"), "printf 'no \\033[2Jlibc\\n' >&2; exit 1");
    assert!(with("./broken").contains(r"did not start: no \u{1b}[2Jlibc"));
    let greeting = r#"ptykeep-link {"protocol": {"min": 7, "max": 8}, "version": "9.0.0"}"#;
    write_script(&machine.home.join("later"), &format!("echo; echo '{greeting}'; cat"));
    assert!(with("~/later").contains("9.0.0 speaks link protocol 7 to 8"));

    let logins = machine.logins();
    desk.fails(2, &["--ssh=-oProxyCommand=touch", "ls"]);
    desk.fails(2, &["--ssh", "", "ls"]);
    desk.fails(2, &["--ssh", "box", "--remote-bin", "a\nb", "ls"]);
    desk.fails(2, &["control", "--ssh", "other", "stop", "--ssh", "box"]);
    desk.fails(2, &["--remote-bin", "x", "ls"]);
    desk.fails(2, &["--ssh", "box", "kill", "a", "--ssh", "other"]);
    desk.fails(2, &["--ssh", "box", "--fleet", "status", "--metrics"]);
    assert_eq!(machine.logins(), logins);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_port_that_the_users_configuration_forwards_keeps_no_link_from_working() {
    let (desk, taken) = (Desk::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let _machine = desk.machine("box");
    let (config, address) = (desk.home.join("ssh_config"), taken.local_addr().unwrap());
    let forwarding = format!("LocalForward {address} {address}\nExitOnForwardFailure yes\n");
    std::fs::write(&config, std::fs::read_to_string(&config).unwrap() + &forwarding).unwrap();
    assert_eq!(desk.json(&["--ssh", "box", "new", "a", "--", "cat"])["liveness"], "live");
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_daily_commands_work_there_and_the_list_shows_both_machines() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let there = |args: &[&str]| desk.text(&[&["--ssh", "box"], args].concat());
    assert_eq!(there(&["run", "far", "echo on $MACHINE"]), "on box\n");
    assert_eq!(there(&["grep", "^on"]), "far:on box\n");
    there(&["restart", "far"]);
    assert!(there(&["read", "far", "--tail", "20"]).contains("on box"));
    desk.json(&["new", "near"]);
    machine.json(&["new", "farther"]);
    desk.configure("[[machines]]\nssh = 'box'\n").unwrap();
    let window = Window::open(&desk, &["attach"]).ready();
    window.expect("near");
    window.expect("farther");
    window.press("/far\r");
    machine.await_clients("far", 1);
    window.press("$PTYKEEP_BIN switch farther\r");
    machine.await_clients("farther", 1);
    window.press("\x1c");
    window.expect("detached");
    machine.unplug();
    window.expect("unverifiable");
}
