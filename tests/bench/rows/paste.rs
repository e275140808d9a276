//! A long paste into a program that prints it back.

use std::fs;
use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::corpus::Style;
use crate::figures::Id;
use crate::keeper::Keeper;
use crate::run::Run;
use crate::session::Session;
use crate::wait::{self, WAIT_TIMEOUT, ms, ms_since};

pub fn turn(run: &Run, keeper: &mut Keeper) -> anyhow::Result<()> {
    let mut text = fs::read(run.corpus(Style::Plain, run.sizes.paste_bytes)?.path)?;
    text.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b'\r');
    let session = Session::start(keeper, 0)?;
    let mut terminal = session.attach_raw(keeper, "tee \"$out\"")?;
    let typed = if terminal.bracketed { [b"\x1b[200~", &text[..], b"\x1b[201~"].concat() } else { text.clone() };

    let began = Instant::now();
    let (mut left, mut arrived, mut progress) = (&typed[..], 0, began);
    while arrived < text.len() {
        wait::go_on()?;
        let moving = progress.elapsed() < ms(4000) && began.elapsed() < WAIT_TIMEOUT;
        ensure!(moving, "the paste stopped after {arrived} of {} bytes", text.len());
        match terminal.master.write(&left[..left.len().min(1 << 16)]) {
            Ok(count) => left = &left[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        terminal.drain(Duration::from_micros(100));
        if session.written() > arrived {
            (arrived, progress) = (session.written(), Instant::now());
        }
    }
    let took = ms_since(began);
    ensure!(fs::read(&session.out)? == text, "the paste was changed on its way");
    run.record(Id::Paste, keeper.kind.name(), took);
    Ok(())
}
