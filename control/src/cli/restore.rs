//! `restore`, with its progress bar.

use std::collections::HashSet;
use std::io::IsTerminal;

use indicatif::{ProgressBar, ProgressStyle};
use ptykeep_client::api::{Action, ListEvents, Restore, Restored};
use ptykeep_client::{Client, Need};
use ptykeep_shared::ids::SessionId;

use super::context::Context;
use super::policy_args::RestoreArgs;
use super::table;
use crate::caller;

/// Follows the event log on another thread, which ends with the process.
fn show_progress(mut client: Client, request: &Restore) -> anyhow::Result<ProgressBar> {
    let plan = client.call(&Restore { dry_run: true, ..request.clone() })?;
    let starts = plan.iter().filter(|line| matches!(line.action, Action::Started | Action::Resumed));
    let mut waiting: HashSet<SessionId> = starts.map(|line| line.id).collect();
    let mut since = client.call(&ListEvents { since: u64::MAX, ..ListEvents::default() })?.next;
    let bar = ProgressBar::new(waiting.len() as u64)
        .with_style(ProgressStyle::with_template("restoring [{bar:30}] {pos}/{len} {wide_msg}")?.progress_chars("=> "));
    let shown = bar.clone();
    std::thread::spawn(move || {
        while let Ok(piece) = client.call_until(&ListEvents::default().since(since).wait(true), Need::Reconnect, None) {
            since = piece.next;
            for event in piece.events.iter().filter(|event| event.kind.ends_with("restored")) {
                if event.session.is_some_and(|id| waiting.remove(&id)) {
                    shown.set_message(event.name.as_ref().map(ToString::to_string).unwrap_or_default());
                    shown.inc(1);
                }
            }
        }
    });
    Ok(bar)
}

/// Ends with 1 if any session failed.
pub fn restore(context: &mut Context, args: RestoreArgs) -> anyhow::Result<u8> {
    let RestoreArgs { sessions, workspace, caller, all_apps, dry_run, assume_stopped } = args;
    let request = Restore {
        sessions,
        workspace,
        caller: caller.into(),
        all_apps,
        dry_run,
        assume_stopped,
        process: caller::process(),
    };
    let wants_bar = !dry_run && std::io::stderr().is_terminal();
    let bar = wants_bar.then(|| show_progress(context.client.clone(), &request)).transpose()?;
    let lines = context.client.call_until(&request, Need::Command, None);
    if let Some(bar) = &bar {
        bar.finish_and_clear();
    }
    let lines = lines?;
    let row =
        |line: &Restored| vec![line.name.to_string(), format!("{:?}", line.action).to_lowercase(), line.reason.clone()];
    let head = ["NAME", if dry_run { "WOULD BE" } else { "WAS" }, "REASON"];
    context.print(&lines, |lines| table::uncut(&head, lines.iter().map(row), "Nothing to restore."))?;
    if lines.is_empty() && context.ssh.is_none() {
        for hint in crate::doctor::sessions_elsewhere(&context.dir) {
            super::context::warn(hint);
        }
    }
    Ok(u8::from(!dry_run && lines.iter().any(|line| line.action == Action::Failed)))
}
