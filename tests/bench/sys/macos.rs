//! macOS: the benchmark refuses to start, as it could neither measure nor end the daemons that its keepers start.

use std::io;
use std::time::Duration;

fn unsupported() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "the benchmark needs Linux")
}

pub fn become_subreaper() -> io::Result<()> {
    Err(unsupported())
}

pub fn cpu_time(_pid: u32) -> Option<Duration> {
    None
}
