//! What a new session does not inherit from its creator's terminal or tool call.

use ptykeep_client::{Client, api};
use ptykeep_shared::dir::Dir;
use serde_json::json;

use crate::support::Sandbox;

const SHOW: &str = r#"echo "<$TMUX,$COLUMNS,$TERM_PROGRAM,$KITTY_PID,$CODEX_THREAD_ID,$NO_COLOR,$PAGER,$API_KEY>""#;

/// Runs `ptykeep new` as a child of a user's shell that has `own`, with `added` set for that command alone.
fn seen(own: &str, added: &str, flags: &str) -> String {
    let sandbox = Sandbox::new();
    let line = format!(r#"{added} "$0" new a {flags} -- sh -c "$1"; exit $?"#);
    let mut shell = sandbox.program("env");
    shell.args(own.split_whitespace()).args(["sh", "-c", &line]).arg(&sandbox.executable).arg(SHOW);
    assert!(shell.output().unwrap().status.success());
    sandbox.wait_for_exit("a");
    sandbox.text(&["read", "a"]).trim().to_owned()
}

#[test]
fn the_terminal_goes_and_the_users_settings_stay() {
    let own = "TMUX=t COLUMNS=9 TERM_PROGRAM=p KITTY_PID=1 NO_COLOR=1 PAGER=cat API_KEY=k";
    assert_eq!(seen(own, "", ""), "<,,,,,1,cat,k>");
    assert_eq!(seen(own, "", "--env TMUX=mine --env TERM_PROGRAM=mine"), "<mine,,mine,,,1,cat,k>");
}

#[test]
fn what_a_tool_call_has_set_is_as_the_user_had_it() {
    let call = "CODEX_THREAD_ID=t NO_COLOR=1 PAGER=cat";
    assert_eq!(seen("PAGER=most API_KEY=k", call, ""), "<,,,,,,most,k>");
    assert_eq!(seen("NO_COLOR=1", call, "--env CODEX_THREAD_ID=mine"), "<,,,,mine,1,,>");
}

#[test]
fn an_app_keeps_the_name_of_its_own_terminal() {
    let sandbox = Sandbox::new();
    let env = json!({"TERM_PROGRAM": "app", "TMUX": "t", "CODEX_THREAD_ID": "t", "NO_COLOR": "1"});
    let params = json!({"name": "a", "command": ["/bin/sh", "-c", SHOW], "env": env});
    sandbox.text(&["control", "start"]);
    let mut client = Client::new(Dir::at(&sandbox.dir).unwrap(), &sandbox.executable);
    client.call(&serde_json::from_value::<api::New>(params).unwrap()).unwrap();
    sandbox.wait_for_exit("a");
    assert_eq!(sandbox.text(&["read", "a"]).trim(), "<,,app,,,,,>");
}
