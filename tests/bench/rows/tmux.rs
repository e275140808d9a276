//! `ptykeep tmux` against tmux, in the commands that its callers repeat.

use anyhow::ensure;

use crate::figures::{Id, quantile};
use crate::keeper::{Keeper, Kind};
use crate::run::Run;
use crate::usage;
use crate::wait::{self, ms};

const TRIES: usize = 25;
const PANES: &str =
    "#{session_name} #{window_index} #{pane_index} #{pane_pid} #{pane_current_command} #{pane_current_path}";

fn call(keeper: &Keeper, words: &[&str]) -> anyhow::Result<(f64, Vec<u8>)> {
    let command: &[&str] = if keeper.kind == Kind::Ptykeep { &["tmux"] } else { &[] };
    keeper.run(&[command, words].concat())
}

fn turn(run: &Run, kind: Kind) -> anyhow::Result<()> {
    let (keeper, count): (Keeper, usize) = (run.boot(kind, None)?, run.sizes.sessions / 5);
    for number in 0..count {
        call(&keeper, &["new", "-d", "-s", &format!("s{number:04}"), "seq 100; exec cat"])?;
    }
    usage::settle(&keeper.pids()?);
    let commands: [(Id, &[&str], usize); 4] = [
        (Id::TmuxSend, &["send-keys", "-t", "s0000", "word", "Enter"], 0),
        (Id::TmuxCapture, &["capture-pane", "-p", "-t", "s0000"], 24),
        (Id::TmuxHas, &["has-session", "-t", "s0000"], 0),
        (Id::TmuxList, &["list-panes", "-a", "-F", PANES], count),
    ];
    for (id, words, lines) in commands {
        let mut times: Vec<f64> = Vec::new();
        for _ in 0..TRIES {
            let (took, output): (f64, Vec<u8>) = call(&keeper, words)?;
            ensure!(memchr::memchr_iter(b'\n', &output).count() == lines, "{} has not printed {lines} lines", words[0]);
            times.push(took);
            wait::pause(ms(10));
        }
        run.record(id, kind.name(), quantile(&times, 0.5));
    }
    Ok(())
}

pub fn measure(run: &Run) -> anyhow::Result<()> {
    for round in 0..run.rounds {
        for kind in run.turns(round).into_iter().filter(|kind| matches!(kind, Kind::Tmux | Kind::Ptykeep)) {
            run.attempt(kind, || turn(run, kind));
            run.clear()?;
        }
    }
    Ok(())
}
