//! Agents sleep, and wake in their conversations.

use crate::rig::Rig;
use crate::support::{is_running, pid_of, until};

rig_test!(a_message_wakes_it_in_its_conversation: claude, codex, gemini, opencode);
fn a_message_wakes_it_in_its_conversation(rig: &Rig, kind: &str) {
    let send = |message: &str| rig.json(&["send", "a", message, "--enter", "--wait", "--timeout", "2m"]);
    let session = rig.json(&["open", "a", "--agent", kind]);
    send("first");
    rig.json(&["sleep", "a"]);
    assert!(!is_running(pid_of(&session)));
    until("only our own processes are left", || rig.processes().iter().all(|pid| rig.daemons().contains(pid)));
    send("second");
    assert_eq!(rig.mock.wait_for("second").earlier, ["first"]);
    rig.json(&["restart", "a"]);
    send("third");
    assert_eq!(rig.mock.wait_for("third").earlier, ["first", "second"]);
    assert_eq!(rig.show("a")["id"], session["id"]);
}
