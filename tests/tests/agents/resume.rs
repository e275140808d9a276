//! Agents come back in their conversations after a loss, with nothing set up.

use crate::rig::Rig;

rig_test!(a_prompted_agent_comes_back: claude, gemini);
fn a_prompted_agent_comes_back(rig: &Rig, kind: &str) {
    rig.open("a", kind);
    rig.converse("a", "first");
    rig.kill_both_daemons();
    assert_eq!(rig.json(&["restore"])[0]["action"], "resumed");
    rig.wait_until_ready("a", kind);
    assert_eq!(rig.converse("a", "second").earlier, ["first"]);
}
