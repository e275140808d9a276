use ptykeep_api::{Caller, Code};
use ptykeep_engine::policy::export::export;
use ptykeep_engine::requests::change::Change;
use ptykeep_shared::status::Status;
use serde_json::{Value, json};

use super::scenario::Scenario;

fn complete(as_of: u64, views: Value) -> Value {
    json!({"app": "ide", "complete": true, "as_of": as_of, "workspaces": [{"name": "w", "views": views}]})
}

#[test]
fn an_old_inventory_neither_drops_a_newer_view_nor_undoes_a_later_close() {
    let mut scenario = Scenario::new();
    let closed = scenario.open("a", "ide");
    let as_of = scenario.seq();
    let newer = scenario.open("b", "ide");
    scenario.close(closed, &Caller::default());
    let applied = scenario.apply(complete(as_of, json!([{"key": "a", "session": "a"}]))).unwrap();
    assert_eq!((applied.kept.len(), applied.dropped), (0, vec!["a".to_owned()]));
    assert!(scenario.record(closed).closed.is_some() && scenario.record(newer).closed.is_none());
    scenario.apply(complete(scenario.seq(), json!([{"key": "a", "session": "a"}]))).unwrap();
    assert!(scenario.record(closed).closed.is_none() && scenario.record(newer).closed.is_some());
}

#[test]
fn a_mass_drop_is_refused_and_changes_nothing() {
    for (sessions, listed, refused) in [(5, 0, false), (6, 0, true), (12, 6, false), (12, 5, true)] {
        let mut scenario = Scenario::new();
        (0..sessions).for_each(|number| _ = scenario.open(&number.to_string(), "ide"));
        let (views, writes): (Vec<Value>, _) =
            ((0..listed).map(|number| json!({"key": number.to_string()})).collect(), scenario.writes());
        let result = scenario.apply(complete(scenario.seq(), views.into()));
        assert_eq!(result.err().map(|error| error.code), refused.then_some(Code::Conflict), "{sessions} {listed}");
        assert_eq!(scenario.writes() == writes, refused);
    }
}

#[test]
fn the_survivor_is_at_home_then_canonical_then_first() {
    let mut scenario = Scenario::new();
    for name in ["ide/x", "ide/y", "z"] {
        _ = scenario.open(name, "ide");
    }
    let applied = scenario.apply(json!({"app": "ide", "complete": true, "as_of": scenario.seq(), "workspaces": [
        {"name": "wrong", "project": "q", "views": [
            {"key": "x", "session": "ide/x", "project": "p"}, {"key": "y1", "session": "ide/y"}, {"key": "z1", "session": "z"}]},
        {"name": "right", "project": "p", "views": [
            {"key": "x2", "session": "ide/x", "project": "p"}, {"key": "y", "session": "ide/y"}, {"key": "z2", "session": "z"}]},
    ]}));
    assert_eq!(applied.unwrap().kept, ["z1", "x2", "y"]);
}

#[test]
fn dedup_leaves_the_last_view_of_a_running_session_and_takes_that_of_one_that_has_exited() {
    let mut scenario = Scenario::new();
    let [first, running, exited] = ["a", "b", "c"].map(|name| scenario.open(name, "ide"));
    scenario.exit(exited, Status::Code(0));
    let views: Vec<Value> = ["a", "b", "c"].map(|name| json!({"key": name, "project": "p", "agent_name": "n"})).into();
    let applied = scenario.apply(complete(scenario.seq(), views.into())).unwrap();
    assert_eq!([applied.kept, applied.conflicts, applied.duplicates], [["a"], ["b"], ["c"]]);
    assert_eq!([first, running, exited].map(|id| scenario.record(id).closed.is_some()), [false, false, true]);
}

#[test]
fn the_same_inventory_again_writes_nothing_and_its_data_comes_back() {
    let mut scenario = Scenario::new();
    scenario.open("a", "ide");
    let inventory =
        complete(scenario.seq(), json!([{"key": "k", "session": "a", "window": "stash", "data": {"x": [1.5, "é"]}}]));
    scenario.apply(inventory.clone()).unwrap();
    let before = (scenario.writes(), scenario.seq());
    scenario.apply(inventory).unwrap();
    let exported = serde_json::to_value(export(scenario.state(), &"ide".to_owned()).unwrap()).unwrap();
    assert_eq!(exported["workspaces"][0]["views"][0]["data"], json!({"x": [1.5, "é"]}));
    scenario.apply(exported).unwrap();
    assert_eq!((scenario.writes(), scenario.seq()), before);
}

#[test]
fn a_key_alone_never_reaches_another_apps_session() {
    let mut scenario = Scenario::new();
    scenario.open("k", "other");
    assert_eq!(scenario.apply(complete(scenario.seq(), json!([{"key": "k"}]))).unwrap().unknown, ["k"]);
}

#[test]
fn a_name_that_has_moved_costs_no_session_its_last_view() {
    for (taker, conflicts) in [("other", 0), ("ide", 1)] {
        let mut scenario = Scenario::new();
        let id = scenario.open("a", "ide");
        scenario.change(id, Change::Rename("b".parse().unwrap()));
        scenario.open("a", taker);
        let applied = scenario.apply(complete(scenario.seq(), json!([{"key": "a", "session": "a"}]))).unwrap();
        assert!(scenario.record(id).closed.is_none() && applied.conflicts.len() == conflicts, "{applied:?}");
    }
}

#[test]
fn an_old_inventory_does_not_drop_a_view_that_has_been_opened_again() {
    let mut scenario = Scenario::new();
    let id = scenario.open("a", "ide");
    let stale = complete(scenario.seq(), json!([]));
    scenario.open("a", "ide");
    scenario.apply(stale).unwrap();
    assert!(scenario.record(id).closed.is_none());
}
