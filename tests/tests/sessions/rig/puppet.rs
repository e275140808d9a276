//! A raw program that prints what the test tells it to, and keeps all of its input.

use std::cell::Cell;
use std::fs::OpenOptions;
use std::io::Write;

use serde_json::Value;

use crate::support::{Sandbox, eventually, until};

/// Follows all earlier input, so that "nothing more came" is a fact and not a wait.
const MARKER: &str = "<marker>";

pub fn report(state: &str) -> String {
    format!("\x1b]7501;state={state}\x1b\\")
}

pub struct Puppet<'a> {
    sandbox: &'a Sandbox,
    name: &'a str,
    pub session: Value,
    printed: Cell<usize>,
    /// How much of its input has been given out.
    heard: Cell<usize>,
}

impl<'a> Puppet<'a> {
    pub fn start(sandbox: &'a Sandbox, name: &'a str) -> Puppet<'a> {
        let script =
            format!("trap '' WINCH; stty raw -echo; mkfifo {name}.out; cat <> {name}.out & exec cat > {name}.in");
        let session = sandbox.script(name, &script);
        until("the puppet starts", || sandbox.home.join(format!("{name}.in")).exists());
        Puppet { sandbox, name, session, printed: Cell::new(0), heard: Cell::new(0) }
    }

    /// Prints, without asking control anything.
    pub fn begin_printing(&self, bytes: impl AsRef<[u8]>) {
        let pipe = OpenOptions::new().write(true).open(self.sandbox.home.join(format!("{}.out", self.name)));
        pipe.unwrap().write_all(bytes.as_ref()).unwrap();
        self.printed.set(self.printed.get() + bytes.as_ref().len());
    }

    /// Prints, and waits until control has it all.
    #[track_caller]
    pub fn print(&self, bytes: impl AsRef<[u8]>) {
        self.begin_printing(bytes);
        until("the output is taken", || self.sandbox.show(self.name)["offset"] == self.printed.get());
    }

    /// Reports a state by OSC 7501. Further pairs may follow it, each after a colon.
    #[track_caller]
    pub fn report(&self, state: &str) {
        self.print(report(state));
    }

    fn unheard(&self) -> Vec<u8> {
        self.sandbox.file(&format!("{}.in", self.name)).split_off(self.heard.get())
    }

    /// Waits until the new input ends with `end`, and gives it.
    #[track_caller]
    pub fn input_until(&self, end: &str) -> String {
        let input = eventually(&format!("the input ends with {end:?}"), || {
            Some(self.unheard()).filter(|input| input.ends_with(end.as_bytes()))
        });
        self.heard.set(self.heard.get() + input.len());
        String::from_utf8_lossy(&input).into_owned()
    }

    /// All new input that the host has been given so far.
    #[track_caller]
    pub fn input(&self) -> String {
        self.sandbox.text(&["send", self.name, MARKER]);
        self.input_until(MARKER).strip_suffix(MARKER).unwrap().to_owned()
    }
}
