//! Restore: which lost sessions come back, in which order, and with what command.

use std::collections::HashSet;

use ptykeep_api::{Action, Cause, Code, Error, Exit, Liveness, Restore, Restored};
use ptykeep_migration::record::{AgentRecord, Run, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use serde_json::json;

use super::routing::MAIN;
use crate::agents::Kind;
use crate::agents::stores::Presence;
use crate::core::{Core, Decision, Program};
use crate::time::Now;

const SHELLS: [&str; 12] = ["sh", "ash", "bash", "csh", "dash", "elvish", "fish", "ksh", "mksh", "nu", "tcsh", "zsh"];

/// One line of a plan.
#[derive(Clone, Debug)]
pub struct Planned {
    pub line: Restored,
    /// The nearest ancestor that the plan starts too.
    pub after: Option<SessionId>,
}

impl Planned {
    pub fn starts(&self) -> bool {
        matches!(self.line.action, Action::Started | Action::Resumed)
    }
}

/// Whether a program's name is that of a shell.
pub fn is_shell_name(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// Whether a command is a shell that waits for a person, and so does nothing by being started again.
pub fn is_shell(run: &Run) -> bool {
    run.login || is_interactive_shell(&run.command.iter().map(Bytes::lossy).collect::<Vec<String>>())
}

/// Whether a command line is a shell's, with no script and no command. A login shell has a `-` before its name.
pub fn is_interactive_shell(words: &[String]) -> bool {
    let is_option = |(index, word): (usize, &String)| {
        let runs_command = word.starts_with("--command") || (!word.starts_with("--") && word.contains('c'));
        (word.starts_with('-') && !runs_command)
            || ["--rcfile", "--init-file", "-o"].contains(&words[index - 1].as_str())
    };
    let name = words.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    is_shell_name(name.trim_start_matches('-')) && words.iter().enumerate().skip(1).all(is_option)
}

/// Quotes a command so that POSIX shells and fish read the same words.
pub fn shell_line(command: &[Bytes]) -> Option<Bytes> {
    let quote = |word: &Bytes| {
        let text = str::from_utf8(&word.0).ok().filter(|text| !text.chars().any(char::is_control))?;
        // To fish, `%self` is its own pid.
        let is_plain =
            !["", "%self"].contains(&text) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./%".contains(c));
        let escaped: String =
            text.chars().map(|c| if c == '\'' || c == '\\' { format!("'\\{c}'") } else { c.to_string() }).collect();
        Some(if is_plain { text.to_owned() } else { format!("'{escaped}'") })
    };
    Some(command.iter().map(quote).collect::<Option<Vec<String>>>()?.join(" ").as_str().into())
}

/// How a lost session's agent comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comeback {
    /// In its conversation.
    Resume,
    /// It had no message, so there is nothing to resume. It starts again, with the same id if its kind takes one.
    Afresh,
    /// Likewise, but its store has taken that id.
    AfreshWithNewId,
    /// Only the shell that it was typed into comes back.
    WithoutAgent,
}

fn unknown_kind(agent: &AgentRecord) -> Error {
    Code::Failed.error(format!("the agent kind {:?} is not in config.toml", agent.kind))
}

fn unreported() -> Error {
    Code::Failed.error(
        "its conversation was never reported, and a fresh one is not started in its place: \
         look for it with `ptykeep agent find`, and give it to `open --conversation`",
    )
}

impl Comeback {
    /// Decides by what the agent's store says about its conversation. If that is not known, `presence` is about any
    /// conversation that may be it. In doubt it is resumed, and the agent itself has to say.
    pub fn of(agent: &AgentRecord, presence: Presence) -> Result<Comeback, Error> {
        match (&agent.conversation, agent.unused_since, presence) {
            (_, Some(_), Presence::Absent | Presence::NoStore) => Ok(Comeback::Afresh),
            (_, Some(_), Presence::Empty) => Ok(Comeback::AfreshWithNewId),
            (None, ..) => Err(unreported()),
            (Some(id), None, Presence::Absent | Presence::Empty) => Err(Code::NotFound.error(format!(
                "{} has no conversation {id:?}, and a fresh one is not started in its place",
                agent.kind
            ))),
            (Some(_), ..) => Ok(Comeback::Resume),
        }
    }
}

impl Core {
    /// The command that brings an agent back, and its record from then on.
    fn relaunch(&self, agent: &AgentRecord, comeback: Comeback, now: Now) -> Result<(Vec<Bytes>, AgentRecord), Error> {
        let kind = self.config.agents.get(&agent.kind).ok_or_else(|| unknown_kind(agent))?;
        let mut next = AgentRecord { reported: false, by_hand: None, ..agent.clone() };
        let resumes = comeback == Comeback::Resume && kind.can_resume();
        if resumes {
            next.conversation.as_ref().ok_or_else(unreported)?;
        } else {
            let same = next.conversation.filter(|_| comeback == Comeback::Afresh && kind.takes_an_id());
            next.conversation = same.or_else(|| kind.new_conversation());
            next.unused_since = next.unused_since.and(Some(now.wall));
        }
        Ok((kind.command(resumes, next.conversation.as_deref().unwrap_or_default(), &next.arguments, None), next))
    }

    /// What a lost session runs when it comes back.
    pub fn program_to_restore(&self, record: &SessionRecord, comeback: Comeback, now: Now) -> Result<Program, Error> {
        let (run, binding) = (&record.run, Core::binding(record));
        let mut program = Program {
            command: run.command.clone(),
            login: run.login,
            cwd: run.cwd.clone(),
            env: run.env.clone(),
            ..Program::default()
        };
        if is_shell(run) {
            program.cwd = run.last_cwd.clone().unwrap_or(program.cwd);
        }
        match record.agent.as_deref() {
            Some(agent) if agent.by_hand.is_none() => {
                let (command, next) = self.relaunch(agent, comeback, now)?;
                (program.command, program.cwd, program.agent) = (command, run.cwd.clone(), Some(next));
            }
            Some(agent) if binding.is_some() && comeback != Comeback::WithoutAgent => {
                let (command, next) = self.relaunch(agent, comeback, now)?;
                let cwd = binding.and_then(|binding| binding.cwd.clone());
                program.cwd = cwd.clone().unwrap_or(program.cwd);
                program.agent = Some(next);
                if is_shell(run) {
                    let line = shell_line(&command)
                        .ok_or_else(|| Code::Failed.error("its agent's command cannot be typed into a shell"))?;
                    program.resume_line = Some(line);
                    program
                        .agent
                        .iter_mut()
                        .for_each(|agent| agent.by_hand = Some(self.expected_binding(cwd.clone(), now)));
                } else {
                    // The session's command was the agent itself, or a script that must not run twice.
                    program.command = command;
                }
            }
            _ if run.command.is_empty() => return Err(Code::Failed.error("its command is not known")),
            _ => {}
        }
        Ok(program)
    }

    /// Whether a session's command is an agent that has reported, with flags that its resume command does not have.
    fn has_own_flags(&self, record: &SessionRecord) -> bool {
        let kind = record
            .agent
            .as_ref()
            .filter(|agent| agent.by_hand.is_some())
            .and_then(|agent| self.config.agents.get(&agent.kind));
        let Some(kind) = kind.filter(|_| !is_shell(&record.run)) else { return false };
        let usual = [false, true].map(|resume| kind.command(resume, "", &[], None)).concat();
        record.run.command.iter().any(|word| word.0.starts_with(b"-") && !usual.contains(word))
    }

    fn judge(
        &self,
        record: &SessionRecord,
        request: &Restore,
        claimed: &mut HashSet<(String, String)>,
    ) -> (Action, String) {
        let skipped = |reason: &str| (Action::Skipped, reason.to_owned());
        match self.liveness(record) {
            _ if record.closed.is_some() => return skipped("it is closed"),
            (Liveness::Live, _) => return (Action::Kept, "it is live".to_owned()),
            (Liveness::Unverifiable, _) if record.starting.is_some() && self.has_answering_host(&record.run) => {
                return (Action::Kept, "it is being started".to_owned());
            }
            (Liveness::Unverifiable, why) if !request.assume_stopped || record.starting.is_some() => {
                return skipped(&format!("it is unverifiable: {}", why.unwrap_or_default()));
            }
            (Liveness::Exited, _) if record.run.ended.as_ref().is_some_and(|ended| !ended.lost) => {
                return skipped("it exited by itself");
            }
            _ => {}
        }
        let shell = (Action::Started, "its shell starts again in its last directory".to_owned());
        let can_resume = |agent: &&AgentRecord| self.config.agents.get(&agent.kind).is_none_or(Kind::can_resume);
        let Some(agent) = Core::bound_agent(record).filter(can_resume) else {
            return match (is_shell(&record.run), request.sessions.is_empty()) {
                (true, _) => shell,
                (false, false) => (Action::Started, "it was named, so its command runs again".to_owned()),
                (false, true) if record.agent.is_some() => {
                    skipped("its kind of agent cannot resume, and starts afresh only when it is named")
                }
                (false, true) => {
                    skipped("its command is neither a shell nor an agent, and runs again only when it is named")
                }
            };
        };
        if !self.config.agents.contains_key(&agent.kind) {
            return (Action::Failed, unknown_kind(agent).message);
        }
        if agent.conversation.is_none() && agent.unused_since.is_none() {
            return (Action::Failed, unreported().message);
        }
        if self.has_own_flags(record) && request.sessions.is_empty() {
            return skipped(
                "its agent was started without `--agent`, so a resume lacks its flags, and happens only when it is named",
            );
        }
        let Some(conversation) = Core::conversation(record) else {
            return (Action::Resumed, format!("{} starts afresh, as it had no conversation yet", agent.kind));
        };
        let held = match self.holder(conversation.clone()) {
            Ok(Some(Decision::Existing(id) | Decision::Starting(id))) => {
                self.session(id).map(|holder| format!("{} runs its conversation", holder.name))
            }
            Err(error) if !request.assume_stopped => return skipped(&error.message),
            _ => (!claimed.insert(conversation.clone())).then(|| "another session resumes its conversation".to_owned()),
        };
        match held {
            Some(why) if Core::binding(record).is_some() && is_shell(&record.run) => {
                (shell.0, format!("{}; {why}", shell.1))
            }
            Some(why) => (Action::Kept, why),
            None => {
                let unless =
                    if agent.unused_since.is_some() { ", or starts afresh if that has no message" } else { "" };
                (Action::Resumed, format!("{} resumes the conversation {}{unless}", conversation.0, conversation.1))
            }
        }
    }

    fn in_scope(&self, request: &Restore) -> Result<Vec<&SessionRecord>, Error> {
        let app = self.app_of(&request.caller)?;
        let is_there = |record: &SessionRecord| {
            let workspaces = || record.views.values().map(|view| &view.workspace).chain([&record.workspace]);
            request.workspace.as_ref().is_none_or(|wanted| workspaces().any(|workspace| workspace == wanted))
        };
        let mut records: Vec<&SessionRecord> = match (&request.sessions[..], &request.workspace) {
            ([], Some(workspace)) => self.in_workspace(workspace).collect(),
            ([], None) => self.sessions().collect(),
            (named, _) => named.iter().map(|target| self.find(&target.clone().into())).collect::<Result<_, _>>()?,
        };
        // A name is taken at its word, unless the caller says that it acts for one app.
        let any_app = request.all_apps || (!request.sessions.is_empty() && request.caller.app.is_none());
        let is_ours = |record: &SessionRecord| any_app || record.app == app || record.views.contains_key(&app);
        if let Some(other) = records.iter().find(|record| !request.sessions.is_empty() && !is_ours(record)) {
            return Err(Code::NotFound.error(format!("{} is not a session of the app {app}", other.name)));
        }
        records.retain(|record| {
            is_ours(record) && is_there(record) && (record.closed.is_none() || !request.sessions.is_empty())
        });
        Ok(records)
    }

    /// Visible sessions before stashed ones, and each after its ancestors, even if those are stashed.
    pub fn plan_restore(&self, request: &Restore) -> Result<Vec<Planned>, Error> {
        let mut records = self.in_scope(request)?;
        records.sort_by_key(|record| (record.views.values().all(|view| view.window != MAIN), record.order));
        let mut waiting: HashSet<SessionId> = records.iter().map(|record| record.id).collect();
        let (mut plan, mut started, mut claimed): (Vec<Planned>, HashSet<SessionId>, _) = Default::default();
        for record in records {
            let line: Vec<&SessionRecord> =
                self.ancestry(record).filter(|ancestor| waiting.remove(&ancestor.id)).collect();
            for record in line.into_iter().rev() {
                let (action, reason) = self.judge(record, request, &mut claimed);
                let after = self.ancestry(record).skip(1).map(|ancestor| ancestor.id).find(|id| started.contains(id));
                let planned =
                    Planned { line: Restored { id: record.id, name: record.name.clone(), action, reason }, after };
                started.extend(planned.starts().then_some(record.id));
                plan.push(planned);
            }
        }
        Ok(plan)
    }

    /// Takes a caller's word that a session which is unverifiable has ended.
    pub fn assume_stopped(&mut self, id: SessionId, now: Now) {
        if let Some(record) = self.session(id).filter(|record| self.liveness(record).0 == Liveness::Unverifiable) {
            let incarnation = record.run.incarnation;
            self.emit("assumed-stopped", Some(id), json!({"reason": "a restore was told so"}), now);
            self.handle_exit(incarnation, Exit { cause: Cause::HostLost, code: None, signal: None }, None, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_command_keeps_its_words() {
        let line = shell_line(&["mine".into(), "a b".into(), "it's $(x) \\".into()]).unwrap();
        assert_eq!(line.lossy(), r"mine 'a b' 'it'\''s $(x) '\\''");
        assert!(shell_line(&["a\rb".into()]).is_none());
    }
}
