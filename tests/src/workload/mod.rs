//! `ptykeep-drill workload`: the program that runs in a session under test.

mod ledger;
mod pattern;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use ledger::{Field, Ledger, Order};
pub use pattern::{Kind, Pattern, last_line};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::rig::process::is_running;

const TICK: Duration = Duration::from_millis(20);
const FLOOD_PIECE: u64 = 32 << 10;
const CTRL_C: u8 = 3;

#[derive(clap::Args)]
pub struct WorkloadArgs {
    /// What to print
    #[arg(long, default_value = "lines")]
    pub kind: Kind,
    /// Lines a second; by default 50, 250 for a screen, and no limit for a flood
    #[arg(long, value_name = "LINES", value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// Keeps the ledger in this folder, and waits for a checker.
    #[arg(long, hide = true)]
    pub ledgers: Option<PathBuf>,
}

/// Runs in a thread of its own, so that input is taken while output is held up.
fn record_input(ledger: &Ledger) {
    let mut buffer: [u8; 4096] = [0; 4096];
    while let Ok(count @ 1..) = io::stdin().read(&mut buffer) {
        if ledger.record_input(&buffer[..count]).is_err() || buffer[..count].contains(&CTRL_C) {
            ledger.give(Order::Exit(0));
        }
    }
}

/// A checker that has been killed must not leave the workload waiting.
fn forget_dead_checker(ledger: &Ledger) {
    let checker: u32 = ledger.get(Field::Checker) as u32;
    if checker != 0 && !is_running(checker) {
        ledger.set(Field::Checker, 0);
        ledger.set(Field::Allowance, u64::MAX);
        ledger.give(Order::Print);
    }
}

/// Prints until it is told to end, and gives that order.
fn print(ledger: &Ledger, rate: Option<u32>) -> io::Result<Order> {
    let (mut printed, mut due): (u64, f64) = (0, 0.0);
    loop {
        let order: Order = ledger.order();
        if matches!(order, Order::Exit(_) | Order::Terminate) {
            return Ok(order);
        }
        ledger.set(Field::Holding, u64::from(order == Order::Hold));
        if order == Order::Hold || printed >= ledger.get(Field::Allowance) {
            forget_dead_checker(ledger);
            std::thread::sleep(TICK);
            continue;
        }
        let mut piece: u64 = FLOOD_PIECE;
        if let Some(rate) = rate {
            std::thread::sleep(TICK);
            due = due.fract() + f64::from(rate) * TICK.as_secs_f64();
            piece = (due as u64 * ledger.pattern.stride()).min(8 * FLOOD_PIECE);
        }
        let bytes: Vec<u8> = ledger.pattern.bytes(printed..printed + piece);
        printed += rustix::io::retry_on_intr(|| rustix::io::write(io::stdout(), &bytes))? as u64;
        ledger.set(Field::Printed, printed);
    }
}

pub fn work(args: &WorkloadArgs) -> anyhow::Result<()> {
    // Raw, so that the terminal neither echoes input into the output nor changes either.
    let before: Option<Termios> = tcgetattr(io::stdout()).ok();
    if let Some(mut raw) = before.clone() {
        raw.make_raw();
        tcsetattr(io::stdout(), OptionalActions::Now, &raw).context("cannot set up the terminal")?;
    }
    let ledger: Arc<Ledger> =
        Arc::new(Ledger::create(args.kind, args.ledgers.as_deref()).context("cannot make the ledger")?);
    let for_input: Arc<Ledger> = Arc::clone(&ledger);
    std::thread::spawn(move || record_input(&for_input));
    let usual: Option<u32> = match args.kind {
        Kind::Lines => Some(50),
        Kind::Screen => Some(250),
        Kind::Flood => None,
    };
    let ending: io::Result<Order> = print(&ledger, args.rate.or(usual));
    if args.kind == Kind::Screen {
        let _ = rustix::io::write(io::stdout(), b"\x1b[m\x1b[?1049l");
    }
    // Only for a shell that may follow. In a drill, echo would put the last keys of a typist into the output.
    if let Some(before) = before
        && args.ledgers.is_none()
    {
        let _ = tcsetattr(io::stdout(), OptionalActions::Now, &before);
    }
    match ending {
        Ok(Order::Exit(code)) => std::process::exit(code.into()),
        Ok(_) => Ok(rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM)?),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error).context("cannot print"),
    }
}
