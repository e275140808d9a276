//! Output as a person would read it on a terminal without edges: no line wraps, tabs stay, and what is overwritten is gone.

use std::collections::VecDeque;

use ptykeep_api::escape::{Csi, Scanner, Token};

/// The cursor can go up so many lines, as a progress display makes it.
const OPEN_LINES: usize = 200;
/// It can go so far beyond a line's end.
const MOST_BLANKS: usize = 1000;

#[derive(Default)]
struct Paper {
    text: String,
    /// The last lines but the cursor's, which is between the two.
    above: VecDeque<String>,
    below: Vec<String>,
    line: Vec<char>,
    column: usize,
    on_alternate_screen: bool,
}

impl Paper {
    fn print(&mut self, text: &str) {
        for character in text.chars() {
            match character {
                '\n' => (self.column, _) = (0, self.go_down()),
                '\r' => self.column = 0,
                '\x08' => self.column = self.column.saturating_sub(1),
                _ if character.is_control() && character != '\t' => {}
                _ => {
                    self.line.resize(self.line.len().max(self.column + 1), ' ');
                    self.line[self.column] = character;
                    self.column += 1;
                }
            }
        }
    }

    fn go_down(&mut self) {
        self.above.push_back(self.line.drain(..).collect());
        self.line.extend(self.below.pop().unwrap_or_default().chars());
        if self.above.len() > OPEN_LINES {
            self.text.extend([self.above.pop_front().unwrap_or_default().as_str(), "\n"]);
        }
    }

    fn go_up(&mut self) {
        if let Some(line) = self.above.pop_back() {
            self.below.push(std::mem::replace(&mut self.line, line.chars().collect()).into_iter().collect());
        }
    }

    fn obey(&mut self, csi: &Csi<'_>) {
        let count: usize = usize::from(csi.param(0).max(1));
        match (csi.private, csi.final_byte) {
            (Some(b'?'), b'h' | b'l') if matches!(csi.param(0), 47 | 1047 | 1049) => {
                self.on_alternate_screen = csi.final_byte == b'h'
            }
            _ if csi.private.is_some() || self.on_alternate_screen => {}
            (_, b'A' | b'F') => (0..count.min(OPEN_LINES)).for_each(|_| self.go_up()),
            (_, b'B' | b'E') => (0..count.min(self.below.len().max(1))).for_each(|_| self.go_down()),
            (_, b'C') => self.column += count,
            (_, b'D') => self.column = self.column.saturating_sub(count),
            (_, b'G') => self.column = count - 1,
            // Nothing says where that is among these lines.
            (_, b'H' | b'f' | b'd') if !self.line.is_empty() => self.print("\n"),
            (_, b'J') if csi.param(0) == 0 => (_, self.below) = (self.line.truncate(self.column), Vec::new()),
            (_, b'K') if csi.param(0) == 0 => self.line.truncate(self.column),
            (_, b'K') => self.line.clear(),
            _ => {}
        }
        if matches!(csi.final_byte, b'E' | b'F') {
            self.column = 0;
        }
        self.column = self.column.min(self.line.len() + MOST_BLANKS);
    }
}

/// What a full-screen program has shown meanwhile is left out. Bytes that are not UTF-8 become U+FFFD.
pub fn plain_text(output: &[u8]) -> String {
    let mut paper: Paper = Paper::default();
    Scanner::default().scan(output, |token, _| match token {
        Token::Text(text) if !paper.on_alternate_screen => paper.print(&String::from_utf8_lossy(text)),
        Token::Sequence(sequence) => Csi::parse(sequence).iter().for_each(|csi| paper.obey(csi)),
        _ => {}
    });
    let last: [String; 1] = [paper.line.into_iter().collect()];
    let lines: Vec<String> = paper.above.into_iter().chain(last).chain(paper.below.into_iter().rev()).collect();
    paper.text + &lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_overwritten_or_was_on_the_alternate_screen_is_gone() {
        for (output, text) in [
            ("a\tb  \r\n\x1b[31mred\x1b[m", "a\tb  \nred"),
            ("10%\r100%\r\x1b[Kdone\r\n", "done\n"),
            ("one 0\r\ntwo 0\r\n\x1b[2Aone 9\r\ntwo 9\r\n", "one 9\ntwo 9\n"),
            ("x\x1b[?1049hvim\x1b[?1049ly\x07\x1b]0;title\x07", "xy"),
        ] {
            assert_eq!(plain_text(output.as_bytes()), text);
        }
    }
}
