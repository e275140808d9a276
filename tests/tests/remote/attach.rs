//! `attach` across a link that breaks.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::network::{Desk, Machine};
use crate::rig::{Random, Tmux, Window, assert_same, count, gate};
use crate::support::until;

/// Numbered lines, so that no loss or repeat can hide.
fn lines(letter: char, range: std::ops::Range<usize>) -> Vec<u8> {
    range.flat_map(|number| format!("{letter}{number:07}\n").into_bytes()).collect()
}

/// What was shown between two marks, without the notices and the rows that they put back.
fn without_notices(shown: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(shown);
    let mut parts = text.split("\x1b7");
    let kept: String = parts.next().into_iter().chain(parts.map(|part| part.split_once("\x1b8").unwrap().1)).collect();
    kept.split_once("<begin>").unwrap().1.split_once("<done>").unwrap().0.into()
}

/// The program prints a part of `out` for each part of its input, so both ways are busy at each cut.
fn exchange(machine: &Machine, parts: usize, input: usize, output: usize) {
    std::fs::write(machine.home.join("out"), lines('o', 0..parts * output)).unwrap();
    let (input, output) = (9 * input, 9 * output);
    let script = format!(
        "stty raw -echo; printf ready; {}; printf '<begin>'; for part in $(seq 0 {}); do \
         dd if=out bs={output} skip=$part count=1 status=none; head -c {input} >> got; done; printf '<done>'; exit 7",
        gate("go"),
        parts - 1
    );
    machine.script("a", &script);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_link_cut_ten_times_loses_and_repeats_no_byte_in_either_direction() {
    const PARTS: usize = 20;
    let (desk, mut random) = (Desk::new(), Random(8));
    let machine = desk.machine("box");
    exchange(&machine, PARTS, 4000, 20_000);
    let mut window = Window::open(&desk, &["--ssh", "box", "attach", "a"]).ready();
    window.expect("ready");
    machine.release("go");
    for cut in 0..10 {
        let typed = lines('i', 8000 * cut..8000 * (cut + 1));
        let (first, rest) = typed.split_at(36_000 + 1 + random.below(30_000) as usize);
        until("the link is up", || machine.file("got").len() >= 72_000 * cut && machine.show("a")["clients"] == 1);
        match cut % 3 {
            // The terminal takes input that is never acknowledged, and prints what never arrives.
            0 => {
                machine.mute();
                window.press(first);
                until("the input arrives", || machine.file("got").len() >= 72_000 * cut + 36_000);
            }
            // Input is lost on its way.
            1 => {
                machine.deafen();
                window.press(first);
            }
            _ => window.press(first),
        }
        machine.cut();
        window.press(rest);
    }
    assert_eq!(window.status(), 7);
    assert_same(&machine.file("got"), &lines('i', 0..PARTS * 4000), "input");
    assert_same(&without_notices(&window.shown()), &machine.file("out"), "output");
    assert_eq!(machine.logins(), 11);
}

#[test]
#[ignore = "needs OpenSSH"]
fn with_pipes_it_is_as_exact_and_says_on_standard_error_that_it_reconnects() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    exchange(&machine, 3, 100, 200_000);
    let mut attach = desk.command(&["--ssh", "box", "attach", "a"]);
    let errors = std::fs::File::create(desk.home.join("errors")).unwrap();
    let mut attach = attach.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
    let (mut input, mut output) = (attach.stdin.take().unwrap(), attach.stdout.take().unwrap());
    let reader = std::thread::spawn(move || {
        let mut shown = Vec::new();
        output.read_to_end(&mut shown).map(|_| shown).unwrap()
    });
    machine.await_clients("a", 1);
    machine.release("go");
    for part in 0..3 {
        until("it is connected", || count(&desk.file("errors"), "reconnected") == part);
        machine.unplug();
        until("it says so", || count(&desk.file("errors"), "reconnecting") == part + 1);
        input.write_all(&lines('i', 100 * part..100 * (part + 1))).unwrap();
        machine.plug_in();
    }
    assert_eq!(attach.wait().unwrap().code(), Some(7));
    assert_same(&machine.file("got"), &lines('i', 0..300), "input");
    assert_same(&without_notices(&reader.join().unwrap()), &machine.file("out"), "output");
}

#[test]
#[ignore = "needs tmux and OpenSSH"]
fn the_notice_covers_the_top_row_only_while_the_link_is_down() {
    let desk = Desk::new();
    let (machine, tmux) = (desk.machine("box"), Tmux::new(&desk));
    machine.script("a", r"printf '\033[1;32mtop 日本\033[m row\n\033[3;20r\033[?6h\033[4mprompt '; exec cat");
    let pane = tmux.pane("attached", r#""$P" --ssh box attach -q a"#);
    pane.expect("prompt");
    let before = pane.look();
    machine.unplug();
    pane.expect("ptykeep: reconnecting");
    machine.plug_in();
    pane.expect("top 日本 row");
    assert_eq!(pane.look(), before);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_link_that_falls_silent_is_replaced() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    machine.script("a", "echo ready; exec cat > got");
    let mut window = Window::open(&desk, &["--ssh", "box", "attach", "a"]).ready();
    window.press("before\r");
    until("it arrives", || machine.file("got") == b"before\n");
    machine.mute();
    machine.deafen();
    window.press("during\r");
    window.expect("it has fallen silent");
    window.expect("during");
    window.detach();
    until("it arrives", || machine.file("got") == b"before\nduring\n");
}

#[test]
#[ignore = "needs OpenSSH"]
fn giving_up_on_a_broken_link_is_unverifiable_and_names_the_input_in_doubt() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let mut window = Window::open(&desk, &["--ssh", "box", "attach", "a", "--", "sh", "-c", "echo ready; cat"]).ready();
    window.expect("ready");
    machine.unplug();
    window.expect("reconnecting");
    window.press("four\x1c");
    assert_eq!(window.status(), 5);
    window.expect("may not have got the last 4 bytes");
    assert_eq!((window.settings(), &machine.show("a")["liveness"]), (window.first_settings.clone(), &"live".into()));
}

#[test]
#[ignore = "needs OpenSSH"]
fn what_happened_during_an_outage_is_found_afterwards() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    machine.script("a", &format!("echo ready; {}; echo moved; {}; echo last; exit 3", gate("first"), gate("second")));
    let mut window = Window::open(&desk, &["--ssh", "box", "attach", "a"]).ready();
    window.expect("ready");
    machine.unplug();
    machine.kill(machine.host_pid());
    machine.release("first");
    machine.wait_for("a", "moved");
    machine.plug_in();
    window.expect("moved");
    machine.unplug();
    machine.release("second");
    machine.wait_for_exit("a");
    machine.plug_in();
    assert_eq!(window.status(), 3);
    window.expect("last");
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_bridge_that_is_killed_is_replaced_and_none_is_left() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    machine.script("a", "echo ready; exec cat");
    let mut window = Window::open(&desk, &["--ssh", "box", "attach", "a"]).ready();
    window.expect("ready");
    desk.kill(desk.processes_with(&["bridge"])[0]);
    window.press("again");
    window.expect("again");
    window.detach();
    until("all has ended", || desk.processes().is_empty() && machine.processes_with(&["link"]).is_empty());
    assert!(
        !std::fs::read_dir(&desk.home).unwrap().any(|it| it.unwrap().file_name().to_string_lossy().contains("bridge"))
    );
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_session_that_attach_starts_belongs_to_the_other_machine_and_follows_the_forwarded_agent() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    std::fs::create_dir(machine.home.join("work")).unwrap();
    let agent = desk.home.join("agent");
    assert!(desk.program("ssh-agent").arg("-a").arg(&agent).output().unwrap().status.success());
    assert!(desk.program("ssh-add").arg("key").env("SSH_AUTH_SOCK", &agent).output().unwrap().status.success());
    let script =
        r#"echo "<$MACHINE:$SECRET:$TERM:$PWD>"; while read word; do echo "$word $(ssh-add -l | cut -c1-10)"; done"#;
    let mut command =
        Window::command(&desk, &["--ssh", "box", "attach", "a", "--cwd", "work", "--", "sh", "-c", script]);
    command.env("SSH_AUTH_SOCK", &agent).env("SECRET", "s").env("TERM", "vt100");
    let mut window = Window::run(command, (200, 24)).ready();
    window.expect(format!("<box::vt100:{}/work>", machine.home.display()));
    window.press("first\r");
    window.expect("first 256 SHA256");
    machine.cut();
    window.press("second\r");
    window.expect("second 256 SHA256");
    window.detach();
}

#[test]
#[ignore = "needs OpenSSH"]
fn only_the_first_login_asks_for_a_passphrase() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    assert!(
        desk.program("ssh-keygen")
            .args(["-q", "-p", "-a", "1", "-N", "sesame", "-f", "identity"])
            .output()
            .unwrap()
            .status
            .success()
    );
    machine.script("a", "echo ready; exec cat > got");
    let mut window = Window::sized(&desk, &["--ssh", "box", "attach", "a"], (200, 24));
    window.expect("passphrase");
    window.press("sesame\r");
    window.expect("ready");
    machine.cut();
    window.expect("Permission denied");
    window.press("\x1c");
    assert_eq!((window.status(), count(&window.shown(), "passphrase")), (5, 1));
    let mut batch = Window::open(&desk, &["--ssh", "box", "--batch", "ls"]);
    assert_eq!((batch.status(), count(&batch.shown(), "passphrase")), (5, 0));
    assert_eq!(machine.file("got"), b"");
}

#[test]
#[ignore = "needs OpenSSH"]
fn it_never_becomes_the_master_of_other_logins_and_shows_a_last_byte_that_is_no_character() {
    let desk = Desk::new();
    let machine = desk.machine("box");
    let config = String::from_utf8(desk.file("ssh_config")).unwrap();
    std::fs::write(desk.home.join("ssh_config"), config + "ControlMaster auto\nControlPath ./master\n").unwrap();
    machine.script("a", &format!(r"echo ready; {}; printf 'caf\351'", gate("end")));
    let mut window = Window::open(&desk, &["--ssh", "box", "attach", "a"]);
    window.expect("ready");
    assert!(!desk.home.join("master").exists());
    machine.release("end");
    assert_eq!(window.status(), 0);
    window.expect(b"caf\xe9");
}
