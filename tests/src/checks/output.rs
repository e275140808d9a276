//! That all output comes. Each byte is compared as it does, in [`Workload::take`].

use std::ops::Range;

use super::look::{Depth, Look};
use crate::checker::Checker;
use crate::cli::Piece;
use crate::log::locked;
use crate::promise::Check;
use crate::rig::wait;
use crate::subject::{Route, Subject, Workload};

/// How much of another program's output is read twice.
const TAIL: u64 = 64 << 10;

fn read_with_cli(checker: &Checker, workload: &Workload) {
    let Some(next) = workload.reading(Route::History).next else { return };
    match checker.cli.output(&workload.id, next) {
        Ok(pieces) => pieces.iter().for_each(|it| workload.take(Route::History, it.offset, &it.bytes.0, &checker.log)),
        Err(failure) if failure.is_unsupported() => {
            checker.log.skip(Check::Output, failure.message);
            workload.reading(Route::History).next = None;
            workload.pace();
        }
        Err(failure) => workload.reading(Route::History).trouble = Some(failure.message),
    }
}

fn has_reached(subject: &Subject, workload: &Workload, route: Route, printed: u64) -> Result<(), String> {
    let reading = workload.reading(route);
    let trouble: String = reading.trouble.as_ref().map_or(String::new(), |trouble| format!(": {trouble}"));
    match reading.next {
        Some(next) if next < printed => {
            Err(format!("{printed} bytes were printed, and only {next} have come{trouble}"))
        }
        Some(_) if route == Route::Attached && subject.ending.is_some() && reading.exit.is_none() => {
            Err("an attached client was not told of the program's end".to_owned())
        }
        _ => Ok(()),
    }
}

fn check_gaps(checker: &Checker, workload: &Workload, route: Route) {
    let gaps: Vec<Range<u64>> = std::mem::take(&mut workload.reading(route).gaps);
    for Range { start, end } in gaps {
        if locked(&workload.excused).iter().any(|excused| excused.start <= start && end <= excused.end) {
            checker.log.count(|figures| figures.gap_bytes += end - start);
        } else {
            let lost: String =
                format!("the {} bytes from offset {start} were lost, with control not away", end - start);
            checker.log.record(route.check(), Some(&workload.name), Err(lost));
        }
    }
}

pub fn delivered(checker: &mut Checker, look: &Look) {
    let by_cli = || checker.readers.as_ref().is_none_or(|readers| !readers.read_histories());
    let marks: Vec<u64> = checker.workloads().map(|(_, workload)| workload.printed()).collect();
    for ((subject, workload), printed) in checker.workloads().zip(marks) {
        let is_over: bool = look.depth == Depth::Final || subject.ending.is_some();
        for route in [Route::History, Route::Attached] {
            let arrived = wait::until(checker.timeout(), || {
                if route == Route::History && by_cli() {
                    read_with_cli(checker, workload);
                }
                let need_not: bool = (look.depth == Depth::Quick && !is_over) || checker.log.has_violations();
                if need_not { Ok(()) } else { has_reached(subject, workload, route, printed) }
            });
            if arrived.is_err() {
                checker.log.record(route.check(), subject.name(), arrived);
            }
            check_gaps(checker, workload, route);
        }
        if is_over && !checker.log.has_violations() {
            no_more(checker, workload, printed);
        }
    }
}

/// The history ends where the program stopped, and the CLI under test gives the same end as the library.
fn no_more(checker: &Checker, workload: &Workload, printed: u64) {
    let since: u64 = printed.saturating_sub(4096).max(workload.base);
    let verdict: Result<(), String> = match checker.cli.output(&workload.id, since) {
        Ok(pieces) => {
            let expected: Vec<u8> = workload.ledger.pattern.bytes(since - workload.base..printed - workload.base);
            let found: Vec<u8> = joined(pieces).1;
            let (has, wants): (usize, usize) = (found.len(), expected.len());
            let differs = || format!("its last {wants} bytes, from offset {since}, are given as {has} other bytes");
            (found == expected).then_some(()).ok_or_else(differs)
        }
        Err(failure) if failure.is_unsupported() => return checker.log.skip(Check::Output, failure.message),
        Err(failure) => Err(failure.message),
    };
    checker.log.record(Check::Output, Some(&workload.name), verdict);
}

/// The last run of output without a gap, and its offset.
pub fn joined(pieces: Vec<Piece>) -> (u64, Vec<u8>) {
    let (mut start, mut bytes): (u64, Vec<u8>) = (0, Vec::new());
    for piece in pieces {
        if piece.offset != start + bytes.len() as u64 {
            (start, bytes) = (piece.offset, Vec::new());
        }
        bytes.extend(piece.bytes.0);
    }
    (start, bytes)
}

/// Of a program that is no workload, the drill knows only that what it once printed cannot change.
pub fn kept(checker: &mut Checker, look: &Look) {
    let is_due: bool = look.depth == Depth::Final || checker.inspections == 1;
    for subject in checker.subjects.iter_mut().filter(|subject| is_due && subject.workload.is_none()) {
        let end: u64 = look.find(&subject.session.id).map_or(0, |session| session.offset);
        let since: u64 = subject.tail.as_ref().map_or(end.saturating_sub(TAIL), |(since, _)| *since);
        // A busy program's old output may have left the bounded journal.
        if end.saturating_sub(since) > 2 * TAIL {
            continue;
        }
        let verdict: Result<(), String> = match (checker.cli.output(&subject.session.id, since), &subject.tail) {
            (Err(failure), _) if failure.is_unsupported() => return checker.log.skip(Check::Output, failure.message),
            (Err(failure), _) => Err(failure.message),
            (Ok(pieces), None) => {
                subject.tail = Some(joined(pieces));
                continue;
            }
            (Ok(pieces), Some((_, before))) => match joined(pieces) {
                (start, now) if start == since && now.starts_with(before) => Ok(()),
                _ => Err(format!("the {} bytes from offset {since} are not what they were", before.len())),
            },
        };
        checker.log.record(Check::Output, subject.name(), verdict);
    }
}
