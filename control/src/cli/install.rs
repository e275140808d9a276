//! `--install`, and the offer of it. Once the executables are there, the command starts again without the flag.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::Command as Process;

use ptykeep_client::api::{Code, Error};

use super::context::warn;
use super::grammar::{Cli, Command};
use crate::remote::{self, Destination, IfPresent, Prompts};

/// Returns only on a failure.
fn start_again(added: &[&str]) -> anyhow::Error {
    let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some(at) = words.iter().take_while(|word| *word != "--").position(|word| word == "--install") {
        words.remove(at);
    }
    Process::new(crate::sys::own_executable()).arg0("ptykeep").args(added).args(words).exec().into()
}

/// `upgrade` replaces what is there. Any other command installs only where there is none. Returns only on a failure.
pub fn install(cli: &Cli, all: &[Destination], prompts: Prompts) -> anyhow::Error {
    let if_present: IfPresent = match &cli.command {
        Some(Command::Upgrade(args)) if args.dry_run || args.rollback => {
            return Code::BadInput
                .error("--install copies this build, so it does not go with --dry-run or --rollback")
                .into();
        }
        Some(Command::Upgrade(args)) if args.downgrade => IfPresent::Replace,
        Some(Command::Upgrade(_)) => IfPresent::ReplaceUnlessNewer,
        _ => IfPresent::Keep,
    };
    for to in all {
        match remote::install(to, prompts, if_present) {
            Ok(true) => warn(format!("installed ptykeep {} on {}", crate::version(), to.name)),
            Ok(false) => {}
            Err(error) => return error,
        }
    }
    start_again(&[])
}

/// The one machine of a command whose user could be asked about it.
pub fn machine_to_ask_about(cli: &Cli) -> Option<String> {
    let can_ask: bool = io::stdin().is_terminal() && io::stderr().is_terminal() && !cli.json && !cli.remote.batch;
    cli.remote.ssh.first().filter(|_| can_ask && cli.remote.linked.is_none()).cloned()
}

/// After a command has failed. If the machine has no ptykeep and the user agrees, it starts again with `--install`.
pub fn offer(machine: &str, error: &Error) {
    if error.field.as_deref() != Some(remote::NOT_INSTALLED) {
        return;
    }
    eprint!("{machine} has no ptykeep. Copy this one there? [y/N] ");
    let mut answer: String = String::new();
    if io::stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        warn(start_again(&["--install"]));
    }
}
