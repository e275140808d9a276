//! The manual for agents is true.

use crate::rig::Rig;
use crate::support::built;

rig_test!(each_command_that_it_shows_succeeds);
fn each_command_that_it_shows_succeeds(rig: &Rig) {
    let manual = rig.text(&["skill"]);
    let script: String = manual.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let script = format!("PATH={}:$PATH\n{script}", built().display());
    let output = rig.program("sh").args(["-exc", &script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8_lossy(&output.stdout);
    for text in [
        "/project/demo\n",
        "built\n",
        "server:Listening on 8080\n",
        "got hello\n",
        &rig.mock.wait_for("Summarise").reply(),
    ] {
        assert!(printed.contains(text), "no {text:?} in {printed}");
    }
    assert!(rig.list(&[]).is_empty());
}

rig_test!(the_guide_can_be_followed);
fn the_guide_can_be_followed(rig: &Rig) {
    assert!(crate::page::follow(rig, "docs/guides/agents.md") >= 3);
    assert_eq!(rig.mock.wait_for("Now write the tests").earlier, ["Explain this project"]);
    rig.mock.wait_for("Proofread the README");
}
