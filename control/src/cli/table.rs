//! Columns for people.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::quoting::printable;

pub fn cut(text: &str, width: usize) -> String {
    if text.len() <= width || text.width() <= width {
        return text.to_owned();
    }
    let mut used: usize = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// The width of the terminal that shows standard output, if one does.
pub fn edge() -> Option<u16> {
    match super::args::LINKED.get() {
        Some(&columns) if columns > 0 => Some(columns),
        _ if rustix::termios::isatty(std::io::stdout()) => super::tty::size().map(|size| size.cols()),
        _ => None,
    }
}

/// Aligns rows under a heading. On a terminal each is cut at the right edge, so the columns go from most to least
/// important. `none` stands for a table without rows.
pub fn headed(head: &[&str], rows: impl Iterator<Item = Vec<String>>, none: &str) -> String {
    render(head, rows, edge().map_or(usize::MAX, usize::from)).unwrap_or_else(|| none.to_owned())
}

/// Aligns rows under a heading and cuts none, for a table whose last column must be read whole.
pub fn uncut(head: &[&str], rows: impl Iterator<Item = Vec<String>>, none: &str) -> String {
    render(head, rows, usize::MAX).unwrap_or_else(|| none.to_owned())
}

fn render(head: &[&str], rows: impl Iterator<Item = Vec<String>>, edge: usize) -> Option<String> {
    let head: Vec<String> = head.iter().map(|&name| name.to_owned()).collect();
    let rows: Vec<Vec<String>> =
        std::iter::once(head).chain(rows).map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width_of =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width_of).collect();

    let line = |row: &Vec<String>| {
        let mut padded = String::with_capacity(200);
        for (cell, width) in row.iter().zip(&widths) {
            padded.push_str(cell);
            padded.extend(std::iter::repeat_n(' ', width - cell.width() + 2));
        }
        cut(padded.trim_end(), edge)
    };
    (rows.len() > 1).then(|| rows.iter().map(line).collect::<Vec<String>>().join("\n"))
}

/// Names and values, one pair a line and never cut. Those without a value are left out.
pub fn fields(fields: &[(&str, Option<String>)]) -> String {
    let shown =
        || fields.iter().filter_map(|(name, value)| Some((name, value.as_ref().filter(|value| !value.is_empty())?)));
    let width = shown().map(|(name, _)| name.len()).max().unwrap_or(0);
    shown().map(|(name, value)| format!("{name:<width$}  {}", printable(value))).collect::<Vec<String>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(cut("日本語です", 6), "日本…");
        assert_eq!(cut("日本語", 6), "日本語");
    }
}
