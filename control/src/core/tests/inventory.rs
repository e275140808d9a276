use ptykeep_api::{Caller, Code};
use ptykeep_shared::status::Status;
use serde_json::{Value, json};

use super::world::*;

fn complete(as_of: u64, views: Value) -> Value {
    json!({"app": "ide", "complete": true, "as_of": as_of, "workspaces": [{"name": "w", "views": views}]})
}

#[test]
fn an_old_inventory_neither_drops_a_newer_view_nor_undoes_a_later_close() {
    let mut world = World::new();
    let closed = world.open("a", "ide");
    let as_of = world.seq();
    let newer = world.open("b", "ide");
    world.close(closed, &Caller::default());
    let applied = world.apply(complete(as_of, json!([{"key": "a", "session": "a"}]))).unwrap();
    assert_eq!((applied.kept.len(), applied.dropped), (0, vec!["a".to_owned()]));
    assert!(world.record(closed).closed.is_some() && world.record(newer).closed.is_none());
    world.apply(complete(world.seq(), json!([{"key": "a", "session": "a"}]))).unwrap();
    assert!(world.record(closed).closed.is_none() && world.record(newer).closed.is_some());
}

#[test]
fn a_mass_drop_is_refused_and_changes_nothing() {
    for (sessions, listed, refused) in [(5, 0, false), (6, 0, true), (12, 6, false), (12, 5, true)] {
        let mut world = World::new();
        (0..sessions).for_each(|number| _ = world.open(&number.to_string(), "ide"));
        let (views, writes): (Vec<Value>, _) =
            ((0..listed).map(|number| json!({"key": number.to_string()})).collect(), world.writes);
        let result = world.apply(complete(world.seq(), views.into()));
        world.commit();
        assert_eq!(result.err().map(|error| error.code), refused.then_some(Code::Conflict), "{sessions} {listed}");
        assert_eq!(world.writes == writes, refused);
    }
}

#[test]
fn the_survivor_is_at_home_then_canonical_then_first() {
    let mut world = World::new();
    ["ide/x", "ide/y", "z"].iter().for_each(|name| _ = world.open(name, "ide"));
    let applied = world.apply(json!({"app": "ide", "complete": true, "as_of": world.seq(), "workspaces": [
        {"name": "wrong", "project": "q", "views": [
            {"key": "x", "session": "ide/x", "project": "p"}, {"key": "y1", "session": "ide/y"}, {"key": "z1", "session": "z"}]},
        {"name": "right", "project": "p", "views": [
            {"key": "x2", "session": "ide/x", "project": "p"}, {"key": "y", "session": "ide/y"}, {"key": "z2", "session": "z"}]},
    ]}));
    assert_eq!(applied.unwrap().kept, ["z1", "x2", "y"]);
}

#[test]
fn dedup_leaves_the_last_view_of_a_running_session_and_takes_that_of_one_that_has_exited() {
    let mut world = World::new();
    let [first, running, exited] = ["a", "b", "c"].map(|name| world.open(name, "ide"));
    world.exit(exited, Status::Code(0));
    let views: Vec<Value> = ["a", "b", "c"].map(|name| json!({"key": name, "project": "p", "agent_name": "n"})).into();
    let applied = world.apply(complete(world.seq(), views.into())).unwrap();
    assert_eq!([applied.kept, applied.conflicts, applied.duplicates], [["a"], ["b"], ["c"]]);
    assert_eq!([first, running, exited].map(|id| world.record(id).closed.is_some()), [false, false, true]);
}

#[test]
fn the_same_inventory_again_writes_nothing_and_its_data_comes_back() {
    let mut world = World::new();
    world.open("a", "ide");
    let inventory =
        complete(world.seq(), json!([{"key": "k", "session": "a", "window": "stash", "data": {"x": [1.5, "é"]}}]));
    world.apply(inventory.clone()).unwrap();
    let before = (world.writes, world.seq());
    world.apply(inventory).unwrap();
    let exported = serde_json::to_value(world.core.export(&"ide".to_owned()).unwrap()).unwrap();
    assert_eq!(exported["workspaces"][0]["views"][0]["data"], json!({"x": [1.5, "é"]}));
    world.apply(exported).unwrap();
    assert_eq!((world.writes, world.seq()), before);
}

#[test]
fn a_key_alone_never_reaches_another_apps_session() {
    let mut world = World::new();
    world.open("k", "other");
    assert_eq!(world.apply(complete(world.seq(), json!([{"key": "k"}]))).unwrap().unknown, ["k"]);
}

#[test]
fn a_name_that_has_moved_costs_no_session_its_last_view() {
    for (taker, conflicts) in [("other", 0), ("ide", 1)] {
        let mut world = World::new();
        let id = world.open("a", "ide");
        world.core.rename(id, "b".parse().unwrap(), world.now).unwrap();
        world.open("a", taker);
        let applied = world.apply(complete(world.seq(), json!([{"key": "a", "session": "a"}]))).unwrap();
        assert!(world.record(id).closed.is_none() && applied.conflicts.len() == conflicts, "{applied:?}");
    }
}

#[test]
fn an_old_inventory_does_not_drop_a_view_that_has_been_opened_again() {
    let mut world = World::new();
    let id = world.open("a", "ide");
    let stale = complete(world.seq(), json!([]));
    world.open("a", "ide");
    world.apply(stale).unwrap();
    assert!(world.record(id).closed.is_none());
}
