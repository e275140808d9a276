//! A command with placeholders.

use ptykeep_shared::bytes::Bytes;
use serde::Deserialize;

pub const CONVERSATION: &str = "{conversation}";
pub const PROMPT: &str = "{prompt}";

/// It has at least one word.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Template(Vec<String>);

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
    pub fn words(&self) -> &[String] {
        &self.0
    }

    pub fn has(&self, placeholder: &str) -> bool {
        self.0.iter().any(|word| word.contains(placeholder))
    }

    /// What follows, in a command line, the flag or the word that `{conversation}` follows here.
    pub fn conversation_in<'a>(&self, argv: &'a [String]) -> Option<&'a str> {
        let at = self.0.iter().position(|word| word.ends_with(CONVERSATION))?;
        let flag: &str = match self.0[at].strip_suffix(CONVERSATION)? {
            "" => &self.0[at.checked_sub(1)?],
            joined => joined.strip_suffix('=')?,
        };
        argv.iter().enumerate().skip(1).find_map(|(index, word)| match word.strip_prefix(flag)? {
            "" => argv.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }

    /// In one pass, so that a value which looks like a placeholder stays text. Without a prompt, its word is left out.
    pub fn fill(&self, conversation: &str, prompt: Option<&Bytes>) -> Vec<Bytes> {
        let fill = |word: &String| {
            let parts: Vec<Vec<u8>> =
                word.split(PROMPT).map(|part| part.replace(CONVERSATION, conversation).into_bytes()).collect();
            if parts.len() == 1 { Some(Bytes(parts.concat())) } else { Some(Bytes(parts.join(&prompt?.0[..]))) }
        };
        self.0.iter().filter_map(fill).collect()
    }
}
