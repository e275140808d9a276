use std::collections::HashMap;

use ptykeep_api::{Cause, ImportFormat, Liveness};
use ptykeep_migration::import::{ImportedTerminal as Terminal, Inventory, Workspace};
use ptykeep_migration::record::{Pane, Server};
use ptykeep_shared::size::Size;

use super::world::{LEADER, World, target};
use crate::core::{Answer, Arrival, PaneState, Whereabouts};

fn server() -> Server {
    Server { process: LEADER, socket: "/socket".into(), program: "tmux".into() }
}

fn state() -> PaneState {
    PaneState { size: Size::DEFAULT, cwd: None, exit: None }
}

fn import(world: &mut World, name: &str, pane: Option<u32>) {
    let mut inventory = Inventory::new(ImportFormat::Resurrect);
    inventory.add_workspace(Workspace { name: Some("w".to_owned()), ..Workspace::default() });
    inventory.add(Terminal { name: Some(name.to_owned()), cwd: Some("/".into()), ..Terminal::default() });
    let found = |id: u32| {
        let pane = Pane { server: server(), id, process: None, unknown: Default::default() };
        Whereabouts::Found(Box::new((id.to_string(), pane, state())))
    };
    let whereabouts = vec![pane.map_or(Whereabouts::Unknown, found)];
    world
        .core
        .import(&Arrival { inventory, whereabouts, app: "cli".to_owned(), shell: "sh".into() }, false, world.now)
        .unwrap();
    world.commit();
}

fn liveness(world: &World, name: &str) -> (Liveness, Option<Cause>) {
    let record = world.core.lookup(&target(name)).unwrap();
    (world.core.liveness(record).0, record.run.ended.as_ref().map(|ended| ended.exit.cause))
}

#[test]
fn a_reboot_ends_a_pane_and_says_nothing_of_a_tool() {
    let mut world = World::new();
    import(&mut world, "pane", Some(1));
    import(&mut world, "tool", None);
    world.reboot();
    assert_eq!(liveness(&world, "pane"), (Liveness::Exited, Some(Cause::Rebooted)));
    assert_eq!(liveness(&world, "tool"), (Liveness::Unverifiable, None));
}

#[test]
fn an_answer_that_is_older_than_a_pane_does_not_end_it() {
    let mut world = World::new();
    import(&mut world, "old", Some(1));
    let asked = world.core.held_by_server(&server());
    import(&mut world, "young", Some(2));
    world.core.handle_server(&server(), &asked, Answer::Panes(HashMap::new()), world.now);
    assert_eq!(liveness(&world, "old"), (Liveness::Exited, Some(Cause::Reported)));
    assert_eq!(liveness(&world, "young"), (Liveness::Live, None));
}

#[test]
fn hearing_the_same_again_writes_nothing_and_sets_no_timer() {
    let mut world = World::new();
    import(&mut world, "pane", Some(1));
    let (asked, writes) = (world.core.held_by_server(&server()), world.writes);
    for answer in [Answer::Panes(HashMap::from([(1, state())])), Answer::Silent("does not answer".to_owned())] {
        world.core.handle_server(&server(), &asked, answer, world.now);
        world.commit();
    }
    assert_eq!((world.writes, world.core.next_due(world.now)), (writes, None));
}
