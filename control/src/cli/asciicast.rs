//! A session's output as an asciicast, version 2: a line of JSON for the header, and one for each event.

use std::io::{self, Write};

use ptykeep_client::api::{Moment, Output};
use ptykeep_shared::size::Size;
use serde_json::json;

pub struct Recording {
    size: Size,
    /// The first time that is known, in milliseconds since 1970.
    began: Option<u64>,
    /// Of the last event, in milliseconds since then. It never goes back, though the clock may.
    elapsed: u64,
    /// The start of a character whose rest is in the next piece.
    unfinished: Vec<u8>,
}

impl Recording {
    /// Writes the header. `size` is for output from before sizes were recorded.
    pub fn begin(first: &Output, size: Size, out: &mut impl Write) -> io::Result<Recording> {
        let moment: Option<&Moment> = first.moments.first();
        let (size, began): (Size, Option<u64>) = (moment.map_or(size, |it| it.size), moment.map(|it| it.at_ms));
        let mut header = json!({"version": 2, "width": size.cols(), "height": size.rows()});
        if let Some(began) = began {
            header["timestamp"] = (began / 1000).into();
        }
        writeln!(out, "{header}")?;
        Ok(Recording { size, began, elapsed: 0, unfinished: Vec::new() })
    }

    fn event(&self, code: &str, data: &str, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}", json!([self.elapsed as f64 / 1000.0, code, data]))
    }

    fn print(&mut self, bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
        let mut bytes: Vec<u8> = [&self.unfinished, bytes].concat();
        let last: &[u8] = bytes.utf8_chunks().last().map_or(&[], |chunk| chunk.invalid());
        let is_unfinished: bool = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        self.unfinished = bytes.split_off(bytes.len() - if is_unfinished { last.len() } else { 0 });
        if bytes.is_empty() { Ok(()) } else { self.event("o", &String::from_utf8_lossy(&bytes), out) }
    }

    pub fn mark_gap(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.unfinished.clear();
        self.event("m", "gap", out)
    }

    pub fn add(&mut self, output: &Output, out: &mut impl Write) -> io::Result<()> {
        let mut printed: usize = 0;
        for moment in &output.moments {
            let until: usize = moment.offset.since(output.offset).clamp(printed, output.bytes.0.len());
            self.print(&output.bytes.0[printed..until], out)?;
            printed = until;
            self.elapsed = self.elapsed.max(moment.at_ms.saturating_sub(*self.began.get_or_insert(moment.at_ms)));
            if std::mem::replace(&mut self.size, moment.size) != moment.size {
                self.event("r", &moment.size.to_string(), out)?;
            }
        }
        self.print(&output.bytes.0[printed..], out)
    }
}
