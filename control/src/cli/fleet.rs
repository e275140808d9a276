//! One command on many machines, with a result for each.

use std::io::{self, Write};
use std::rc::Rc;

use ptykeep_client::api::{Code, Error};
use ptykeep_shared::bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::args::own_args;
use super::context::warn;
use super::table;
use crate::quoting::printable;
use crate::remote::{Command, Destination, Printed, Prompts, SshLink};

/// Below the ten logins at which sshd begins to refuse, as all may go through one jump host.
const AT_ONCE: usize = 8;
const INDENT: &str = "  ";

/// What a command did on one machine.
pub struct Ran {
    status: u8,
    printed: Printed,
}

/// A machine's element in the JSON.
#[derive(Serialize)]
pub struct Line<'a, T> {
    pub ssh: &'a str,
    pub result: Option<T>,
    pub error: Option<Error>,
}

impl Ran {
    pub async fn on(to: &Destination, args: Vec<Bytes>, columns: Option<u16>) -> Result<Ran, Error> {
        let (link, mut printed) = (SshLink::open(to, Prompts::Never).await?, Printed::default());
        let status = link.run(Command { args, columns, finishes: true }, None::<io::Empty>, &mut printed).await;
        let status = status.map_err(|error| error.downcast().unwrap_or_else(|error| Code::Failed.error(error)))?;
        Ok(Ran { status, printed })
    }

    /// What it printed with `--json`. Its warnings are passed on.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        #[derive(Deserialize)]
        struct Failure {
            error: Error,
        }
        for line in String::from_utf8_lossy(&self.printed.stderr).lines() {
            warn(printable(&format!("{name}: {}", line.strip_prefix("ptykeep: ").unwrap_or(line))));
        }
        if let Ok(Failure { error }) = serde_json::from_slice(&self.printed.stdout) {
            return Err(error);
        }
        let unreadable = |error| format!("it ended with {}, and its answer cannot be read: {error}", self.status);
        serde_json::from_slice(&self.printed.stdout).map_err(|error| Code::Failed.error(unreadable(error)))
    }
}

/// Does something on all machines, a few at a time. The results come in the machines' order, each as soon as it can.
pub fn on_each<T: 'static>(
    all: &[Destination],
    work: impl AsyncFn(&Destination) -> Result<T, Error> + 'static,
) -> Vec<impl Future<Output = Result<T, Error>>> {
    let shared = Rc::new((Semaphore::new(AT_ONCE), work));
    let start = |to: Destination| {
        let shared = Rc::clone(&shared);
        let task = tokio::task::spawn_local(async move {
            let _turn = shared.0.acquire().await;
            shared.1(&to).await
        });
        async { task.await.map_err(|error| Code::Failed.error(error))? }
    };
    all.iter().cloned().map(start).collect()
}

/// A machine's name, with the text below it. A reader that has gone stops nothing, and changes no status.
pub fn print_block(name: &str, text: &str) {
    let lines = text.lines().map(|line| format!("{}\n", format!("{INDENT}{}", printable(line)).trim_end()));
    let _ = write!(io::stdout(), "{name}\n{}", lines.collect::<String>());
}

pub fn words(error: &Error) -> String {
    format!("{}: {error}", if error.code.exit_status() == 5 { "unverifiable" } else { "failed" })
}

/// 5 if anything is unknown, or else that of the first failure.
pub fn worst(statuses: &[u8]) -> u8 {
    statuses.iter().find(|&&status| status == 5).or(statuses.iter().find(|&&status| status != 0)).copied().unwrap_or(0)
}

/// Runs this process's own command on all machines.
pub async fn survey(all: &[Destination], json: bool) -> anyhow::Result<u8> {
    let columns = table::edge().map(|edge| edge.saturating_sub(INDENT.len() as u16));
    let (mut statuses, mut lines): (Vec<u8>, Vec<Line<'_, Box<RawValue>>>) = Default::default();
    for (to, ran) in all.iter().zip(on_each(all, async move |to| Ran::on(to, own_args(), columns).await)) {
        let ran = ran.await;
        statuses.push(ran.as_ref().map_or_else(|error| error.code.exit_status(), |ran| ran.status));
        if json {
            let result = ran.and_then(|ran| ran.json(&to.name));
            statuses.extend(result.as_ref().err().map(|error| error.code.exit_status()));
            lines.push(Line { ssh: &to.name, error: result.as_ref().err().cloned(), result: result.ok() });
        } else {
            let text =
                |Ran { printed, .. }| String::from_utf8_lossy(&[printed.stdout, printed.stderr].concat()).into_owned();
            print_block(&to.name, &ran.map_or_else(|error| words(&error), text));
        }
    }
    if json {
        let _ = writeln!(io::stdout(), "{}", serde_json::to_string(&lines)?);
    }
    Ok(worst(&statuses))
}
