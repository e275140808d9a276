use ptykeep_api::{Caller, Code};
use ptykeep_shared::status::Status;
use serde_json::json;

use super::world::*;
use crate::core::Core;

#[test]
fn a_closed_session_is_reaped_at_its_deadline_and_not_before() {
    let mut world = World::new();
    let id = world.open("a", "cli");
    world.close(id, &Caller::default());
    world.pass(WINDOW - 1);
    assert_eq!((world.reaps.len(), world.left(id)), (0, Some(1)));
    world.pass(1);
    assert_eq!(world.reaps, [world.record(id).run.incarnation]);
    assert_eq!(world.undo(None, &Caller::default()).unwrap_err().code, Code::Conflict);
    world.finish_kill(id);
    world.pass(0);
    assert!(world.core.session(id).is_none() && world.core.workspace_names().is_empty());
}

#[test]
fn close_undo_close_gets_a_full_window() {
    let mut world = World::new();
    let id = world.open("a", "cli");
    world.close(id, &Caller::default());
    world.pass(WINDOW - MINUTE);
    world.close(id, &Caller::default());
    world.restart();
    assert_eq!(world.left(id), Some(MINUTE));
    assert_eq!(world.undo(None, &Caller::default()), Ok(id));
    world.pass(2 * MINUTE);
    world.close(id, &Caller::default());
    world.restart();
    assert_eq!((world.reaps.len(), world.left(id)), (0, Some(WINDOW)));
}

#[test]
fn an_attached_client_keeps_a_session_open_or_closed() {
    let mut world = World::new();
    let (open, closed) = (world.open("a", "ide"), world.open("b", "ide"));
    world.set_clients(open, 1);
    world.close(open, &app("ide"));
    world.close(closed, &app("ide"));
    world.set_clients(closed, 1);
    world.pass(3 * WINDOW);
    assert!(world.reaps.is_empty() && world.record(open).closed.is_none());
    world.set_clients(open, 0);
    world.set_clients(closed, 0);
    assert_eq!((world.left(open), world.left(closed)), (Some(WINDOW), Some(WINDOW)));
}

#[test]
fn a_stored_view_keeps_a_session_that_another_app_has_dropped() {
    let mut world = World::new();
    let id = world.open("a", "one");
    world.open("a", "two");
    world.close(id, &app("one"));
    world.restart();
    world.pass(3 * WINDOW);
    assert!(world.reaps.is_empty() && world.record(id).closed.is_none());
}

#[test]
fn a_partial_inventory_drops_nothing_withholds_reaping_and_resets_no_timer() {
    let mut world = World::new();
    let (viewed, closed) = (world.open("a", "ide"), world.open("b", "ide"));
    world.close(closed, &app("ide"));
    world.pass(WINDOW - MINUTE);
    world.apply(json!({"app": "ide", "as_of": world.seq(), "workspaces": []})).unwrap();
    assert_eq!((world.record(viewed).views.len(), world.left(closed)), (1, Some(MINUTE)));
    world.restart();
    world.pass(3 * WINDOW);
    assert!(world.reaps.is_empty());
    world.apply(serde_json::to_value(world.core.export(&"ide".to_owned()).unwrap()).unwrap()).unwrap();
    world.pass(0);
    assert_eq!(world.reaps, [world.record(closed).run.incarnation]);
}

#[test]
fn a_kill_that_fails_keeps_its_deadline_and_is_still_owed_after_a_restart() {
    let mut world = World::new();
    let id = world.open("a", "cli");
    world.close(id, &Caller::default());
    world.pass(WINDOW + MINUTE);
    world.restart();
    assert!(Core::is_being_killed(world.record(id)));
    assert_eq!(world.left(id), Some(0));
    world.finish_kill(id);
    world.pass(0);
    assert!(world.core.session(id).is_none());
}

#[test]
fn a_control_that_is_stopping_reaps_nothing() {
    let mut world = World::new();
    let id = world.open("a", "cli");
    world.close(id, &Caller::default());
    world.core.stopping = true;
    world.pass(2 * WINDOW);
    assert!(world.reaps.is_empty());
    world.restart();
    world.pass(0);
    assert_eq!(world.reaps.len(), 1);
}

#[test]
fn what_is_unverifiable_is_not_reaped() {
    let mut world = World::new();
    let id = world.open("a", "cli");
    world.close(id, &Caller::default());
    world.set_silent(true);
    world.pass(2 * WINDOW);
    assert!(world.reaps.is_empty());
    assert_eq!(world.core.retention(world.record(id), world.now), "kept past its deadline, because it is unverifiable");
    world.set_silent(false);
    world.pass(0);
    assert_eq!(world.reaps.len(), 1);
}

#[test]
fn a_jump_of_the_wall_clock_expires_nothing() {
    let mut world = World::new();
    let (closed, exited) = (world.open("a", "cli"), world.open("b", "cli"));
    world.close(closed, &Caller::default());
    world.exit(exited, Status::Code(0));
    world.now.wall += 48 * 60 * MINUTE;
    world.restart();
    world.pass(0);
    assert!(world.left(closed) == Some(WINDOW) && world.core.session(exited).is_some());
}

#[test]
fn an_exited_session_stays_for_a_day_and_a_lost_one_for_good() {
    let mut world = World::new();
    let (exited, lost) = (world.open("a", "cli"), world.open("b", "cli"));
    world.exit(exited, Status::Code(0));
    world.lose_both_daemons();
    world.pass(24 * 60 * MINUTE - 1);
    assert!(world.core.session(exited).is_some());
    world.pass(1000 * WINDOW);
    assert!(world.core.session(exited).is_none() && world.is_lost(lost));
}

#[test]
fn shells_that_die_first_at_a_shutdown_are_lost_and_one_closed_earlier_stays_closed() {
    let mut world = World::new();
    let [early, closed, clean, hung_up, last] = ["a", "b", "c", "d", "e"].map(|name| world.open(name, "cli"));
    world.exit(early, Status::Code(0));
    world.close(closed, &Caller::default());
    world.pass(30_000);
    world.exit(closed, Status::Signal(1));
    world.exit(clean, Status::Code(0));
    world.exit(hung_up, Status::Signal(1));
    world.pass(29_000);
    world.reboot();
    assert_eq!([early, closed, clean, hung_up, last].map(|id| world.is_lost(id)), [false, false, true, true, true]);
    assert_eq!(world.left(closed), Some(WINDOW));
}

#[test]
fn only_an_exit_by_a_signal_is_lost_with_its_host() {
    let mut world = World::new();
    let (clean, signalled) = (world.open("a", "cli"), world.open("b", "cli"));
    world.exit(clean, Status::Code(0));
    world.exit(signalled, Status::Signal(15));
    world.lose_both_daemons();
    assert_eq!((world.is_lost(clean), world.is_lost(signalled)), (false, true));
}

#[test]
fn an_undo_whose_name_has_been_taken_is_refused_with_the_remedy() {
    let mut world = World::new();
    let old = world.open("a", "cli");
    world.close(old, &Caller::default());
    let new = world.open("b", "cli");
    world.core.rename(new, "a".parse().unwrap(), world.now).unwrap();
    let refusal = world.undo(Some(&target("a")), &Caller::default()).unwrap_err();
    assert!(refusal.code == Code::Conflict && refusal.message.contains(&format!("rename {old}")), "{refusal}");
}
