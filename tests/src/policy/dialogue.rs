//! A stand-in for an agent that reports its state, and asks for approval in each turn.

use serde_json::{Value, json};

use super::rules::Verdict;
use super::session::{Kind, PASSING, PolicySession, ask};
use crate::cli::Cli;
use crate::rig::Installation;
use crate::rig::wait;

/// Between faults, the stand-in is blocked in the turn of its latest message.
pub struct Dialogue {
    pub session: PolicySession,
    messages: usize,
}

/// The stand-in has had `messages` messages, once each, and is blocked in the last one's turn.
fn is_blocked_at(session: &Value, input: &str, messages: usize) -> Verdict {
    let expected: String = (1..=messages).map(|number| format!("{number}\n")).collect();
    if input != expected {
        return Err(format!("of {messages} numbered messages it has had {input:?}"));
    }
    let shown: Value = json!([session["activity"]["state"], session["attention"]["kind"], session["turns"]]);
    if shown != json!(["blocked", "blocked", messages - 1]) {
        return Err(format!("it is blocked after {} turns, and is shown as {shown}", messages - 1));
    }
    Ok(())
}

impl Dialogue {
    pub fn start(installation: &Installation, cli: &Cli) -> Result<Dialogue, String> {
        let session: PolicySession =
            PolicySession::new(installation, "dialogue", Kind::Dialogue, PASSING)?.start(cli)?;
        let mut dialogue: Dialogue = Dialogue { session, messages: 0 };
        wait::until(cli.timeout, || match ask(cli, &["show", &dialogue.session.name])?["takes_messages"] {
            Value::Bool(true) => Ok(()),
            _ => Err("the stand-in's first report never showed".to_owned()),
        })?;
        dialogue.queue(cli)?;
        dialogue.await_turn(cli).map(|()| dialogue)
    }

    /// Every other dialog is answered just before the fault, so that the next message is on its way during it.
    fn is_answered_early(&self) -> bool {
        self.messages.is_multiple_of(2)
    }

    pub fn before_fault(&mut self, cli: &Cli) -> Verdict {
        self.queue(cli)?;
        if self.is_answered_early() { self.answer(cli) } else { Ok(()) }
    }

    pub fn after_fault(&self, cli: &Cli) -> Verdict {
        if !self.is_answered_early() {
            is_blocked_at(&ask(cli, &["show", &self.session.name])?, &self.session.input(), self.messages - 1)?;
            self.answer(cli)?;
        }
        self.await_turn(cli)
    }

    /// Whether a host was killed in the middle of a write, and `pending` says so. The rest then proves nothing.
    pub fn is_in_doubt(&self, cli: &Cli) -> bool {
        let pending: Value = ask(cli, &["pending", &self.session.name]).unwrap_or_default();
        pending[0]["held"].as_str().is_some_and(|why| why.contains("the host was killed"))
    }

    fn queue(&mut self, cli: &Cli) -> Verdict {
        self.messages += 1;
        ask(cli, &["send", &self.session.name, &self.messages.to_string(), "--enter", "--when-idle", "0s"]).map(drop)
    }

    fn answer(&self, cli: &Cli) -> Verdict {
        ask(cli, &["send", &self.session.name, "yes", "--enter", "--now"]).map(drop)
    }

    fn await_turn(&self, cli: &Cli) -> Verdict {
        wait::until(cli.timeout, || {
            is_blocked_at(&ask(cli, &["show", &self.session.name])?, &self.session.input(), self.messages)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_state_a_doubled_turn_and_an_answered_dialog_are_violations() {
        let session = |state: &str, turns: u64| json!({"activity": {"state": state}, "attention": {"kind": state}, "turns": turns});
        assert_eq!(is_blocked_at(&session("blocked", 1), "1\n2\n", 2), Ok(()));
        for (state, turns, input) in [
            ("working", 1, "1\n2\n"),
            ("blocked", 2, "1\n2\n"),
            ("blocked", 1, "1\n2\n2\n"),
            ("blocked", 1, "1\nthe dialog got 2\n"),
        ] {
            assert!(is_blocked_at(&session(state, turns), input, 2).is_err());
        }
    }
}
