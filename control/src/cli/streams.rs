//! `output`. It follows through control's restarts, and never starts one that was stopped.

use std::io::{self, Write};

use ptykeep_client::Need;
use ptykeep_client::api::{GetOutput, Which};
use ptykeep_shared::ids::Offset;

use super::context::{Context, warn};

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
