//! `session.wait`.

use std::time::Duration;

use ptykeep_shared::api::{Code, Error, Until, Wait, Waited};
use ptykeep_shared::escape::{Scanner, Token};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::limits::{COMPILED_PATTERN, PATTERN};
use regex::bytes::{Regex, RegexBuilder};
use tokio::time::Instant;

use super::{Found, Key};
use crate::daemon::budget::{Budget, Share};
use crate::daemon::{Daemon, Handle, after};
use crate::time::Now;

/// A match may begin this far back in output that has been searched already.
const OVERLAP: usize = PATTERN.most;
/// A pattern is compiled within each of these in turn, to learn what memory it takes. The first is not counted.
const COMPILED_SIZES: [usize; 7] = [16 << 10, 64 << 10, 256 << 10, 1 << 20, 2 << 20, 4 << 20, COMPILED_PATTERN.most];
/// After more output than this at once the screen is not looked at: that would slow a flood to the emulator's pace.
const FLOOD: usize = 64 << 10;

/// How often a host that does not answer is asked again.
const RECHECK_MS: u64 = 100;
/// tmux tells of no exit by itself, so it is asked this often while somebody waits for one.
const TMUX_RECHECK: Duration = Duration::from_millis(500);

/// Looks for a pattern in output without its escape sequences and carriage returns.
struct Search {
    pattern: Regex,
    scanner: Scanner,
    text: Vec<u8>,
    _memory: Option<Share>,
}

impl Search {
    fn new(pattern: &str, budget: &Budget) -> Result<Search, Error> {
        for size in COMPILED_SIZES {
            let _memory = (size > COMPILED_SIZES[0]).then(|| budget.take(size)).transpose()?;
            match RegexBuilder::new(pattern).multi_line(true).size_limit(size).build() {
                Ok(pattern) => return Ok(Search { pattern, scanner: Scanner::default(), text: Vec::new(), _memory }),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(error) => return Err(Code::BadInput.error(format!("bad regular expression: {error}"))),
            }
        }
        Err(Code::BadInput.error(format!("bad regular expression: it repeats too much {COMPILED_PATTERN}")))
    }

    fn finds(&mut self, output: &[u8]) -> bool {
        // The byte before the overlap stays too, so that `^` does not match where the text was cut.
        let cut = self.text.len().saturating_sub(OVERLAP + 1);
        let from = usize::from(self.text.len() > OVERLAP);
        self.text.drain(..cut);
        self.scanner.scan(output, |token, _| {
            if let Token::Text(text) = token {
                self.text.extend(text.iter().filter(|&&byte| byte >= b' ' || byte == b'\n' || byte == b'\t'));
            }
        });
        self.pattern.is_match_at(&self.text, from)
    }
}

impl Daemon {
    fn has_ended(&self, found: Found) -> Result<bool, Error> {
        Ok(self.core.find(&found.pinned())?.run.ended.is_some())
    }
}

impl Handle {
    async fn wait_for_exit(&self, found: Found, deadline: Option<Instant>) -> Result<bool, Error> {
        let ended = |daemon: &mut Daemon| Some(daemon.has_ended(found)).filter(|ended| *ended != Ok(false));
        loop {
            self.verify_panes(&[found.id]).await;
            let is_pane = self.get().core.session(found.id).is_some_and(|record| record.run.pane().is_some());
            let next = after(TMUX_RECHECK).filter(|_| is_pane).into_iter().chain(deadline).min();
            match self.until(next, ended).await {
                None if next != deadline => {}
                ended => return ended.unwrap_or(Ok(false)),
            }
        }
    }

    async fn wait_for_text(
        &self,
        found: Found,
        mut search: Search,
        (mut from, screen): (Offset, bool),
        deadline: Option<Instant>,
    ) -> Result<bool, Error> {
        loop {
            let output = self.get().output(found, from)?;
            if output.offset > from {
                search.scanner.reset();
            }
            from = output.offset + output.bytes.0.len();
            let on_screen = |search: &Search| {
                search.pattern.is_match(self.get().screen(found.incarnation).0.unwrapped_text().as_bytes())
            };
            let is_calm = from >= output.head && (output.bytes.0.len() < FLOOD || output.exit.is_some());
            let is_calm = screen && is_calm && self.await_screen(found.incarnation).await.is_ok();
            if (!output.bytes.0.is_empty() && search.finds(&output.bytes.0)) || (is_calm && on_screen(&search)) {
                return Ok(true);
            }
            if output.exit.is_some() {
                return Err(Code::Ended.error("the program ended without printing that"));
            }
            tokio::task::yield_now().await;
            let has_news = |daemon: &mut Daemon| {
                (daemon.has_ended(found) != Ok(false) || daemon.head(found) != Ok(from)).then_some(())
            };
            let is_late = || deadline.is_some_and(|deadline| deadline <= Instant::now());
            if from >= output.head && (is_late() || self.until(deadline, has_news).await.is_none()) {
                return Ok(false);
            }
        }
    }

    /// The quiet counts from the request at the earliest, since what was just sent may not have been answered yet.
    pub(super) async fn wait_for_quiet(
        &self,
        found: Found,
        quiet: u64,
        deadline: Option<Instant>,
    ) -> Result<bool, Error> {
        let began = Now::read().awake;
        loop {
            let last = self.get().terminal(found.incarnation).ring().and_then(|ring| ring.last_output()).unwrap_or(0);
            let left = last.max(began).saturating_add(quiet).saturating_sub(Now::read().awake);
            if self.get().has_ended(found)? {
                return Ok(true);
            }
            if left == 0 {
                // A program whose host stands still is not quiet, only unheard.
                self.verify_owner(&found.pinned()).await;
                let daemon = self.get();
                if daemon.core.check_live(daemon.core.find(&found.pinned())?).is_ok()
                    && daemon
                        .terminals
                        .get(&found.incarnation)
                        .and_then(|terminal| terminal.ring()?.last_output())
                        .unwrap_or(0)
                        == last
                {
                    return Ok(true);
                }
            }
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(false);
            }
            let next = after(Duration::from_millis(if left == 0 { RECHECK_MS } else { left }))
                .into_iter()
                .chain(deadline)
                .min();
            self.until(next, |daemon| (daemon.has_ended(found) != Ok(false)).then_some(())).await;
        }
    }
}

pub async fn wait(handle: &Handle, params: Wait, _: Key<'_>) -> Result<Waited, Error> {
    if matches!(&params.until, Until::Text(pattern) | Until::Regex(pattern) if pattern.len() > PATTERN.most) {
        return Err(Code::BadInput.error(format!("what is to be waited for is too long {PATTERN}")));
    }
    let budget = handle.get().budget.clone();
    let deadline = params.timeout_ms.and_then(|timeout| after(Duration::from_millis(timeout)));
    let found = match params.until {
        Until::Exit => handle.find(&params.which).await?,
        _ => handle.find_with_history(&params.which).await?,
    };
    let since = match params.since {
        Some(since) => handle.get().check_offset(found, since)?,
        None => handle.get().head(found)?,
    };
    let from = (since, params.screen.unwrap_or(params.since.is_none()));
    let happened = match params.until {
        Until::Exit => handle.wait_for_exit(found, deadline).await?,
        Until::Text(text) => {
            handle
                .wait_for_text(found, Search::new(&regex::escape(&text.replace('\r', "")), &budget)?, from, deadline)
                .await?
        }
        Until::Regex(pattern) => handle.wait_for_text(found, Search::new(&pattern, &budget)?, from, deadline).await?,
        Until::IdleMs(quiet) => handle.wait_for_quiet(found, quiet, deadline).await?,
    };
    if happened {
        handle.verify_owner(&found.pinned()).await;
    }
    Ok(Waited { happened, since, session: handle.get().show(found.id, happened)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_found_across_pieces_and_escape_sequences() {
        let mut search = Search::new("^all done$", &Budget::default()).unwrap();
        let found: Vec<bool> =
            [&b"x\r\n\x1b]0;all done\x07al"[..], b"l \x1b[3", b"2mdone\r\n"].map(|piece| search.finds(piece)).into();
        assert_eq!(found, [false, false, true]);
    }

    #[test]
    fn the_place_where_old_text_was_cut_is_not_the_start_of_a_line() {
        let mut search = Search::new("^b", &Budget::default()).unwrap();
        assert!(!search.finds(&[&b"a"[..], &[b'b'; 2 * OVERLAP]].concat()));
        assert!(!search.finds(b"b"));
    }
}
