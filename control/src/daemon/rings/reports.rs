//! Tells a program that has asked for it whether anybody is there (mode 1004), and its terminal's size (mode 2048).

use std::time::Duration;

use ptykeep_engine::input::write::TypeReport;
use ptykeep_engine::observer::Observer;
use ptykeep_engine::record::Found;
use ptykeep_screen::Modes;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Ring;
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::awake_ms;
use ptykeep_shared::wire::control::Request;

use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::screens;
use crate::daemon::{hosts, mailbox};
use crate::terminals::terminal::Terminal;

const FOCUS_IN: &str = "\x1b[I";
const FOCUS_OUT: &str = "\x1b[O";
/// A program that turns a mode on with each frame gets its first report no more often.
const FIRST_REPORT_EVERY_MS: u64 = 1000;

/// Answers the sequence that turned focus reports on, which ends at `end`, while nobody drives.
pub fn report_unfocused(daemon: &mut Daemon, incarnation: Incarnation, end: Offset) {
    let (Terminal { held: Some(held), first_reports, .. }, now) = (daemon.terminal(incarnation), awake_ms()) else {
        return;
    };
    let is_wanted: bool = end > held.ring.recent(now) && held.ring.state().driver.is_none();
    if is_wanted && first_reports.focus.is_none_or(|last| now >= last + FIRST_REPORT_EVERY_MS) {
        first_reports.focus = Some(now);
        hosts::send_about(daemon, incarnation, Request::Reply((incarnation, end, FOCUS_OUT.into())));
    }
}

/// The mark with this number has brought the first driver, or taken the last.
pub fn report_focus(daemon: &Daemon, found: Found, mark: u64) {
    let report = move |ring: &Ring, modes: Modes| {
        let (_, mark) = ring.mark_from(mark)?;
        modes.focus_reports.then(|| mark.driver.map_or(FOCUS_OUT, |_| FOCUS_IN).to_owned())
    };
    mailbox::spawn(write_report(
        Call::new(&daemon.handle),
        found,
        format!("focus/{}/{mark}", found.incarnation),
        report,
    ));
}

/// Answers the sequence that turned size reports on, which ends at `end`.
pub fn report_first_size(daemon: &mut Daemon, found: Found, end: Offset) {
    let (Terminal { held: Some(held), first_reports, .. }, now) = (daemon.terminal(found.incarnation), awake_ms())
    else {
        return;
    };
    if end <= held.ring.recent(now) || first_reports.size.is_some_and(|at| at > now) {
        return;
    }
    let at: u64 = first_reports.size.map_or(now, |last| now.max(last + FIRST_REPORT_EVERY_MS));
    first_reports.size = Some(at);
    let (call, key) = (Call::new(&daemon.handle), format!("first-size/{}/{}", found.incarnation, end.0));
    mailbox::spawn(async move {
        tokio::time::sleep(Duration::from_millis(at - now)).await;
        write_report(call, found, key, size_report).await;
    });
}

/// The mark with this number has given the terminal this size. One that has already given way is not reported.
pub fn report_resize(daemon: &Daemon, found: Found, mark: u64, size: Size) {
    let report =
        move |ring: &Ring, modes: Modes| if ring.state().size == size { size_report(ring, modes) } else { None };
    mailbox::spawn(write_report(
        Call::new(&daemon.handle),
        found,
        format!("size/{}/{mark}", found.incarnation),
        report,
    ));
}

/// Sessions have no size in pixels.
fn size_report(ring: &Ring, modes: Modes) -> Option<String> {
    let size: Size = ring.state().size;
    modes.size_reports.then(|| format!("\x1b[48;{};{};0;0t", size.rows(), size.cols()))
}

/// Writes what `report` gives, once for each key. It is asked when the screen has caught up.
async fn write_report(
    call: Call,
    found: Found,
    key: String,
    report: impl FnOnce(&Ring, Modes) -> Option<String> + 'static,
) {
    let incarnation: Incarnation = found.incarnation;
    if call.with(move |daemon| daemon.terminals.held(incarnation).is_none()).await {
        return;
    }
    // The modes of a screen that cannot catch up are the best that is known.
    screens::await_screen(&call, incarnation).await;
    let make = move |daemon: &mut Daemon| {
        let modes: Modes = daemon.terminals.modes(incarnation);
        report(&daemon.terminals.held(incarnation)?.ring, modes)
    };
    if let Some(report) = call.with(make).await {
        // A program that has ended meanwhile needs no word.
        let _ = call.run(TypeReport::new(found, &key, &report)).await;
    }
}
