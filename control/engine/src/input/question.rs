//! A shell that waits for input may be asking a question, or waiting for the rest of a command. Only its screen tells.

use memchr::memmem;

/// A line editor turns bracketed paste off when it has read a line.
const EDITOR_LEFT: &[u8] = b"\x1b[?2004l";
/// What zsh and fish call the construct that they want more of, before a `>`.
const UNFINISHED: &str = "array bquote brace braceparam case cmdand cmdor cmdsubst cond cursh dquote elif elif-then else errpipe for \
    foreach function heredoc heredocd if math mathsubst pipe quote read repeat select subsh then until while";

/// What a shell has shown since its last input.
pub struct Shown<'a> {
    pub printed: &'a [u8],
    /// The screen up to the cursor.
    pub screen: &'a str,
    pub has_bracketed_paste: bool,
    pub has_had_input: bool,
}

/// Says why this is not taken for the prompt at which a command begins.
pub fn doubt_about_prompt(shown: &Shown<'_>) -> Option<&'static str> {
    let mut rows = shown.screen.rsplit('\n');
    let (row, above): (&str, &str) = (rows.next().unwrap_or_default().trim_end(), rows.next().unwrap_or_default());
    let ends_as_usual: bool =
        row.ends_with(|last: char| "$#%>".contains(last) || !(last.is_ascii() || last.is_alphanumeric()));
    let is_question: bool = if shown.has_bracketed_paste {
        row.is_empty() || row.ends_with(['?', ':']) || row.to_lowercase().contains("y/n")
    } else {
        !ends_as_usual || memmem::find(shown.printed, EDITOR_LEFT).is_some()
    };
    let is_unfinished: bool = match row.strip_suffix('>') {
        // A user's own prompt may have the same row, below a first one.
        Some("") => {
            shown.has_had_input && (above.starts_with('>') || memchr::memchr_iter(b'\n', shown.printed).count() < 2)
        }
        Some(words) => words.split(' ').all(|word| UNFINISHED.split_whitespace().any(|known| known == word)),
        None => false,
    };
    is_unfinished
        .then_some("it seems to wait for the rest of a command")
        .or(is_question.then_some("it seems to be asking something"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_are_told_from_questions() {
        for (is_prompt, has_bracketed_paste, printed) in [
            (true, true, "\nme@box:~$ "),
            (true, true, "\n➜  shop git:(main) "),
            (true, true, "\n~/shop\n> "),
            (true, true, "\nshop> "),
            (true, false, "\n❯ "),
            (false, true, "\n> "),
            (false, true, "\n> one\n> "),
            (false, true, "\nfor dquote> "),
            (false, true, "\nYour name: "),
            (false, true, "\nUpdate? [Y/n] "),
            (false, false, "\n"),
            (false, false, "\nPress a key "),
            (false, false, "\x1b[?2004l\nPrice in $"),
        ] {
            let shown =
                Shown { printed: printed.as_bytes(), screen: printed, has_bracketed_paste, has_had_input: true };
            assert_eq!(doubt_about_prompt(&shown).is_none(), is_prompt, "{printed:?}");
        }
    }
}
