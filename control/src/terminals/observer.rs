//! The engine's looks at terminals and processes.

use std::os::fd::AsFd;
use std::time::Duration;

use ptykeep_api::Error;
use ptykeep_engine::observer::{Canonical, Effort, InputCount, LineDiscipline, Observer, RingState};
use ptykeep_engine::shell::is_shell_name;
use ptykeep_screen::{CursorText, Modes};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use rustix::process::Pid;
use rustix::termios::{InputModes, LocalModes, SpecialCodeIndex, Termios};

use crate::history::{ANSWER, GLANCE};
use crate::sys;
use crate::terminals::table::Terminals;
use crate::terminals::terminal::{Duplicates, Terminal};

fn canonical(settings: &Termios) -> Option<Canonical> {
    let special = [SpecialCodeIndex::VEOF, SpecialCodeIndex::VEOL, SpecialCodeIndex::VKILL, SpecialCodeIndex::VINTR];
    let mut line_ends: Vec<u8> =
        special.into_iter().map(|index| settings.special_codes[index]).filter(|&byte| byte != 0).collect();
    line_ends.push(b'\n');
    if settings.input_modes.contains(InputModes::ICRNL) {
        line_ends.push(b'\r');
    }
    settings
        .local_modes
        .contains(LocalModes::ICANON)
        .then_some(Canonical { line_ends, longest_line: sys::CANONICAL_LINE })
}

impl Observer for Terminals {
    fn ring(&self, incarnation: Incarnation) -> Option<RingState> {
        let Duplicates { ring, leader, .. } = self.held(incarnation)?;
        let (mark, slot) = (ring.state(), &ring.slots()[0]);
        Some(RingState {
            has_ended: mark.exit.is_some(),
            has_status: ring.status().is_some(),
            launch: ring.launch(),
            leader: *leader,
            ended_at: ring.ended_at(),
            size: mark.size,
            has_driver: mark.driver.is_some(),
            head: ring.head(),
            last_output: ring.last_output(),
            typing: ring.typing(),
            input: slot.client().map(|writer| InputCount { writer, taken: slot.taken(), doubtful: slot.doubtful() }),
        })
    }

    fn note(&self, incarnation: Incarnation) -> Option<Vec<u8>> {
        self.held(incarnation)?.ring.note()
    }

    fn output_end(&mut self, incarnation: Incarnation) -> Offset {
        self.get_mut(incarnation).map(|terminal| terminal.history.end()).unwrap_or_default()
    }

    fn is_behind(&self, incarnation: Incarnation) -> bool {
        self.get(incarnation)
            .is_some_and(|terminal| terminal.ring().is_some_and(|ring| terminal.history.is_behind(ring)))
    }

    fn modes(&mut self, incarnation: Incarnation) -> Modes {
        self.screen(incarnation, ANSWER).map(|(screen, _)| screen.modes()).unwrap_or_default()
    }

    fn cursor_text(&mut self, incarnation: Incarnation, effort: Effort) -> (CursorText, Offset) {
        let time: Duration = match effort {
            Effort::Glance => GLANCE,
            Effort::Answer => ANSWER,
        };
        self.screen(incarnation, time).map(|(screen, offset)| (screen.cursor_text(), offset)).unwrap_or_default()
    }

    fn printed_since(&mut self, incarnation: Incarnation, since: Offset) -> Vec<u8> {
        const MOST_BYTES: usize = 64 << 10;
        let mut bytes: Vec<u8> = Vec::new();
        if let Some((history, ring)) = self.get_mut(incarnation).map(Terminal::parts) {
            let from: Offset = since.max(history.end().back(MOST_BYTES));
            history.read(ring, from, MOST_BYTES, &mut bytes);
        }
        bytes
    }

    fn last_line(&mut self, incarnation: Incarnation) -> String {
        self.touch(incarnation);
        let Some((history, ring)) = self.get_mut(incarnation).map(Terminal::parts) else { return String::new() };
        let end: Offset = history.end();
        history.summary(ring, end, true).last_line
    }

    fn line_discipline(&self, incarnation: Incarnation) -> LineDiscipline {
        let Some(held) = self.held(incarnation) else { return LineDiscipline::default() };
        let Ok(settings) = rustix::termios::tcgetattr(&held.master) else { return LineDiscipline::default() };
        LineDiscipline {
            erases_with_bs: settings.special_codes[SpecialCodeIndex::VERASE] == 0x08,
            canonical: canonical(&settings),
            has_other_writers: held.ring.slots()[1..].iter().any(|slot| slot.client().is_some()),
        }
    }

    fn has_read_input(&self, incarnation: Incarnation) -> bool {
        self.held(incarnation).is_none_or(|held| sys::unread_input(held.master.as_fd()).unwrap_or(0) == 0)
    }

    fn foreground_group(&self, incarnation: Incarnation) -> Option<u32> {
        // A terminal whose leader has ended has none, and its last output is still the leader's.
        self.held(incarnation).map(|held| held.foreground_group().unwrap_or(held.leader.pid))
    }

    fn check_room_for_terminal(&self, running: usize) -> Result<(), Error> {
        self.capacity.check_room_for_terminal(running)
    }

    fn is_running(&self, process: ProcessId) -> bool {
        process.is_running()
    }

    fn waits_for_input(&self, pid: u32) -> bool {
        sys::sleeps_for_input(pid) && !sys::open_files(pid).iter().any(|path| crate::run_script::is_script(path))
    }

    fn has_group_ended(&self, group: u32) -> bool {
        Pid::from_raw(group as i32)
            .is_none_or(|group| rustix::process::test_kill_process_group(group) == Err(rustix::io::Errno::SRCH))
    }

    fn is_in_group(&self, pid: u32, group: u32) -> bool {
        let pid: Option<Pid> = Pid::from_raw(pid as i32);
        pid.is_some() && rustix::process::getpgid(pid).is_ok_and(|its| its.as_raw_pid() as u32 == group)
    }

    fn name_of(&self, pid: u32) -> Option<String> {
        sys::name_of(pid)
    }

    fn command_line(&self, pid: u32) -> Vec<String> {
        sys::command_line(pid)
    }

    fn directory_of(&self, pid: u32) -> Option<Bytes> {
        sys::directory_of(pid).map(Into::into)
    }

    fn job_of(&self, group: u32) -> Option<ProcessId> {
        let mut process: ProcessInfo = ProcessInfo::of(group)?;
        while is_shell_name(&process.name) {
            let children = sys::children_of(process.id.pid).into_iter().filter(|&child| self.is_in_group(child, group));
            match children.filter_map(ProcessInfo::of).filter(|child| !child.ended).max_by_key(|child| child.id.started)
            {
                Some(child) => process = child,
                None => break,
            }
        }
        Some(process.id).filter(|job| job.pid != group)
    }
}
