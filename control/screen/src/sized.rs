//! Text that says how many columns it takes (OSC 66). It is kept at the ordinary size, in the columns that it claims.

use unicode_segmentation::UnicodeSegmentation;

use super::buffer::Buffer;
use super::cell::{Cell, Layout};
use super::osc::SizedText;
use super::print::{Printer, put};
use super::settings::Settings;
use super::width::cluster_width;

pub(super) fn print_sized(printer: &mut Printer, buffer: &mut Buffer, settings: &Settings, sized: &SizedText) {
    let Some(first) = sized.text.chars().next() else { return };
    let mut used: usize = columns(&sized.text);
    let claimed: usize = sized.scale * if sized.width == 0 { used } else { sized.width };
    // The text is Unicode, whatever character set is in use.
    let charsets = std::mem::take(&mut buffer.cursor.charsets);
    printer.single_shift = None;

    let mut squeezed: Cell = printer.new_cell(buffer.cursor.pen, first);
    sized.text.chars().skip(1).for_each(|character| squeezed.add_mark(character));
    if used > claimed && columns(&squeezed.text()) > claimed.min(2) {
        used = claimed.min(2);
        squeezed.set_layout(Layout::Sized);
        put(buffer, settings, squeezed, used);
    } else {
        sized.text.chars().for_each(|character| printer.print_as(buffer, settings, character, true));
    }
    (used..claimed).for_each(|_| printer.print_as(buffer, settings, ' ', false));
    (buffer.cursor.charsets, printer.repeatable) = (charsets, None);
}

fn columns(text: &str) -> usize {
    text.graphemes(true).map(cluster_width).sum()
}
