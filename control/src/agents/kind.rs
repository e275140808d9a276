//! A kind of agent, as templates of its commands.

use std::collections::BTreeMap;

use ptykeep_shared::api::{Code, Error};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::limits;
use serde::Deserialize;

const CONVERSATION: &str = "{conversation}";
const PROMPT: &str = "{prompt}";

/// A command with placeholders.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
struct Template(Vec<String>);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Templates")]
pub struct Kind(Templates);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Templates {
    start: Template,
    resume: Template,
    /// The arguments that give a prompt. By default it is the last argument.
    prompt: Option<Template>,
}

/// The words in braces. `${NAME}` is a shell's, and stays as it is.
fn placeholders(word: &str) -> impl Iterator<Item = &str> {
    word.match_indices('{').filter(|(at, _)| !word[..*at].ends_with('$')).filter_map(|(at, _)| {
        let found = &word[at..=at + word[at..].find('}')?];
        let name = &found[1..found.len() - 1];
        (!name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')).then_some(found)
    })
}

impl TryFrom<Vec<String>> for Template {
    type Error = String;

    fn try_from(words: Vec<String>) -> Result<Template, String> {
        let unknown =
            words.iter().flat_map(|word| placeholders(word)).find(|found| ![CONVERSATION, PROMPT].contains(found));
        match unknown {
            Some(unknown) => Err(format!("unknown placeholder {unknown}: there are {CONVERSATION} and {PROMPT}")),
            None if words.is_empty() => Err("a template needs at least one word".to_owned()),
            None => Ok(Template(words)),
        }
    }
}

impl Template {
    fn has(&self, placeholder: &str) -> bool {
        self.0.iter().any(|word| word.contains(placeholder))
    }

    /// In one pass, so that a value which looks like a placeholder stays text. Without a prompt, its word is left out.
    fn fill(&self, conversation: &str, prompt: Option<&Bytes>) -> Vec<Bytes> {
        let fill = |word: &String| {
            let parts: Vec<Vec<u8>> =
                word.split(PROMPT).map(|part| part.replace(CONVERSATION, conversation).into_bytes()).collect();
            if parts.len() == 1 { Some(Bytes(parts.concat())) } else { Some(Bytes(parts.join(&prompt?.0[..]))) }
        };
        self.0.iter().filter_map(fill).collect()
    }
}

impl TryFrom<Templates> for Kind {
    type Error = String;

    fn try_from(templates: Templates) -> Result<Kind, String> {
        if !templates.resume.has(CONVERSATION) {
            return Err(format!("`resume` must have {CONVERSATION}, or it would start a fresh one"));
        }
        if templates.prompt.as_ref().is_some_and(|prompt| !prompt.has(PROMPT)) {
            return Err(format!("`prompt` must have {PROMPT}"));
        }
        Ok(Kind(templates))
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

impl Kind {
    pub fn built_in() -> BTreeMap<String, Kind> {
        let template = |words: &str| Template(words.split(' ').map(str::to_owned).collect());
        let kind = |(name, start, resume, prompt): (&str, &str, &str, Option<&str>)| {
            (
                name.to_owned(),
                Kind(Templates { start: template(start), resume: template(resume), prompt: prompt.map(template) }),
            )
        };
        [
            ("claude", "claude --session-id {conversation}", "claude --resume {conversation}", None),
            ("codex", "codex", "codex resume {conversation}", None),
            ("opencode", "opencode", "opencode --session {conversation}", Some("--prompt={prompt}")),
            (
                "gemini",
                "gemini --session-id {conversation}",
                "gemini --resume {conversation}",
                Some("--prompt-interactive={prompt}"),
            ),
        ]
        .map(kind)
        .into()
    }

    /// Whether a new conversation's id is ours to choose.
    pub fn takes_an_id(&self) -> bool {
        self.0.start.has(CONVERSATION)
    }

    pub fn command(&self, resume: bool, conversation: &str, arguments: &[Bytes], prompt: Option<&Bytes>) -> Vec<Bytes> {
        let template = if resume { &self.0.resume } else { &self.0.start };
        let mut command = [template.fill(conversation, prompt), arguments.to_vec()].concat();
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
        file_name(&self.0.resume.0[0])
    }

    /// Whether a command line is that of this kind's program, perhaps behind an interpreter or in its npm package.
    pub fn is_program_of(&self, argv: &[String]) -> bool {
        // For a template such as `python3 agent.py`, the script tells the agent from the interpreter's other uses.
        let fixed =
            self.0.resume.0.iter().zip(&self.0.start.0).take_while(|(one, other)| one == other && !one.contains('{'));
        let mut script = fixed.skip(1).map(|(word, _)| word).filter(|word| !word.starts_with('-'));
        let names_it = |word: &String| {
            let package = word.split_once("node_modules/").map(|(_, package)| package);
            file_name(word).split('.').next() == self.program().split('.').next()
                || package.is_some_and(|package| package.contains(self.program()))
        };
        let is_inline = argv.get(1).is_some_and(|flag| flag == "-c");
        let mut named = argv.iter().filter(|word| !word.starts_with('-')).take(if is_inline { 1 } else { 2 });
        named.any(names_it) && script.all(|word| argv.iter().any(|argument| file_name(argument) == file_name(word)))
    }

    /// Whether a command line is this kind's, and names the conversation.
    pub fn runs(&self, argv: &[String], conversation: &str) -> bool {
        let names_it = |word: &String| {
            word == conversation || word.strip_suffix(conversation).is_some_and(|flag| flag.ends_with('='))
        };
        let filled: Vec<String> = [&self.0.start, &self.0.resume]
            .into_iter()
            .flat_map(|template| &template.0)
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
        assert_eq!(command("codex", true, &["--search"], Some("go")), "codex|resume|ID|--search|--|go");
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
