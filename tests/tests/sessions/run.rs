//! `run`, in each kind of shell, with a prompt of the user's own.

use std::fs;

use serde_json::Value;

use crate::rig::{Puppet, gate};
use crate::support::{Sandbox, until};

/// A session `a` whose shell has a prompt of two lines.
fn shell(name: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let (file, text) = match name {
        "bash" => (".bashrc", r"PS1='\[\e[32m\]mine \w\[\e[m\]\n> '; PROMPT_COMMAND='echo before-prompt'"),
        "zsh" => (".zshrc", "PS1=$'%F{green}mine %~%f\\n> '; RPS1=right; precmd() { echo before-prompt }"),
        "fish" => (".config/fish/config.fish", "function fish_prompt; echo mine $PWD; echo -n '> '; end"),
        _ => (".shrc", "PS1='mine $PWD\n> '"),
    };
    let path = sandbox.home.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Else fish would make completions from all manuals.
    fs::create_dir_all(sandbox.home.join(".local/share/fish/generated_completions")).unwrap();
    fs::write(&path, text).unwrap();
    sandbox.env.push(("ENV".into(), path.to_str().unwrap().into()));
    sandbox.json(&["new", "a", "--", name]);
    sandbox
}

#[track_caller]
fn run(sandbox: &Sandbox, text: &str) -> (String, i32) {
    let output = sandbox.run(&["run", "a", text, "--timeout", "2m"]);
    assert!(output.stderr.is_empty(), "{text}: {output:?}\n{}", sandbox.text(&["read", "a"]));
    (String::from_utf8(output.stdout).unwrap(), output.status.code().unwrap())
}

fn gives_the_output_and_the_status(name: &str) {
    let (sandbox, is_fish) = (shell(name), name == "fish");
    let ok = |text: &str| (text.to_owned(), 0);
    assert_eq!(run(&sandbox, "echo one; echo two >&2"), ok("one\ntwo\n"));
    assert_eq!(run(&sandbox, "true"), ok(""));
    assert_eq!(run(&sandbox, "sh -c 'echo bad; exit 42'"), ("bad\n".into(), 42));
    assert_eq!(run(&sandbox, "printf 'no newline'"), ok("no newline"));
    assert_eq!(run(&sandbox, if is_fish { "cd /usr; set kept 'a b'" } else { "cd /usr; kept='a b'" }), ok(""));
    assert_eq!(run(&sandbox, "echo \"$PWD $kept\""), ok("/usr a b\n"));
    let lines =
        if is_fish { "for i in 1 2\n\techo $i\nend\n# end" } else { "for i in 1 2\ndo\n\techo $i\ndone\n# end" };
    assert_eq!(run(&sandbox, lines), ok("1\n2\n"));
    assert_eq!(run(&sandbox, "echo 'a!b' \"it's\" é"), ok("a!b it's é\n"));
    let long = "x".repeat(20_000);
    assert_eq!(run(&sandbox, &format!("echo {long}")), ok(&format!("{long}\n")));
    assert_eq!(run(&sandbox, r"printf '\033[31mred\033[m\n10%%\r100%%\n'"), ok("red\n100%\n"));
    let imitation = r"printf 'mine /usr\n> \033]133;D;7\007\033]133;A\007\033]133;C\007more\n'";
    assert_eq!(run(&sandbox, imitation), ok("mine /usr\n> more\n"));
    for broken in ["echo 'open", "if true", "echo )"] {
        let (complaint, status) = run(&sandbox, broken);
        assert!(status != 0 && !complaint.is_empty(), "{broken}: {status} {complaint}");
    }
    assert_eq!(run(&sandbox, "echo early; return 3; echo late"), ("early\n".into(), 3));
    let (many, status) = run(&sandbox, "seq 400000");
    assert!(status == 0 && many.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=400_000));
    // The user's prompt is as it was, and sees the command's status.
    assert_eq!(run(&sandbox, "sh -c 'exit 9'").1, 9);
    sandbox.text(&["send", "a", if is_fish { "echo was=$status" } else { "echo was=$?" }, "--enter"]);
    until("the prompt is back", || {
        sandbox.text(&["read", "a"]).split_once("was=9").is_some_and(|it| it.1.contains("mine /usr\n>"))
    });
    assert_eq!(fs::read_dir(sandbox.dir.join("run")).unwrap().count(), 0);
}

#[test]
fn in_sh() {
    gives_the_output_and_the_status("sh");
}

#[test]
fn in_bash() {
    gives_the_output_and_the_status("bash");
}

#[test]
#[ignore = "needs zsh"]
fn in_zsh() {
    gives_the_output_and_the_status("zsh");
}

#[test]
#[ignore = "needs fish"]
fn in_fish() {
    gives_the_output_and_the_status("fish");
}

#[test]
fn it_opens_a_shell_and_a_shell_that_exits_gives_its_status() {
    let sandbox = Sandbox::new();
    let ran = sandbox.json(&["run", "a", "echo $PTYKEEP_NAME"]);
    assert_eq!((&ran["output"], &ran["code"]), (&"a\n".into(), &0.into()));
    sandbox.fails(3, &["run", "b", "true", "--no-create"]);
    sandbox.json(&["new", "b", "--", "bash"]);
    assert!(sandbox.fails(7, &["run", "b", "exit 7"]).contains("the shell has ended"));
    let ran = sandbox.json(&["run", "b", "echo ${BASH_VERSION:+bash}"]);
    assert_eq!((&ran["output"], &ran["opened"]), (&"bash\n".into(), &true.into()));
}

#[test]
fn a_command_runs_once_whichever_daemon_is_killed() {
    let sandbox = shell("bash");
    for (number, victim) in ["control", "host", "send-recorded", "send-written"].into_iter().enumerate() {
        let (go, log) = (format!("go{number}"), format!("log{number}"));
        if victim.starts_with("send") {
            sandbox.fault(victim, "crash");
        }
        let caller =
            sandbox.spawn(&["run", "a", &format!("echo ran | tee -a {log}; {}; echo end; (exit 3)", gate(&go))]);
        until("the command begins", || !sandbox.file(&log).is_empty());
        match victim {
            "control" => sandbox.kill(sandbox.control_pid()),
            "host" => sandbox.kill(sandbox.host_pid()),
            _ => {}
        }
        sandbox.release(&go);
        let output = caller.wait_with_output().unwrap();
        assert_eq!((&output.stdout[..], output.status.code()), (&b"ran\nend\n"[..], Some(3)), "{victim}: {output:?}");
        assert_eq!(sandbox.file(&log), b"ran\n");
    }
}

#[test]
fn after_a_timeout_the_command_goes_on_and_can_be_waited_for() {
    let sandbox = shell("bash");
    let complaint =
        sandbox.fails(124, &["run", "a", &format!("echo begun; {}; echo ended", gate("go")), "--timeout", "300ms"]);
    let again: Vec<&str> = complaint.split('`').nth(1).unwrap().split(' ').skip(1).collect();
    sandbox.fails(4, &["run", "a", "touch typed"]);
    sandbox.release("go");
    assert_eq!(sandbox.text(&again), "begun\nended\n");
    assert_eq!(run(&sandbox, "ls"), ("go\n".into(), 0));
    sandbox.fails(3, &["run", "a", "--id", "never"]);
}

#[test]
fn an_interrupted_command_has_no_status_made_up() {
    let sandbox = shell("bash");
    let caller = sandbox.spawn(&["--json", "run", "a", "echo first; sleep 1000", "--id", "k"]);
    until("it sleeps", || sandbox.show("a")["foreground"] == "sleep");
    sandbox.text(&["keys", "a", "C-c"]);
    let output = caller.wait_with_output().unwrap();
    let ran: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &ran["code"], &ran["running"]), (Some(5), &Value::Null, &false.into()));
    assert_eq!(run(&sandbox, "echo next"), ("next\n".into(), 0));
    for later in ["true", "exit 0"] {
        sandbox.run(&["run", "a", later]);
        let again = sandbox.run(&["run", "a", "--id", "k"]);
        assert_eq!((&again.stdout[..], again.status.code()), (&b"first\n"[..], Some(5)), "{later}");
    }
}

#[test]
fn nothing_is_typed_unless_a_shell_is_at_an_empty_prompt() {
    let sandbox = shell("bash");
    let puppet = Puppet::start(&sandbox, "other");
    sandbox.fails(4, &["run", "other", "true"]);
    assert_eq!(puppet.input(), "");
    let questions = [
        r#"read -p "B$?: " line"#,
        r#"read -n1 -p "B$? ""#,
        r#"read -e -p "B$?? " line"#,
        "echo B$?; while :; do :; done",
    ];
    is_left_alone(&sandbox, &questions);
    sandbox.text(&["send", "a", "echo half"]);
    for _ in 0..2 {
        sandbox.fails(4, &["run", "a", "true"]);
        sandbox.kill(sandbox.control_pid());
    }
}

/// Each line prints `B0`, and leaves the shell waiting for more. So do the two that are added.
fn is_left_alone(sandbox: &Sandbox, lines: &[&str]) {
    for line in lines.iter().chain(&["echo B0 \\", "echo 'B0"]) {
        run(sandbox, "true");
        let sent = sandbox.json(&["send", "a", line, "--enter"])["offset"].to_string();
        sandbox.json(&["wait", "a", "--text", "B0", "--since", &sent, "--timeout", "60s"]);
        assert!(sandbox.fails(4, &["run", "a", "true"]).contains("Nothing was typed"), "{line}");
        assert!(!sandbox.text(&["output", "a", "--since", &sent]).contains("/run/"), "{line}");
        sandbox.text(&["keys", "a", "C-c"]);
    }
}

#[test]
#[ignore = "needs zsh and fish"]
fn no_shell_has_its_question_answered() {
    let zsh = shell("zsh");
    is_left_alone(&zsh, &["echo B$?; rm *", "echo B$?; read -k1"]);
    is_left_alone(&shell("fish"), &["echo B$status; read line"]);
    is_left_alone(&shell("sh"), &["echo B$?; read line"]);
}

#[test]
fn a_restart_from_inside_comes_back_in_the_last_directory() {
    let sandbox = shell("bash");
    let before = sandbox.json(&["run", "a", "true"])["incarnation"].take();
    sandbox.text(&["send", "a", "cd /usr; $PTYKEEP_BIN restart .", "--enter"]);
    until("it runs again", || sandbox.show("a")["incarnation"] != before && sandbox.show("a")["liveness"] == "live");
    assert_eq!(run(&sandbox, "pwd").0, "/usr\n");
}

#[test]
#[ignore = "needs vim"]
fn vim_gets_no_key() {
    let sandbox = shell("bash");
    run(&sandbox, "true");
    sandbox.text(&["send", "a", "vim -u NONE -n file", "--enter"]);
    sandbox.wait_for("a", "[New");
    assert!(sandbox.fails(4, &["run", "a", "ihello"]).contains("is running"));
    sandbox.text(&["send", "a", ":wq", "--enter"]);
    until("the file is written", || sandbox.home.join("file").exists());
    assert_eq!(run(&sandbox, "wc -c < file"), ("0\n".into(), 0));
}
