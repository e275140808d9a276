use std::fs;

use serde_json::Value;

use super::support::Sandbox;
use super::{drill, scenario};

#[test]
fn a_violation_comes_with_a_command_that_replays_the_same_faults() {
    let sandbox = Sandbox::new();
    let (only, updater) = ("kill-host,kill-control,restart-control", "echo 'it is' done");
    let args = ["run", "--faults", "8", "--floods", "0", "--only", only, "--update-with", updater, "--report", "r"];
    let output = drill(&sandbox, &args).output().unwrap();
    let (text, progress) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(progress.contains("step 8 of 8: upgrade") && text.contains("update: after step 8 (upgrade): "), "{text}");
    let steps = || {
        let report: Value = serde_json::from_slice(&fs::read(sandbox.home.join("r/report.json")).unwrap()).unwrap();
        fs::remove_dir_all(sandbox.home.join("r")).unwrap();
        report["steps"].as_array().unwrap().iter().map(|step| step["name"].clone()).collect::<Vec<_>>()
    };
    let (first, replay) = (steps(), text.lines().last().unwrap().strip_prefix("Replay: ").unwrap());
    let again = sandbox.program("sh").args(["-c", replay]).env("TMPDIR", sandbox.root()).output().unwrap();
    assert_eq!((again.status.code(), steps()), (Some(1), first));
}

#[test]
fn the_files_agree_and_escape_what_users_wrote() {
    let sandbox = Sandbox::new();
    let steps = "sessions = {lines = 2}\nstep = [{do = 'stop-control', for = '2s'}]";
    let file = scenario(&sandbox, format!("name = \"<script>&\\u001b[2J\"\n{steps}"));
    let updater = r#"printf '"><img src=x>\1' >&2; false"#;
    let output =
        drill(&sandbox, &["run", "--scenario", file, "--update-with", updater, "--report", "a/b"]).output().unwrap();
    assert!(output.status.code() == Some(1) && !output.stdout.contains(&0x1b), "{output:?}");
    let read = |name: &str| fs::read_to_string(sandbox.home.join("a/b").join(name)).unwrap();
    let (json, junit, html) = (read("report.json"), read("junit.xml"), read("timeline.html"));
    let json: Value = serde_json::from_str(&json).unwrap();
    assert!(json["passed"] == false && json["title"].as_str().unwrap().starts_with("<script>&\x1b"));
    assert!(json["pauses"].as_array().unwrap().iter().any(|pause| pause["what"] == "control"));
    for page in [&junit, &html] {
        assert!(page.contains("&lt;script&gt;&amp;") && page.contains("&quot;&gt;&lt;img src=x&gt;"), "{page}");
        assert!(!page.contains("<script") && !page.contains("<img") && !page.contains(['\x01', '\x1b']));
    }
    assert!(junit.contains("failures=\"1\"") && junit.contains("name=\"update\"><failure "), "{junit}");
    assert_eq!(junit.matches("<testcase ").count(), json["checks"].as_array().unwrap().len());
    for lane in ["<b>stop-control</b>", "<b>control paused</b>", "<b>violations</b>"] {
        assert!(html.lines().any(|line| line.starts_with(lane) && line.contains("<i ")), "{lane}");
    }
    assert!(!html.contains("href=") && !html.contains("url(") && !html.contains("://"));
}
