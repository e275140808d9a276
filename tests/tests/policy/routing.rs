use std::collections::BTreeSet;

use serde_json::json;

use crate::stand_in::*;
use crate::support::Sandbox;

/// The view keys of each window.
fn layout(sandbox: &Sandbox) -> Vec<(String, Vec<String>)> {
    let windows = sandbox.json(&["workspace", "show", "w"])["windows"].take();
    windows
        .as_array()
        .unwrap()
        .iter()
        .map(|window| (window["name"].as_str().unwrap().to_owned(), column(&window["views"], "key")))
        .collect()
}

fn words(sandbox: &Sandbox) -> String {
    layout(sandbox).iter().map(|(name, keys)| format!("{name}:{}", keys.concat())).collect::<Vec<_>>().join(" ")
}

fn filled(names: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.text(&["workspace", "resize", "w", "80x10"]);
    names.split(' ').for_each(|name| _ = sandbox.text(&["open", name, "--workspace", "w", "--", "cat"]));
    sandbox
}

#[test]
fn thirty_concurrent_routes_of_ten_documents_give_ten_sessions_and_no_duplicate_window() {
    let sandbox = Sandbox::new();
    sandbox.text(&["workspace", "resize", "w", "100x25"]);
    let names: Vec<String> = (0..30).map(|number| format!("docs/{}.md", number % 10)).collect();
    let opens: Vec<Vec<&str>> = names.iter().map(|name| vec!["open", name, "--workspace", "w", "--", "cat"]).collect();
    let opened = race(&sandbox, &opens, || {});
    assert_eq!(opened.iter().map(|session| session["pid"].as_u64().unwrap()).collect::<BTreeSet<_>>().len(), 10);
    let sizes: Vec<_> = layout(&sandbox).into_iter().map(|(name, keys)| format!("{name} {}", keys.len())).collect();
    assert_eq!(sizes, ["main 4", "stash 4", "stash-2 2"]);
    let main = sandbox.json(&["workspace", "show", "w"])["windows"][0]["views"].take();
    assert_eq!(main[3]["rect"], json!({"x": 50, "y": 12, "cols": 50, "rows": 13}));
    let events = sandbox.events().len();
    assert_eq!(sandbox.json(&["workspace", "resync"])["moved"], json!([]));
    assert_eq!(sandbox.events().len(), events);
}

#[test]
fn focus_swaps_with_the_view_that_was_focused_longest_ago() {
    let sandbox = filled("a b c d");
    sandbox.text(&["open", "a", "--focus"]);
    sandbox.text(&["open", "d", "--focus"]);
    assert_eq!(words(&sandbox), "main:ad stash:cb");
}

#[test]
fn resync_fills_holes_and_merges_stashes_once() {
    let sandbox = filled("a b c d e f");
    for name in ["b", "c", "e"] {
        _ = sandbox.text(&["kill", name]);
    }
    assert_eq!(words(&sandbox), "main:a stash:d stash-2:f");
    assert_eq!(column(&sandbox.json(&["workspace", "resync", "w"])["moved"], "key"), ["d", "f"]);
    assert_eq!(words(&sandbox), "main:ad stash:f");
    assert_eq!(sandbox.json(&["workspace", "resync", "w"])["moved"], json!([]));
    sandbox.text(&["workspace", "resize", "w", "40x10"]);
    assert_eq!(words(&sandbox), "main:d stash:a stash-2:f");
}

#[test]
fn undo_puts_a_view_back_in_its_place() {
    let sandbox = filled("a b c");
    sandbox.text(&["close", "a"]);
    sandbox.text(&["undo"]);
    assert_eq!(words(&sandbox), "main:ab stash:c");
}

#[test]
fn the_minimum_pane_can_be_configured() {
    let sandbox = Sandbox::with_config("min_pane = \"20x5\"");
    sandbox.text(&["workspace", "resize", "w", "60x5"]);
    for name in ["a", "b", "c", "d"] {
        _ = sandbox.text(&["open", name, "--workspace", "w", "--", "cat"]);
    }
    assert_eq!(words(&sandbox), "main:abc stash:d");
}

#[test]
fn two_apps_that_open_the_same_names_while_control_starts_and_dies_get_one_session_each() {
    let sandbox = Sandbox::new();
    sandbox.fault("spawn-launched", "crash");
    let names: Vec<String> = (0..22).map(|number| format!("n{}", number / 2)).collect();
    let opens: Vec<Vec<&str>> = names
        .iter()
        .zip(["one", "two"].iter().cycle())
        .map(|(name, app)| vec!["open", name, "--app", app, "--", "cat"])
        .collect();
    let opened = race(&sandbox, &opens, || {});
    assert!(opened.chunks(2).all(|pair| pair[0]["id"].is_string() && pair[0]["id"] == pair[1]["id"]), "{opened:?}");
    let listed = sandbox.json(&["ls", "--all"]);
    assert_eq!(
        listed.as_array().unwrap().iter().map(|session| session["views"].as_array().unwrap().len()).collect::<Vec<_>>(),
        [2; 11]
    );
}
