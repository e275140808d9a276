//! A private tmux, as a terminal that shares no code with ours.

use crate::support::{Sandbox, until, wait_or_explain};

const MODES: [&str; 17] = [
    "cursor_x",
    "cursor_y",
    "cursor_flag",
    "alternate_on",
    "insert_flag",
    "keypad_cursor_flag",
    "keypad_flag",
    "mouse_standard_flag",
    "mouse_button_flag",
    "mouse_all_flag",
    "mouse_sgr_flag",
    "mouse_utf8_flag",
    "origin_flag",
    "wrap_flag",
    "scroll_region_upper",
    "scroll_region_lower",
    "pane_tabs",
];

pub struct Tmux<'a>(&'a Sandbox);

pub struct Pane<'a> {
    tmux: &'a Tmux<'a>,
    name: &'a str,
}

impl<'a> Tmux<'a> {
    /// The server starts with the first pane, and ends with the sandbox.
    pub fn new(sandbox: &'a Sandbox) -> Tmux<'a> {
        let config = "set -g status off\nset -g default-terminal xterm-256color\nset -g history-limit 20000\n";
        std::fs::write(sandbox.home.join("tmux.conf"), config).unwrap();
        Tmux(sandbox)
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> String {
        let output = self.0.program("tmux").args(["-u", "-S", "tmux.sock", "-f", "tmux.conf"]).args(args).output();
        let output = output.expect("these tests need tmux");
        assert!(output.status.success(), "tmux {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a script in a pane of 80x24, which stays afterwards. `$P` is `ptykeep`.
    pub fn pane(&'a self, name: &'a str, script: &str) -> Pane<'a> {
        self.pane_of_size(name, script, 80, 24)
    }

    pub fn pane_of_size(&'a self, name: &'a str, script: &str, cols: u16, rows: u16) -> Pane<'a> {
        let (cols, rows) = (cols.to_string(), rows.to_string());
        let script = format!("unset TMUX TERM_PROGRAM; P='{}'; {script}; exec sleep 600", self.0.executable.display());
        self.run(&["new-session", "-d", "-s", name, "-x", &cols, "-y", &rows, "sh", "-c", &script]);
        Pane { tmux: self, name }
    }
}

/// A capture as rows of cells, each run with its attributes. tmux does not spell equal rows alike: it tells a blank
/// that was written from one that never was, and carries attributes from row to row.
fn cells(capture: &str) -> String {
    let (mut pen, mut out) = (Pen::default(), String::new());
    for line in capture.lines() {
        let (mut row, mut rest): (Vec<(char, Pen)>, &str) = (Vec::new(), line);
        while let Some(character) = rest.chars().next() {
            if let Some((codes, after)) = rest.strip_prefix("\x1b[").and_then(|rest| rest.split_once('m')) {
                pen.apply(codes);
                rest = after;
            } else {
                row.push((character, if character == ' ' { pen.of_blank() } else { pen.clone() }));
                rest = &rest[character.len_utf8()..];
            }
        }
        while row.pop_if(|cell| *cell == (' ', Pen::default())).is_some() {}
        for run in row.chunk_by(|one, other| one.1 == other.1) {
            let Pen { foreground, background, attributes } = &run[0].1;
            if run[0].1 != Pen::default() {
                out += &format!("«{foreground}/{background}/{}»", attributes.join(","));
            }
            out.extend(run.iter().map(|cell| cell.0).chain((run[0].1 != Pen::default()).then_some('¦')));
        }
        out.push('\n');
    }
    out
}

#[derive(Clone, Default, PartialEq)]
struct Pen {
    foreground: String,
    background: String,
    attributes: Vec<String>,
}

impl Pen {
    fn apply(&mut self, codes: &str) {
        let mut codes = codes.split(';');
        while let Some(code) = codes.next() {
            let mut whole = code.to_owned();
            if matches!(code, "38" | "48" | "58") {
                let parts = if codes.next() == Some("5") { 1 } else { 3 };
                whole.extend(codes.by_ref().take(parts).flat_map(|part| [";", part]));
            }
            match code.parse() {
                Ok(0) => *self = Pen::default(),
                Ok(39) => self.foreground.clear(),
                Ok(49) => self.background.clear(),
                Ok(30..=38 | 90..=97) => self.foreground = whole,
                Ok(40..=48 | 100..=107) => self.background = whole,
                _ => self.attributes.push(whole),
            }
        }
        self.attributes.sort();
        self.attributes.dedup();
    }

    /// Without what a blank cannot show.
    fn of_blank(&self) -> Pen {
        let is_seen = self.attributes.iter().any(|code| !matches!(code.as_str(), "1" | "2" | "3"));
        if is_seen { self.clone() } else { Pen { background: self.background.clone(), ..Pen::default() } }
    }
}

impl Pane<'_> {
    fn run(&self, command: &str, args: &[&str]) -> String {
        self.tmux.run(&[&[command, "-t", self.name], args].concat())
    }

    pub fn press(&self, keys: &str) {
        let codes: Vec<String> = keys.bytes().map(|byte| format!("{byte:x}")).collect();
        self.run("send-keys", &["-H"].into_iter().chain(codes.iter().map(String::as_str)).collect::<Vec<&str>>());
    }

    /// Presses a key by tmux's name for it, in the form that the pane's modes ask for.
    pub fn key(&self, name: &str) {
        self.run("send-keys", &[name]);
    }

    /// Pastes, with brackets if the pane has asked for them.
    pub fn paste(&self, text: &str) {
        self.tmux.run(&["set-buffer", text]);
        self.run("paste-buffer", &["-p"]);
    }

    /// Waits until the program has the size too, which tmux puts off if the last change was recent.
    pub fn resize(&self, cols: u16, rows: u16) {
        self.run("resize-window", &["-x", &cols.to_string(), "-y", &rows.to_string()]);
        let script = format!("stty size < {}", self.get("pane_tty"));
        let size = || self.tmux.0.program("sh").args(["-c", &script]).output().unwrap().stdout;
        until("the program has the new size", || size() == format!("{rows} {cols}\n").as_bytes());
    }

    pub fn close(self) {
        self.run("kill-pane", &[]);
    }

    pub fn text(&self) -> String {
        self.run("capture-pane", &["-p"])
    }

    /// The scrollback and the screen, with wrapped lines joined.
    pub fn history(&self) -> Vec<String> {
        self.run("capture-pane", &["-p", "-J", "-S", "-"]).lines().map(|line| line.trim_end().to_owned()).collect()
    }

    pub fn get(&self, variable: &str) -> String {
        self.run("display-message", &["-p", &format!("#{{{variable}}}")]).trim_end().to_owned()
    }

    /// All but the cursor's place.
    pub fn modes(&self) -> String {
        self.values(&MODES[2..])
    }

    fn values(&self, names: &[&str]) -> String {
        self.run(
            "display-message",
            &["-p", &names.iter().map(|name| format!("{name}=#{{{name}}} ")).collect::<String>()],
        )
    }

    /// Cells, colours, cursor, modes and title.
    pub fn look(&self) -> String {
        cells(&self.run("capture-pane", &["-p", "-e", "-N"])) + &self.values(&MODES) + &self.get("pane_title")
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        wait_or_explain(|| {
            let shown = self.text();
            if shown.contains(text) { Ok(()) } else { Err(format!("no {text:?} in:\n{shown}")) }
        });
    }

    #[track_caller]
    pub fn expect_gone(&self, text: &str) {
        wait_or_explain(|| {
            let shown = self.text();
            if shown.contains(text) { Err(format!("still {text:?} in:\n{shown}")) } else { Ok(()) }
        });
    }

    /// Waits until both panes show `text`, and look the same.
    #[track_caller]
    pub fn expect_like(&self, direct: &Pane<'_>, text: &str) {
        direct.expect(text);
        wait_or_explain(|| {
            let (got, wanted) = (self.look(), direct.look());
            if got == wanted { Ok(()) } else { Err(format!("through ptykeep:\n{got}\ndirectly:\n{wanted}")) }
        });
    }
}
