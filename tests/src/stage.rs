//! A private installation with sessions in it, on which faults are played.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use serde::Deserialize;

use crate::arena::{Arena, HISTORY_SIZE, Root};
use crate::builds::{Build, CONTROL};
use crate::judge::Judge;
use crate::keeper::{Keeper, Session};
use crate::log::Log;
use crate::readers::{Readers, Role};
use crate::subject::{Subject, Workload};
use crate::wait;
use crate::workload::Ledger;

const SHELL: &str = r#": >> "$LAUNCHES/$$"; exec sh -i"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    Flood,
    Lines,
    Screen,
    Shell,
    /// Prints lines until it is told to end, in the middle of a fault. Another then takes its place.
    Exit,
}

pub struct Stage {
    /// Before the arena, so that its readers end before the daemons do.
    pub judge: Judge,
    pub arena: Arena,
    pub workspaces: usize,
    pub flood_rate: Option<u32>,
    pub history_size: u64,
    started: usize,
}

impl Stage {
    /// Installs a build as an app would, and starts it. With `attach`, the drill's own library reads and types too.
    pub fn new(build: &Build, log: Arc<Log>, patience: Duration, attach: bool) -> anyhow::Result<Stage> {
        let arena: Arena = Arena::new()?;
        let root: Root = arena.root.clone();
        build.install(&root.join("installed")).context("cannot copy the executables")?;
        let keeper = Keeper { executable: build.control.path.clone(), environment: Some(root.environment()), patience };
        let dir: Dir = Dir::at(root.state())?;
        let readers: Option<Readers> = attach.then(|| Readers::start(dir, Arc::clone(&log)));
        Ok(Stage {
            judge: Judge::new(keeper, log, readers, Some(root)),
            arena,
            workspaces: 1,
            flood_rate: None,
            history_size: HISTORY_SIZE,
            started: 0,
        })
    }

    pub fn root(&self) -> &Root {
        &self.arena.root
    }

    /// The CLI in the folder that updates replace.
    pub fn installed(&self) -> Keeper {
        self.judge.keeper.through(self.root().join("installed").join(CONTROL))
    }

    /// The directory in which the sessions of a workspace run.
    pub fn directory(&self, workspace: usize) -> PathBuf {
        self.root().join("work").join(workspace.to_string())
    }

    /// The options and command with which a session that reports to `launches` is started.
    pub fn launch_args(&self, program: Program, launches: &str) -> Vec<String> {
        let drill: String = self.root().drill().to_string_lossy().into_owned();
        let rate: Option<String> =
            self.flood_rate.filter(|_| program == Program::Flood).map(|it| format!("--rate={it}"));
        let workload = |kind: &'static str| vec!["--", &drill, "workload", "--kind", kind, "--ledgers", launches];
        let variable: String = format!("LAUNCHES={launches}");
        let args: Vec<&str> = match program {
            Program::Shell => vec!["--env", &variable, "--", "sh", "-c", SHELL],
            Program::Flood => workload("flood"),
            Program::Screen => workload("screen"),
            Program::Lines | Program::Exit => workload("lines"),
        };
        args.into_iter().map(str::to_owned).chain(rate).collect()
    }

    pub fn start_session(&mut self, program: Program) -> anyhow::Result<()> {
        let (number, workspace): (usize, usize) = (self.started + 1, self.started % self.workspaces + 1);
        self.started = number;
        let name: String = format!("{program:?}-{number}").to_lowercase();
        let (launches, cwd): (PathBuf, PathBuf) = (self.root().join("launches").join(&name), self.directory(workspace));
        fs::create_dir_all(&launches).and_then(|()| fs::create_dir_all(&cwd))?;
        let (workspace, cwd) = (format!("workspace-{workspace}"), cwd.to_string_lossy());
        let launch: Vec<String> = self.launch_args(program, &launches.to_string_lossy());
        let options = ["new", &name, "--workspace", &workspace, "--cwd", &cwd, "--size", "80x24"].into_iter();
        let args: Vec<&str> = options.chain(launch.iter().map(String::as_str)).collect();
        let session: Session =
            self.judge.keeper.ask(&args).with_context(|| format!("cannot start the session {name}"))?;
        let reported = || -> Option<(ProcessId, Option<Ledger>)> {
            let file: fs::DirEntry = fs::read_dir(&launches).ok()?.next()?.ok()?;
            let pid: u32 = file.file_name().to_str()?.parse().ok()?;
            let ledger = if program == Program::Shell { None } else { Some(Ledger::open(&file.path(), pid)?) };
            Some((ProcessInfo::of(pid)?.id, ledger))
        };
        let (leader, ledger) = wait::until(self.judge.patience(), || reported().ok_or(()))
            .map_err(|()| anyhow!("the session {name} was made, and its program never ran"))?;
        let workload: Option<Workload> = ledger.map(|ledger| Workload::new(&session, ledger, 0, self.history_size));
        let mortal: bool = program == Program::Exit;
        let subject: Subject = Subject { launches: Some(launches), mortal, ..Subject::new(session, leader, workload) };
        self.judge.add(subject, [None, Some(Role::Typist), Some(Role::Viewer)][number % 3]);
        Ok(())
    }

    /// The last lines of the daemons' logs, which go when the stage does.
    pub fn logs(&self) -> Option<String> {
        let said =
            crate::keeper::capture(self.judge.keeper.command().args(["logs", "--lines", "300"]), self.judge.patience());
        said.ok().filter(|said| said.status.success()).map(|said| said.stdout)
    }
}
