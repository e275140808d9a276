//! One session of the cast. Its program leaves a file, named by its pid, each time that it starts.

use std::fs;
use std::path::{Path, PathBuf};

use ptykeep_shared::ids::ClientId;
use ptykeep_shared::sys::ProcessInfo;

use super::rules::{self, Verdict};
use crate::arena::Root;
use crate::keeper::Keeper;
use crate::wait;

/// The names of the cast's sessions begin with this.
pub const PREFIX: &str = "policy-";
pub const AGENT_KIND: &str = "stand-in";
pub const PROGRAM: &str = r#": > "$HOME/cast/$1/$$"; echo ready; exec cat >> "$HOME/cast/$1.input""#;
/// What an interactive `sh` reads, from the file that `ENV` names.
const SHELL_START: &str = r#": > "$LAUNCHES/$$""#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Command,
    Shell,
    Agent,
    Dialogue,
}

#[derive(Clone)]
pub struct Actor {
    /// Also an agent's conversation. It is random, since any process of this user might be taken for the holder.
    pub name: String,
    part: Part,
    app: &'static str,
    folder: PathBuf,
}

fn launches_in(folder: &Path) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|file| file.file_name().to_str()?.parse().ok())
}

fn runs(pid: &u32) -> bool {
    ProcessInfo::of(*pid).is_some_and(|info| !info.ended)
}

/// The processes of the whole cast.
pub fn processes(root: &Root) -> Vec<u32> {
    let folders = fs::read_dir(root.join("home/cast")).into_iter().flatten().flatten();
    folders.flat_map(|folder| launches_in(&folder.path())).filter(runs).collect()
}

impl Actor {
    pub fn new(root: &Root, role: &str, part: Part, app: &'static str) -> Result<Actor, String> {
        let name: String = format!("{PREFIX}{role}-{:x}", ClientId::random().0);
        let folder: PathBuf = root.join("home/cast").join(&name);
        let made = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("start.sh"), SHELL_START));
        made.map(|()| Actor { name, part, app, folder }).map_err(|error| format!("the drill cannot go on: {error}"))
    }

    /// Asks for the session under a name, which for an agent may be any.
    pub fn open_as(&self, keeper: &Keeper, name: &str) -> Verdict {
        let folder = self.folder.display();
        let (start, launches): (String, String) = (format!("ENV={folder}/start.sh"), format!("LAUNCHES={folder}"));
        let program: &[&str] = match self.part {
            Part::Command => &["--", "sh", "-c", PROGRAM, "sh", &self.name],
            Part::Dialogue => &["--", "sh", "-c", super::dialogue::PROGRAM, "sh", &self.name],
            Part::Shell => &["--env", &start, "--env", &launches],
            Part::Agent => &["--agent", AGENT_KIND, "--conversation", &self.name],
        };
        let open: [&str; 6] = ["open", name, "--app", self.app, "--workspace", self.app];
        keeper.tell(&[&open, program].concat()).map_err(|failure| format!("`open {name}`: {failure}"))
    }

    pub fn start(self, keeper: &Keeper) -> Result<Actor, String> {
        self.open_as(keeper, &self.name)?;
        let ran: bool = wait::holds(keeper.patience, || self.launches() > 0);
        if ran { Ok(self) } else { Err(format!("the program of {} never ran", self.name)) }
    }

    pub fn launches(&self) -> usize {
        launches_in(&self.folder).count()
    }

    pub fn running(&self) -> usize {
        launches_in(&self.folder).filter(runs).count()
    }

    pub fn is_first_process(&self) -> Verdict {
        rules::one_process(self.launches(), self.running(), 1..=1)
    }

    pub fn input(&self) -> String {
        fs::read_to_string(self.folder.with_extension("input")).unwrap_or_default()
    }

    /// Ends the session that is called `name`. Whatever outlives that is no longer the cast's, and so a leak.
    pub fn dismiss_as(&self, keeper: &Keeper, name: &str) {
        if self.running() > 0 && keeper.tell(&["kill", name]).is_ok() {
            wait::holds(keeper.patience, || self.running() == 0);
        }
        let _ = fs::remove_dir_all(&self.folder);
    }
}
