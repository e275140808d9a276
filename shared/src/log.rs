//! A log file that stays small.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// The size at which a log is moved aside.
pub const MAX_BYTES: u64 = 1 << 20;

/// Appends to a file, and moves it aside at 1 MiB; one older file is kept. It holds no descriptor between lines,
/// so several processes can share it, and it never fails: a full disk costs log lines and nothing else.
#[derive(Clone, Debug)]
pub struct LogFile(pub PathBuf);

/// Where a log goes when it is moved aside.
pub fn older(path: &Path) -> PathBuf {
    path.with_extension("log.1")
}

impl LogFile {
    fn append(&self, line: &[u8]) -> io::Result<()> {
        if fs::metadata(&self.0).is_ok_and(|found| found.len() + line.len() as u64 > MAX_BYTES) {
            fs::rename(&self.0, older(&self.0))?;
        }
        OpenOptions::new().append(true).create(true).mode(0o600).open(&self.0)?.write_all(line)
    }
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.append(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_its_newest_lines_in_two_bounded_files() {
        let root = tempfile::tempdir().unwrap();
        let mut log = LogFile(root.path().join("a.log"));
        for number in 0..500 {
            log.write_all(format!("{number:>9999}\n").as_bytes()).unwrap();
        }
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
        assert!(fs::metadata(older(&log.0)).unwrap().len() <= MAX_BYTES);
        assert!(fs::read_to_string(&log.0).unwrap().ends_with(" 499\n"));
    }
}
