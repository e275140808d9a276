//! What the engine sees when it looks at the fake machine.

use std::collections::BTreeMap;

use ptykeep_api::Error;
use ptykeep_engine::observer::{Effort, LineDiscipline, Observer, RingState};
use ptykeep_migration::note;
use ptykeep_screen::{CursorText, Modes};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Launch;
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::ProcessId;

use super::machine::Machine;

/// When a ring that control holds is read next.
#[derive(Clone, Copy, PartialEq)]
pub enum NextRead {
    AtNotice,
    Now,
    /// It is polled, which finds nothing while its launch and its end are still these.
    OnceOtherThan(Launch, bool),
}

pub struct Rings<'a> {
    pub machine: &'a Machine,
    pub held: &'a BTreeMap<Incarnation, NextRead>,
}

impl Observer for Rings<'_> {
    fn ring(&self, incarnation: Incarnation) -> Option<RingState> {
        let terminal = self.held.get(&incarnation).map(|_| &self.machine.terminals[&incarnation])?;
        Some(RingState {
            has_ended: terminal.has_ended,
            has_status: terminal.has_ended,
            launch: terminal.launch,
            leader: terminal.leader,
            ended_at: 0,
            size: Size::DEFAULT,
            has_driver: terminal.clients > 0,
            // Each program prints its prompt at once.
            head: Offset(terminal.has_run().into()),
            last_output: None,
            typing: None,
            input: terminal.slot,
        })
    }

    fn note(&self, incarnation: Incarnation) -> Option<Vec<u8>> {
        self.held.get(&incarnation).map(|_| note::encode(&self.machine.terminals[&incarnation].program.note))
    }

    fn output_end(&mut self, incarnation: Incarnation) -> Offset {
        self.ring(incarnation).map_or(Offset(0), |ring| ring.head)
    }

    fn is_behind(&self, _: Incarnation) -> bool {
        false
    }

    fn modes(&mut self, _: Incarnation) -> Modes {
        Modes::default()
    }

    fn cursor_text(&mut self, incarnation: Incarnation, _: Effort) -> (CursorText, Offset) {
        (CursorText::default(), self.output_end(incarnation))
    }

    fn last_line(&mut self, _: Incarnation) -> String {
        String::new()
    }

    fn line_discipline(&self, _: Incarnation) -> LineDiscipline {
        LineDiscipline::default()
    }

    fn printed_since(&mut self, _: Incarnation, _: Offset) -> Vec<u8> {
        Vec::new()
    }

    fn waits_for_input(&self, _: u32) -> bool {
        false
    }

    fn has_read_input(&self, _: Incarnation) -> bool {
        true
    }

    fn foreground_group(&self, incarnation: Incarnation) -> Option<u32> {
        self.ring(incarnation).map(|ring| ring.leader.pid)
    }

    fn check_room_for_terminal(&self, _: usize) -> Result<(), Error> {
        Ok(())
    }

    fn is_running(&self, process: ProcessId) -> bool {
        self.machine.is_running(process)
    }

    fn has_group_ended(&self, group: u32) -> bool {
        !self.is_running(ProcessId { pid: group, started: group.into() })
    }

    fn is_in_group(&self, pid: u32, group: u32) -> bool {
        pid == group
    }

    fn name_of(&self, _: u32) -> Option<String> {
        None
    }

    fn command_line(&self, _: u32) -> Vec<String> {
        Vec::new()
    }

    fn directory_of(&self, _: u32) -> Option<Bytes> {
        None
    }

    fn job_of(&self, _: u32) -> Option<ProcessId> {
        None
    }
}
