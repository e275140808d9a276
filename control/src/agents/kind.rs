//! A kind of agent: one description, which reads the same in kinds.toml and in config.toml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::id_source::IdSource;
use super::inherited::ToolCalls;
use super::setup::Setup;
use super::stores::Store;
use super::{Environment, Plugin};
use ptykeep_engine::activity::Signals;
use ptykeep_engine::agents::kind::AgentKind;
use ptykeep_engine::agents::template::{CONVERSATION, PROMPT, Template};

pub type Kinds = BTreeMap<String, Kind>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Description")]
pub struct Kind {
    description: Description,
    /// What the engine goes by.
    rules: AgentKind,
}

impl std::ops::Deref for Kind {
    type Target = AgentKind;

    fn deref(&self) -> &AgentKind {
        &self.rules
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    /// The version that the description has been tried with.
    tried: Option<String>,
    #[serde(default)]
    signals: Signals,
    start: Template,
    /// A kind without it has no conversations that can be named.
    resume: Option<Template>,
    /// The arguments that give a prompt. By default it is the last argument.
    prompt: Option<Template>,
    /// The commands that take a prompt. By default both do.
    takes_prompt: Option<Vec<Command>>,
    /// Variables for each launch.
    #[serde(default)]
    env: BTreeMap<String, String>,
    plugin: Option<Plugin>,
    id: Option<IdSource>,
    /// The argument that makes its program a server for other sessions too, which `kill` must leave alone.
    shared_server: Option<String>,
    #[serde(default)]
    tool_calls: ToolCalls,
    setup: Option<Setup>,
    store: Option<Store>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Command {
    Start,
    Resume,
}

impl TryFrom<Description> for Kind {
    type Error = String;

    fn try_from(description: Description) -> Result<Kind, String> {
        match &description.resume {
            Some(resume) if !resume.has(CONVERSATION) => {
                return Err(format!("`resume` must have {CONVERSATION}, or it would start a fresh one"));
            }
            None if description.start.has(CONVERSATION) => {
                return Err(format!("`resume` is missing, although `start` has {CONVERSATION}"));
            }
            _ => {}
        }
        if description.prompt.as_ref().is_some_and(|prompt| !prompt.has(PROMPT)) {
            return Err(format!("`prompt` must have {PROMPT}"));
        }
        let is_bad =
            |(name, value): &(&String, &String)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0');
        if let Some((name, _)) = description.env.iter().find(is_bad) {
            return Err(format!("bad variable {name:?} in `env`: its name is empty or has `=`, or it has a NUL"));
        }
        Ok(Kind::new(description))
    }
}

impl Kind {
    fn new(description: Description) -> Kind {
        let takes_prompt =
            |command: Command| description.takes_prompt.as_ref().is_none_or(|all| all.contains(&command));
        let Description { tried, signals, start, resume, prompt, store, .. } = description.clone();
        let (start_takes_prompt, resume_takes_prompt) = (takes_prompt(Command::Start), takes_prompt(Command::Resume));
        let has_store: bool = store.is_some();
        Kind {
            description,
            rules: AgentKind {
                tried,
                signals,
                start,
                resume,
                prompt,
                start_takes_prompt,
                resume_takes_prompt,
                has_store,
            },
        }
    }

    pub fn built_in() -> &'static Kinds {
        static KINDS: LazyLock<Kinds> =
            LazyLock::new(|| toml::from_str(include_str!("kinds.toml")).expect("the tests read kinds.toml"));
        &KINDS
    }

    /// For a configured kind that has a built-in one's name. If it runs the same program, what it does not say about that
    /// program is as the built-in one has it.
    pub fn completed_by(self, built_in: &Kind) -> Kind {
        if self.program() != built_in.program() {
            return self;
        }
        let (own, known): (Description, Description) = (self.description, built_in.description.clone());
        Kind::new(Description {
            signals: if own.signals == Signals::default() { known.signals } else { own.signals },
            plugin: own.plugin.or(known.plugin),
            id: own.id.or(known.id),
            shared_server: own.shared_server.or(known.shared_server),
            tool_calls: if own.tool_calls == ToolCalls::default() { known.tool_calls } else { own.tool_calls },
            setup: own.setup.or(known.setup),
            store: own.store.or(known.store),
            ..own
        })
    }

    pub fn signals(&self) -> &Signals {
        &self.description.signals
    }

    pub fn env(&self) -> Environment {
        self.description.env.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
    }

    pub fn store(&self) -> Option<&Store> {
        self.description.store.as_ref()
    }

    pub fn plugin(&self) -> Option<Plugin> {
        self.description.plugin
    }

    pub(super) fn id_source(&self) -> Option<&IdSource> {
        self.description.id.as_ref()
    }

    pub(super) fn tool_calls(&self) -> &ToolCalls {
        &self.description.tool_calls
    }

    pub fn setup(&self) -> Option<&Setup> {
        self.description.setup.as_ref()
    }

    pub fn is_shared_server(&self, argv: &[String]) -> bool {
        self.description.shared_server.as_ref().is_some_and(|word| argv.contains(word)) && self.is_program_of(argv)
    }
}

#[cfg(test)]
mod tests {
    use ptykeep_shared::bytes::Bytes;

    use super::*;

    fn command(kind: &str, resume: bool, arguments: &[&str], prompt: Option<&str>) -> String {
        let arguments: Vec<Bytes> = arguments.iter().map(|&argument| argument.into()).collect();
        let command = Kind::built_in()[kind].command(resume, "ID", &arguments, prompt.map(Bytes::from).as_ref());
        command.iter().map(Bytes::lossy).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn a_prompt_stays_one_piece_of_text() {
        assert_eq!(
            command("claude", false, &[], Some("fix {conversation}")),
            "claude|--session-id|ID|fix {conversation}"
        );
        assert_eq!(command("claude", false, &[], Some("--help")), "claude|--session-id|ID|--|--help");
        assert_eq!(command("codex", true, &["--search"], Some("go")), "codex|resume|ID|--no-daemon|--search|--|go");
        assert_eq!(command("codex", false, &["--no-daemon"], None), "codex|--no-daemon");
        assert_eq!(command("opencode", false, &[], Some("-x {prompt}")), "opencode|--prompt=-x {prompt}");
        assert_eq!(command("gemini", true, &["-y"], None), "gemini|--resume|ID|-y");
    }

    #[test]
    fn a_template_is_refused_by_its_unknown_placeholder() {
        let parse = |resume: &str| {
            toml::from_str::<Kind>(&format!("start = ['a']\nresume = ['a', '{resume}']")).map_err(|e| e.to_string())
        };
        assert!(parse("{converstion}").unwrap_err().contains("unknown placeholder {converstion}"));
        assert!(parse("--last").unwrap_err().contains("must have {conversation}"));
        assert!(parse("${HOME} {\"a\": 1} {conversation}").is_ok());
    }

    #[test]
    fn a_file_or_a_package_that_only_resembles_an_agent_is_none() {
        let kind_of = |line: &str| {
            let argv: Vec<String> = line.split(' ').map(str::to_owned).collect();
            Kind::built_in().iter().find(|(_, kind)| kind.is_program_of(&argv)).map(|(name, _)| name.as_str())
        };
        assert_eq!(kind_of("/x/node_modules/opencode-ai/bin/.opencode"), Some("opencode"));
        assert_eq!(kind_of("node --no-warnings /x/node_modules/@google/gemini-cli/dist/index.js"), Some("gemini"));
        assert_eq!(kind_of("python3.12 /x/bin/aider"), Some("aider"));
        for other in ["vim claude.md", "man codex", "node /x/node_modules/pino/api.js", "sh -c gemini"] {
            assert_eq!(kind_of(other), None, "{other}");
        }
    }

    #[test]
    fn a_command_line_gives_its_conversation_in_either_spelling() {
        let id = |kind: &str, line: &str| {
            Kind::built_in()[kind].conversation_in(&line.split(' ').map(str::to_owned).collect::<Vec<String>>())
        };
        for (kind, line) in [
            ("codex", "node codex resume ID"),
            ("gemini", "gemini -y --resume=ID"),
            ("gemini", "gemini --session-id ID -y"),
            ("copilot", "copilot --resume ID"),
        ] {
            assert_eq!(id(kind, line).as_deref(), Some("ID"), "{line}");
        }
        assert_eq!([id("codex", "codex resume --last"), id("gemini", "gemini --resume")], [None, None]);
    }

    #[test]
    fn only_the_agent_itself_holds_a_conversation() {
        let runs =
            |line: &str| Kind::built_in()["claude"].runs(&line.split(' ').map(str::to_owned).collect::<Vec<_>>(), "ID");
        for holder in
            ["claude --resume ID", "/bin/sh /x/claude -r ID", "node /x/node_modules/@a/claude-code/cli.js --resume=ID"]
        {
            assert!(runs(holder), "{holder}");
        }
        for other in [
            "claude --resume ID2",
            "ptykeep open x --agent claude --conversation ID",
            "grep ID claude",
            "less /claude/ID",
        ] {
            assert!(!runs(other), "{other}");
        }
    }
}
