//! Detached programs that repaint the same rows all the time, as coding agents do.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::figures::{Id, quantile};
use crate::keeper::{Keeper, Kind};
use crate::run::Run;
use crate::usage;
use crate::wait::{self, ms};

const ROWS: usize = 30;
const FRAME: Duration = Duration::from_millis(50);
const NEW_ROW_EVERY: u32 = 5;

fn row(random: &mut fastrand::Rng) -> String {
    let mut row: String = "\x1b[2K".to_owned();
    for word in 0..12 {
        if word % 3 == 0 {
            row += &format!("\x1b[38;2;{};180;200m", 80 + 70 * random.u8(..3));
        }
        row.extend((0..random.usize(2..10)).map(|_| random.lowercase()).chain([' ']));
    }
    row + "\x1b[0m\r\n"
}

/// The program. It ends with its terminal.
pub fn redraw(seed: u64) -> io::Result<()> {
    let (mut random, began): (fastrand::Rng, Instant) = (fastrand::Rng::with_seed(seed), Instant::now());
    let mut rows: VecDeque<String> = (0..ROWS).map(|_| row(&mut random)).collect();
    let mut terminal = std::fs::File::options().write(true).open("/dev/tty")?;
    terminal.write_all("\n".repeat(ROWS).as_bytes())?;
    for frame in 1.. {
        if frame % NEW_ROW_EVERY == 0 {
            rows.push_back(row(&mut random));
        }
        let (text, spinner): (String, char) =
            (rows.iter().map(String::as_str).collect(), ['◐', '◓', '◑', '◒'][frame as usize % 4]);
        let status: String = format!("\x1b[2K{spinner} Working ({}s)", began.elapsed().as_secs());
        terminal.write_all(format!("\x1b[?2026h\r\x1b[{ROWS}A{text}{status}\x1b[?2026l").as_bytes())?;
        rows.drain(..rows.len() - ROWS);
        std::thread::sleep((FRAME * frame).saturating_sub(began.elapsed()));
    }
    Ok(())
}

fn printed(keeper: &Keeper) -> anyhow::Result<f64> {
    if keeper.kind != Kind::Ptykeep {
        return Ok(0.0);
    }
    Ok(keeper.json(&["ls"])?.1.as_array().into_iter().flatten().filter_map(|session| session["offset"].as_f64()).sum())
}

fn turn(run: &Run, kind: Kind) -> anyhow::Result<()> {
    let (mut keeper, program): (Keeper, String) =
        (run.boot(kind, None)?, std::env::current_exe()?.display().to_string());
    let (count, time): (usize, Duration) = (run.sizes.agents, run.sizes.agents_time);
    keeper.size = (160, 45);
    for number in 0..count {
        keeper.start(&format!("s{number}"), &[&program, "--redraw", &number.to_string()])?;
    }
    wait::pause(time / 4);
    let pids: Vec<u32> = keeper.pids()?;
    let (output, disk, cpu, began) =
        (printed(&keeper)?, usage::disk_bytes(&pids), usage::cpu_time(&pids), Instant::now());
    wait::pause(time);
    run.record(Id::AgentsCpu, kind.name(), 100.0 * (usage::cpu_time(&pids) - cpu).div_duration_f64(began.elapsed()));
    if kind == Kind::Ptykeep {
        run.record(
            Id::AgentsDisk,
            kind.name(),
            100.0 * (usage::disk_bytes(&pids) - disk) / (printed(&keeper)? - output),
        );
    }
    let (mut lists, mut reads): (Vec<f64>, Vec<f64>) = Default::default();
    for number in 0..count.min(9) {
        wait::pause(ms(150));
        lists.extend(keeper.list(count)?);
        wait::pause(ms(150));
        let name: String = format!("s{number}");
        let words: &[&str] =
            if kind == Kind::Ptykeep { &["read", &name] } else { &["capture-pane", "-p", "-t", &name] };
        let (took, screen): (f64, Vec<u8>) = keeper.run(words)?;
        ensure!(memchr::memmem::find(&screen, b"Working").is_some(), "the screen of {name} is wrong");
        reads.push(took);
    }
    run.record(Id::AgentsList, kind.name(), quantile(&lists, 0.5));
    run.record(Id::AgentsRead, kind.name(), quantile(&reads, 0.5));
    Ok(())
}

pub fn measure(run: &Run) -> anyhow::Result<()> {
    for round in 0..run.rounds {
        for kind in run.turns(round).into_iter().filter(|kind| matches!(kind, Kind::Tmux | Kind::Rmux | Kind::Ptykeep))
        {
            run.attempt(kind, || turn(run, kind));
            run.clear()?;
        }
    }
    Ok(())
}
