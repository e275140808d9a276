//! What a program tells its terminal's window about itself: its directory (OSC 7) and its progress (OSC 9;4).

use std::fmt::{self, Write};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Window {
    /// A URL without controls, or nothing. The limit on a sequence bounds it.
    directory: String,
    pub progress: Option<Progress>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Progress {
    /// 1 is running, 2 failed, 3 indeterminate and 4 paused.
    state: u8,
    percent: Option<u32>,
}

impl Window {
    pub fn set_directory(&mut self, url: &[u8]) {
        // A snapshot may end it with a longer terminator than the program did, and it must still be read back.
        let fits: bool = url.len() + "\x1b]7;\x1b\\".len() <= ptykeep_api::limits::ESCAPE_SEQUENCE.most;
        self.directory = match str::from_utf8(url) {
            Ok(url) if fits && !url.contains(char::is_control) => url.to_owned(),
            _ => String::new(),
        };
    }

    /// Obeys what follows `9;4;`. A failure or a pause without a figure keeps the last one.
    pub fn set_progress(&mut self, arguments: &[u8]) {
        let Ok(arguments) = str::from_utf8(arguments) else { return };
        let mut fields = arguments.split(';');
        let state: &str = fields.next().unwrap_or_default();
        let given: Option<u32> = fields.next().and_then(|field| field.parse().ok()).map(|value: u32| value.min(100));
        let last: Option<u32> = self.progress.and_then(|progress| progress.percent);
        self.progress = match state {
            "" | "0" => None,
            "1" => Some(Progress { state: 1, percent: given }),
            "2" => Some(Progress { state: 2, percent: given.or(last) }),
            "3" => Some(Progress { state: 3, percent: None }),
            "4" => Some(Progress { state: 4, percent: given.or(last) }),
            _ => self.progress,
        };
    }

    pub fn write(&self, out: &mut String) -> fmt::Result {
        if !self.directory.is_empty() {
            write!(out, "\x1b]7;{}\x1b\\", self.directory)?;
        }
        match self.progress {
            Some(Progress { state, percent: Some(percent) }) => write!(out, "\x1b]9;4;{state};{percent}\x1b\\"),
            Some(Progress { state, percent: None }) => write!(out, "\x1b]9;4;{state}\x1b\\"),
            None => Ok(()),
        }
    }
}
