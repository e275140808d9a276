use std::collections::HashMap;

use ptykeep_api::{Cause, ImportFormat, Liveness};
use ptykeep_engine::effect::{PaneState, TmuxAnswer, TmuxQuestion};
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::verify::{Scope, Verify};
use ptykeep_engine::policy::import::arrivals::Arrival;
use ptykeep_engine::policy::import::groups::PaneLocation;
use ptykeep_engine::policy::liveness;
use ptykeep_engine::requests::commands::ImportSessions;
use ptykeep_migration::import::{ImportedTerminal, Inventory, Workspace};
use ptykeep_migration::record::{Pane, Server};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::ProcessId;

use super::scenario::{Scenario, target};

fn server() -> Server {
    Server { process: ProcessId { pid: 700, started: 700 }, socket: "/socket".into(), program: "tmux".into() }
}

fn state() -> PaneState {
    PaneState { size: Size::DEFAULT, cwd: None, exit: None }
}

fn import(scenario: &mut Scenario, name: &str, pane: Option<u32>) {
    let mut inventory = Inventory::new(ImportFormat::Resurrect);
    inventory.add_workspace(Workspace { name: Some("w".to_owned()), ..Workspace::default() });
    inventory.add(ImportedTerminal {
        name: Some(name.to_owned()),
        cwd: Some("/".into()),
        ..ImportedTerminal::default()
    });
    let found = |id: u32| {
        let pane = Pane { server: server(), id, process: None, unknown: Default::default() };
        PaneLocation::Found(Box::new((id.to_string(), pane, state())))
    };
    let locations = vec![pane.map_or(PaneLocation::Unknown, found)];
    let arrival = Ok(Arrival { inventory, locations, app: "cli".to_owned(), shell: "sh".into() });
    scenario.command(ImportSessions { arrival, dry_run: false }).unwrap();
}

fn ask(scenario: &mut Scenario) -> TmuxQuestion {
    scenario.submit(Verify::new(Scope::AllPanes));
    scenario.settle();
    scenario.world.serving().unwrap().tmux_questions.pop().unwrap()
}

fn answer(scenario: &mut Scenario, question: TmuxQuestion, answer: TmuxAnswer) {
    scenario.world.tell(Input::Tmux(question, answer));
    scenario.settle();
}

fn liveness(scenario: &Scenario, name: &str) -> (Liveness, Option<Cause>) {
    let record = scenario.state().sessions.lookup(&target(name)).unwrap();
    (liveness::of(scenario.state(), record).0, record.run.ended.as_ref().map(|ended| ended.exit.cause))
}

#[test]
fn a_reboot_ends_a_pane_and_says_nothing_of_a_tool() {
    let mut scenario = Scenario::new();
    import(&mut scenario, "pane", Some(1));
    import(&mut scenario, "tool", None);
    scenario.reboot();
    assert_eq!(liveness(&scenario, "pane"), (Liveness::Exited, Some(Cause::Rebooted)));
    assert_eq!(liveness(&scenario, "tool"), (Liveness::Unverifiable, None));
}

#[test]
fn an_answer_that_is_older_than_a_pane_does_not_end_it() {
    let mut scenario = Scenario::new();
    import(&mut scenario, "old", Some(1));
    let question = ask(&mut scenario);
    import(&mut scenario, "young", Some(2));
    answer(&mut scenario, question, TmuxAnswer::Panes(HashMap::new()));
    assert_eq!(liveness(&scenario, "old"), (Liveness::Exited, Some(Cause::Reported)));
    assert_eq!(liveness(&scenario, "young"), (Liveness::Live, None));
}

#[test]
fn hearing_the_same_again_writes_nothing_and_sets_no_timer() {
    let mut scenario = Scenario::new();
    import(&mut scenario, "pane", Some(1));
    let writes = scenario.writes();
    for said in [TmuxAnswer::Panes(HashMap::from([(1, state())])), TmuxAnswer::Silent("does not answer".to_owned())] {
        let question = ask(&mut scenario);
        answer(&mut scenario, question, said);
    }
    assert_eq!((scenario.writes(), scenario.world.time_to_deadline()), (writes, None));
}
