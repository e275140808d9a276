//! `ls`. With hundreds of sessions, reading control's answer is much of its time, so it reads only what it shows.

use std::path::Path;

use ptykeep_client::api::{self, Activity, Attention, Exit, Liveness, Owner};
use ptykeep_shared::ids::SessionId;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::args::ListArgs;
use super::context::{Context, warn};
use super::doing::Doing;
use super::{display, table};

/// A part of [`api::Session`].
#[derive(Deserialize)]
struct Row {
    id: SessionId,
    name: String,
    liveness: Liveness,
    reason: Option<String>,
    exit: Option<Exit>,
    owner: Owner,
    command: Vec<String>,
    cwd: String,
    clients: u32,
    foreground: Option<String>,
    last_output_at: Option<String>,
    last_line: String,
    closed: bool,
    reap_in_ms: Option<u64>,
    lost: bool,
    #[serde(default)]
    asleep: bool,
    app: String,
    #[serde(default)]
    activity: Activity,
    #[serde(default)]
    attention: Option<Attention>,
    #[serde(default)]
    queued: u32,
    #[serde(default)]
    held: Option<String>,
}

impl Row {
    fn doing(&self) -> Doing<'_> {
        Doing {
            activity: &self.activity,
            attention: self.attention.as_ref(),
            queued: self.queued,
            held: self.held.as_ref(),
        }
    }
}

/// It is left out while no session has anything to show there.
const ACTIVITY_COLUMN: usize = 2;

fn cells(row: Row, home: Option<&Path>, has_activity: bool, here: Option<SessionId>) -> Vec<String> {
    let doing = row.doing().text().unwrap_or_else(|| "-".to_owned());
    let program = || row.command.first()?.rsplit('/').next().map(str::to_owned);
    let below_home = home.and_then(|home| Path::new(&row.cwd).strip_prefix(home).ok());
    let directory = below_home.map(|rest| format!("~/{}", rest.display()).trim_end_matches('/').to_owned());
    let mut cells = vec![
        if Some(row.id) == here { format!("{} (here)", row.name) } else { row.name },
        match row.asleep && !row.closed {
            true => "asleep".to_owned(),
            false => {
                display::state_of((row.liveness, row.exit.as_ref(), &row.owner), row.closed, row.reap_in_ms, row.lost)
            }
        },
        row.clients.to_string(),
        row.last_output_at.as_deref().map_or_else(|| "-".to_owned(), display::ago),
        row.foreground.or_else(program).unwrap_or_else(|| "-".to_owned()),
        directory.unwrap_or(row.cwd),
        row.reason.unwrap_or_else(|| row.last_line.trim().to_owned()),
    ];
    if has_activity {
        cells.insert(ACTIVITY_COLUMN, doing);
    }
    cells
}

pub fn list(context: &mut Context, args: ListArgs) -> anyhow::Result<()> {
    let request =
        api::List { workspace: args.workspace, app: args.app, labels: args.label.into_iter().collect(), all: args.all };
    if context.json {
        let sessions: Box<RawValue> = context.client.call_as(&request)?;
        return context.print(&sessions, |_| String::new());
    }
    let rows: Vec<Row> = context.client.call_as(&request)?;
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let mut head = vec!["NAME", "STATE", "CLIENTS", "OUTPUT", "PROGRAM", "DIRECTORY", "LAST LINE"];
    let has_activity = rows.iter().any(|row| row.doing().text().is_some());
    if has_activity {
        head.insert(ACTIVITY_COLUMN, "ACTIVITY");
    }
    let lost: Vec<&Row> = rows.iter().filter(|row| row.lost && !row.closed).collect();
    let option: &str = if lost.iter().all(|row| row.app == ptykeep_engine::record::CLI) { "" } else { " --all-apps" };
    let (lost, here): (usize, Option<SessionId>) = (lost.len(), super::args::inside());
    let rows = rows.into_iter().map(|row| cells(row, home.as_deref(), has_activity, here));
    context.print(&(), |()| table::headed(&head, rows, "No sessions."))?;
    if lost > 0 {
        let are: &str = if lost == 1 { "session is" } else { "sessions are" };
        warn(format!("{lost} {are} lost: `ptykeep restore{option}` brings back shells and agents"));
    }
    Ok(())
}
