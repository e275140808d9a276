//! A stand-in for an agent that reports its state, and asks for approval in each turn.

use serde_json::{Value, json};

use super::actor::{Actor, Part};
use super::rules::Verdict;
use super::{PASSING, ask};
use crate::arena::Root;
use crate::keeper::Keeper;
use crate::wait;

/// It logs each message, and whatever but `yes` reaches its dialog. It starts no other process.
pub const PROGRAM: &str = r#": > "$HOME/cast/$1/$$"
say() { printf '\033]7501;state=%s\007' "$@"; }
say idle
while read -r message; do
    echo "$message" >> "$HOME/cast/$1.input"
    say working blocked:kind=permission
    read -r answer
    [ "$answer" = yes ] || echo "the dialog got $answer" >> "$HOME/cast/$1.input"
    say working done
done"#;

/// Between faults, the stand-in is blocked in the turn of its latest message.
pub struct Dialogue {
    pub actor: Actor,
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
    pub fn start(root: &Root, keeper: &Keeper) -> Result<Dialogue, String> {
        let actor: Actor = Actor::new(root, "dialogue", Part::Dialogue, PASSING)?.start(keeper)?;
        let mut dialogue: Dialogue = Dialogue { actor, messages: 0 };
        wait::until(keeper.patience, || match ask(keeper, &["show", &dialogue.actor.name])?["takes_messages"] {
            Value::Bool(true) => Ok(()),
            _ => Err("the stand-in's first report never showed".to_owned()),
        })?;
        dialogue.queue(keeper)?;
        dialogue.await_turn(keeper).map(|()| dialogue)
    }

    /// Every other dialog is answered just before the fault, so that the next message is on its way during it.
    fn is_answered_early(&self) -> bool {
        self.messages.is_multiple_of(2)
    }

    pub fn before_fault(&mut self, keeper: &Keeper) -> Verdict {
        self.queue(keeper)?;
        if self.is_answered_early() { self.answer(keeper) } else { Ok(()) }
    }

    pub fn after_fault(&self, keeper: &Keeper) -> Verdict {
        if !self.is_answered_early() {
            is_blocked_at(&ask(keeper, &["show", &self.actor.name])?, &self.actor.input(), self.messages - 1)?;
            self.answer(keeper)?;
        }
        self.await_turn(keeper)
    }

    /// Whether a host was killed in the middle of a write, and `pending` says so. The rest then proves nothing.
    pub fn is_in_doubt(&self, keeper: &Keeper) -> bool {
        let pending: Value = ask(keeper, &["pending", &self.actor.name]).unwrap_or_default();
        pending[0]["held"].as_str().is_some_and(|why| why.contains("the host was killed"))
    }

    fn queue(&mut self, keeper: &Keeper) -> Verdict {
        self.messages += 1;
        ask(keeper, &["send", &self.actor.name, &self.messages.to_string(), "--enter", "--when-idle", "0s"]).map(drop)
    }

    fn answer(&self, keeper: &Keeper) -> Verdict {
        ask(keeper, &["send", &self.actor.name, "yes", "--enter", "--now"]).map(drop)
    }

    fn await_turn(&self, keeper: &Keeper) -> Verdict {
        wait::until(keeper.patience, || {
            is_blocked_at(&ask(keeper, &["show", &self.actor.name])?, &self.actor.input(), self.messages)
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
