//! A kind of agent: one description, which reads the same in kinds.toml and in config.toml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ptykeep_api::limits;
use ptykeep_api::{Code, Error};
use ptykeep_shared::bytes::Bytes;
use serde::Deserialize;

use super::id_source::IdSource;
use super::inherited::ToolCalls;
use super::setup::Setup;
use super::stores::Store;
use super::template::{CONVERSATION, PROMPT, Template};
use super::{Environment, Plugin};
use crate::activity::Signals;

/// Programs whose first argument is the script that really runs. A version may follow the name.
const INTERPRETERS: [&str; 13] =
    ["bash", "bun", "dash", "deno", "fish", "ksh", "node", "nodejs", "perl", "python", "ruby", "sh", "zsh"];

pub type Kinds = BTreeMap<String, Kind>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Description")]
pub struct Kind(Description);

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
        Ok(Kind(description))
    }
}

pub fn check_conversation(id: &str) -> Result<(), Error> {
    let why = match id {
        "" => "it is empty",
        _ if id.starts_with('-') => "it looks like a flag",
        _ if id.chars().any(char::is_control) => "it has a control character",
        _ if id.chars().count() > limits::CONVERSATION.most => {
            &format!("it has too many characters {}", limits::CONVERSATION)
        }
        _ => return Ok(()),
    };
    Err(Code::BadInput.error(format!("bad conversation id {:?}: {why}", id.chars().take(80).collect::<String>())))
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// A program's name without its folder and its extension. A leading dot only hides a file.
fn stem(word: &str) -> &str {
    file_name(word).trim_start_matches('.').split('.').next().unwrap_or_default()
}

/// The npm package that a file is in, without its scope.
fn package_of(path: &str) -> Option<&str> {
    path.rsplit_once("node_modules/")?.1.split('/').find(|part| !part.starts_with('@'))
}

impl Kind {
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
        let (own, known): (Description, Description) = (self.0, built_in.0.clone());
        Kind(Description {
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
        &self.0.signals
    }

    pub fn tried(&self) -> Option<&str> {
        self.0.tried.as_deref()
    }

    pub fn env(&self) -> Environment {
        self.0.env.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
    }

    pub fn store(&self) -> Option<&Store> {
        self.0.store.as_ref()
    }

    pub fn plugin(&self) -> Option<Plugin> {
        self.0.plugin
    }

    pub(super) fn id_source(&self) -> Option<&IdSource> {
        self.0.id.as_ref()
    }

    pub(super) fn tool_calls(&self) -> &ToolCalls {
        &self.0.tool_calls
    }

    pub fn setup(&self) -> Option<&Setup> {
        self.0.setup.as_ref()
    }

    pub fn takes_prompt(&self, resume: bool) -> bool {
        let command = if resume { Command::Resume } else { Command::Start };
        self.0.takes_prompt.as_ref().is_none_or(|commands| commands.contains(&command))
    }

    pub fn is_shared_server(&self, argv: &[String]) -> bool {
        self.0.shared_server.as_ref().is_some_and(|word| argv.contains(word)) && self.is_program_of(argv)
    }

    pub fn can_resume(&self) -> bool {
        self.0.resume.is_some()
    }

    fn template(&self, resume: bool) -> &Template {
        self.0.resume.as_ref().filter(|_| resume).unwrap_or(&self.0.start)
    }

    /// Whether a new conversation's id is ours to choose.
    pub fn takes_an_id(&self) -> bool {
        self.0.start.has(CONVERSATION)
    }

    /// The id for a new conversation, if that is ours to choose.
    pub fn new_conversation(&self) -> Option<String> {
        self.takes_an_id().then(|| uuid::Uuid::new_v4().to_string())
    }

    pub fn command(&self, resume: bool, conversation: &str, arguments: &[Bytes], prompt: Option<&Bytes>) -> Vec<Bytes> {
        let template = self.template(resume);
        let mut command: Vec<Bytes> = template.fill(conversation, prompt);
        // A program may refuse a switch that it is given twice.
        command.pop_if(|last| last.0.starts_with(b"--") && arguments.contains(last));
        command.extend_from_slice(arguments);
        match (prompt.filter(|_| !template.has(PROMPT)), &self.0.prompt) {
            (None, _) => {}
            (prompt, Some(template)) => command.extend(template.fill(conversation, prompt)),
            (Some(prompt), None) => {
                // It must be taken neither for a flag nor for the value of one.
                let is_ambiguous =
                    prompt.0.starts_with(b"-") || arguments.iter().any(|argument| argument.0.starts_with(b"-"));
                command.extend(is_ambiguous.then(|| "--".into()).into_iter().chain([prompt.clone()]));
            }
        }
        command
    }

    /// The file name of its program.
    pub fn program(&self) -> &str {
        file_name(&self.template(true).words()[0])
    }

    /// Whether a command line is that of this kind's program, perhaps behind an interpreter or in its npm package.
    pub fn is_program_of(&self, argv: &[String]) -> bool {
        // For a template such as `python3 agent.py`, the script tells the agent from the interpreter's other uses.
        let both = self.template(true).words().iter().zip(self.0.start.words());
        let fixed = both.take_while(|(one, other)| one == other && !one.contains('{'));
        let mut script = fixed.skip(1).map(|(word, _)| word).filter(|word| !word.starts_with('-'));
        self.is_named_by(argv) && script.all(|word| argv.iter().any(|argument| file_name(argument) == file_name(word)))
    }

    fn is_named_by(&self, argv: &[String]) -> bool {
        let (name, Some((first, rest))) = (stem(self.program()), argv.split_first()) else { return false };
        if stem(first) == name {
            return true;
        }
        let is_interpreter = INTERPRETERS.contains(&stem(first).trim_end_matches(|c: char| c.is_ascii_digit()));
        if !is_interpreter || rest.first().is_some_and(|flag| flag == "-c") {
            return false;
        }
        let is_its_package =
            |package: &str| package.strip_prefix(name).is_some_and(|end| end.is_empty() || end.starts_with('-'));
        let script = rest.iter().find(|word| !word.starts_with('-'));
        script.is_some_and(|script| stem(script) == name || package_of(script).is_some_and(is_its_package))
    }

    /// The word that stands in a command line where one of this kind's commands has the conversation.
    pub fn conversation_in(&self, argv: &[String]) -> Option<String> {
        let found = [true, false].into_iter().find_map(|resume| self.template(resume).conversation_in(argv));
        found.filter(|id| check_conversation(id).is_ok()).map(str::to_owned)
    }

    /// Whether a command line is this kind's, and names the conversation.
    pub fn runs(&self, argv: &[String], conversation: &str) -> bool {
        let names_it = |word: &String| {
            word == conversation || word.strip_suffix(conversation).is_some_and(|flag| flag.ends_with('='))
        };
        let filled: Vec<String> = [false, true]
            .into_iter()
            .flat_map(|resume| self.template(resume).words())
            .filter(|word| word.contains(CONVERSATION))
            .map(|word| word.replace(CONVERSATION, conversation))
            .collect();
        self.is_program_of(argv) && argv.iter().skip(1).any(|word| names_it(word) || filled.contains(word))
    }
}

#[cfg(test)]
mod tests {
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
