//! Finds out all that a start depends on and that may take time. It changes no session.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Launch};
use ptykeep_migration::record::{AgentRecord, Run, SessionRecord};
use ptykeep_shared::bytes::Bytes;

use crate::effect::{Answer, HoldingProcess, Inquiry, Presence, Probe, ProbeId, StoreQuery};
use crate::hosts::serving::ServingHost;
use crate::job::Job;
use crate::launches::comeback::Comeback;
use crate::launches::decision;
use crate::launches::decision::{Decision, Intent};
use crate::observer::Observer;
use crate::policy::{conversations, liveness};
use crate::record::{binding_of, bound_agent, conversation_of};
use crate::shell::is_shell;
use crate::state::connection::Route;
use crate::state::{Phase, State};

const HANGUP_TIMEOUT_MS: u64 = 1000;
/// An agent saves its conversation and runs its hooks first.
const AGENT_HANGUP_TIMEOUT_MS: u64 = 6000;
const HANGUP_POLL_MS: u64 = 20;

/// What has been found out.
pub struct Findings {
    /// For a shell whose last directory is gone.
    pub other_directory: Option<Bytes>,
    /// How the conversation can go on, or why it cannot.
    pub comeback: Result<Comeback, Error>,
    /// What a resume command that is typed into a shell must set.
    pub resume_variables: BTreeMap<String, Bytes>,
    /// The processes that run the conversation.
    pub holders: Result<Vec<HoldingProcess>, String>,
    /// Whether the disk allows the start.
    pub disk: Result<(), Error>,
}

enum Stage {
    /// A program whose terminal has only just gone is probably on its way out. It has until this deadline.
    AwaitHangup(u64),
    /// For the probes before a host is needed.
    AwaitFiles,
    FindHost(ServingHost),
    /// For the probes that come last, since their answers age quickest.
    AwaitProcesses(Route),
}

/// Gives the connection to start the program on.
pub struct Preparation {
    launch: Rc<Launch>,
    context: String,
    decision: Decision,
    /// Somebody asks for this very session, and not for a restore of all that was lost.
    is_wanted_now: bool,
    /// The agent that the store is asked about.
    agent: Option<AgentRecord>,
    probes: Vec<ProbeId>,
    findings: Findings,
    stage: Stage,
}

pub fn check_serving(state: &State) -> Result<(), Error> {
    if state.phase == Phase::Serving { Ok(()) } else { Err(Code::Conflict.error("ptykeep is shutting down")) }
}

impl Preparation {
    pub fn new(state: &State, launch: Rc<Launch>, context: String, decision: Decision, intent: &Intent) -> Preparation {
        let findings: Findings = Findings {
            other_directory: None,
            comeback: Ok(Comeback::Resume),
            resume_variables: BTreeMap::new(),
            holders: Ok(Vec::new()),
            disk: Ok(()),
        };
        let is_agent: bool = matches!(decision, Decision::Restore(id) if state.sessions.get(id).is_some_and(|record| record.agent.is_some()));
        let stage: Stage =
            Stage::AwaitHangup(state.now.awake + if is_agent { AGENT_HANGUP_TIMEOUT_MS } else { HANGUP_TIMEOUT_MS });
        let is_wanted_now: bool = !matches!(intent, Intent::Restore(_));
        Preparation { launch, context, decision, is_wanted_now, agent: None, probes: Vec::new(), findings, stage }
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// The agent whose conversation the start resumes, and the record that says where it ran.
    fn resumed_agent<'a>(&self, state: &'a State) -> Option<(AgentRecord, Option<&'a SessionRecord>)> {
        if let Decision::Restore(id) = self.decision {
            return Some((bound_agent(state.sessions.get(id)?)?.clone(), state.sessions.get(id)));
        }
        let (kind, id) = decision::resumed_by(state, &self.decision, &self.launch)?;
        let earlier: Option<&SessionRecord> =
            conversations::with_conversation(state, (kind.clone(), id.clone())).next();
        Some((AgentRecord { kind, conversation: Some(id), ..AgentRecord::default() }, earlier))
    }

    /// What the agent's own store has to be asked, if the start resumes a conversation of a kind whose store is described.
    fn inquiry(&mut self, state: &State) -> Option<Inquiry> {
        let (agent, record) = self.resumed_agent(state)?;
        if !state.settings.agents.get(&agent.kind)?.has_store {
            return None;
        }
        let query: StoreQuery = match (agent.conversation.clone(), agent.unused_since) {
            (Some(id), Some(_)) => StoreQuery::Glance(id),
            (Some(id), None) => StoreQuery::Search(id),
            (None, Some(since)) if !agent.reported => {
                let cwd =
                    record.map(|it| binding_of(it).and_then(|binding| binding.cwd.as_ref()).unwrap_or(&it.run.cwd));
                let taken: BTreeSet<String> =
                    state.sessions.all().filter_map(conversation_of).map(|(_, id)| id).collect();
                StoreQuery::Unclaimed { since, cwd: cwd.cloned().unwrap_or_default(), taken }
            }
            // It has said itself that it is in no conversation, or its conversation was never known.
            (None, _) => {
                self.findings.comeback = Comeback::of(&agent, Presence::Absent);
                return None;
            }
        };
        let inquiry: Inquiry = Inquiry {
            kind: agent.kind.clone(),
            launch: Rc::clone(&self.launch),
            env: self.own_variables(record),
            query,
        };
        self.findings.comeback = Err(Code::Unverifiable.error("the agent's files do not answer. Nothing was started"));
        self.agent = Some(agent);
        Some(inquiry)
    }

    fn own_variables(&self, record: Option<&SessionRecord>) -> BTreeMap<String, Bytes> {
        record.into_iter().flat_map(|record| record.run.env.clone()).chain(self.launch.stored_env.clone()).collect()
    }

    fn probes_of_files(&mut self, state: &State) -> Vec<Probe> {
        let mut probes: Vec<Probe> =
            Vec::from_iter(self.inquiry(state).map(|inquiry| Probe::AgentStore(Box::new(inquiry))));
        if let Decision::Restore(id) = self.decision
            && let Some(record) = state.sessions.get(id).filter(|record| is_shell(&record.run))
        {
            // A restore leaves it lost, since its mount may yet come. Somebody who asks for the shell wants it now.
            if self.is_wanted_now {
                let Run { cwd, last_cwd, .. } = &record.run;
                probes.push(Probe::Directory { last: last_cwd.as_ref().unwrap_or(cwd).clone(), first: cwd.clone() });
            }
            if let Some(agent) = bound_agent(record) {
                let (kind, env) = (agent.kind.clone(), self.own_variables(Some(record)));
                probes.push(Probe::ResumeVariables { kind, launch: Rc::clone(&self.launch), env });
            }
        }
        probes
    }

    fn last_probes(&mut self, state: &State) -> Vec<Probe> {
        let mut probes: Vec<Probe> = Vec::new();
        match self.decision {
            Decision::Create { .. } => probes.push(Probe::DiskRoom),
            // On a full disk the ring is the only copy of a program's last output, and the next start would let go of it.
            Decision::Restart(id) => {
                probes.extend(state.sessions.get(id).map(|record| Probe::OutputSaved(record.run.incarnation)))
            }
            _ => {}
        }
        if let Some((kind, conversation)) = decision::resumed_by(state, &self.decision, &self.launch) {
            self.findings.holders = Err("the search has not ended in time".to_owned());
            probes.push(Probe::Holders { kind, conversation });
        }
        probes
    }

    /// Takes the answers that have come. A probe that times out leaves the finding that was set before it.
    fn poll_answers(&mut self, state: &mut State) -> Poll<()> {
        while let Some(&probe) = self.probes.last() {
            match ready!(state.answer(probe)) {
                Answer::Directory(directory) => self.findings.other_directory = directory,
                Answer::Presence(presence) => {
                    if let Some(agent) = &self.agent {
                        self.findings.comeback = Comeback::of(agent, presence);
                    }
                }
                Answer::Variables(variables) => self.findings.resume_variables = variables,
                Answer::Holders(holders) => self.findings.holders = holders,
                Answer::Checked(result) => self.findings.disk = result,
                Answer::Done | Answer::Processes(_) | Answer::TimedOut => {}
            }
            self.probes.pop();
        }
        Poll::Ready(())
    }
}

impl Job for Preparation {
    type Output = Result<Route, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            ready!(self.poll_answers(state));
            let (probes, next): (Vec<Probe>, Stage) = match &mut self.stage {
                Stage::AwaitHangup(deadline) => {
                    let survives: bool = matches!(self.decision, Decision::Restore(id) if liveness::survivor_of(state, observer, id).is_some());
                    if survives && !state.has_passed(*deadline) {
                        state.waits.add_time(state.now.awake + HANGUP_POLL_MS);
                        return Poll::Pending;
                    }
                    (self.probes_of_files(state), Stage::AwaitFiles)
                }
                Stage::AwaitFiles => {
                    check_serving(state)?;
                    (Vec::new(), Stage::FindHost(ServingHost::new(self.context.clone())))
                }
                Stage::FindHost(serving) => {
                    let route: Route = ready!(serving.poll(state, observer))?;
                    (self.last_probes(state), Stage::AwaitProcesses(route))
                }
                Stage::AwaitProcesses(route) => return Poll::Ready(Ok(*route)),
            };
            self.probes = probes.into_iter().map(|probe| state.probe(probe)).collect();
            self.stage = next;
        }
    }
}
