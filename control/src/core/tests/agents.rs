use std::time::Duration;

use ptykeep_api::{Code, Launch};
use serde_json::json;

use super::world::*;
use crate::core::{Core, Decision, Intent};

fn agent(conversation: &str) -> Launch {
    let (agent, conversation, project) =
        (Some("claude".to_owned()), Some(conversation.to_owned()), Some("p".to_owned()));
    Launch { agent, conversation, project, caller: app("ide"), ..Launch::default() }
}

#[test]
fn a_barrier_outlasts_a_restart_and_ends_at_its_deadline_with_one_sync() {
    let (mut world, ide) = (World::new(), "ide".to_owned());
    world.core.begin_barrier(&ide, Duration::from_secs(60), world.now).unwrap();
    let id = world.open_with("a", &agent("c"));
    let workspaces = json!([{"name": "w", "project": "p", "root": null, "views": []}]);
    world.apply(json!({"app": "ide", "complete": true, "as_of": world.seq(), "workspaces": workspaces})).unwrap();
    world.restart();
    world.pass(MINUTE - 1);
    assert!(world.record(id).views.is_empty() && world.record(id).closed.is_none());
    world.pass(1);
    assert_eq!(world.record(id).views["ide"].workspace, "w");
    let before = (world.writes, world.seq());
    assert!(
        world.core.end_barrier(&ide, "", world.now).is_empty()
            && world.core.sync_agents(&ide, true, world.now).is_empty()
    );
    world.commit();
    assert_eq!((world.writes, world.seq()), before);
}

#[test]
fn sync_gives_no_view_that_the_app_has_dropped() {
    let (mut world, ide) = (World::new(), "ide".to_owned());
    world.apply(json!({"app": "ide", "workspaces": [{"name": "w", "project": "p", "views": []}]})).unwrap();
    let id = world.open_with("a", &Launch { caller: app("cli"), ..agent("c") });
    assert!(world.core.sync_agents(&ide, false, world.now).is_empty());
    assert_eq!(world.core.sync_agents(&ide, true, world.now).len(), 1);
    world.close(id, &app("ide"));
    assert!(world.core.sync_agents(&ide, true, world.now).is_empty());
}

#[test]
fn an_abandoned_claim_expires_but_not_while_its_owner_is_silent() {
    let mut world = World::new();
    let Ok(Decision::Starting(id)) = world.begin(&Intent::New(None), &agent("c")) else { panic!() };
    world.core.handle_dropped(world.record(id).run.incarnation);
    world.set_silent(true);
    world.pass(10 * MINUTE);
    assert_eq!(world.core.decide(&Intent::Open(target("b").into()), &agent("c"), None), Ok(Decision::Starting(id)));
    world.core.handle_answer(world.host, world.now);
    world.pass(0);
    assert!(world.core.session(id).is_none());
}

#[test]
fn an_unverifiable_holder_blocks_a_resume() {
    let mut world = World::new();
    world.open_with("a", &agent("c"));
    world.set_silent(true);
    assert_eq!(world.begin(&Intent::Open(target("b").into()), &agent("c")).unwrap_err().code, Code::Unverifiable);
}

#[test]
fn a_typed_agent_that_ends_just_before_a_reboot_is_still_bound() {
    for (pause, is_bound) in [(1000, true), (MINUTE, false)] {
        let mut world = World::new();
        let id = world.open("a", "cli");
        world.core.handle_report(id, ("claude".to_owned(), Some("c".to_owned())), (LEADER, None), world.now);
        world.core.handle_agent_ended(id, LEADER, world.now);
        assert!(Core::agent(world.record(id)).is_none());
        world.pass(pause);
        world.reboot();
        assert_eq!(Core::agent(world.record(id)).is_some(), is_bound);
    }
}

#[test]
fn the_same_open_after_a_loss_resumes_the_conversation_that_the_hook_gave() {
    let mut world = World::new();
    let id = world.open_with("a", &agent("old"));
    world.core.handle_report(id, ("claude".to_owned(), Some("new".to_owned())), (LEADER, None), world.now);
    world.lose_both_daemons();
    assert_eq!(world.open_with("a", &agent("old")), id);
    assert_eq!(Core::conversation(world.record(id)).unwrap().1, "new");
}
