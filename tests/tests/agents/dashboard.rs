//! A real agent, answered from the dashboard on a phone. It needs Chromium, and `npm ci && npm run build` in the page's folder.

use std::io::{BufRead, BufReader};

use crate::rig::{Rig, web_folder};

rig_test!(a_phone_answers_a_dialog_and_sends_a_message: claude);
fn a_phone_answers_a_dialog_and_sends_a_message(rig: &Rig, kind: &str) {
    rig.json(&["open", "a", "--agent", kind, "--size", "110x32"]);
    let page = web_folder().join("dist");
    let mut server = rig.spawn(&["dashboard", "--port", "0", "--page", page.to_str().unwrap()]);
    let link = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    rig.json(&["send", "a", "RUN<touch approved>", "--enter"]);
    let mut phone = rig.program("node");
    let output = phone
        .arg(web_folder().join("test/agent.js"))
        .args([&link, "a", "touch approved", "from the phone"])
        .output()
        .unwrap();
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    rig.mock.wait_for("from the phone");
    assert!(rig.project.join("approved").exists());
    assert_eq!((rig.show("a")["cols"].take(), rig.show("a")["rows"].take()), (110.into(), 32.into()));
}
