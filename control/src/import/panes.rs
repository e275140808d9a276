//! A running tmux server as a source of terminals, or as the owner of a file's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ptykeep_api::{Code, Error, ImportFormat};
use ptykeep_migration::import::{Command, ImportedTerminal, Inventory, TmuxTarget, Workspace};
use ptykeep_migration::record::{Pane, Server};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::sys::ProcessInfo;

use crate::tmux::{self, ListedPane};
use ptykeep_engine::policy::import::groups::PaneLocation;

const TMUX_TIMEOUT: Duration = Duration::from_secs(2);

/// One server's panes at one moment.
pub struct Survey {
    server: Server,
    panes: Vec<ListedPane>,
}

fn find_tmux(env: &BTreeMap<String, Bytes>) -> Option<PathBuf> {
    let path = env.get("PATH").map(|path| path.as_os_str().to_owned()).or_else(|| std::env::var_os("PATH"))?;
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("tmux"))
        // A link to ptykeep is our own stand-in.
        .find(|file| is_program(file) && !file.canonicalize().is_ok_and(|real| real.ends_with("ptykeep")))
}

impl Survey {
    pub fn is_socket(path: &Path) -> bool {
        path.metadata().is_ok_and(|found| found.file_type().is_socket())
    }

    pub async fn take(socket: &Bytes, env: &BTreeMap<String, Bytes>) -> Result<Survey, Error> {
        let path = Path::new(socket.as_os_str());
        if !Survey::is_socket(path) {
            let why = path.metadata().map_or_else(|error| error.to_string(), |_| "it is not a socket".to_owned());
            return Err(Code::BadInput.error(format!("there is no tmux server at {}: {why}", path.display())));
        }
        let program = find_tmux(env).ok_or_else(|| Code::Failed.error("there is no `tmux` on the PATH"))?.into();
        let failed = |why: &str| {
            Code::Unverifiable.error(format!("the tmux server at {} {why}. Nothing was imported", path.display()))
        };
        let listing = tmux::list(&program, socket, TMUX_TIMEOUT).await.map_err(|why| failed(&why))?;
        // In another pid namespace, its number means another process here or none.
        let process = ProcessInfo::of(listing.pid).filter(|info| info.name.contains("tmux") && !info.ended);
        let process =
            process.ok_or_else(|| failed("is a process that control cannot see, so its end could not be told"))?;
        Ok(Survey { server: Server { process: process.id, socket: socket.clone(), program }, panes: listing.panes })
    }

    /// A terminal for each pane, in a workspace for each session.
    pub fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::new(ImportFormat::Tmux);
        for panes in self.panes.chunk_by(|one, other| one.session == other.session) {
            let session = &panes[0].session;
            let workspace = inventory.add_workspace(Workspace { name: Some(session.clone()), ..Workspace::default() });
            for pane in panes {
                let words = || crate::sys::arguments(pane.pid);
                let words: Vec<Bytes> =
                    if pane.has_command && pane.state.exit.is_none() { words() } else { Vec::new() };
                inventory.add(ImportedTerminal {
                    place: format!("pane {}:{}.{}", session.escape_debug(), pane.window, pane.index),
                    workspace,
                    name: Some(Inventory::name_pane(session, (pane.window, pane.index), panes.len())),
                    identities: vec![("pane", self.key_of(pane))],
                    cwd: pane.state.cwd.clone(),
                    command: (!words.is_empty()).then_some(Command::Words(words)),
                    hidden: !pane.visible,
                    tmux: Some(TmuxTarget::Pane(pane.id)),
                    ..ImportedTerminal::default()
                });
            }
        }
        inventory
    }

    fn key_of(&self, pane: &ListedPane) -> String {
        let (process, boot) = (self.server.process, ptykeep_shared::sys::boot_id().unwrap_or_default());
        format!("%{} of {} from {} in {boot}", pane.id, process.pid, process.started)
    }

    /// Where each of an inventory's terminals is in this server.
    pub fn locate(&self, inventory: &Inventory) -> Vec<PaneLocation> {
        let mut by_target: HashMap<TmuxTarget, &ListedPane> = HashMap::new();
        // A session is meant by its oldest pane, wherever splits have put that.
        let mut youngest_first: Vec<&ListedPane> = self.panes.iter().collect();
        youngest_first.sort_by_key(|pane| std::cmp::Reverse(pane.id));
        for pane in youngest_first {
            let position = TmuxTarget::Position(pane.session.clone(), pane.window, pane.index);
            let targets = [TmuxTarget::Session(pane.session.clone()), position, TmuxTarget::Pane(pane.id)];
            by_target.extend(targets.map(|target| (target, pane)));
        }
        let find = |target: &TmuxTarget| match target {
            // tmux replaces these in the name that it is given.
            TmuxTarget::Session(name) if !by_target.contains_key(target) => {
                by_target.get(&TmuxTarget::Session(name.replace(['.', ':'], "_")))
            }
            _ => by_target.get(target),
        };
        // Each server numbers its panes from 0 again.
        let age = ptykeep_shared::sys::ticks().saturating_sub(self.server.process.started)
            / ptykeep_shared::sys::ticks_per_second();
        let began = (crate::time::now().wall / 1000).saturating_sub(age + 2);
        let look_up = |terminal: &ImportedTerminal| {
            if terminal.placed_at.is_some_and(|at| at < began) { None } else { terminal.tmux.as_ref().map(find) }
        };
        // The wrong server lacks a name too, and so does the right one after a rename.
        let found: HashSet<u32> =
            inventory.terminals.iter().filter_map(|terminal| Some(look_up(terminal)??.id)).collect();
        let is_explained = |pane: &ListedPane| found.contains(&pane.id) || pane.state.exit.is_some();
        let lack_is_proof = !found.is_empty() && self.panes.iter().all(is_explained);
        let locate = |terminal: &ImportedTerminal| match look_up(terminal) {
            Some(None) if lack_is_proof => PaneLocation::Gone,
            None | Some(None) => PaneLocation::Unknown,
            Some(Some(listed)) => {
                let process =
                    if listed.state.exit.is_none() { ProcessInfo::of(listed.pid).map(|info| info.id) } else { None };
                let pane = Pane { server: self.server.clone(), id: listed.id, process, unknown: Default::default() };
                PaneLocation::Found(Box::new((self.key_of(listed), pane, listed.state.clone())))
            }
        };
        inventory.terminals.iter().map(locate).collect()
    }
}
