//! The commands that wait or follow. They go on through control's restarts, and never start one that was stopped.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use ptykeep_client::Need;
use ptykeep_client::api::{Code, GetOutput, Until, Wait, Which};
use ptykeep_shared::ids::Offset;

use super::args::WaitArgs;
use super::{Context, display, warn};

/// For control to say itself that the time is up.
const GRACE: Duration = Duration::from_millis(250);
/// However short the timeout, what has happened already is found.
const FIRST_LOOK: Duration = Duration::from_secs(3);

pub fn output(context: &mut Context, which: Which, since: Option<u64>, follow: bool) -> anyhow::Result<u8> {
    let mut request = GetOutput { which, since: since.map(Offset), wait: false };
    let mut output = context.client.call(&request)?;
    let (end, mut status) = (output.head, 0);
    // To begin with the oldest that is kept is no gap, unless nothing is.
    request.since = request.since.or(output.bytes.0.is_empty().then_some(Offset(0)));
    request.which = Which { session: output.session.into(), incarnation: Some(output.incarnation) };
    loop {
        if let Some(since) = request.since.filter(|&since| since < output.offset) {
            warn(format!(
                "gap: the {} bytes from offset {since} to {} were not kept",
                output.offset.since(since),
                output.offset
            ));
            status = 1;
        }
        if context.json {
            context.print(&output, |_| String::new())?;
        } else {
            io::stdout().write_all(&output.bytes.0).and_then(|()| io::stdout().flush())?;
        }
        let next = output.offset + output.bytes.0.len();
        if output.exit.is_some() || (!follow && next >= end) {
            return Ok(status);
        }
        (request.since, request.wait) = (Some(next), follow);
        output = if follow {
            context.client.call_until(&request, Need::Reconnect, None)?
        } else {
            context.client.call(&request)?
        };
    }
}

pub fn wait(context: &mut Context, args: WaitArgs) -> anyhow::Result<()> {
    let until = (args.text.map(Until::Text).or(args.regex.map(Until::Regex)))
        .or(args.idle.map(|idle| Until::IdleMs(idle.as_millis() as u64)))
        .unwrap_or(Until::Exit);
    let deadline = args.timeout.map(|timeout| Instant::now() + timeout);
    let (since, screen) = (args.since.map(Offset), Some(args.since.is_none()));
    // A first look fixes the session and the offset, so that a repeat after a restart misses nothing.
    let mut request = Wait { which: args.which.into(), until, since, screen, timeout_ms: Some(0) };
    let first_deadline = deadline.map(|deadline| (deadline + GRACE).max(Instant::now() + FIRST_LOOK));
    let mut waited = context.client.call_until(&request, Need::Command, first_deadline)?;
    if !waited.happened {
        (request.which, request.since) = (Which::from(&waited.session), Some(waited.since));
        request.timeout_ms =
            deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).as_millis() as u64 + 1);
        match context.client.call_until(
            &request,
            Need::Reconnect,
            deadline.map(|deadline| deadline.max(Instant::now()) + GRACE),
        ) {
            Err(error) if error.code == Code::Timeout => {}
            reply => waited = reply?,
        }
    }
    if !waited.happened {
        let timeout = humantime::format_duration(args.timeout.unwrap_or_default());
        return Err(Code::Timeout
            .error(format!("timed out after {timeout} of waiting for {}", waited.session.name))
            .into());
    }
    context.print(&waited.session, display::brief)
}
