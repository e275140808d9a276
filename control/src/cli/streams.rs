//! `output`. It follows through control's restarts, and never starts one that was stopped.

use std::io::{self, Write};

use ptykeep_client::Need;
use ptykeep_client::api::{Get, GetOutput, Session, Which};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;

use super::asciicast::Recording;
use super::context::{Context, warn};

pub fn output(
    context: &mut Context,
    which: Which,
    since: Option<u64>,
    follow: bool,
    asciicast: bool,
) -> anyhow::Result<u8> {
    let mut request = GetOutput { which, since: since.map(Offset), wait: false, times: asciicast };
    let mut output = context.client.call(&request)?;
    let (end, mut status) = (output.head, 0);
    // To begin with the oldest that is kept is no gap, unless nothing is.
    request.since = request.since.or(output.bytes.0.is_empty().then_some(Offset(0)));
    request.which = Which { session: output.session.into(), incarnation: Some(output.incarnation) };
    let mut out = io::BufWriter::new(io::stdout());
    let mut recording: Option<Recording> = None;
    if asciicast && !context.json {
        let session: Session = context.client.call(&Get::new(output.session))?;
        recording = Some(Recording::begin(&output, Size::clamped(session.cols, session.rows), &mut out)?);
    }
    loop {
        if let Some(since) = request.since.filter(|&since| since < output.offset) {
            warn(format!(
                "gap: the {} bytes from offset {since} to {} were not kept",
                output.offset.since(since),
                output.offset
            ));
            status = 1;
            if let Some(recording) = &mut recording {
                recording.mark_gap(&mut out)?;
            }
        }
        if context.json {
            context.print(&output, |_| String::new())?;
        } else if let Some(recording) = &mut recording {
            recording.add(&output, &mut out)?;
        } else {
            out.write_all(&output.bytes.0)?;
        }
        out.flush()?;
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
