//! Real shells redraw long prompts and half-typed commands at each change of size. Attaches at other sizes lose no line
//! that the same shell keeps in a tmux window that is resized.
//!
//! `RESIZE_SEEDS` sets the number of generated sessions for each shell.

use std::fs;

use crate::rig::{Pane, Random, Tmux};
use crate::support::{Sandbox, until};

const ROUNDS: usize = 6;
const SIZES: [(u16, u16); 7] = [(80, 24), (40, 24), (120, 30), (25, 12), (61, 8), (100, 40), (33, 20)];

/// A pane's scrollback and screen as one word, so that it does not matter where a shell has broken a line.
fn joined(pane: &Pane<'_>) -> String {
    pane.history().concat().replace(' ', "")
}

/// Types in both panes, and waits until both show `echo`.
#[track_caller]
fn type_in(panes: [&Pane<'_>; 2], keys: &str, echo: &str) {
    for pane in panes.iter() {
        pane.press(keys);
    }
    until(&format!("{echo:?} is shown"), || panes.iter().all(|pane| joined(pane).contains(echo)));
}

/// `config` makes a shell's file `rc` from its prompt.
fn compare(shell: &str, config: fn(&str) -> String) {
    for seed in 0..std::env::var("RESIZE_SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let (sandbox, mut random) = (Sandbox::new(), Random(seed));
        let first_row: &str = ["", "a first row of the prompt that wraps when narrow\n"][random.below(2) as usize];
        let prompt: String = format!("{first_row}{}> ", "/path".repeat(1 + random.below(18) as usize));
        for file in ["rc", ".zshrc"] {
            fs::write(sandbox.home.join(file), config(&prompt)).unwrap();
        }
        fs::write(sandbox.home.join("report"), "for n in 1 2 3 4 5; do echo \"<$1.$n $2>\"; done").unwrap();
        let tmux = Tmux::new(&sandbox);
        let direct = tmux.pane("direct", shell);
        let mut attached = tmux.pane("attached", &format!("$P new a -- {shell}; $P attach -q a"));
        for pane in &[&direct, &attached] {
            pane.expect(">");
        }

        let mut lines: Vec<String> = Vec::new();
        for round in 0..ROUNDS {
            let word: String = "w".repeat(1 + random.below(70) as usize);
            type_in([&direct, &attached], &format!("sh report {round} {word} half{round}"), &format!("half{round}"));
            for visit in 0..=random.below(2) {
                let (cols, rows) = SIZES[random.below(SIZES.len() as u64) as usize];
                direct.resize(cols, rows);
                attached.close();
                attached = tmux.pane_of_size("attached", "$P attach -q a", cols, rows);
                until("the attach has painted", || joined(&attached).contains(&format!("half{round}")));
                // A shell that shows further keys has redrawn for the size.
                type_in([&direct, &attached], &format!(" v{round}{visit}"), &format!("v{round}{visit}"));
            }
            lines.extend((1..=5).map(|number| format!("<{round}.{number}{word}>")));
            type_in([&direct, &attached], "\r", &lines[lines.len() - 1]);
            lines.push(format!("shreport{round}{word}half{round}"));
            until("the prompts are back", || [&direct, &attached].iter().all(|pane| joined(pane).ends_with("/path>")));
        }

        let (in_tmux, in_attach) = (joined(&direct), joined(&attached));
        let in_session: String = sandbox.text(&["read", "a", "--scrollback"]).replace([' ', '\n'], "");
        lines.retain(|line| in_tmux.contains(line));
        assert!(lines.len() > 3 * ROUNDS, "tmux has kept too little to judge by: {in_tmux}");
        lines.retain(|line| !in_attach.contains(line) || !in_session.contains(line));
        let [ours, theirs] = [&attached, &direct].map(|pane| pane.history().join("\n"));
        assert!(lines.is_empty(), "seed {seed} lost {lines:?}\nthrough ptykeep:\n{ours}\ndirectly:\n{theirs}");
    }
}

#[test]
#[ignore = "needs tmux and bash"]
fn bash_loses_no_line_that_it_keeps_in_tmux() {
    compare("bash --noprofile --rcfile rc", |prompt| format!("PS1='{prompt}'"));
}

#[test]
#[ignore = "needs tmux and zsh"]
fn zsh_loses_no_line_that_it_keeps_in_tmux() {
    compare("zsh --no-globalrcs", |prompt| format!("PS1='{prompt}'"));
}

#[test]
#[ignore = "needs tmux and fish"]
fn fish_loses_no_line_that_it_keeps_in_tmux() {
    compare("fish --no-config --private -C 'source rc'", |prompt| {
        format!("set fish_greeting\nset fish_autosuggestion_enabled 0\nfunction fish_prompt; echo -n '{prompt}'; end")
    });
}
