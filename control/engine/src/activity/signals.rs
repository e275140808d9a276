//! How a kind of agent shows its state and its input line: the table `signals` of its description.

use std::sync::{Arc, OnceLock};

use ptykeep_api::ActivityState;
use ptykeep_screen::CursorText;
use regex::Regex;
use serde::Deserialize;

/// Stands for the cursor in a pattern, and in the text that the pattern is matched with. No cell can hold it.
const CURSOR: &str = "\u{1}";

/// A regular expression, in which `^` and `$` match at each line and `{cursor}` at the cursor.
///
/// It is compiled when it is first used. Every command reads the built-in kinds, and compiling all theirs takes milliseconds.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
struct Pattern {
    text: String,
    #[serde(skip)]
    compiled: Arc<OnceLock<Regex>>,
}

impl Pattern {
    fn compile(&self) -> Result<Regex, regex::Error> {
        regex::RegexBuilder::new(&self.text.replace("{cursor}", CURSOR)).multi_line(true).build()
    }

    fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| self.compile().expect("Signals::check has passed it"))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.text == other.text
    }
}

fn matches(pattern: &Option<Pattern>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.regex().is_match(text))
}

/// What a kind shows. With none of it, the kind is sent to like any other program.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Signals {
    /// It reports its state by OSC 7501 or through hooks, so that silence means that it is not ready.
    reports: bool,
    /// It reports work while it starts, which is no turn.
    pub(super) works_at_start: bool,
    /// It may drop a paste while it starts, though it shows its input line, and may miss an Enter at any time.
    pub drops_early_input: bool,
    /// Set if it reports nothing of a turn that is over within one of its frames: the screen after a turn.
    short_turn: Option<Pattern>,
    blocked_title: Option<Pattern>,
    working_title: Option<Pattern>,
    ready_title: Option<Pattern>,
    /// The screen while the cursor is in its empty input line.
    input: Option<Pattern>,
    /// The screen while its input line holds a paste that does not end at the cursor: a placeholder for a long one, or
    /// the paste's end in a group named `text`.
    pasted: Option<Pattern>,
    /// It takes a message that begins with `/` or `!` for a command. This goes before the `/` to keep it from that.
    pub(super) escape: Option<String>,
    /// Characters that keep it from submitting a message, and are left out.
    dropped: Option<Pattern>,
}

/// What is at the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputLine {
    Empty,
    /// The message that is being delivered.
    Message,
    /// Other text, or a dialog.
    Other,
}

/// The characters that survive any way of drawing text.
fn plain(text: &str) -> String {
    text.chars().filter(|c| c.is_ascii_graphic() || c.is_alphanumeric()).collect()
}

impl Signals {
    /// Names a pattern that is no regular expression. Signals from config.toml must pass this before they are used.
    pub fn check(&self) -> Result<(), String> {
        let patterns: [(&str, &Option<Pattern>); 7] = [
            ("short_turn", &self.short_turn),
            ("blocked_title", &self.blocked_title),
            ("working_title", &self.working_title),
            ("ready_title", &self.ready_title),
            ("input", &self.input),
            ("pasted", &self.pasted),
            ("dropped", &self.dropped),
        ];
        for (name, pattern) in patterns {
            if let Some(Err(error)) = pattern.as_ref().map(Pattern::compile) {
                return Err(format!("bad `signals.{name}`: {error}"));
            }
        }
        Ok(())
    }

    /// Whether there is anything to tell readiness by.
    pub fn tell_readiness(&self) -> bool {
        self.reports || self.ready_title.is_some() || self.input.is_some()
    }

    /// Whether its input line can be told from a dialog.
    pub fn has_input_line(&self) -> bool {
        self.input.is_some()
    }

    /// Whether it turns bracketed paste on when it begins to read.
    pub fn takes_pastes(&self) -> bool {
        self.pasted.is_some()
    }

    pub(super) fn without_dropped(&self, text: String) -> String {
        self.dropped.as_ref().map_or(text.clone(), |pattern| pattern.regex().replace_all(&text, "").into_owned())
    }

    pub fn skips_short_turns(&self) -> bool {
        self.short_turn.is_some()
    }

    /// Whether the last thing on the screen is the end of a turn.
    pub fn shows_finished_turn(&self, screen: &CursorText) -> bool {
        matches(&self.short_turn, &[&screen.before, CURSOR, &screen.after].concat())
    }

    /// The state that a title shows. One that is ready gives `Idle`.
    pub(super) fn state_of_title(&self, title: &str) -> Option<ActivityState> {
        let rules = [
            (&self.blocked_title, ActivityState::Blocked),
            (&self.working_title, ActivityState::Working),
            (&self.ready_title, ActivityState::Idle),
        ];
        rules.into_iter().find(|(pattern, _)| matches(pattern, title)).map(|(_, state)| state)
    }

    /// What is at the cursor. `paste` is the text that has been pasted, if any has.
    pub fn input_line(&self, screen: &CursorText, paste: Option<&str>) -> InputLine {
        let text = [&screen.before, CURSOR, &screen.after].concat();
        match paste {
            _ if matches(&self.input, &text) => InputLine::Empty,
            Some(paste) if self.shows(&text, paste) || ends_at_cursor(screen, paste) => InputLine::Message,
            _ => InputLine::Other,
        }
    }

    fn shows(&self, screen: &str, paste: &str) -> bool {
        let Some(found) = self.pasted.as_ref().and_then(|pattern| pattern.regex().captures(screen)) else {
            return false;
        };
        let is_its_end = |text: &str| !text.trim().is_empty() && plain(paste).ends_with(&plain(text));
        found.name("text").is_none_or(|text| is_its_end(text.as_str()))
    }
}

/// Whether the text just before the cursor is the end of `paste`.
fn ends_at_cursor(screen: &CursorText, paste: &str) -> bool {
    let paste = plain(&paste[paste.floor_char_boundary(paste.len().saturating_sub(4096))..]);
    let mut rows = screen.before.rsplit('\n');
    let own = rows.next().unwrap_or_default();
    if paste.is_empty() {
        // Nothing but symbols. A prompt and a symbol are two characters.
        return own.chars().filter(|c| *c != ' ').count() >= 2;
    }
    // The paste may have begun in an earlier row, and a row may begin with a prompt.
    let is_its_end = |row: &str| {
        let text = row.strip_prefix(['>', '*', '|']).unwrap_or(row);
        !text.is_empty() && paste.ends_with(text)
    };
    match plain(own) {
        // The cursor has wrapped by itself, or the last row has only symbols.
        row if row.is_empty() => is_its_end(&plain(rows.next().unwrap_or_default())),
        row => row.ends_with(&paste) || is_its_end(&row),
    }
}
