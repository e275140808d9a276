//! What a new program is started with: what its creator gave, and defaults for what is missing.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ptykeep_api::limits::COMMAND_SIZE;
use ptykeep_api::{Code, Colors, Error, Launch};
use ptykeep_migration::record::{AgentRecord, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::ClientId;
use ptykeep_shared::wire::control::Spawn;

use super::pump::color_slot;
use super::{Daemon, ssh};
use crate::agents::{Environment, Kind, Kinds, Plugin, check_conversation, inherited};
use crate::core::Program;
use crate::time::Now;
use crate::{probe, sys};

const TERMINFO_TIMEOUT: Duration = Duration::from_secs(1);
const TERM: &str = "xterm-256color";
const LANG: &str = "C.UTF-8";
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Most programs assume it, and the host's own is far higher.
const OPEN_FILES: u64 = 1024;

pub fn check_colors(colors: &Colors) -> Result<(), Error> {
    let is_part = |part: &str| (1..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_color = |value: &str| {
        let parts =
            value.strip_prefix("rgb:").map(|parts| (parts, 3)).or(value.strip_prefix("rgba:").map(|parts| (parts, 4)));
        parts.is_some_and(|(parts, count)| parts.split('/').count() == count && parts.split('/').all(is_part))
    };
    match colors.iter().find(|(name, value)| color_slot(name).is_none() || !is_color(value)) {
        Some((name, value)) => {
            Err(Code::BadInput.error(format!("bad colour {name:?} = {value:?}: give one like rgb:1e1e/1e1e/1e1e")))
        }
        None => Ok(()),
    }
}

fn check(launch: &Launch) -> Result<(), Error> {
    let bad = |message: String| Err(Code::BadInput.error(message));
    let variables = || launch.process.env.iter().chain(&launch.stored_env);
    if let Some((name, _)) =
        variables().find(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.0.contains(&0))
    {
        return bad(format!("bad environment variable {name:?}: its name is empty or has `=`, or it has a NUL"));
    }
    if launch.command.iter().chain(&launch.cwd).chain(&launch.prompt).any(|text| text.0.contains(&0)) {
        return bad("the command, the directory or the prompt has a NUL".to_owned());
    }
    if let Some(cwd) = launch.cwd.as_ref().filter(|cwd| !cwd.0.starts_with(b"/")) {
        return bad(format!("bad directory {:?}: give an absolute path", cwd.lossy()));
    }
    let sizes = launch.command.iter().chain(&launch.cwd).chain(&launch.prompt).map(|text| text.0.len() + 8);
    if sizes.chain(variables().map(|(name, value)| name.len() + value.0.len() + 16)).sum::<usize>() > COMMAND_SIZE.most
    {
        return bad(format!("the command and its environment are too large {COMMAND_SIZE}"));
    }
    if launch.agent.is_none() && (launch.conversation.is_some() || launch.prompt.is_some()) {
        return bad("a conversation or a prompt needs an agent: give `--agent KIND`".to_owned());
    }
    launch.conversation.iter().try_for_each(|id| check_conversation(id))?;
    check_colors(&launch.colors)
}

pub fn kind<'a>(kinds: &'a Kinds, name: &str) -> Result<&'a Kind, Error> {
    let known = || {
        let describe = |(name, kind): (&String, &Kind)| match kind.tried() {
            Some(version) => format!("{name} (tried with {version})"),
            None => name.clone(),
        };
        kinds.iter().map(describe).collect::<Vec<String>>().join(", ")
    };
    kinds.get(name).ok_or_else(|| {
        Code::BadInput.error(format!(
            "bad agent kind {name:?}: there are {}. One that is new in config.toml needs `ptykeep control restart`",
            known()
        ))
    })
}

/// Checks a request, and fills in the program and the directory.
pub fn program(launch: &Launch, kinds: &Kinds) -> Result<Program, Error> {
    check(launch)?;
    let variable = |name: &str| {
        launch.stored_env.get(name).or(launch.process.env.get(name)).filter(|value| value.0.starts_with(b"/")).cloned()
    };
    let shell = || variable("SHELL").or_else(|| Some(sys::account()?.0).filter(|shell| !shell.0.is_empty()));
    let home = || variable("HOME").or_else(|| Some(sys::account()?.1));
    let cwd = launch.cwd.clone().or_else(home).unwrap_or_else(|| "/".into());
    let mut program =
        Program { command: launch.command.clone(), cwd, env: launch.stored_env.clone(), ..Program::default() };
    if let Some(name) = &launch.agent {
        let (kind, resumes) = (kind(kinds, name)?, launch.conversation.is_some());
        if resumes && !kind.can_resume() {
            return Err(Code::BadInput.error(format!("{name} has no conversations that can be resumed by their ids")));
        }
        if launch.prompt.is_some() && !kind.takes_prompt(resumes) {
            let when = if resumes && kind.takes_prompt(false) { " when it resumes" } else { "" };
            let remedy = "open it without one, and then use `ptykeep send --enter`";
            return Err(Code::BadInput.error(format!("{name} takes no prompt{when}: {remedy}")));
        }
        let conversation = launch.conversation.clone().or_else(|| kind.new_conversation());
        let command =
            |prompt| kind.command(resumes, conversation.as_deref().unwrap_or_default(), &launch.command, prompt);
        (program.command, program.with_prompt) =
            (command(None), launch.prompt.as_ref().map(|prompt| command(Some(prompt))));
        program.agent = Some(AgentRecord {
            kind: name.clone(),
            conversation,
            arguments: launch.command.clone(),
            unused_since: (!resumes && kind.store().is_some()).then(|| Now::read().wall),
            ..AgentRecord::default()
        });
    } else if launch.command.is_empty() {
        (program.command, program.login) = (vec![shell().unwrap_or_else(|| "/bin/sh".into())], true);
    }
    Ok(program)
}

/// Whether this machine has a description of the caller's terminal type.
pub async fn is_term_known(env: &Environment) -> bool {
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

impl Daemon {
    /// The kind of agent that a session was opened with.
    fn launched_kind(&self, record: &SessionRecord) -> Option<&Kind> {
        self.core.config().agents.get(&record.agent.as_ref().filter(|agent| agent.by_hand.is_none())?.kind)
    }

    /// The creator's environment, without what belongs to its terminal, its agent or its tool call.
    pub(super) fn inherited(&self, launch: &Launch) -> Environment {
        let mut env: Environment = launch.process.env.clone();
        inherited::clean(&mut env, &self.core.config().agents, std::iter::empty());
        let creator = launch.caller.inside.and_then(|id| self.core.session(id));
        if let Some(kind) = creator.and_then(|creator| self.launched_kind(creator)) {
            let set: Environment = kind.env();
            env.retain(|name, value| set.get(name) != Some(value));
        }
        env
    }

    /// The variables that load a plugin. An agent is better started without it than not at all.
    pub(super) fn plugin_variables(&self, plugin: Plugin, env: &Environment) -> Environment {
        let prepared = plugin.prepare(self.dir.path(), env);
        prepared.inspect_err(|error| tracing::warn!("an agent starts without its plugin: {error}")).unwrap_or_default()
    }

    fn environment(&self, record: &SessionRecord, launch: &Launch, is_term_known: bool) -> Environment {
        let (mut env, kind): (Environment, Option<&Kind>) = (self.inherited(launch), self.launched_kind(record));
        if !is_term_known {
            env.insert("TERM".to_owned(), TERM.into());
        }
        env.insert("PWD".to_owned(), record.run.cwd.clone());
        if let Some(kind) = kind {
            env.extend(kind.env());
        }
        env.extend(record.run.env.clone());
        if let Some(plugin) = kind.and_then(Kind::plugin) {
            env.extend(self.plugin_variables(plugin, &env));
        }
        if !["LC_ALL", "LC_CTYPE", "LANG"].iter().any(|name| env.get(*name).is_some_and(|value| !value.0.is_empty())) {
            env.insert("LANG".to_owned(), LANG.into());
        }
        env.entry("PATH".to_owned()).or_insert_with(|| PATH.into());
        if let Some(agent) = env.get_mut("SSH_AUTH_SOCK").filter(|agent| !agent.0.is_empty())
            && let Ok(link) = ssh::point(&self.dir, record.id, agent)
        {
            *agent = link.into();
        }
        env.insert("PTYKEEP_DIR".to_owned(), self.dir.path().to_owned().into());
        env.insert("PTYKEEP_SESSION".to_owned(), record.id.to_string().as_str().into());
        env.insert("PTYKEEP_BIN".to_owned(), self.dir.current_cli().into());
        env
    }

    pub(super) fn spawn_request(
        &self,
        record: &SessionRecord,
        (launch, program): (&Launch, &Program),
        driver: Option<ClientId>,
        is_term_known: bool,
    ) -> Spawn {
        let run = &record.run;
        let mut argv = program.with_prompt.clone().unwrap_or_else(|| run.command.clone());
        let program = argv.first().cloned().unwrap_or_default();
        if let Some(name) = argv.first_mut().filter(|_| run.login) {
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
            env: self
                .environment(record, launch, is_term_known)
                .into_iter()
                .map(|(name, value)| (name.as_str().into(), value))
                .collect(),
            umask: launch.process.umask.unwrap_or(0o022) & 0o777,
            limits: sys::LIMITS.iter().filter_map(limit).collect(),
            size: run.size,
            ring_size: self.core.config().ring_size as u64,
            driver,
            note: Bytes(ptykeep_migration::note::encode(record)),
        }
    }
}
