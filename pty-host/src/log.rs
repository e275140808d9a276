//! The host's log. Its lines have the form of control's: a time, a level and a message.

use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;

use ptykeep_shared::log::LogFile;

static FILE: OnceLock<LogFile> = OnceLock::new();

/// Lines are dropped until this has been called.
pub fn open(path: PathBuf) {
    let _ = FILE.set(LogFile(path));
}

pub fn info(message: &str) {
    write("INFO", message);
}

pub fn warn(message: &str) {
    write("WARN", message);
}

pub fn error(message: &str) {
    write("ERROR", message);
}

fn write(level: &str, message: &str) {
    let Some(file) = FILE.get() else { return };
    // humantime panics at a time before 1970.
    let time = humantime::format_rfc3339_micros(SystemTime::now().max(SystemTime::UNIX_EPOCH));
    let message = message.replace('\x1b', "\\x1b");
    let _ = file.clone().write_all(format!("{time} {level:>5} {message}\n").as_bytes());
}
