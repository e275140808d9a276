//! Claude Code's agent teams, on `ptykeep tmux`.

use serde_json::Value;

use crate::rig::Rig;
use crate::support::eventually;

rig_test!(a_teammate_is_a_child_session_with_its_own_state: claude);
fn a_teammate_is_a_child_session_with_its_own_state(rig: &Rig, kind: &str) {
    let teams = ["--tmux", "--env", "CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1", "--", "--teammate-mode", "tmux"];
    let lead = rig.json(&[&["open", "lead", "--agent", kind], &teams[..]].concat());
    rig.wait_until_ready("lead", kind);
    rig.text(&["send", "lead", "TEAMMATE<count the files>", "--enter"]);
    let is_mate = |it: &Value| it["parent"] == lead["id"] && it["activity"]["state"] == "done" && it["turns"] == 1;
    let mate = eventually("the teammate has finished", || rig.list(&[]).into_iter().find(is_mate));
    rig.mock.wait_for("idle_notification");
    assert_eq!(rig.text(&["tmux", "lsp", "-a", "-F", "#{pane_pid}"]), format!("{}\n{}\n", lead["pid"], mate["pid"]));
    assert!(rig.screen(mate["id"].as_str().unwrap()).contains("Message from @team-lead"));
}
