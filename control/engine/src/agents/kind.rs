//! A kind of agent, as far as the rules need it. docs/conversations.md describes the fields.

use ptykeep_api::{Code, Error, limits};
use ptykeep_shared::bytes::Bytes;

use crate::activity::Signals;
use crate::agents::template::{CONVERSATION, PROMPT, Template};

/// Programs whose first argument is the script that really runs. A version may follow the name.
const INTERPRETERS: [&str; 13] =
    ["bash", "bun", "dash", "deno", "fish", "ksh", "node", "nodejs", "perl", "python", "ruby", "sh", "zsh"];

#[derive(Clone, Debug, PartialEq)]
pub struct AgentKind {
    /// The version that the description has been tried with.
    pub tried: Option<String>,
    pub signals: Signals,
    pub start: Template,
    /// A kind without it has no conversations that can be named.
    pub resume: Option<Template>,
    /// The arguments that give a prompt. By default it is the last argument.
    pub prompt: Option<Template>,
    pub start_takes_prompt: bool,
    pub resume_takes_prompt: bool,
    /// Its store of conversations is described, and so can be asked.
    pub has_store: bool,
}

pub fn check_conversation(id: &str) -> Result<(), Error> {
    let why: &str = match id {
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

impl AgentKind {
    pub fn takes_prompt(&self, resume: bool) -> bool {
        if resume { self.resume_takes_prompt } else { self.start_takes_prompt }
    }

    pub fn can_resume(&self) -> bool {
        self.resume.is_some()
    }

    fn template(&self, resume: bool) -> &Template {
        match &self.resume {
            Some(template) if resume => template,
            _ => &self.start,
        }
    }

    /// Whether a new conversation's id is ours to choose.
    pub fn takes_an_id(&self) -> bool {
        self.start.has(CONVERSATION)
    }

    pub fn command(&self, resume: bool, conversation: &str, arguments: &[Bytes], prompt: Option<&Bytes>) -> Vec<Bytes> {
        let template = self.template(resume);
        let mut command: Vec<Bytes> = template.fill(conversation, prompt);
        // A program may refuse a switch that it is given twice.
        command.pop_if(|last| last.0.starts_with(b"--") && arguments.contains(last));
        command.extend_from_slice(arguments);
        match (prompt, &self.prompt) {
            _ if template.has(PROMPT) => {}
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
        let both = self.template(true).words().iter().zip(self.start.words());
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
