//! Results in words, for people.

use std::time::SystemTime;

use ptykeep_client::api::{Agent, Cause, Exit, Liveness, Owner, Session, Status, View};
use ptykeep_shared::dir::Dir;

use super::doing::{Doing, attention};
use super::table;
use crate::quoting::{command_line, printable};

/// A length of time in its largest unit.
pub fn span(seconds: u64) -> String {
    let (unit, length) = [("d", 86_400), ("h", 3600), ("m", 60)]
        .into_iter()
        .find(|(_, length)| seconds >= 2 * length)
        .unwrap_or(("s", 1));
    format!("{}{unit}", seconds / length)
}

pub fn ago(time: &str) -> String {
    let since = humantime::parse_rfc3339(time).ok().and_then(|time| SystemTime::now().duration_since(time).ok());
    format!("{} ago", span(since.unwrap_or_default().as_secs()))
}

pub fn exit(exit: &Exit) -> String {
    match (exit.cause, exit.code, &exit.signal) {
        (Cause::HostLost, ..) => "lost (host died)".to_owned(),
        (Cause::Rebooted, ..) => "lost (reboot)".to_owned(),
        (_, Some(code), _) => format!("exited {code}"),
        (_, _, Some(signal)) => format!("exited {}", printable(signal)),
        _ => "exited".to_owned(),
    }
}

pub fn state(session: &Session) -> String {
    if session.asleep && !session.closed {
        return "asleep".to_owned();
    }
    state_of(
        (session.liveness, session.exit.as_ref(), &session.owner),
        session.closed,
        session.reap_in_ms,
        session.lost,
    )
}

pub fn state_of(
    (liveness, how, owner): (Liveness, Option<&Exit>, &Owner),
    closed: bool,
    reap_in_ms: Option<u64>,
    lost: bool,
) -> String {
    let state = match (liveness, how) {
        (Liveness::Exited, Some(how)) if how.cause == Cause::HostLost && owner.incarnation.is_none() => {
            "stopped".to_owned()
        }
        (Liveness::Exited, Some(how)) => exit(how),
        (Liveness::Live, _) if owner.incarnation.is_none() => format!("live in {}", owner.kind),
        (Liveness::Live, _) => "live".to_owned(),
        _ => "unverifiable".to_owned(),
    };
    match reap_in_ms {
        Some(left) => format!("{state}, closed, {} left", span(left.div_ceil(1000))),
        None if closed => format!("{state}, closed"),
        None if lost && !state.starts_with("lost") => format!("lost ({state})"),
        None => state,
    }
}

pub fn brief(session: &Session) -> String {
    let pid = session.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
    let doing = Doing::of(session).text().map(|text| format!("; {}", printable(&text))).unwrap_or_default();
    format!("{}: {}{pid} ({}){doing}", session.name, state(session), session.id)
}

pub fn agent(agent: &Agent) -> String {
    format!("{} {}", agent.kind, agent.conversation.as_deref().unwrap_or("(conversation not reported)"))
}

pub fn session(session: &Session) -> String {
    let labels: Vec<String> = session.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let views: Vec<String> =
        session.views.iter().map(|it| format!("{} of {} in {}/{}", it.key, it.app, it.workspace, it.window)).collect();
    table::fields(&[
        ("name", Some(session.name.to_string())),
        ("state", Some(state(session))),
        ("reason", session.reason.clone()),
        ("activity", Doing::of(session).text()),
        ("message", session.activity.message.clone()),
        ("turns", (session.turns > 0).then(|| session.turns.to_string())),
        ("attention", session.attention.as_ref().map(|it| format!("{}, {}", attention(it), ago(&it.time)))),
        ("retention", Some(session.retention.clone())),
        ("agent", session.agent.as_ref().map(agent)),
        ("command", Some(command_line(&session.command))),
        ("foreground", session.foreground.clone()),
        ("directory", Some(session.cwd.clone())),
        ("title", Some(session.title.clone())),
        ("last line", Some(session.last_line.clone())),
        ("last output", session.last_output_at.as_deref().map(ago)),
        ("created", Some(ago(&session.created_at))),
        ("size", Some(format!("{}x{}", session.cols, session.rows))),
        ("clients", Some(session.clients.to_string())),
        ("pid", session.pid.map(|pid| pid.to_string())),
        ("orphan pid", session.orphan_pid.map(|pid| pid.to_string())),
        ("memory", session.memory.map(|bytes| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)))),
        ("app", Some(session.app.clone())),
        ("workspace", Some(session.workspace.clone())),
        ("views", Some(views.join(", "))),
        ("parent", session.parent.map(|parent| parent.to_string())),
        ("project", session.project.clone()),
        ("labels", Some(command_line(&labels))),
        ("id", Some(session.id.to_string())),
        ("incarnation", Some(session.incarnation.to_string())),
        ("offset", Some(session.offset.to_string())),
        ("host", session.owner.incarnation.map(|host| host.to_string())),
        ("owner", session.owner.name.as_ref().map(|name| format!("{} {name}", session.owner.kind))),
        ("attach", session.owner.attach.as_deref().map(command_line)),
    ])
}

pub fn status(status: &Status, dir: &Dir) -> String {
    let daemon = |pid: Option<u32>, version: &Option<String>, answering: bool| {
        let (pid, version) =
            (pid.map_or_else(|| "unknown".to_owned(), |pid| pid.to_string()), version.as_deref().unwrap_or("unknown"));
        format!("pid {pid}, version {version}{}", if answering { "" } else { ", not answering" })
    };
    let control = status.control.as_ref().map(|control| daemon(control.pid, &control.version, control.answering));
    let mut fields = vec![("control", control.or_else(|| Some("not running".to_owned())))];
    for host in &status.hosts {
        let sessions = host.sessions.map(|count| format!(", {count} session{}", if count == 1 { "" } else { "s" }));
        let text = format!(
            "{}{} ({})",
            daemon(host.pid, &host.version, host.answering),
            sessions.unwrap_or_default(),
            host.incarnation
        );
        fields.push(("host", Some(text)));
        fields.push(("standby", host.standby.as_ref().map(|standby| format!("pid {}", standby.pid))));
    }
    fields.push(("host", status.hosts.is_empty().then(|| "not running".to_owned())));
    let protected = if status.protected { "yes: any two of these processes may die" } else { "no" };
    fields.extend([("protected", Some(protected.to_owned())), ("directory", Some(dir.path().display().to_string()))]);
    fields.extend(status.warnings.iter().map(|warning| ("warning", Some(warning.clone()))));
    table::fields(&fields)
}

pub fn upgrade(report: &ptykeep_client::api::Upgraded) -> String {
    let line = |change: &ptykeep_client::api::Replacement| {
        let from = change.from.as_deref().unwrap_or("unknown");
        match (&change.reason, change.paused_ms) {
            (Some(reason), _) => format!("{from} stays: {reason}"),
            (None, _) if report.dry_run => format!("{from} would become {}", change.to),
            (None, Some(paused)) => format!("{from} became {}; service paused for {paused:.0} ms", change.to),
            (None, None) => format!("{from} became {}", change.to),
        }
    };
    table::fields(&[("control", Some(line(&report.control))), ("host", Some(line(&report.host)))])
}

pub fn placed(views: &[View]) -> String {
    let line = |view: &View| printable(&format!("{} is now in {} of {}", view.key, view.window, view.workspace));
    views.iter().map(line).collect::<Vec<String>>().join("\n")
}
