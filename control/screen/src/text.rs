//! A screen as text, for people and scripts.

use super::Screen;
use super::cell::Ending;
use super::line::Line;

impl Screen {
    /// One line a row, without trailing blanks, trailing empty rows or a final newline.
    ///
    /// With `ansi` it has SGR sequences and no others, and each line ends with the default pen.
    pub fn text(&self, scrollback: bool, ansi: bool) -> String {
        let mut text = String::new();
        for (_, piece) in self.terminal.scrollback.pieces().filter(|_| scrollback) {
            for row in piece.clone().into_rows(self.terminal.cols()) {
                row.write_text(ansi, &mut text);
                end_line(&mut text);
            }
        }
        for line in self.visible_lines() {
            line.write_text(ansi, &mut text);
            end_line(&mut text);
        }
        trim_end(&mut text, '\n');
        text
    }

    /// Like the plain text of the visible rows, but with soft wraps joined.
    pub fn unwrapped_text(&self) -> String {
        let mut text = String::new();
        for line in self.visible_lines() {
            line.write_text(false, &mut text);
            if line.ending() == Ending::Hard {
                end_line(&mut text);
            }
        }
        trim_end(&mut text, '\n');
        text
    }

    /// The last visible row that has any text, or nothing.
    pub fn last_line(&self) -> String {
        let mut texts = self.visible_lines().map(|line| {
            let mut text = String::new();
            line.write_text(false, &mut text);
            trim_end(&mut text, ' ');
            text
        });
        texts.rfind(|text| !text.is_empty()).unwrap_or_default()
    }

    fn visible_lines(&self) -> impl DoubleEndedIterator<Item = Line> {
        self.terminal.page.rows().map(Line::from_row)
    }
}

fn end_line(text: &mut String) {
    trim_end(text, ' ');
    text.push('\n');
}

fn trim_end(text: &mut String, unwanted: char) {
    text.truncate(text.trim_end_matches(unwanted).len());
}
