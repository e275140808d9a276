//! The window title.

const MAX_CHARS: usize = ptykeep_api::limits::TITLE.most;
/// As in xterm.
const MAX_DEPTH: usize = 10;

/// The title, and those that pops will bring back.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Title {
    text: String,
    stack: Vec<String>,
}

impl Title {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn set(&mut self, text: &[u8]) {
        self.text = Title::printable(text);
    }

    /// The title that these bytes set.
    pub fn printable(text: &[u8]) -> String {
        printable(text, MAX_CHARS)
    }

    pub fn push(&mut self) {
        if self.stack.len() == MAX_DEPTH {
            self.stack.remove(0);
        }
        self.stack.push(self.text.clone());
    }

    pub fn pop(&mut self) {
        if let Some(text) = self.stack.pop() {
            self.text = text;
        }
    }

    /// Appends what builds this stack. Where the program has set no title, the terminal keeps its own.
    pub fn write(&self, out: &mut String) {
        let mut shown = "";
        for (depth, text) in self.stack.iter().chain([&self.text]).enumerate() {
            if depth > 0 {
                out.push_str("\x1b[22;2t");
            }
            if text != shown {
                out.extend(["\x1b]2;", text, "\x1b\\"]);
                shown = text;
            }
        }
    }
}

/// A program's words, made safe to show.
pub(super) fn printable(bytes: &[u8], max_chars: usize) -> String {
    String::from_utf8_lossy(bytes).chars().filter(|character| !character.is_control()).take(max_chars).collect()
}
