//! Tells a program that has asked for it whether anybody is there (mode 1004), and its terminal's size (mode 2048).

use std::time::Duration;

use ptykeep_api::Send;
use ptykeep_screen::Modes;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use ptykeep_shared::ring::Ring;
use ptykeep_shared::size::Size;
use ptykeep_shared::wire::control::Request;

use super::methods::{always, send_input};
use super::start::spawn;
use super::{Daemon, Handle};
use crate::time::Now;

const FOCUS_IN: &str = "\x1b[I";
const FOCUS_OUT: &str = "\x1b[O";
/// A program that turns a mode on with each frame gets its first report no more often.
const FIRST_REPORT_EVERY_MS: u64 = 1000;

/// When a program last got, or is to get, the report that follows turning each mode on, in milliseconds awake.
#[derive(Default)]
pub struct FirstReports {
    focus: Option<u64>,
    size: Option<u64>,
}

impl Daemon {
    /// Answers the sequence that turned focus reports on, which ends at `end`, while nobody drives.
    pub(super) fn report_unfocused(&mut self, incarnation: Incarnation, end: Offset, now: Now) {
        let terminal = self.terminal(incarnation);
        let Some(held) = &terminal.held else { return };
        let is_wanted: bool = end > held.ring.recent(now.awake) && held.ring.state().driver.is_none();
        if is_wanted && terminal.first_reports.focus.is_none_or(|last| now.awake >= last + FIRST_REPORT_EVERY_MS) {
            terminal.first_reports.focus = Some(now.awake);
            let host = held.host;
            self.ask(host, Request::Reply((incarnation, end, FOCUS_OUT.into())));
        }
    }

    /// The mark with this number has brought the first driver, or taken the last.
    pub(super) fn report_focus(&mut self, id: SessionId, incarnation: Incarnation, mark: u64) {
        let report = move |ring: &Ring, modes: Modes| {
            let (_, mark) = ring.mark_from(mark).filter(|_| modes.focus_reports)?;
            Some(mark.driver.map_or(FOCUS_OUT, |_| FOCUS_IN).to_owned())
        };
        spawn(self.handle().write_report((id, incarnation), format!("focus/{incarnation}/{mark}"), report));
    }

    /// Answers the sequence that turned size reports on, which ends at `end`.
    pub(super) fn report_first_size(&mut self, id: SessionId, incarnation: Incarnation, end: Offset, now: Now) {
        let terminal = self.terminal(incarnation);
        let Some(held) = &terminal.held else { return };
        let last: Option<u64> = terminal.first_reports.size;
        if end <= held.ring.recent(now.awake) || last.is_some_and(|at| at > now.awake) {
            return;
        }
        let at: u64 = last.map_or(now.awake, |last| now.awake.max(last + FIRST_REPORT_EVERY_MS));
        terminal.first_reports.size = Some(at);
        let (handle, key) = (self.handle(), format!("first-size/{incarnation}/{}", end.0));
        spawn(async move {
            tokio::time::sleep(Duration::from_millis(at - now.awake)).await;
            handle.write_report((id, incarnation), key, size_report).await;
        });
    }

    /// The mark with this number has given the terminal this size. One that has already given way is not reported.
    pub(super) fn report_resize(&mut self, id: SessionId, incarnation: Incarnation, mark: u64, size: Size) {
        let report =
            move |ring: &Ring, modes: Modes| if ring.state().size == size { size_report(ring, modes) } else { None };
        spawn(self.handle().write_report((id, incarnation), format!("size/{incarnation}/{mark}"), report));
    }
}

/// Sessions have no size in pixels.
fn size_report(ring: &Ring, modes: Modes) -> Option<String> {
    let size: Size = ring.state().size;
    modes.size_reports.then(|| format!("\x1b[48;{};{};0;0t", size.rows(), size.cols()))
}

impl Handle {
    /// Writes what `report` gives, once for each key. It is asked when the screen has caught up.
    async fn write_report(
        self,
        (id, incarnation): (SessionId, Incarnation),
        key: String,
        report: impl FnOnce(&Ring, Modes) -> Option<String>,
    ) {
        if !self.get().terminals.contains_key(&incarnation) {
            return;
        }
        // The modes of a screen that cannot catch up are the best that is known.
        self.await_screen(incarnation).await;
        let modes: Modes = self.get().screen(incarnation).0.modes();
        let Some(report) = self.get().terminal(incarnation).ring().and_then(|ring| report(ring, modes)) else { return };
        let mut input = Send::new(id).text(report.as_str());
        input.which.incarnation = Some(incarnation);
        // A program that has ended meanwhile needs no word.
        let _ = send_input(&self, &input, Some(&key), always()).await;
    }
}
