//! Bash's quoting, both ways. Nothing is expanded.

/// A command line up to the cursor.
pub struct Line {
    pub before: Vec<String>,
    /// The word at the cursor, unquoted.
    pub current: String,
    /// The quote that is open there.
    quote: Option<char>,
    /// How many of its bytes bash leaves in place.
    kept: usize,
}

fn split(text: &str) -> Line {
    let (mut before, mut word, mut quote) = (Vec::<String>::new(), None::<String>, None::<char>);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if quote.is_none() && letter.is_ascii_whitespace() {
            before.extend(word.take());
            continue;
        }
        let word: &mut String = word.get_or_insert_default();
        match (quote, letter) {
            (None, '\'' | '"') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            (None, '\\') => word.extend(letters.next()),
            (Some('"'), '\\') => match letters.next() {
                Some(next) if !"$`\"\\".contains(next) => word.extend([letter, next]),
                next => word.extend(next),
            },
            _ => word.push(letter),
        }
    }
    Line { before, current: word.unwrap_or_default(), quote, kept: 0 }
}

impl Line {
    /// `replaced` is the end of `text` that bash will put a completion in place of.
    pub fn read(text: &str, replaced: &str) -> Line {
        Line { kept: split(text.strip_suffix(replaced).unwrap_or_default()).current.len(), ..split(text) }
    }

    /// What turns the word at the cursor into this one, if it begins so.
    pub fn replacement(&self, word: &str) -> Option<String> {
        if !word.starts_with(&self.current) {
            return None;
        }
        let rest: &str = word.get(self.kept..)?;
        let mut text = String::new();
        for letter in rest.chars() {
            match (self.quote, letter) {
                (Some('\''), '\'') => text.push_str(r"'\''"),
                (Some('"'), '!') => text.push_str(r#""\!""#),
                (Some('"'), '$' | '`' | '"' | '\\') => text.extend(['\\', letter]),
                (None, _) if letter.is_ascii() && !letter.is_alphanumeric() && !"-_./,+%".contains(letter) => {
                    text.extend(['\\', letter]);
                }
                _ => text.push(letter),
            }
        }
        // Readline takes a quote at either end for the one that opens or closes the word.
        if let Some(quote) = self.quote {
            if text.starts_with(quote) {
                text.insert(0, quote);
            }
            if text.ends_with(quote) {
                text.push(quote);
            }
        }
        Some(text)
    }
}
