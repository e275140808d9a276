use ptykeep_api::{BeginBarrier, Code, EndBarrier, Launch, SyncAgents};
use ptykeep_engine::engine::Input;
use ptykeep_engine::policy::conversations::{AgentNews, AgentReport};
use ptykeep_engine::record::{agent_of, conversation_of};
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::sys::ProcessId;
use serde_json::json;

use super::scenario::{Scenario, app, target};
use crate::fake::shell::Act;
use crate::fake::world::{AGENT, MINUTE};

const PROCESS: ProcessId = ProcessId { pid: 700, started: 700 };

fn report(scenario: &mut Scenario, id: SessionId, conversation: &str) {
    let report = AgentReport {
        kind: AGENT.to_owned(),
        conversation: Some(conversation.to_owned()),
        process: PROCESS,
        cwd: None,
    };
    scenario.world.tell(Input::Agent(id, AgentNews::Reported(report)));
    scenario.settle();
}

/// Gives how many views it has made.
fn sync(scenario: &mut Scenario, all_apps: bool) -> usize {
    scenario.command(SyncAgents { caller: app("ide"), all_apps }).unwrap().views.len()
}

fn agent(conversation: &str) -> Launch {
    let (agent, conversation, project) = (Some(AGENT.to_owned()), Some(conversation.to_owned()), Some("p".to_owned()));
    Launch { agent, conversation, project, caller: app("ide"), ..Launch::default() }
}

#[test]
fn a_barrier_outlasts_a_restart_and_ends_at_its_deadline_with_one_sync() {
    let (mut scenario, ide) = (Scenario::new(), "ide".to_owned());
    scenario.command(BeginBarrier { app: ide.clone(), timeout_ms: Some(MINUTE) }).unwrap();
    let id = scenario.open_with("a", &agent("c"));
    let workspaces = json!([{"name": "w", "project": "p", "root": null, "views": []}]);
    scenario.apply(json!({"app": "ide", "complete": true, "as_of": scenario.seq(), "workspaces": workspaces})).unwrap();
    scenario.restart();
    scenario.pass(MINUTE - 1);
    assert!(scenario.record(id).views.is_empty() && scenario.record(id).closed.is_none());
    scenario.pass(1);
    assert_eq!(scenario.record(id).views["ide"].workspace, "w");
    let before = (scenario.writes(), scenario.seq());
    assert!(scenario.command(EndBarrier { app: ide }).unwrap().views.is_empty());
    assert_eq!(sync(&mut scenario, true), 0);
    assert_eq!((scenario.writes(), scenario.seq()), before);
}

#[test]
fn sync_gives_no_view_that_the_app_has_dropped() {
    let mut scenario = Scenario::new();
    scenario.apply(json!({"app": "ide", "workspaces": [{"name": "w", "project": "p", "views": []}]})).unwrap();
    let id = scenario.open_with("a", &Launch { caller: app("cli"), ..agent("c") });
    assert_eq!(sync(&mut scenario, false), 0);
    assert_eq!(sync(&mut scenario, true), 1);
    scenario.close(id, &app("ide"));
    assert_eq!(sync(&mut scenario, true), 0);
}

#[test]
fn a_claim_holds_its_conversation_for_as_long_as_its_host_is_silent() {
    let mut scenario = Scenario::new();
    scenario.submit(Scenario::launching("a", &agent("c")));
    while !scenario.world.outside.acts.iter().any(|act| matches!(act, Act::Spawned(_))) {
        scenario.world.take(scenario.world.steps()[0]);
    }
    let id = scenario.state().sessions.lookup(&target("a")).unwrap().id;
    scenario.set_silent(true);
    scenario.pass(10 * MINUTE);
    assert_eq!(scenario.try_open("b", &agent("c")).unwrap_err().code, Code::OutcomeUnknown);
    scenario.set_silent(false);
    assert_eq!(scenario.open_with("b", &agent("c")), id);
    assert_eq!(scenario.world.outside.machine.terminals.len(), 1);
}

#[test]
fn an_unverifiable_holder_blocks_a_resume() {
    let mut scenario = Scenario::new();
    scenario.open_with("a", &agent("c"));
    scenario.set_silent(true);
    assert_eq!(scenario.try_open("b", &agent("c")).unwrap_err().code, Code::Unverifiable);
}

#[test]
fn a_typed_agent_that_ends_just_before_a_reboot_is_still_bound() {
    for (pause, is_bound) in [(1000, true), (MINUTE, false)] {
        let mut scenario = Scenario::new();
        let id = scenario.open("a", "cli");
        report(&mut scenario, id, "c");
        scenario.world.tell(Input::Agent(id, AgentNews::Ended(PROCESS)));
        assert!(agent_of(scenario.record(id)).is_none());
        scenario.pass(pause);
        scenario.reboot();
        assert_eq!(agent_of(scenario.record(id)).is_some(), is_bound);
    }
}

#[test]
fn the_same_open_after_a_loss_resumes_the_conversation_that_the_hook_gave() {
    let mut scenario = Scenario::new();
    let id = scenario.open_with("a", &agent("old"));
    report(&mut scenario, id, "new");
    scenario.lose_both_daemons();
    assert_eq!(scenario.open_with("a", &agent("old")), id);
    assert_eq!(conversation_of(scenario.record(id)).unwrap().1, "new");
}
