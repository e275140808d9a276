//! `--ssh`. `attach` and `api` run here, as clients of the other machine. Any other command runs there.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::CommandFactory;
use ptykeep_client::Ssh;
use ptykeep_client::api::Code;

use super::args::{ControlCommand, LINKED, RemoteArgs, own_args};
use super::grammar::{Cli, Command};
use super::policy_args::{AgentCommand, PolicyCommand, WorkspaceCommand};
use super::{fleet, rollout, table};
use crate::remote::{self, Destination, Output, Prompts, SshLink};

pub enum Route {
    Here,
    Client(Ssh),
    Done(u8),
}

/// The destinations before the command's last name. clap drops those if there are more after it.
fn leading(mut args: impl Iterator<Item = OsString>) -> Vec<String> {
    let (mut names, mut root): (Vec<String>, clap::Command) = (Vec::new(), Cli::command());
    root.build();
    let mut command = &root;
    while let Some(word) = args.next()
        && command.has_subcommands()
    {
        match word.to_str().unwrap_or_default() {
            "--ssh" => names.extend(args.next().and_then(|name| name.into_string().ok())),
            "--remote-bin" | "--remote-dir" => drop(args.next()),
            word => {
                names.extend(word.strip_prefix("--ssh=").map(str::to_owned));
                command = command.find_subcommand(word).unwrap_or(command);
            }
        }
    }
    names
}

/// Input that the command would not read is left for whoever else does.
fn reads_input(command: &Command) -> bool {
    match command {
        Command::Send(args) => args.text().is_none() && !(args.enter && io::stdin().is_terminal()),
        Command::Policy(PolicyCommand::Workspace(WorkspaceCommand::Apply { file, .. })) => {
            file == Path::new("-") || file == Path::new("/dev/stdin")
        }
        Command::Policy(PolicyCommand::Agent(AgentCommand::Report { payload, .. })) => payload.is_none(),
        _ => false,
    }
}

fn waits(command: &Command) -> bool {
    use Command::{Control, Events, Grep, Output, Run, Send, Wait};
    matches!(command, Output { .. } | Wait(_) | Events(_) | Send(_) | Run(_) | Grep(_) | Control(ControlCommand::Run))
}

/// Standard output and error. They are written on another thread, so that a slow reader does not look like a dead link.
struct Standard;

impl Output for Standard {
    async fn stdout(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        tokio::task::spawn_blocking(move || super::tty::write(&bytes)).await?
    }

    async fn stderr(&mut self, bytes: Vec<u8>) {
        let _ = tokio::task::spawn_blocking(move || io::stderr().write_all(&bytes)).await;
    }
}

async fn run_there(to: &Destination, prompts: Prompts, command: &Command) -> anyhow::Result<u8> {
    let input = reads_input(command).then(io::stdin);
    let finishes = input.is_none() && !waits(command);
    let request = remote::Command { args: own_args(), columns: table::edge(), finishes };
    SshLink::open(to, prompts).await?.run(request, input, &mut Standard).await
}

/// Says where the command runs, and runs it if that is on other machines.
pub fn route(cli: &Cli) -> anyhow::Result<Route> {
    let RemoteArgs { ssh, remote_bin: bin, remote_dir: dir, fleet, batch, install, linked } = &cli.remote;
    let bad = |message: &str| -> anyhow::Result<Route> { Err(Code::BadInput.error(message).into()) };
    if let Some(columns) = *linked {
        let _ = LINKED.set(columns);
        return Ok(Route::Here);
    }
    if ssh.is_empty() {
        return match cli.command {
            _ if bin.is_some() || dir.is_some() || *fleet || *batch || *install => {
                bad("--remote-bin, --remote-dir, --fleet, --batch and --install need --ssh")
            }
            Some(Command::Link) => remote::serve().map(|()| Route::Done(0)),
            _ => Ok(Route::Here),
        };
    }
    if bin
        .as_ref()
        .is_some_and(|bin| bin.as_os_str().as_bytes().contains(&b'\n') || bin.as_os_str().as_bytes().starts_with(b"-"))
    {
        return bad("bad --remote-bin: it has a line break, or begins with a dash");
    }
    let mut all: Vec<Destination> = Vec::new();
    for name in leading(std::env::args_os().skip(1)).iter().chain(ssh) {
        if all.iter().all(|known| known.name != *name) {
            all.push(Destination {
                name: crate::config::parse_destination(name).map_err(|it| Code::BadInput.error(it))?,
                bin: bin.clone(),
                dir: dir.clone(),
            });
        }
    }
    let (is_fleet, first) = (*fleet || all.len() > 1 || ssh.len() > 1, &all[0]);
    let prompts = if *batch { Prompts::Never } else { Prompts::Allowed };
    if *install {
        return Err(super::install::install(cli, &all, if is_fleet { Prompts::Never } else { prompts }));
    }
    let status = match &cli.command {
        Some(Command::Upgrade(args)) if is_fleet => remote::block_on(rollout::upgrade(&all, args, cli.json))??,
        Some(Command::Ls(_) | Command::Status { metrics: false } | Command::Doctor(_)) if is_fleet => {
            remote::block_on(fleet::survey(&all, cli.json))??
        }
        _ if is_fleet => return bad("only ls, status, doctor and upgrade take several machines, and not --metrics"),
        None | Some(Command::Attach(_) | Command::Api { schema: false }) => {
            let ssh = bin.iter().fold(Ssh::new(&first.name).batch(*batch), Ssh::remote_bin);
            return Ok(Route::Client(dir.iter().fold(ssh, Ssh::remote_dir)));
        }
        Some(Command::Dashboard(_)) => {
            return bad("forward its port instead: ssh -t -L 7870:127.0.0.1:7870 HOST ptykeep dashboard");
        }
        Some(Command::Bridge) => remote::bridge(first.clone(), prompts).map(|()| 0)?,
        Some(command) => remote::block_on(run_there(first, prompts, command))??,
    };
    Ok(Route::Done(status))
}
