//! What our plugin has opencode write to its terminal.

use std::fs;

use crate::rig::Rig;
use crate::support::until;

/// The bodies of the session's OSC 7501 sequences.
fn reports(rig: &Rig) -> Vec<String> {
    let output = rig.output("a");
    let bodies = output.split("\x1b]7501;").skip(1).filter_map(|rest| Some(rest.split_once("\x1b\\")?.0));
    bodies.map(|body| body.replace("state=", "").replace(":source=hook", "")).collect()
}

rig_test!(each_change_is_reported_once_by_two_copies);
fn each_change_is_reported_once_by_two_copies(rig: &Rig) {
    let mut expected: Vec<&str> = Vec::new();
    let mut expect = |more: &[&'static str]| {
        expected.extend(more);
        until(&format!("it reports {more:?}"), || reports(rig).len() >= expected.len());
        assert_eq!(reports(rig), expected);
    };
    // "approve bash: sh job" and "Which?"
    let (permission, question) =
        ("blocked:kind=permission:msg=YXBwcm92ZSBiYXNoOiBzaCBqb2I=", "blocked:kind=question:msg=V2hpY2g/");
    fs::write(rig.project.join("job"), "opencode run nested").unwrap();
    rig.text(&["agent", "setup", "opencode"]);
    rig.open("a", "opencode");
    expect(&["idle"]);

    rig.type_line("a", "DELEGATE<RUN<sh job>>");
    expect(&["working", permission]);
    rig.approve("a", "opencode");
    expect(&["working", "done"]);
    rig.mock.wait_for("nested");

    rig.type_line("a", "ASK<Which?>");
    expect(&["working", question]);
    rig.wait_for_screen("a", "dismiss");
    rig.text(&["keys", "a", "Enter"]);
    expect(&["working", "done"]);

    rig.type_line("a", "SLOW100");
    rig.wait_for_screen("a", "tick1");
    rig.text(&["keys", "a", "Escape"]);
    rig.wait_for_screen("a", "again to interrupt");
    rig.text(&["keys", "a", "Escape"]);
    expect(&["working", "idle"]);

    rig.type_line("a", "REFUSE");
    expect(&["working", "error"]);
    rig.converse("a", "last");
    expect(&["working", "done"]);
}
