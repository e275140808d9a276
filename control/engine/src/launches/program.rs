//! Checks a request to start something, and fills in the program and the directory.

use ptykeep_api::limits::COMMAND_SIZE;
use ptykeep_api::{Code, Error, Launch};
use ptykeep_migration::record::AgentRecord;
use ptykeep_shared::bytes::Bytes;

use crate::agents::kind::check_conversation;
use crate::policy::blank::Program;
use crate::policy::checks::{check_colors, find_kind};
use crate::state::State;

/// The user's entry in the system's list, for a caller whose environment lacks `SHELL` or `HOME`.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub shell: Option<Bytes>,
    pub home: Option<Bytes>,
}

fn check(launch: &Launch) -> Result<(), Error> {
    let bad = |message: String| Err(Code::BadInput.error(message));
    let variables = || launch.process.env.iter().chain(&launch.stored_env);
    if let Some((name, _)) =
        variables().find(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.0.contains(&0))
    {
        return bad(format!("bad environment variable {name:?}: its name is empty or has `=`, or it has a NUL"));
    }
    let texts = || launch.command.iter().chain(&launch.cwd).chain(&launch.prompt);
    if texts().any(|text| text.0.contains(&0)) {
        return bad("the command, the directory or the prompt has a NUL".to_owned());
    }
    if let Some(cwd) = launch.cwd.as_ref().filter(|cwd| !cwd.0.starts_with(b"/")) {
        return bad(format!("bad directory {:?}: give an absolute path", cwd.lossy()));
    }
    let sizes =
        texts().map(|text| text.0.len() + 8).chain(variables().map(|(name, value)| name.len() + value.0.len() + 16));
    if sizes.sum::<usize>() > COMMAND_SIZE.most {
        return bad(format!("the command and its environment are too large {COMMAND_SIZE}"));
    }
    if launch.agent.is_none() && (launch.conversation.is_some() || launch.prompt.is_some()) {
        return bad("a conversation or a prompt needs an agent: give `--agent KIND`".to_owned());
    }
    launch.conversation.iter().try_for_each(|id| check_conversation(id))?;
    check_colors(&launch.colors)
}

/// A variable of the caller's that has an absolute path.
fn path_in(launch: &Launch, name: &str) -> Option<Bytes> {
    launch.stored_env.get(name).or(launch.process.env.get(name)).filter(|value| value.0.starts_with(b"/")).cloned()
}

/// Whether the defaults of a request depend on the [`Account`].
pub fn needs_account(launch: &Launch) -> bool {
    (launch.command.is_empty() && path_in(launch, "SHELL").is_none())
        || (launch.cwd.is_none() && path_in(launch, "HOME").is_none())
}

/// What a request runs if it starts a new program.
pub fn of_request(state: &State, launch: &Launch, account: &Account) -> Result<Program, Error> {
    check(launch)?;
    let cwd: Bytes =
        launch.cwd.clone().or(path_in(launch, "HOME")).or(account.home.clone()).unwrap_or_else(|| "/".into());
    let mut program: Program =
        Program { command: launch.command.clone(), cwd, env: launch.stored_env.clone(), ..Program::default() };
    if let Some(name) = &launch.agent {
        let (kind, resumes) = (find_kind(&state.settings, name)?, launch.conversation.is_some());
        if resumes && !kind.can_resume() {
            return Err(Code::BadInput.error(format!("{name} has no conversations that can be resumed by their ids")));
        }
        if launch.prompt.is_some() && !kind.takes_prompt(resumes) {
            let when: &str = if resumes && kind.takes_prompt(false) { " when it resumes" } else { "" };
            let remedy: &str = "open it without one, and then use `ptykeep send --enter`";
            return Err(Code::BadInput.error(format!("{name} takes no prompt{when}: {remedy}")));
        }
        let conversation: Option<String> =
            launch.conversation.clone().or_else(|| kind.takes_an_id().then(|| state.ids.uuid()));
        let command =
            |prompt| kind.command(resumes, conversation.as_deref().unwrap_or_default(), &launch.command, prompt);
        (program.command, program.with_prompt) =
            (command(None), launch.prompt.as_ref().map(|prompt| command(Some(prompt))));
        program.agent = Some(AgentRecord {
            kind: name.clone(),
            conversation,
            arguments: launch.command.clone(),
            unused_since: (!resumes && kind.has_store).then_some(state.now.wall),
            ..AgentRecord::default()
        });
    } else if launch.command.is_empty() {
        let shell: Option<Bytes> =
            path_in(launch, "SHELL").or(account.shell.clone().filter(|shell| !shell.0.is_empty()));
        (program.command, program.login) = (vec![shell.unwrap_or_else(|| "/bin/sh".into())], true);
    }
    Ok(program)
}
