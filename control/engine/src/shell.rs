//! Shells: which commands are one, and how to type a command into one.

use ptykeep_migration::record::Run;
use ptykeep_shared::bytes::Bytes;

const SHELLS: [&str; 12] = ["sh", "ash", "bash", "csh", "dash", "elvish", "fish", "ksh", "mksh", "nu", "tcsh", "zsh"];

/// Whether a program's name is that of a shell.
pub fn is_shell_name(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// Whether a command is a shell that waits for a person, and so does nothing by being started again.
pub fn is_shell(run: &Run) -> bool {
    let words: Vec<String> = run.command.iter().map(Bytes::lossy).collect();
    run.login || is_interactive_shell(&words) || only_starts_shell(&words)
}

/// Such as `sh -c 'exec zsh -l'`, which is how tmux's callers start one.
fn only_starts_shell(words: &[String]) -> bool {
    let [shell, flag, line] = words else { return false };
    let is_plain: bool = line.chars().all(|character| character.is_ascii_alphanumeric() || " -_./".contains(character));
    let inner: Vec<String> = line.trim_start_matches("exec ").split_whitespace().map(str::to_owned).collect();
    flag == "-c" && is_plain && is_interactive_shell(std::slice::from_ref(shell)) && is_interactive_shell(&inner)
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
