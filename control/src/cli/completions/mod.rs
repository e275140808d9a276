//! `completions`. The scripts know no command: at each Tab they hand the words back to this executable.

mod bash;
mod candidates;

use std::io::{self, Write};

use candidates::{Candidate, Offer};
use ptykeep_client::api::Code;
use ptykeep_shared::dir::Dir;

use super::args::{CompletionsArgs, Shell};
use super::context::Context;

/// The line `files`, or the line `words` and then a line for each.
fn answer(dir: &Dir, shell: Shell, words: &[String]) -> anyhow::Result<String> {
    let lines = |offer: Offer, line: &dyn Fn(Candidate) -> Option<String>| match offer {
        Offer::Files => "files\n".to_owned(),
        Offer::Words(all) => all.into_iter().filter_map(line).fold("words\n".to_owned(), |text, it| text + &it + "\n"),
    };
    match (shell, words) {
        // Bash splits words at `=` and `:`, and neither unquotes nor quotes. It gives the line, and the end that it replaces.
        (Shell::Bash, [line, replaced]) => {
            let line = bash::Line::read(line, replaced);
            let offer = candidates::offer(dir, line.before.get(1..).unwrap_or_default(), &line.current);
            Ok(lines(offer, &|candidate| line.replacement(&candidate.word)))
        }
        (Shell::Zsh | Shell::Fish, [before @ .., current]) => {
            Ok(lines(candidates::offer(dir, before, current), &|it| Some(format!("{}\t{}", it.word, it.about))))
        }
        _ => Err(Code::BadInput.error("`completions` takes only the name of a shell").into()),
    }
}

pub fn completions(context: &Context, CompletionsArgs { shell, words }: CompletionsArgs) -> anyhow::Result<()> {
    if words.is_empty() {
        let script: &str = match shell {
            Shell::Bash => include_str!("script.bash"),
            Shell::Zsh => include_str!("script.zsh"),
            Shell::Fish => include_str!("script.fish"),
        };
        return context.print(&serde_json::json!({"script": script}), |_| script.trim_end().to_owned());
    }
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    Ok(io::stdout().write_all(answer(&context.dir, shell, &words)?.as_bytes())?)
}
