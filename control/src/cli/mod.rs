//! The command line: arguments and printing. Nothing else imports it, and it reaches control only through the client crate.

mod agent_setup;
mod agents;
mod args;
mod asciicast;
mod attach;
mod backup;
mod completions;
mod context;
mod dashboard;
mod display;
mod doctor;
mod doing;
mod events;
mod fleet;
mod grammar;
mod grep;
mod help;
mod import;
mod install;
mod launch;
mod list;
mod operating;
mod picker;
mod policy;
mod policy_args;
#[cfg(test)]
mod released;
mod remote;
mod restore;
mod rollout;
mod run;
mod send;
mod service;
mod sessions;
mod several;
mod streams;
mod table;
mod tmux;
mod tty;
mod wait;
mod work;

use std::io::{self, Write};
use std::process::ExitCode;

use args::AttachArgs;
use clap::CommandFactory;
use context::{Context, warn};
use grammar::{Cli, Command};
use ptykeep_client::Client;
use ptykeep_client::api::{self, Code, Error};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::Offset;

use crate::installation::start_control;
use crate::quoting::printable;

fn run(cli: Cli) -> anyhow::Result<u8> {
    let (route, dir) = (remote::route(&cli)?, Dir::from_env);
    let context = &mut match route {
        remote::Route::Done(status) => return Ok(status),
        remote::Route::Here => {
            Context { json: cli.json, client: Client::with_starter(dir()?, start_control), dir: dir()?, ssh: None }
        }
        remote::Route::Client(ssh) => {
            let client = Client::ssh(ssh.clone(), crate::sys::own_executable());
            Context { json: cli.json, client, dir: dir()?, ssh: Some(ssh) }
        }
    };
    let Some(command) = cli.command else {
        return work::attach(context, AttachArgs { session: Some("main".parse()?), ..AttachArgs::default() });
    };
    match command {
        Command::Policy(command) => return policy::run(context, command),
        Command::Attach(args) => return work::attach(context, args),
        Command::Switch { session } => work::switch(context, session),
        Command::Run(args) => return run::run(context, args),
        Command::Grep(args) => return grep::grep(context, args),
        Command::Restart(which) => {
            sessions::patiently(context, &api::RestartSession::new(which).process(crate::caller::process()))
        }
        Command::Sleep(which) => sessions::patiently(context, &api::Sleep::new(which)),
        Command::Env { session, fish } => sessions::driver_env(context, session, fish),
        Command::Dashboard(args) => dashboard::dashboard(context, args),
        Command::Tmux { words } => return tmux::tmux(words),
        Command::Skill => help::skill(context),
        Command::Output { which, since, follow, asciicast } => {
            return streams::output(context, which.into(), since, follow, asciicast);
        }
        Command::New { name, launch } => sessions::briefly(context, &api::New { name, launch: launch.resolve()? }),
        Command::Open { which, focus, launch } => {
            let which: api::Which = which.into();
            let launch: api::Launch = args::LaunchArgs { opens: Some(which.session.clone()), ..launch }.resolve()?;
            sessions::open(context, &api::Open { which, launch: api::Launch { focus, ..launch } })
        }
        Command::Ls(args) => list::list(context, args),
        Command::Show(which) => sessions::show(context, which.into()),
        Command::Send(args) => return send::send(context, args),
        Command::Keys { which, keys } => sessions::keys(context, which.into(), keys),
        Command::Read { which, scrollback, ansi, join, tail, since } => {
            return sessions::read(
                context,
                &api::Read { which: which.into(), scrollback, ansi, join, tail, since: since.map(Offset) },
            );
        }
        Command::Wait(args) => return wait::wait(context, args),
        Command::Seen(which) => sessions::silently(context, &api::Seen::new(which)),
        Command::Resize { which, size } => sessions::silently(context, &api::Resize { which: which.into(), size }),
        Command::Rename { which, new } => sessions::silently(context, &api::Rename { which: which.into(), name: new }),
        Command::Label { which, labels } => {
            sessions::silently(context, &api::Label { which: which.into(), labels: labels.into_iter().collect() })
        }
        Command::Detach(which) => sessions::silently(context, &api::Detach::new(which)),
        Command::Kill(args) => return several::kill(context, args),
        Command::Events(args) => events::events(context, args),
        Command::Status { metrics: false } => operating::status(context),
        Command::Status { metrics: true } => doctor::metrics(context),
        Command::Doctor(args) => return doctor::doctor(context, args),
        Command::Control(command) => operating::control(context, command),
        Command::Upgrade(args) => operating::upgrade(context, args),
        Command::Backup(args) => backup::backup(context, args),
        Command::Service(command) => service::run(context, command),
        Command::Shutdown { kill } => operating::shutdown(context, kill),
        Command::Api { schema: true } => Ok(writeln!(io::stdout(), "{:#}", api::openrpc(crate::version()))?),
        Command::Api { schema: false } => {
            crate::stdio::serve(context.client.clone(), context.dir.clone(), context.ssh.take())
        }
        Command::Link | Command::Bridge => Err(Code::BadInput.error("that command needs one --ssh").into()),
        Command::Completions(args) => completions::completions(context, args),
        Command::ManPages { folder } => Ok(clap_mangen::generate_to(Cli::command(), folder)?),
        Command::Logs { lines } => operating::logs(context, lines),
    }
    .map(|()| 0)
}

fn fail(error: &Error, json: bool) -> ExitCode {
    if json {
        let _ = writeln!(io::stdout(), "{}", serde_json::json!({"error": error}));
    } else {
        warn(error.message.lines().map(printable).collect::<Vec<String>>().join("\n"));
    }
    error.code.exit_status().into()
}

/// Runs the executable `ptykeep`.
pub fn main() -> ExitCode {
    if let Some(words) = tmux::own_words().filter(|words| words.first().is_none_or(|first| first != "--help")) {
        return tmux::tmux(words).map_or_else(|error| fail(&Code::Failed.error(error), false), ExitCode::from);
    }
    let cli = match Cli::read(&Vec::from_iter(std::env::args_os())) {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr()
                && std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") =>
        {
            let text = error.to_string();
            let complaint = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            return fail(&Code::BadInput.error(complaint), true);
        }
        Err(error) if error.kind() == clap::error::ErrorKind::DisplayHelp => {
            help::grouped().try_get_matches().err().unwrap_or(error).exit()
        }
        Err(error) => error.exit(),
    };
    let (json, machine): (bool, Option<String>) = (cli.json, install::machine_to_ask_about(&cli));
    let outcome: anyhow::Result<u8> = run(cli);
    if let (Some(machine), Some(error)) = (machine, outcome.as_ref().err().and_then(anyhow::Error::downcast_ref)) {
        install::offer(&machine, error);
    }
    match outcome {
        Ok(status) => status.into(),
        // Whoever was reading has had enough.
        Err(error)
            if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let known = error.downcast_ref::<Error>().cloned().unwrap_or_else(|| Code::Failed.error(""));
            fail(&Error { message: format!("{error:#}"), ..known }, json)
        }
    }
}
