//! One session of the policy workload. Its program leaves a file, named by its pid, each time that it starts.

use std::fs;
use std::path::PathBuf;

use ptykeep_shared::ids::ClientId;
use serde_json::Value;

use super::rules::{self, Verdict};
use crate::cli::Cli;
use crate::launches::{self, POLICY_PREFIX};
use crate::rig::Installation;
use crate::rig::wait;

/// The app whose views never change.
pub const STEADY: &str = "drill-steady";
/// The app whose sessions come and go.
pub const PASSING: &str = "drill-passing";
pub const AGENT_KIND: &str = "stand-in";
/// The program of [`Kind::Command`] and [`Kind::Agent`]. It records its input.
pub const PROGRAM: &str = r#": > "$HOME/policy/$1/$$"; echo ready; exec cat >> "$HOME/policy/$1.input""#;
/// What an interactive `sh` reads, from the file that `ENV` names.
const SHELL_START: &str = r#": > "$LAUNCHES/$$""#;

/// The program of [`Kind::Dialogue`]. It logs each message, and whatever but `yes` reaches its dialog. It starts no other process.
const DIALOGUE: &str = r#": > "$HOME/policy/$1/$$"
say() { printf '\033]7501;state=%s\007' "$@"; }
say idle
while read -r message; do
    echo "$message" >> "$HOME/policy/$1.input"
    say working blocked:kind=permission
    read -r answer
    [ "$answer" = yes ] || echo "the dialog got $answer" >> "$HOME/policy/$1.input"
    say working done
done"#;

/// What a session runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Command,
    Shell,
    Agent,
    Dialogue,
}

#[derive(Clone)]
pub struct PolicySession {
    /// Also an agent's conversation. It is random, since any process of this user might be taken for the holder.
    pub name: String,
    kind: Kind,
    app: &'static str,
    folder: PathBuf,
}

/// Runs a command, and gives its JSON or why it failed.
pub fn ask(cli: &Cli, args: &[&str]) -> Result<Value, String> {
    cli.ask(args).map_err(|failure| format!("`{}`: {failure}", args.join(" ")))
}

impl PolicySession {
    pub fn new(
        installation: &Installation,
        role: &str,
        kind: Kind,
        app: &'static str,
    ) -> Result<PolicySession, String> {
        let name: String = format!("{POLICY_PREFIX}{role}-{:x}", ClientId::random().0);
        let folder: PathBuf = launches::policy_folder(installation).join(&name);
        let made = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("start.sh"), SHELL_START));
        made.map(|()| PolicySession { name, kind, app, folder })
            .map_err(|error| format!("the drill cannot go on: {error}"))
    }

    /// Asks for the session under a name, which for an agent may be any.
    pub fn open_as(&self, cli: &Cli, name: &str) -> Verdict {
        let folder = self.folder.display();
        let (start, launches): (String, String) = (format!("ENV={folder}/start.sh"), format!("LAUNCHES={folder}"));
        let program: &[&str] = match self.kind {
            Kind::Command => &["--", "sh", "-c", PROGRAM, "sh", &self.name],
            Kind::Dialogue => &["--", "sh", "-c", DIALOGUE, "sh", &self.name],
            Kind::Shell => &["--env", &start, "--env", &launches],
            Kind::Agent => &["--agent", AGENT_KIND, "--conversation", &self.name],
        };
        let open: [&str; 6] = ["open", name, "--app", self.app, "--workspace", self.app];
        cli.tell(&[&open, program].concat()).map_err(|failure| format!("`open {name}`: {failure}"))
    }

    pub fn start(self, cli: &Cli) -> Result<PolicySession, String> {
        self.open_as(cli, &self.name)?;
        let ran: bool = wait::holds(cli.timeout, || self.launches() > 0);
        if ran { Ok(self) } else { Err(format!("the program of {} never ran", self.name)) }
    }

    pub fn launches(&self) -> usize {
        launches::all(&self.folder).count()
    }

    pub fn running(&self) -> usize {
        launches::running(&self.folder).count()
    }

    pub fn is_first_process(&self) -> Verdict {
        rules::one_process(self.launches(), self.running(), 1..=1)
    }

    pub fn input(&self) -> String {
        fs::read_to_string(self.folder.with_extension("input")).unwrap_or_default()
    }

    /// Ends the session that is called `name`. Whatever outlives that is no longer known, and so counts as a leak.
    pub fn kill_as(&self, cli: &Cli, name: &str) {
        if self.running() > 0 && cli.tell(&["kill", name]).is_ok() {
            wait::holds(cli.timeout, || self.running() == 0);
        }
        let _ = fs::remove_dir_all(&self.folder);
    }
}
