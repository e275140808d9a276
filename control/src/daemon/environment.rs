//! What a new program is started with: what its creator gave, and defaults for what is missing.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ptykeep_api::{Code, Error, Launch};
use ptykeep_engine::effect::SpawnOrder;
use ptykeep_engine::launches::program;
use ptykeep_engine::launches::program::Account;
use ptykeep_migration::note;
use ptykeep_migration::record::{Run, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::step;
use ptykeep_shared::wire::control::{Request, Spawn};

use crate::agents::{Environment, Kind, Plugin, inherited};
use crate::daemon::hosts;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::lifetime;
use crate::{probe, sys};

const TERMINFO_TIMEOUT: Duration = Duration::from_secs(1);
/// The system's list of users may be on another machine.
const ACCOUNT_TIMEOUT: Duration = Duration::from_secs(5);
const TERM: &str = "xterm-256color";
const LANG: &str = "C.UTF-8";
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Most programs assume it, and the host's own is far higher.
const OPEN_FILES: u64 = 1024;

/// Whether this machine has a description of the caller's terminal type.
async fn is_term_known(env: &Environment) -> bool {
    let Some(term) = env.get("TERM").filter(|term| !term.0.is_empty() && !term.0.contains(&b'/')) else { return false };
    let letters: [String; 2] = [char::from(term.0[0]).to_string(), format!("{:02x}", term.0[0])];
    let files = |folder: PathBuf| letters.clone().map(|letter| folder.join(letter).join(term.as_os_str()));
    let system =
        ["/etc", "/lib", "/usr/lib", "/usr/share", "/usr/local/share"].map(|prefix| Path::new(prefix).join("terminfo"));
    if system.into_iter().flat_map(files).any(|file| file.exists()) {
        return true;
    }
    let given = ["TERMINFO", "TERMINFO_DIRS"].into_iter().filter_map(|name| env.get(name));
    let given = given.flat_map(|list| std::env::split_paths(list.as_os_str()));
    let home = env.get("HOME").map(|home| Path::new(home.as_os_str()).join(".terminfo"));
    let own: Vec<PathBuf> = given.chain(home).flat_map(files).collect();
    probe::run(TERMINFO_TIMEOUT, move || own.iter().any(|file| probe::resolve(file).is_ok())).await == Some(true)
}

/// Removes a terminal type that this machine does not know, so that the default is used. One with a NUL is left to be refused.
pub async fn settle_term(env: &mut Environment) {
    if env.get("TERM").is_none_or(|term| !term.0.contains(&0)) && !is_term_known(env).await {
        env.remove("TERM");
    }
}

/// The user's shell and home, if a request needs them.
pub async fn account_for(launch: &Launch) -> Result<Account, Error> {
    if !program::needs_account(launch) {
        return Ok(Account::default());
    }
    let hangs =
        || Code::Failed.error("the system's list of users does not answer: set SHELL and HOME. Nothing was started");
    let (shell, home) =
        probe::search(probe::Lane::Account, ACCOUNT_TIMEOUT, sys::account).await.ok_or_else(hangs)?.unzip();
    Ok(Account { shell, home })
}

/// The kind of agent that a session was opened with.
fn launched_kind<'a>(daemon: &'a Daemon, record: &SessionRecord) -> Option<&'a Kind> {
    daemon.config.agents.get(&record.agent.as_ref().filter(|agent| agent.by_hand.is_none())?.kind)
}

/// The creator's environment, without what belongs to its terminal, its agent or its tool call.
fn inherited_by(daemon: &Daemon, launch: &Launch) -> Environment {
    let mut env: Environment = launch.process.env.clone();
    inherited::clean(&mut env, &daemon.config.agents, std::iter::empty());
    let creator: Option<&SessionRecord> = launch.caller.inside.and_then(|id| daemon.state().sessions.get(id));
    if let Some(kind) = creator.and_then(|creator| launched_kind(daemon, creator)) {
        let set: Environment = kind.env();
        env.retain(|name, value| set.get(name) != Some(value));
    }
    env
}

/// The variables that load a plugin. An agent is better started without it than not at all.
fn plugin_variables(daemon: &Daemon, plugin: Plugin, env: &Environment) -> Environment {
    let prepared = plugin.prepare(daemon.dir.path(), env);
    prepared.inspect_err(|error| tracing::warn!("an agent starts without its plugin: {error}")).unwrap_or_default()
}

/// The variables that load a kind's plugin, if a resume is not safe without it. `own` are the session's.
pub fn resume_variables(daemon: &Daemon, kind: &str, launch: &Launch, own: Environment) -> Environment {
    match daemon.config.agents.get(kind).and_then(Kind::plugin).filter(|plugin| plugin.protects_resume()) {
        Some(plugin) => {
            plugin_variables(daemon, plugin, &inherited_by(daemon, launch).into_iter().chain(own).collect())
        }
        None => Environment::new(),
    }
}

fn environment(daemon: &Daemon, record: &SessionRecord, launch: &Launch) -> Environment {
    let (mut env, kind): (Environment, Option<&Kind>) = (inherited_by(daemon, launch), launched_kind(daemon, record));
    env.entry("TERM".to_owned()).or_insert_with(|| TERM.into());
    env.insert("PWD".to_owned(), record.run.cwd.clone());
    env.extend(kind.into_iter().flat_map(Kind::env));
    env.extend(record.run.env.clone());
    if let Some(plugin) = kind.and_then(Kind::plugin) {
        env.extend(plugin_variables(daemon, plugin, &env));
    }
    if !["LC_ALL", "LC_CTYPE", "LANG"].iter().any(|name| env.get(*name).is_some_and(|value| !value.0.is_empty())) {
        env.insert("LANG".to_owned(), LANG.into());
    }
    env.entry("PATH".to_owned()).or_insert_with(|| PATH.into());
    if let Some(agent) = env.get_mut("SSH_AUTH_SOCK").filter(|agent| !agent.0.is_empty())
        && let Ok(link) = crate::ssh_agent::point(&daemon.dir, record.id, agent)
    {
        *agent = link.into();
    }
    env.insert("PTYKEEP_DIR".to_owned(), daemon.dir.path().to_owned().into());
    env.insert("PTYKEEP_SESSION".to_owned(), record.id.to_string().as_str().into());
    env.insert("PTYKEEP_NAME".to_owned(), record.name.as_str().into());
    env.insert("PTYKEEP_BIN".to_owned(), daemon.dir.current_cli().into());
    env
}

fn spawn_request(daemon: &Daemon, record: &SessionRecord, order: &SpawnOrder) -> Spawn {
    let (run, launch): (&Run, &Launch) = (&record.run, &order.launch);
    let mut argv: Vec<Bytes> = order.with_prompt.clone().unwrap_or_else(|| run.command.clone());
    let program: Bytes = argv.first().cloned().unwrap_or_default();
    if run.login
        && let Some(name) = argv.first_mut()
    {
        // The dash tells a shell that it is a login shell.
        name.0 = [b"-", program.0.rsplit(|&byte| byte == b'/').next().unwrap_or_default()].concat();
    }
    let limit = |&(name, resource): &(&str, u32)| match launch.process.limits.get(name) {
        Some(soft) => Some((resource, soft.unwrap_or(u64::MAX))),
        None => (name == "nofile").then_some((resource, OPEN_FILES)),
    };
    Spawn {
        incarnation: run.incarnation,
        program,
        argv,
        cwd: run.cwd.clone(),
        env: environment(daemon, record, launch)
            .into_iter()
            .map(|(name, value)| (name.as_str().into(), value))
            .collect(),
        umask: launch.process.umask.unwrap_or(0o022) & 0o777,
        limits: sys::LIMITS.iter().filter_map(limit).collect(),
        size: run.size,
        ring_size: daemon.config.ring_size as u64,
        driver: order.driver,
        note: Bytes(note::encode(record)),
    }
}

pub fn spawn_program(daemon: &mut Daemon, order: SpawnOrder) {
    step!("spawn-recorded");
    let Some(record) = daemon.state().sessions.of_incarnation(order.incarnation) else { return };
    let last: Option<Incarnation> =
        record.starting.as_ref().and_then(|starting| Some(starting.before.as_ref()?.run.incarnation));
    let spawn: Box<Spawn> = Box::new(spawn_request(daemon, record, &order));
    lifetime::begin_screen(daemon, &order, last, spawn.size);
    hosts::send(
        daemon,
        order.host,
        match order.erase {
            Some(erase) => Request::SpawnWithErase((spawn, erase)),
            None => Request::Spawn(spawn),
        },
    );
    step!("spawn-asked");
}
