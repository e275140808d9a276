//! `grep`, the parts that `read` gives, and what `wait` has found.

use serde_json::{Value, json};

use crate::rig::Puppet;
use crate::support::{Sandbox, until};

fn finished(sandbox: &Sandbox, name: &str, script: &str) {
    sandbox.script(name, script);
    sandbox.wait_for_exit(name);
}

#[test]
fn grep_searches_screens_and_scrollback_with_wrapped_rows_joined() {
    let sandbox = Sandbox::new();
    let wrapped = format!("{}Needle{}", "a".repeat(77), "z".repeat(100));
    finished(&sandbox, "old", &format!("echo {wrapped}; seq 3000"));
    let live = Puppet::start(&sandbox, "live");
    live.print("one\r\n\x1b[31mnee\x1b[mdle a.c\r\nthree\r\nfour\r\nfive\r\nabc\r\n");
    for _ in 0..2 {
        assert_eq!(sandbox.text(&["grep", "-i", "needle"]), format!("old:{wrapped}\nlive:needle a.c\n"));
        assert_eq!(sandbox.text(&["grep", "^299[89]$", "old"]), "old:2998\nold:2999\n");
        // The second time, they are searched in their checkpoints.
        sandbox.text(&["control", "restart"]);
    }
    assert_eq!(sandbox.text(&["grep", "-liw", "needle"]), "live\n");
    assert_eq!(sandbox.text(&["grep", "-F", "a.c"]), "live:needle a.c\n");
    let near = "live-one\nlive:needle a.c\nlive-three\n--\nlive-five\nlive:abc\n";
    assert_eq!(sandbox.text(&["grep", "-C", "1", "a.c"]), near);
    let line: Value = sandbox.json(&["grep", "three"]);
    assert_eq!((&line["name"], &line["text"]), (&json!("live"), &json!("three")));
    assert_eq!(sandbox.fails(1, &["grep", "absent"]), "");
    assert!(sandbox.fails(2, &["grep", "("]).contains("bad regular expression"));
    assert!(sandbox.fails(3, &["grep", "x", "lvie"]).contains("\"live\""));
    sandbox.text(&["close", "live"]);
    sandbox.fails(1, &["grep", "three"]);
    assert_eq!(sandbox.text(&["grep", "three", "--all"]), "live:three\n");
}

#[test]
fn grep_prints_no_control_character_and_loses_no_match_of_many() {
    let sandbox = Sandbox::new();
    finished(&sandbox, "odd", r"printf 'hit \033]0;title\007\302\233 x\033[2m\n'");
    let printed = sandbox.text(&["grep", "hit"]);
    assert!(printed.starts_with("odd:hit") && !printed.trim_end().contains(char::is_control), "{printed:?}");
    for number in 0..5 {
        finished(&sandbox, &format!("s{number}"), "seq -f 'many %060g' 9000");
    }
    assert_eq!(sandbox.text(&["grep", "^many"]).lines().count(), 45_000);
}

#[test]
fn read_gives_joined_lines_the_last_ones_and_the_text_since_an_offset() {
    let sandbox = Sandbox::new();
    let (puppet, long) = (Puppet::start(&sandbox, "a"), "x".repeat(100));
    puppet.print((1..=100).map(|number| format!("{number}\r\n")).collect::<String>());
    let offset = sandbox.show("a")["offset"].to_string();
    puppet.print(format!("\x1b[1m{long}\x1b[m\r\nwait\rdone\r\n"));
    assert_eq!(sandbox.text(&["read", "a", "--tail", "3", "--join"]), format!("100\n{long}\ndone\n"));
    assert_eq!(sandbox.text(&["read", "a", "--tail", "2"]), format!("{}\ndone\n", &long[80..]));
    assert_eq!(sandbox.text(&["read", "a", "--tail", "53"]).lines().next(), Some("51"));
    assert_eq!(sandbox.text(&["read", "a", "--since", &offset]), format!("{long}\ndone\n"));
    assert_eq!(sandbox.text(&["read", "a", "--since", &offset, "--tail", "1"]), "done\n");
}

#[test]
fn a_wait_tells_what_has_matched_and_where() {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    puppet.print("on port 80 first\r\non port 443 next\r\n");
    let found = |since: &str| sandbox.json(&["wait", "a", "--regex", "port [0-9]+ ", "--since", since])["match"].take();
    let first = found("0");
    assert_eq!((&first["text"], &first["line"]), (&json!("port 80 "), &json!("on port 80 first")));
    assert_eq!(found(&first["offset"].to_string())["text"], "port 443 ");
}

#[test]
fn a_restored_shell_shows_where_the_old_output_ends_and_what_was_running() {
    let sandbox = Sandbox::new();
    sandbox.json(&["run", "a", "echo old words"]);
    sandbox.text(&["send", "a", "sleep 1000", "--enter"]);
    until("it sleeps", || sandbox.show("a")["foreground"] == "sleep");
    sandbox.await_backup("\"last_job\":\"sleep\"");
    sandbox.kill_all_daemons();
    assert!(String::from_utf8_lossy(&sandbox.run(&["ls"]).stderr).contains("`ptykeep restore`"));
    sandbox.text(&["restore"]);
    sandbox.json(&["run", "a", "echo new words"]);
    let text = sandbox.text(&["read", "a", "--scrollback", "--join"]);
    let between = text.split_once("sleep 1000\n").unwrap().1.split_once("new words").unwrap().0;
    assert!(between.contains("sleep was running"), "{text}");
}
