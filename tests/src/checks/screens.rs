//! That screens are the same as if nothing had happened.

use super::look::{Depth, Look};
use crate::checker::Checker;
use crate::cli::Screen;
use crate::promise::Check;
use crate::subject::{Route, Subject};
use crate::workload::{Kind, Pattern};

/// `None` if there is nothing to compare the screen with.
fn compare(subject: &Subject, screen: &Screen, delivered: u64) -> Option<Result<(), String>> {
    let Some(workload) = &subject.workload else {
        let before: &Screen = subject.screen.as_ref().filter(|before| before.offset == screen.offset)?;
        let changed = || format!("it has changed without output, from {:?} to {:?}", before.text, screen.text);
        return Some((before == screen).then_some(()).ok_or_else(changed));
    };
    if screen.offset < delivered {
        return Some(Err(format!("it shows the output up to {}, and {delivered} bytes have come", screen.offset)));
    }
    let (cols, rows): (u16, u16) = (subject.session.cols, subject.session.rows);
    let position: u64 = screen.offset.checked_sub(workload.base)?;
    let fits: bool = cols >= Pattern::NEEDS.0 && rows >= Pattern::NEEDS.1;
    fits.then(|| workload.ledger.pattern.check_screen(position, rows.into(), &screen.text))
}

pub fn same(checker: &mut Checker, look: &Look) {
    let count: usize = checker.subjects.len();
    for index in 0..count {
        let subject: &Subject = &checker.subjects[index];
        // Reading a screen brings it up to date, which would hide the faults of one that lags, so most are left alone.
        let is_due: bool = match &subject.workload {
            _ if look.depth == Depth::Final || index == checker.inspections % count => true,
            Some(workload) => look.depth == Depth::Thorough && workload.ledger.pattern.kind == Kind::Screen,
            None => checker.inspections == 1,
        };
        if !is_due || checker.is_frozen(subject) {
            continue;
        }
        let delivered: Option<u64> = subject.workload.as_ref().and_then(|it| it.reading(Route::History).next);
        match checker.cli.ask::<Screen>(&["read", &subject.session.id]) {
            Err(failure) if failure.is_unsupported() => return checker.log.skip(Check::Screens, failure.message),
            Err(failure) => _ = checker.log.record(Check::Screens, subject.name(), Err(failure.message)),
            Ok(screen) => {
                // An app that has set another size has had the screen laid out anew.
                let is_resized: bool = checker.installation.is_none()
                    && (subject.session.cols, subject.session.rows) != subject.first_size;
                if !is_resized && let Some(verdict) = compare(subject, &screen, delivered.unwrap_or(0)) {
                    checker.log.record(Check::Screens, subject.name(), verdict);
                }
                checker.subjects[index].screen = Some(screen);
            }
        }
    }
}
