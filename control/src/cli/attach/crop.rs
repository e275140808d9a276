//! A session that is larger than the terminal. Its output would wrap and land in the wrong places there, so it goes to a screen of
//! the session's size, of which a part is painted.

use std::time::{Duration, Instant};

use ptykeep_client::api::{GetSnapshot, Snapshot};
use ptykeep_client::{Need, Terminal};
use ptykeep_screen::{Modes, Screen};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;

const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Crop {
    screen: Screen,
    /// The screen has the output below this.
    offset: Offset,
    /// It lacks what came before its first byte.
    is_partial: bool,
    /// There is none before the first.
    frame: Option<Vec<u8>>,
}

impl Crop {
    pub fn of(snapshot: &Snapshot) -> Crop {
        let screen: Screen = Screen::from_snapshot(snapshot.size, &snapshot.bytes.0, 0);
        Crop { screen, offset: snapshot.offset, is_partial: false, frame: None }
    }

    pub fn blank(size: Size) -> Crop {
        Crop { screen: Screen::new(size, 0), offset: Offset(0), is_partial: true, frame: None }
    }

    /// Asks control, once, for the screen of one that began blank.
    pub fn complete(&mut self, terminal: &Terminal) {
        if std::mem::take(&mut self.is_partial) {
            let (request, deadline) = (GetSnapshot::new(terminal.session()), Instant::now() + SNAPSHOT_TIMEOUT);
            let snapshot = terminal.client().clone().call_until(&request, Need::Reconnect, Some(deadline));
            if let Some(snapshot) = snapshot.ok().filter(|snapshot| snapshot.offset >= self.offset) {
                *self = Crop::of(&snapshot);
            }
        }
    }

    pub fn feed(&mut self, offset: Offset, bytes: &[u8]) {
        let known: usize = self.offset.max(offset).since(offset).min(bytes.len());
        self.screen.feed(&bytes[known..]);
        self.offset = self.offset.max(offset + bytes.len());
    }

    pub fn resize(&mut self, size: Size) {
        if size != self.screen.size() {
            self.screen.resize(size);
        }
    }

    pub fn snapshot(&self) -> Vec<u8> {
        self.screen.snapshot(false)
    }

    pub fn cropped(&self, size: Size) -> Vec<u8> {
        self.screen.cropped(size)
    }

    pub fn is_unpainted(&self) -> bool {
        self.frame.is_none()
    }

    /// It is empty if nothing has changed. The first key makes this terminal the driver, so it has to be encoded for the program.
    pub fn next_frame(&mut self, size: Size) -> Vec<u8> {
        let Modes { application_cursor, bracketed_paste, .. } = self.screen.modes();
        let [keys, paste] = [application_cursor, bracketed_paste].map(|is_on| if is_on { 'h' } else { 'l' });
        let frame: Vec<u8> = [format!("\x1b[?1{keys}\x1b[?2004{paste}").into_bytes(), self.cropped(size)].concat();
        match self.frame.replace(frame.clone()) {
            None => [b"\x1b[?1049h", &frame[..]].concat(),
            Some(last) if last == frame => Vec::new(),
            Some(_) => frame,
        }
    }
}
