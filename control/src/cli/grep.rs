//! `grep`.

use std::io::{self, BufWriter, Write};

use clap::Args;
use ptykeep_api::name::Target;
use ptykeep_client::Need;
use ptykeep_client::api::{Grep, Matches, SessionMatches};
use serde_json::json;

use super::args::resolved;
use super::context::Context;
use crate::quoting::printable;

#[derive(Args)]
pub struct GrepArgs {
    /// A regular expression, as for `grep -E`
    pattern: String,
    /// By default all that are open
    #[arg(value_name = "NAME")]
    sessions: Vec<Target>,
    /// Take capitals and small letters for the same
    #[arg(long, short)]
    ignore_case: bool,
    /// The pattern is plain text
    #[arg(long = "fixed-strings", short = 'F')]
    fixed: bool,
    /// Print so many lines before and after each match
    #[arg(long, short = 'C', value_name = "N", default_value_t = 0, hide_default_value = true)]
    context: u32,
    /// Match only whole words
    #[arg(long = "word-regexp", short = 'w')]
    whole_words: bool,
    /// Print only the names of the sessions that have a match
    #[arg(long = "names", short = 'l')]
    only_names: bool,
    /// Changes nothing
    #[arg(short = 'E', hide = true)]
    extended: bool,
    /// The closed sessions too
    #[arg(long, short)]
    all: bool,
}

/// Ends with 1 if nothing matches.
pub fn grep(context: &mut Context, args: GrepArgs) -> anyhow::Result<u8> {
    let GrepArgs { pattern, sessions, ignore_case, fixed, context: near, all, whole_words, only_names, .. } = args;
    let (pattern, fixed): (String, bool) = match whole_words {
        true => (
            format!(r"\b{{start-half}}(?:{})\b{{end-half}}", if fixed { regex::escape(&pattern) } else { pattern }),
            false,
        ),
        false => (pattern, fixed),
    };
    let mut request: Grep = Grep {
        pattern,
        sessions: sessions.into_iter().map(resolved).collect(),
        ignore_case,
        fixed,
        context: near,
        all,
    };
    let (mut out, mut has_printed) = (BufWriter::new(io::stdout().lock()), false);
    loop {
        let Matches { sessions, rest } = context.client.call_until(&request, Need::Command, None)?;
        for SessionMatches { id, name, lines } in sessions {
            if only_names {
                writeln!(
                    out,
                    "{}",
                    if context.json { json!({"name": name, "id": id}).to_string() } else { name.to_string() }
                )?;
                has_printed = true;
                continue;
            }
            let mut next: Option<u64> = None;
            for line in lines {
                if context.json {
                    writeln!(
                        out,
                        "{}",
                        json!({"name": name, "text": line.text, "id": id, "number": line.number, "matches": line.matches})
                    )?;
                } else {
                    if near > 0 && has_printed && next != Some(line.number) {
                        writeln!(out, "--")?;
                    }
                    writeln!(out, "{name}{}{}", if line.matches { ':' } else { '-' }, printable(&line.text))?;
                }
                (next, has_printed) = (Some(line.number + 1), true);
            }
        }
        out.flush()?;
        if rest.is_empty() {
            return Ok(u8::from(!has_printed));
        }
        request.sessions = rest.into_iter().map(Target::from).collect();
    }
}
