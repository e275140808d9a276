//! `run`. It goes on through control's restarts.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use ptykeep_client::Need;
use ptykeep_client::api::{Code, Error, Ran, Run, Which};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::ClientId;

use super::args::{LaunchArgs, WhichArgs, pair};
use super::context::{Context, warn};
use crate::quoting::command_line;
use crate::time::parse_duration;

/// For control to say itself that the time is up, and for a new shell to reach its prompt.
const GRACE: Duration = Duration::from_secs(12);

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    which: WhichArgs,
    /// The command for that shell, quoted as one argument. Without it, the command with --id is waited for
    #[arg(required_unless_present = "id")]
    text: Option<OsString>,
    /// End with 124 after so long; the command goes on
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Run it once for this key; a repeat waits for it, and gives its result
    #[arg(long, value_name = "KEY")]
    id: Option<String>,
    /// Start no shell
    #[arg(long)]
    no_create: bool,
    /// If a shell is started: its directory, if not this one
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// If a shell is started: a label
    #[arg(long, value_name = "K=V", value_parser = pair)]
    label: Vec<(String, String)>,
}

pub fn run(context: &mut Context, args: RunArgs) -> anyhow::Result<u8> {
    let (which, id): (Which, String) =
        (args.which.into(), args.id.unwrap_or_else(|| format!("r_{:016x}", ClientId::random().0)));
    let again: String = command_line(&["ptykeep", "run", &which.session.to_string(), "--id", &id].map(str::to_owned));
    let request: Run = Run {
        which,
        text: args.text.map(Bytes::from),
        open: Some(LaunchArgs { cwd: args.cwd, label: args.label, ..LaunchArgs::default() }.resolve()?)
            .filter(|_| !args.no_create),
        id: Some(id),
        timeout_ms: args.timeout.map(|timeout| timeout.as_millis() as u64),
    };
    let deadline: Option<Instant> = args.timeout.and_then(|timeout| Instant::now().checked_add(timeout + GRACE));
    let ran: Ran = context.client.call_until(&request, Need::Command, deadline).map_err(|error| match error.code {
        Code::Timeout => {
            Code::Timeout.error(format!("timed out, and control does not answer. `{again}` waits for the command"))
        }
        _ => error,
    })?;
    let failure: Option<Error> = match ran.code {
        Some(_) => None,
        None if ran.running => {
            Some(Code::Timeout.error(format!("timed out, and the command goes on: `{again}` waits for it")))
        }
        None => Some(
            Code::OutcomeUnknown
                .error("the shell has told no status: the command was cut short, or has started another shell"),
        ),
    };
    if context.json {
        let mut result: serde_json::Value = serde_json::to_value(&ran)?;
        if let Some(error) = &failure {
            result["error"] = serde_json::to_value(error)?;
        }
        context.print(&result, |_| String::new())?;
    } else {
        // A reader that has had enough does not change the command's status.
        let _ = io::stdout().write_all(ran.output.as_bytes()).and_then(|()| io::stdout().flush());
        if ran.omitted > 0 {
            warn(format!("gap: {} bytes of its output were too many, or are no longer kept", ran.omitted));
        }
        for (_, news) in
            [(ran.opened, "that ran in a new shell"), (ran.shell_ended, "the shell has ended")].iter().filter(|it| it.0)
        {
            warn(format!("{}: {news}", request.which.session));
        }
        failure.iter().for_each(warn);
    }
    Ok(ran.code.or(failure.map(|error| error.code.exit_status())).unwrap_or(0))
}
