//! Searching, running a command, and opening the list.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::ensure;
use ptykeep_drill::rig::command::{Captured, capture, quoted};

use super::echo::round_trips;
use crate::corpus::{Corpus, LINE, Style};
use crate::figures::{ALONE, Id, PTYKEEP, quantile};
use crate::keeper::{Keeper, Kind};
use crate::run::{QUIET, Run};
use crate::session::Session;
use crate::terminal::Terminal;
use crate::usage;
use crate::wait::{self, ms, ms_since};

/// Each session prints it once, halfway.
const NEEDLE: &str = "NEEDLE";
const TRIES: usize = 15;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(120);

fn fill(run: &Run, kind: Kind, count: usize) -> anyhow::Result<Keeper> {
    let mut keeper: Keeper = run.boot(kind, Some(run.sizes.history_lines))?;
    let half: Corpus = run.corpus(Style::Plain, run.sizes.history_lines / 2 * LINE)?;
    for number in 0..count {
        Session::start(&mut keeper, number)?.complete(&format!("{0}; echo {NEEDLE}; {0}", half.cat()))?;
    }
    Ok(keeper)
}

/// tmux gets all its captures in one command, which is its fastest way.
fn search_command(keeper: &Keeper, count: usize) -> Command {
    if keeper.kind == Kind::Ptykeep {
        return keeper.cli(&["grep", NEEDLE]);
    }
    let tmux: Command = keeper.cli(&[]);
    let words: Vec<String> = [tmux.get_program()].into_iter().chain(tmux.get_args()).map(quoted).collect();
    let captures: Vec<String> = (0..count).map(|number| format!("capture-pane -p -J -S - -t s{number:04}")).collect();
    let mut command: Command = keeper.command("sh");
    command.args(["-c", &format!("{} {} | grep {NEEDLE}", words.join(" "), captures.join(r" \; "))]);
    command
}

/// Milliseconds.
fn search(mut command: Command, count: usize) -> anyhow::Result<f64> {
    let said: Captured = capture(&mut command, SEARCH_TIMEOUT)?;
    let found: usize = said.stdout_text().lines().count();
    ensure!(found == count, "{found} of {count} lines were found: {}", said.stderr_text());
    Ok(said.took.as_secs_f64() * 1e3)
}

fn record_echo(run: &Run, subject: &'static str, samples: &[f64]) {
    run.record(Id::GrepEcho, subject, quantile(samples, 0.5));
    run.record(Id::GrepEchoP99, subject, quantile(samples, 0.99));
}

/// Searches once more while keys are typed, and takes control's peak of memory in that time.
fn side_effects(run: &Run, keeper: &Keeper, terminal: &mut Terminal, count: usize) -> anyhow::Result<()> {
    record_echo(run, ALONE, &round_trips(terminal, run.sizes.keys)?);
    let ([control, _], command) = (keeper.daemons()?, search_command(keeper, count));
    // This resets the peak.
    fs::write(format!("/proc/{control}/clear_refs"), "5")?;
    let mut samples: Vec<f64> = Vec::new();
    std::thread::scope(|scope| {
        let searching = scope.spawn(|| search(command, count));
        while samples.is_empty() || !searching.is_finished() {
            samples.push(terminal.round_trip(samples.len())?.as_secs_f64() * 1e6);
            terminal.drain(ms(3));
        }
        searching.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    record_echo(run, PTYKEEP, &samples);
    run.record(Id::GrepMemory, PTYKEEP, usage::peak_kib(&[control]) / 1024.0);
    Ok(())
}

pub fn grep(run: &Run) -> anyhow::Result<()> {
    let count: usize = run.sizes.most_sessions / 10;
    for kind in run.turns(0).into_iter().filter(|kind| matches!(kind, Kind::Tmux | Kind::Ptykeep)) {
        run.attempt(kind, || {
            let mut keeper: Keeper = fill(run, kind, count)?;
            let mut terminal: Terminal = Session::start(&mut keeper, count)?.attach_raw(&mut keeper, "cat")?;
            wait::pause(QUIET);
            for _ in 0..run.rounds {
                usage::settle(&keeper.pids()?);
                run.record(Id::Grep, kind.name(), search(search_command(&keeper, count), count)?);
                if kind == Kind::Ptykeep {
                    side_effects(run, &keeper, &mut terminal, count)?;
                }
            }
            Ok(())
        });
        run.clear()?;
    }
    Ok(())
}

/// Each round gives the median of the tries of each of two ways, which take turns.
fn compare(run: &Run, ids: [Id; 2], mut time: impl FnMut(Id) -> anyhow::Result<f64>) -> anyhow::Result<()> {
    for _ in 0..run.rounds {
        let mut times: [Vec<f64>; 2] = Default::default();
        for turn in 0..2 * TRIES {
            times[turn % 2].push(time(ids[turn % 2])?);
            wait::pause(ms(20));
        }
        ids.into_iter().zip(times).for_each(|(id, times)| run.record(id, PTYKEEP, quantile(&times, 0.5)));
    }
    Ok(())
}

pub fn run(run: &Run) -> anyhow::Result<()> {
    run.attempt(Kind::Ptykeep, || {
        let mut keeper: Keeper = run.boot(Kind::Ptykeep, None)?;
        keeper.start("shell", &["bash", "--norc"])?;
        keeper.run(&["run", "shell", "true"])?;
        compare(run, [Id::Send, Id::Run], |id| {
            Ok(keeper
                .run(if id == Id::Send { &["send", "shell", "true", "--enter"] } else { &["run", "shell", "true"] })?
                .0)
        })
    });
    Ok(())
}

pub fn picker(run: &Run) -> anyhow::Result<()> {
    run.attempt(Kind::Ptykeep, || {
        let (mut keeper, count): (Keeper, usize) = (run.boot(Kind::Ptykeep, None)?, run.sizes.sessions);
        for number in 0..count {
            keeper.start(&format!("s{number:04}"), &["cat"])?;
        }
        usage::settle(&keeper.pids()?);
        compare(run, [Id::PickerLs, Id::Picker], |id| {
            let (command, last) =
                if id == Id::Picker { ("attach", "s0009".to_owned()) } else { ("ls", format!("s{:04}", count - 1)) };
            let began: Instant = Instant::now();
            let mut terminal: Terminal = Terminal::open(keeper.cli(&[command]), keeper.size)?;
            terminal.expect(&last)?;
            let took: f64 = ms_since(began);
            terminal.close();
            Ok(took)
        })
    });
    Ok(())
}
