//! A private installation with sessions in it, into which faults are injected.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};

use crate::builds::{Build, CONTROL};
use crate::checker::Checker;
use crate::cli::{Cli, Session};
use crate::config::HISTORY_SIZE;
use crate::janitor::{self, Janitor};
use crate::log::Log;
use crate::readers::{Readers, Role};
use crate::rig::Installation;
use crate::rig::command::capture;
use crate::rig::wait;
use crate::schedule::Program;
use crate::subject::{Subject, Workload};
use crate::workload::Ledger;

const SHELL: &str = r#": >> "$LAUNCHES/$$"; exec sh -i"#;

pub struct Testbed {
    /// Declared before the janitor, so that its readers end before the daemons do.
    pub checker: Checker,
    janitor: Janitor,
    pub workspaces: usize,
    pub flood_rate: Option<u32>,
    pub history_size: u64,
    started: usize,
}

impl Testbed {
    /// Installs a build as an app would, and starts it. With `attach`, the drill's own library reads and types too.
    pub fn new(build: &Build, log: Arc<Log>, timeout: Duration, attach: bool) -> anyhow::Result<Testbed> {
        let janitor: Janitor = Janitor::new()?;
        let installation: Installation = janitor.installation.clone();
        build.install(&installation.root().join("installed")).context("cannot copy the executables")?;
        let cli = Cli { executable: build.control.path.clone(), installation: Some(installation.clone()), timeout };
        let dir: Dir = Dir::at(&installation.dir)?;
        let readers: Option<Readers> = attach.then(|| Readers::start(dir, Arc::clone(&log)));
        Ok(Testbed {
            checker: Checker::new(cli, log, readers, Some(installation)),
            janitor,
            workspaces: 1,
            flood_rate: None,
            history_size: HISTORY_SIZE,
            started: 0,
        })
    }

    pub fn installation(&self) -> &Installation {
        &self.janitor.installation
    }

    /// The CLI in the folder that updates replace.
    pub fn installed(&self) -> Cli {
        self.checker.cli.through(self.installation().root().join("installed").join(CONTROL))
    }

    /// The directory in which the sessions of a workspace run.
    pub fn directory(&self, workspace: usize) -> PathBuf {
        self.installation().root().join("work").join(workspace.to_string())
    }

    /// The options and command with which a session that reports to `launches` is started.
    pub fn launch_args(&self, program: Program, launches: &str) -> Vec<String> {
        let drill: String = janitor::own_copy(self.installation()).to_string_lossy().into_owned();
        let rate: Option<String> =
            if program == Program::Flood { self.flood_rate.map(|it| format!("--rate={it}")) } else { None };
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
        let (launches, cwd): (PathBuf, PathBuf) =
            (self.installation().root().join("launches").join(&name), self.directory(workspace));
        fs::create_dir_all(&launches).and_then(|()| fs::create_dir_all(&cwd))?;
        let (workspace, cwd) = (format!("workspace-{workspace}"), cwd.to_string_lossy());
        let launch: Vec<String> = self.launch_args(program, &launches.to_string_lossy());
        let options = ["new", &name, "--workspace", &workspace, "--cwd", &cwd, "--size", "80x24"].into_iter();
        let args: Vec<&str> = options.chain(launch.iter().map(String::as_str)).collect();
        let session: Session =
            self.checker.cli.ask(&args).with_context(|| format!("cannot start the session {name}"))?;
        let reported = || -> Option<(ProcessId, Option<Ledger>)> {
            let file: fs::DirEntry = fs::read_dir(&launches).ok()?.next()?.ok()?;
            let pid: u32 = file.file_name().to_str()?.parse().ok()?;
            let ledger = if program == Program::Shell { None } else { Some(Ledger::open(&file.path(), pid)?) };
            Some((ProcessInfo::of(pid)?.id, ledger))
        };
        let (leader, ledger) = wait::until(self.checker.timeout(), || reported().ok_or(()))
            .map_err(|()| anyhow!("the session {name} was made, and its program never ran"))?;
        let workload: Option<Workload> = ledger.map(|ledger| Workload::new(&session, ledger, 0, self.history_size));
        let mortal: bool = program == Program::Exit;
        let subject: Subject = Subject { launches: Some(launches), mortal, ..Subject::new(session, leader, workload) };
        self.checker.add(subject, [None, Some(Role::Typist), Some(Role::Viewer)][number % 3]);
        Ok(())
    }

    /// The last lines of the daemons' logs, which go when the testbed does.
    pub fn logs(&self) -> Option<String> {
        let said = capture(self.checker.cli.command().args(["logs", "--lines", "300"]), self.checker.timeout());
        said.ok().filter(|said| said.status.success()).map(|said| said.stdout_text())
    }
}
