//! A session whose shell takes its commands from a FIFO, so that they do not pass through the keeper.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ptykeep_drill::rig::command::quoted;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::keeper::{Keeper, Kind};
use crate::terminal::Terminal;
use crate::wait::{self, ms, ms_since};

pub struct Session {
    pub name: String,
    /// From asking for it until its shell ran.
    pub create_ms: f64,
    /// A file for its commands to write, which they know as `$out`.
    pub out: PathBuf,
    fifo: PathBuf,
}

impl Session {
    pub fn start(keeper: &mut Keeper, number: usize) -> anyhow::Result<Session> {
        let name = format!("s{number:04}");
        let [fifo, out, script] = ["fifo", "out", "sh"].map(|ending| keeper.home().join(format!("{name}.{ending}")));
        mkfifoat(CWD, &fifo, Mode::RUSR | Mode::WUSR)?;
        let obey = "while read -r line <&3; do eval \"$line\"; done";
        fs::write(&script, format!("out={}\nexec 3<>{}\n{obey}\n", quoted(&out), quoted(&fifo)))?;
        let mut session = Session { name, create_ms: 0.0, out, fifo };
        let began = Instant::now();
        keeper.start(&session.name, &["/bin/sh", &script.to_string_lossy()])?;
        wait::until("a session's shell", Duration::from_micros(100), || session.send(":").is_ok())?;
        session.create_ms = ms_since(began);
        Ok(session)
    }

    pub fn send(&self, command: &str) -> anyhow::Result<()> {
        let fifo = OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(&self.fifo);
        Ok(fifo.context("the session's shell is not running")?.write_all(format!("{command}\n").as_bytes())?)
    }

    /// Runs a command to its end.
    pub fn complete(&self, command: &str) -> anyhow::Result<()> {
        let before = self.written();
        self.send(&format!("{command}; echo >>\"$out\""))?;
        wait::until("a command's end", ms(1), || self.written() > before)
    }

    /// The size of `$out`.
    pub fn written(&self) -> usize {
        fs::metadata(&self.out).map_or(0, |file| file.len() as usize)
    }

    /// Attaches, and waits until output arrives.
    pub fn attach(&self, keeper: &mut Keeper) -> anyhow::Result<Terminal> {
        // shpool refuses until it has noticed that the last client left.
        for _ in 0..5 {
            let (mut terminal, began) = (keeper.attach(&self.name)?, Instant::now());
            while terminal.child.try_wait()?.is_none() && began.elapsed() < ms(10_000) {
                wait::go_on()?;
                self.send("echo SYNC")?;
                if terminal.sees("SYNC", ms(100)) {
                    terminal.drain(ms(50));
                    return Ok(terminal);
                }
            }
            terminal.close();
            wait::pause(ms(200));
        }
        bail!("cannot attach")
    }

    /// Attaches, and runs a program that gets each key as it is typed.
    pub fn attach_raw(&self, keeper: &mut Keeper, program: &str) -> anyhow::Result<Terminal> {
        let mut terminal = self.attach(keeper)?;
        self.send(&format!("stty raw -echo; echo RAWMODE; {program}"))?;
        terminal.expect("RAWMODE")?;
        // zellij holds input back while it waits for the answers to its queries.
        terminal.drain(ms(if keeper.kind == Kind::Zellij { 600 } else { 50 }));
        Ok(terminal)
    }
}
