//! A generation's host executable. The one in place is always the last that is known to be good.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Generation, HOST, Release, same_file};
use crate::file::draft_of;

impl Generation {
    /// What a new host is started from.
    pub fn host(&self) -> PathBuf {
        self.folder().join(HOST)
    }

    /// What the running hosts are about to become.
    pub fn next_host(&self) -> PathBuf {
        self.folder().join("next").join(HOST)
    }

    /// The hosts run the next executable, and serve.
    pub fn accept_next_host(&self) -> io::Result<()> {
        fs::rename(self.next_host(), self.host())?;
        // Renaming one link of a file to another leaves both.
        let _ = fs::remove_file(self.next_host());
        Ok(())
    }

    /// Has new hosts start from another private copy. There is no moment without one.
    pub(super) fn replace_host(&self, other: &Path) -> io::Result<()> {
        if same_file(other, &self.host()) {
            return Ok(());
        }
        let draft = draft_of(&self.host());
        let _ = fs::remove_file(&draft);
        fs::hard_link(other, &draft)?;
        fs::rename(draft, self.host())
    }

    /// Goes back to the previous host executable, if an upgrade has just replaced it. Gives a notice if it did.
    pub fn fall_back_to_previous_host(&self) -> Option<String> {
        let previous =
            self.previous().filter(|previous| self.is_on_probation() && !same_file(&previous.host(), &self.host()))?;
        self.replace_host(&previous.host()).ok()?;
        let notice = "the upgraded host kept crashing, so the previous one was brought back".to_owned();
        let _ = self.set_release(&Release { notice: Some(notice.clone()), ..self.release() });
        Some(notice)
    }
}
