//! Text that says how many columns it takes (OSC 66). It is kept at the ordinary size, in the columns that it claims.

use unicode_segmentation::UnicodeSegmentation;

use super::cell::{Cell, Layout};
use super::osc::SizedText;
use super::terminal::Terminal;
use super::width::cluster_width;

impl Terminal {
    pub fn print_sized(&mut self, sized: &SizedText) {
        let Some(first) = sized.text.chars().next() else { return };
        let mut used: usize = columns(&sized.text);
        let claimed: usize = sized.scale * if sized.width == 0 { used } else { sized.width };
        // The text is Unicode, whatever character set is in use.
        let charsets = std::mem::take(&mut self.cursor.charsets);
        self.single_shift = None;

        let mut squeezed: Cell = self.new_cell(first);
        sized.text.chars().skip(1).for_each(|character| squeezed.add_mark(character));
        if used > claimed && columns(&squeezed.text()) > claimed.min(2) {
            used = claimed.min(2);
            squeezed.set_layout(Layout::Sized);
            self.put(squeezed, used);
        } else {
            sized.text.chars().for_each(|character| self.print_as(character, true));
        }
        (used..claimed).for_each(|_| self.print_as(' ', false));
        (self.cursor.charsets, self.repeatable) = (charsets, None);
    }
}

fn columns(text: &str) -> usize {
    text.graphemes(true).map(cluster_width).sum()
}
