//! The commands that config.toml runs on events.

use serde_json::Value;

use crate::rig::Puppet;
use crate::support::{Sandbox, until};

#[test]
fn a_command_gets_its_events_whatever_the_others_do() {
    let rule = |events: &str, command: &str| format!("[[notify]]\nevents = [{events}]\ncommand = [{command}]\n");
    let config = [
        rule("'attention', 'started'", "'sleep', '1000'"),
        rule("'attention'", "'/absent'"),
        rule("'attention'", "'false'"),
        rule("'attention'", r#"'sh', '-c', 'cat >> "$HOME/told"'"#),
    ];
    let sandbox = Sandbox::with_config(&config.concat());
    let puppet = Puppet::start(&sandbox, "a");
    puppet.report("blocked");
    puppet.report("working");
    puppet.print("\x1b]9;$(touch \"$HOME/injected\")\x07");
    until("both are told", || sandbox.file("told").iter().filter(|&&byte| byte == b'\n').count() == 2);
    let told: Vec<Value> =
        serde_json::Deserializer::from_slice(&sandbox.file("told")).into_iter().map(Result::unwrap).collect();
    assert_eq!(told, Vec::from_iter(sandbox.events().into_iter().filter(|event| event["type"] == "attention")));
    assert!(!sandbox.home.join("injected").exists());
    sandbox.script("fine", "true");
    sandbox.wait_for_exit("fine");
    sandbox.script("broken", "false");
    until("a failure is told", || String::from_utf8_lossy(&sandbox.file("told")).contains("broken"));
    assert!(!String::from_utf8_lossy(&sandbox.file("told")).contains("fine"));
    until("the failure is logged", || sandbox.text(&["logs"]).contains("/absent"));
    until("the one that hangs is killed", || sandbox.text(&["logs"]).contains("killed after"));
}

#[test]
fn a_wrong_rule_is_refused_with_its_cause() {
    for (rule, cause) in
        [("events = ['atention']\ncommand = ['true']", "atention"), ("events = ['seen']\ncommand = 'a b'", "as a list")]
    {
        let sandbox = Sandbox::with_config(&format!("[[notify]]\n{rule}\n"));
        assert!(sandbox.fails(2, &["control", "restart"]).contains(cause));
    }
}
