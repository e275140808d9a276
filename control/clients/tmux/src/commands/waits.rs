//! `wait-for`.

use std::fs::File;
use std::time::Duration;

use super::Outcome;
use crate::args::CommandLine;
use crate::failure::fail;
use crate::model::Channel;
use crate::server::Server;

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Gives the lock back while it waits. The wait also ends with the server.
fn wait_until(server: &mut Server<'_>, name: &str, is_over: impl Fn(&mut Channel) -> bool) -> Outcome {
    while !is_over(server.model.channels.entry(name.to_owned()).or_default()) {
        server.close()?;
        std::thread::sleep(LOOK_EVERY);
        match server.open() {
            Err(failure) if failure.status == 1 => return Ok(()),
            opened => opened?,
        }
    }
    Ok(())
}

pub fn wait_for(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let (name, pid): (&str, u32) = (&line.words[0], std::process::id());
    let channel: &mut Channel = server.model.channels.entry(name.to_owned()).or_default();
    channel.waiters.retain(|&waiter| server.store.is_present(waiter));
    let outcome: Outcome = if line.has('S') {
        channel.is_woken = channel.waiters.drain(..).count() == 0 && !channel.is_woken;
        Ok(())
    } else if line.has('L') {
        wait_until(server, name, |channel| !std::mem::replace(&mut channel.is_locked, true))
    } else if line.has('U') {
        if std::mem::take(&mut channel.is_locked) { Ok(()) } else { fail!("channel {name} not locked") }
    } else if std::mem::take(&mut channel.is_woken) {
        Ok(())
    } else {
        let presence: File = server.store.announce()?;
        channel.waiters.push(pid);
        let waited: Outcome = wait_until(server, name, |channel| !channel.waiters.contains(&pid));
        drop(presence);
        // That takes its file away.
        server.store.is_present(pid);
        waited
    };
    server.model.channels.retain(|_, channel| *channel != Channel::default());
    outcome
}
