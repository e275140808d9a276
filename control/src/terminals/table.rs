//! All terminals, and when each is next looked at.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use ptykeep_engine::policy::earlier;
use ptykeep_engine::state::State;
use ptykeep_screen::Screen;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::awake_ms;

use crate::history::{Archive, History};
use crate::terminals::capacity::Capacity;
use crate::terminals::terminal::{Duplicates, Terminal};
use crate::timers::Timers;

/// Without output for so long, a session's screen is saved and its memory given back.
pub const QUIET_MS: u64 = 2000;

pub struct Terminals {
    all: HashMap<Incarnation, Terminal>,
    pub archive: Rc<Archive>,
    pub capacity: Capacity,
    /// When to read each one's ring, or put it to rest.
    pub timers: Timers<Incarnation>,
    /// When output was last taken from the rings whose timers were overdue.
    pub overdue_taken_at: u64,
}

impl Terminals {
    pub fn new(archive: Archive, capacity: Capacity) -> Terminals {
        Terminals {
            all: HashMap::new(),
            archive: Rc::new(archive),
            capacity,
            timers: Timers::new(),
            overdue_taken_at: 0,
        }
    }

    pub fn get(&self, incarnation: Incarnation) -> Option<&Terminal> {
        self.all.get(&incarnation)
    }

    pub fn get_mut(&mut self, incarnation: Incarnation) -> Option<&mut Terminal> {
        self.all.get_mut(&incarnation)
    }

    pub fn held(&self, incarnation: Incarnation) -> Option<&Duplicates> {
        self.get(incarnation)?.held.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Incarnation, &Terminal)> {
        self.all.iter().map(|(incarnation, terminal)| (*incarnation, terminal))
    }

    /// A terminal is made when it is first needed.
    pub fn open(&mut self, state: &State, incarnation: Incarnation) -> &mut Terminal {
        self.all.entry(incarnation).or_insert_with(|| {
            let size: Option<Size> = state.sessions.of_incarnation(incarnation).map(|record| record.run.size);
            let size: Size =
                size.or_else(|| Some(earlier::earlier_run(state, incarnation)?.size)).unwrap_or(Size::DEFAULT);
            Terminal::new(History::new(Rc::clone(&self.archive), incarnation, size))
        })
    }

    /// Forgets a terminal, unless control still holds it.
    pub fn remove(&mut self, incarnation: Incarnation) {
        if self.held(incarnation).is_none() {
            self.all.remove(&incarnation);
        }
    }

    /// Has its ring read soon.
    pub fn wake(&mut self, incarnation: Incarnation) {
        self.timers.no_later_than(incarnation, awake_ms());
    }

    /// Notes that a screen is in memory, so that it is dropped again.
    pub fn touch(&mut self, incarnation: Incarnation) {
        if let Some(terminal) = self.all.get_mut(&incarnation) {
            terminal.active_at = awake_ms();
            self.timers.no_later_than(incarnation, terminal.active_at + QUIET_MS);
        }
    }

    /// A screen as far as it gets within `time`, and the offset of that.
    pub fn screen(&mut self, incarnation: Incarnation, time: Duration) -> Option<(&mut Screen, Offset)> {
        self.touch(incarnation);
        let (history, ring) = self.get_mut(incarnation)?.parts();
        Some(history.current_screen(ring, time))
    }
}
