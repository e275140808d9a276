use ptykeep_api::{Caller, Code, Launch};
use ptykeep_engine::engine::Input;
use ptykeep_engine::policy::export::export;
use ptykeep_engine::policy::{retention, routing};
use ptykeep_engine::record::is_being_killed;
use ptykeep_engine::requests::change::Change;
use ptykeep_shared::status::Status;
use serde_json::json;

use super::scenario::{Scenario, app, target};
use crate::fake::machine::IGNORES_HANGUP;
use crate::fake::world::{MINUTE, WINDOW};

#[test]
fn a_closed_session_is_reaped_at_its_deadline_and_not_before() {
    let mut scenario = Scenario::new();
    let id = scenario.open("a", "cli");
    scenario.close(id, &Caller::default());
    scenario.pass(WINDOW - 1);
    assert_eq!((scenario.signalled().len(), scenario.left(id)), (0, Some(1)));
    scenario.pass(1);
    assert_eq!(scenario.signalled(), [scenario.record(id).run.incarnation]);
    assert_eq!(scenario.undo(None, &Caller::default()).unwrap_err().code, Code::Conflict);
    scenario.pass(100);
    assert!(scenario.state().sessions.get(id).is_none() && routing::workspace_names(scenario.state()).is_empty());
}

#[test]
fn close_undo_close_gets_a_full_window() {
    let mut scenario = Scenario::new();
    let id = scenario.open("a", "cli");
    scenario.close(id, &Caller::default());
    scenario.pass(WINDOW - MINUTE);
    scenario.close(id, &Caller::default());
    scenario.restart();
    assert_eq!(scenario.left(id), Some(MINUTE));
    assert_eq!(scenario.undo(None, &Caller::default()), Ok(id));
    scenario.pass(2 * MINUTE);
    scenario.close(id, &Caller::default());
    scenario.restart();
    assert_eq!((scenario.signalled().len(), scenario.left(id)), (0, Some(WINDOW)));
}

#[test]
fn an_attached_client_keeps_a_session_open_or_closed() {
    let mut scenario = Scenario::new();
    let (open, closed) = (scenario.open("a", "ide"), scenario.open("b", "ide"));
    scenario.set_clients(open, 1);
    scenario.close(open, &app("ide"));
    scenario.close(closed, &app("ide"));
    scenario.set_clients(closed, 1);
    scenario.pass(3 * WINDOW);
    assert!(scenario.signalled().is_empty() && scenario.record(open).closed.is_none());
    scenario.set_clients(open, 0);
    scenario.set_clients(closed, 0);
    assert_eq!((scenario.left(open), scenario.left(closed)), (Some(WINDOW), Some(WINDOW)));
}

#[test]
fn a_stored_view_keeps_a_session_that_another_app_has_dropped() {
    let mut scenario = Scenario::new();
    let id = scenario.open("a", "one");
    scenario.open("a", "two");
    scenario.close(id, &app("one"));
    scenario.restart();
    scenario.pass(3 * WINDOW);
    assert!(scenario.signalled().is_empty() && scenario.record(id).closed.is_none());
}

#[test]
fn a_partial_inventory_drops_nothing_withholds_reaping_and_resets_no_timer() {
    let mut scenario = Scenario::new();
    let (viewed, closed) = (scenario.open("a", "ide"), scenario.open("b", "ide"));
    scenario.close(closed, &app("ide"));
    scenario.pass(WINDOW - MINUTE);
    scenario.apply(json!({"app": "ide", "as_of": scenario.seq(), "workspaces": []})).unwrap();
    assert_eq!((scenario.record(viewed).views.len(), scenario.left(closed)), (1, Some(MINUTE)));
    scenario.restart();
    scenario.pass(3 * WINDOW);
    assert!(scenario.signalled().is_empty());
    scenario.apply(serde_json::to_value(export(scenario.state(), &"ide".to_owned()).unwrap()).unwrap()).unwrap();
    scenario.pass(0);
    assert_eq!(scenario.signalled(), [scenario.record(closed).run.incarnation]);
}

#[test]
fn a_kill_that_fails_keeps_its_deadline_and_is_still_owed_after_a_restart() {
    let mut scenario = Scenario::new();
    let id = scenario.open_with("a", &Launch { command: vec![IGNORES_HANGUP.into()], ..Launch::default() });
    scenario.close(id, &Caller::default());
    scenario.pass(WINDOW + 1000);
    scenario.restart();
    assert!(is_being_killed(scenario.record(id)));
    assert_eq!(scenario.left(id), Some(0));
    scenario.pass(3000);
    assert!(scenario.state().sessions.get(id).is_none());
}

#[test]
fn a_control_that_is_stopping_reaps_nothing() {
    let mut scenario = Scenario::new();
    let id = scenario.open("a", "cli");
    scenario.close(id, &Caller::default());
    scenario.world.tell(Input::Stop { goodbye: true });
    scenario.pass(2 * WINDOW);
    assert!(scenario.signalled().is_empty());
    scenario.restart();
    scenario.pass(0);
    assert_eq!(scenario.signalled().len(), 1);
}

#[test]
fn what_is_unverifiable_is_not_reaped() {
    let mut scenario = Scenario::new();
    let id = scenario.open("a", "cli");
    scenario.close(id, &Caller::default());
    scenario.set_silent(true);
    scenario.pass(2 * WINDOW);
    assert!(scenario.signalled().is_empty());
    assert_eq!(
        retention::explain(scenario.state(), scenario.record(id)),
        "kept past its deadline, because it is unverifiable"
    );
    scenario.set_silent(false);
    scenario.pass(0);
    assert_eq!(scenario.signalled().len(), 1);
}

#[test]
fn a_jump_of_the_wall_clock_expires_nothing() {
    let mut scenario = Scenario::new();
    let (closed, exited) = (scenario.open("a", "cli"), scenario.open("b", "cli"));
    scenario.close(closed, &Caller::default());
    scenario.exit(exited, Status::Code(0));
    scenario.world.outside.now.wall += 48 * 60 * MINUTE;
    scenario.restart();
    scenario.pass(0);
    assert!(scenario.left(closed) == Some(WINDOW) && scenario.state().sessions.get(exited).is_some());
}

#[test]
fn an_exited_session_stays_for_a_day_and_a_lost_one_for_good() {
    let mut scenario = Scenario::new();
    let (exited, lost) = (scenario.open("a", "cli"), scenario.open("b", "cli"));
    scenario.exit(exited, Status::Code(0));
    scenario.lose_both_daemons();
    scenario.pass(24 * 60 * MINUTE - 1);
    assert!(scenario.state().sessions.get(exited).is_some());
    scenario.pass(1000 * WINDOW);
    assert!(scenario.state().sessions.get(exited).is_none() && scenario.is_lost(lost));
}

#[test]
fn shells_that_die_first_at_a_shutdown_are_lost_and_one_closed_earlier_stays_closed() {
    let mut scenario = Scenario::new();
    let [early, closed, clean, hung_up, last] = ["a", "b", "c", "d", "e"].map(|name| scenario.open(name, "cli"));
    scenario.exit(early, Status::Code(0));
    scenario.close(closed, &Caller::default());
    scenario.pass(30_000);
    scenario.exit(closed, Status::Signal(1));
    scenario.exit(clean, Status::Code(0));
    scenario.exit(hung_up, Status::Signal(1));
    scenario.pass(29_000);
    scenario.reboot();
    assert_eq!([early, closed, clean, hung_up, last].map(|id| scenario.is_lost(id)), [false, false, true, true, true]);
    assert_eq!(scenario.left(closed), Some(WINDOW));
}

#[test]
fn only_an_exit_by_a_signal_is_lost_with_its_host() {
    let mut scenario = Scenario::new();
    let (clean, signalled) = (scenario.open("a", "cli"), scenario.open("b", "cli"));
    scenario.exit(clean, Status::Code(0));
    scenario.exit(signalled, Status::Signal(15));
    scenario.lose_both_daemons();
    assert_eq!((scenario.is_lost(clean), scenario.is_lost(signalled)), (false, true));
}

#[test]
fn an_undo_whose_name_has_been_taken_is_refused_with_the_remedy() {
    let mut scenario = Scenario::new();
    let old = scenario.open("a", "cli");
    scenario.close(old, &Caller::default());
    let new = scenario.open("b", "cli");
    scenario.change(new, Change::Rename("a".parse().unwrap()));
    let refusal = scenario.undo(Some(&target("a")), &Caller::default()).unwrap_err();
    assert!(refusal.code == Code::Conflict && refusal.message.contains(&format!("rename {old}")), "{refusal}");
}
