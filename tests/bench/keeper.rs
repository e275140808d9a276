//! The keepers, and how each one's command line is used.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use ptykeep_client::Client;
use ptykeep_client::api::{Code, Method};
use ptykeep_drill::rig::Installation;
use ptykeep_drill::rig::command::{Captured, capture, quoted};
use ptykeep_shared::dir::Dir;
use serde::Serialize;
use serde_json::Value;

use crate::processes;
use crate::terminal::Terminal;
use crate::wait::{self, ms};

/// How long one command of a keeper's may run.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// No keeper: the program runs on the user's terminal, which `cat` drains while it is detached.
    Bare,
    Dtach,
    Shpool,
    Screen,
    Tmux,
    Rmux,
    /// In its lightest setup: one pane, and no frame, bar or plugin.
    Zellij,
    Ptykeep,
}

impl Kind {
    pub const PEERS: [Kind; 7] =
        [Kind::Bare, Kind::Dtach, Kind::Shpool, Kind::Screen, Kind::Tmux, Kind::Rmux, Kind::Zellij];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Bare => "bare",
            Kind::Dtach => "dtach",
            Kind::Shpool => "shpool",
            Kind::Screen => "screen",
            Kind::Tmux => "tmux",
            Kind::Rmux => "rmux",
            Kind::Zellij => "zellij",
            Kind::Ptykeep => "ptykeep",
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Install {
    #[serde(rename = "name")]
    pub kind: Kind,
    pub version: Option<String>,
    #[serde(skip)]
    executable: PathBuf,
}

impl Install {
    pub fn on_path(kind: Kind) -> Option<Install> {
        if kind == Kind::Bare {
            return Some(Install { kind, version: None, executable: PathBuf::new() });
        }
        let path = std::env::var_os("PATH")?;
        std::env::split_paths(&path).find_map(|folder| Install::within(kind, &folder).ok())
    }

    pub fn ptykeep(folder: &Path) -> anyhow::Result<Install> {
        Install::within(Kind::Ptykeep, folder).with_context(|| {
            format!("cannot run ptykeep in {}: build it, or name its folder with --with", folder.display())
        })
    }

    fn within(kind: Kind, folder: &Path) -> anyhow::Result<Install> {
        let executable = folder.join(kind.name()).canonicalize()?;
        let flag = match kind {
            Kind::Tmux | Kind::Rmux => "-V",
            Kind::Shpool => "version",
            _ => "--version",
        };
        let banner = String::from_utf8(Command::new(&executable).arg(flag).output()?.stdout)?;
        let version = banner.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        Ok(Install { kind, version: version.map(|word| word.trim_end_matches(',').to_owned()), executable })
    }
}

/// One private instance of a keeper. The run ends its processes.
pub struct Keeper {
    pub kind: Kind,
    pub installation: Installation,
    /// The columns and rows of new sessions and terminals.
    pub size: (u16, u16),
    executable: PathBuf,
    history: Option<usize>,
    /// The bare PTYs that nobody is attached to, each with whatever drains it.
    unattached: HashMap<String, (Terminal, Option<Child>)>,
}

impl Keeper {
    /// `history` is the lines of scrollback, if not the keeper's default.
    pub fn boot(install: &Install, mut installation: Installation, history: Option<usize>) -> anyhow::Result<Keeper> {
        installation.inherit_path();
        fs::set_permissions(&installation.home, fs::Permissions::from_mode(0o700))?;
        let (kind, executable) = (install.kind, install.executable.clone());
        let keeper = Keeper { kind, installation, size: (120, 40), executable, history, unattached: HashMap::new() };
        let scrollback = |setting: &str| history.map(|lines| format!("{setting} {lines}\n")).unwrap_or_default();
        let configure = |name: &str, text: String| fs::write(keeper.home().join(name), text);
        match kind {
            Kind::Bare | Kind::Dtach | Kind::Zellij => {}
            Kind::Tmux | Kind::Rmux => configure("conf", scrollback("set -g history-limit"))?,
            Kind::Screen => configure("conf", format!("deflogin off\n{}", scrollback("defscrollback")))?,
            Kind::Shpool => {
                configure("conf", format!("prompt_prefix = \"\"\n{}", scrollback("output_spool_lines =")))?;
                keeper.cli(&["daemon"]).spawn()?;
                wait::until("shpool's socket", ms(2), || keeper.home().join("sock").exists())?;
            }
            Kind::Ptykeep => {
                keeper.installation.configure(&scrollback("scrollback_lines ="))?;
                keeper.run(&["control", "start"])?;
            }
        }
        Ok(keeper)
    }

    /// Any program, in the keeper's environment and with its output dropped.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command: Command = self.installation.program(program);
        command.envs(["TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, self.home())));
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    pub fn home(&self) -> &Path {
        &self.installation.home
    }

    pub fn cli(&self, args: &[&str]) -> Command {
        let (mut command, socket, conf) =
            (self.command(&self.executable), self.home().join("sock"), self.home().join("conf"));
        match self.kind {
            Kind::Bare | Kind::Dtach | Kind::Ptykeep => &mut command,
            Kind::Shpool => command.args(["-D", "--socket"]).arg(socket).arg("-c").arg(conf),
            Kind::Screen => command.env("SCREENDIR", socket).env("SCREENRC", conf),
            Kind::Tmux | Kind::Rmux => command.arg("-S").arg(socket).arg("-f").arg(conf),
            Kind::Zellij => command.env("ZELLIJ_SOCKET_DIR", socket).env("ZELLIJ_CONFIG_FILE", conf),
        }
        .args(args);
        command
    }

    /// Runs a command of the keeper's. Returns its milliseconds, and what it printed.
    pub fn run(&self, args: &[&str]) -> anyhow::Result<(f64, Vec<u8>)> {
        wait::go_on()?;
        let line: String = format!("`{} {}`", self.kind.name(), args.join(" "));
        let said: Captured = capture(&mut self.cli(args), COMMAND_TIMEOUT).with_context(|| format!("{line} failed"))?;
        if !said.status.success() {
            bail!("{line} failed ({}): {:.300}", said.status, (said.stderr_text() + &said.stdout_text()).trim());
        }
        Ok((said.took.as_secs_f64() * 1e3, said.stdout))
    }

    /// Runs a command of ptykeep's with `--json`. Returns its milliseconds, and the parsed output.
    pub fn json(&self, args: &[&str]) -> anyhow::Result<(f64, Value)> {
        let (took, output) = self.run(&[args, &["--json"]].concat())?;
        Ok((took, serde_json::from_slice(&output)?))
    }

    /// Makes many requests of ptykeep's API, without a process for each.
    pub fn call_each<M: Method>(&self, params: impl Iterator<Item = Value>) -> anyhow::Result<()> {
        let mut client =
            Client::with_starter(Dir::at(&self.installation.dir)?, |_, _| Err(Code::Failed.error("control has gone")));
        for params in params {
            wait::go_on()?;
            client.call(&serde_json::from_value::<M>(params)?).context(M::NAME)?;
        }
        Ok(())
    }

    /// Starts a session, detached.
    pub fn start(&mut self, name: &str, argv: &[&str]) -> anyhow::Result<()> {
        let (cols, rows) = (self.size.0.to_string(), self.size.1.to_string());
        match self.kind {
            Kind::Bare => {
                let mut command = self.command(argv[0]);
                command.args(&argv[1..]);
                self.unattached.insert(name.to_owned(), (Terminal::open(command, self.size)?, None));
                return Ok(());
            }
            Kind::Dtach => self.run(&[&["-n", &format!("{name}.sock")], argv].concat()),
            Kind::Shpool => {
                let line = argv.iter().map(quoted).collect::<Vec<_>>().join(" ");
                self.run(&["attach", "-b", "-d", &self.home().to_string_lossy(), "-c", &line, name])
            }
            Kind::Screen => self.run(&[&["-dmS", name], argv].concat()),
            Kind::Tmux | Kind::Rmux => self.run(&[&["new", "-d", "-s", name, "-x", &cols, "-y", &rows], argv].concat()),
            Kind::Zellij => {
                self.configure_zellij(argv)?;
                self.run(&["attach", "-b", name])
            }
            Kind::Ptykeep => self.run(&[&["new", name, "--size", &format!("{cols}x{rows}"), "--"], argv].concat()),
        }
        .map(drop)
    }

    fn configure_zellij(&self, argv: &[&str]) -> anyhow::Result<()> {
        let (layout, lines) = (self.home().join("layout.kdl"), self.history.unwrap_or(10_000));
        let args: String = argv[1..].iter().map(|arg| format!(" {arg:?}")).collect();
        fs::write(&layout, format!("layout {{\npane borderless=true command={:?} {{\nargs{args}\n}}\n}}\n", argv[0]))?;
        let light = "show_startup_tips false\nshow_release_notes false\npane_frames false\nload_plugins {\n}\n";
        let conf = format!("default_layout {layout:?}\nscroll_buffer_size {lines}\n{light}");
        Ok(fs::write(self.home().join("conf"), conf)?)
    }

    pub fn attach(&mut self, name: &str) -> anyhow::Result<Terminal> {
        let client: Command = match self.kind {
            Kind::Bare => {
                let (terminal, drain) = self.unattached.remove(name).context("a bare PTY has one client")?;
                if let Some(mut drain) = drain {
                    drain.kill()?;
                    drain.wait()?;
                    rustix::io::ioctl_fionbio(&terminal.master, true)?;
                }
                return Ok(terminal);
            }
            Kind::Dtach => self.cli(&["-a", &format!("{name}.sock"), "-r", "winch"]),
            // If the session is gone, no shell is to stand in for it.
            Kind::Shpool => self.cli(&["attach", "-c", "false", name]),
            Kind::Screen => self.cli(&["-A", "-x", name]),
            Kind::Tmux | Kind::Rmux => self.cli(&["attach", "-t", name]),
            Kind::Zellij => self.cli(&["attach", name]),
            Kind::Ptykeep => self.cli(&["attach", "--no-create", name]),
        };
        Terminal::open(client, self.size)
    }

    pub fn detach(&mut self, name: &str, terminal: Terminal) -> anyhow::Result<()> {
        if self.kind == Kind::Bare {
            rustix::io::ioctl_fionbio(&terminal.master, false)?;
            let drain = self.command("cat").stdin(terminal.master.try_clone()?).spawn()?;
            self.unattached.insert(name.to_owned(), (terminal, Some(drain)));
        } else {
            terminal.close();
        }
        Ok(())
    }

    /// Lists the sessions, and checks their number. Returns the milliseconds, if the keeper has such a command.
    pub fn list(&self, sessions: usize) -> anyhow::Result<Option<f64>> {
        let (took, output) = match self.kind {
            Kind::Bare | Kind::Dtach => return Ok(None),
            Kind::Shpool => self.run(&["list"])?,
            Kind::Screen => self.run(&["-ls"])?,
            Kind::Tmux | Kind::Rmux | Kind::Zellij | Kind::Ptykeep => self.run(&["ls"])?,
        };
        let lines = memchr::memchr_iter(b'\n', &output).count();
        ensure!(lines >= sessions, "{sessions} sessions were listed in {lines} lines");
        Ok(Some(took))
    }

    /// The pids of ptykeep's control and host.
    pub fn daemons(&self) -> anyhow::Result<[u32; 2]> {
        let status = self.json(&["status"])?.1;
        match [&status["control"], &status["hosts"][0], &status["hosts"][1]].map(|daemon| daemon["pid"].as_u64()) {
            [Some(control), Some(host), None] => Ok([control as u32, host as u32]),
            _ => bail!("expected one control and one host: {status}"),
        }
    }

    /// The keeper's processes: with its clients, without its sessions' programs.
    pub fn pids(&self) -> anyhow::Result<Vec<u32>> {
        let mut pids = processes::descendants();
        // rmux's server is an executable beside its client.
        let is_its_own = |path: &Path| {
            path == self.executable || (self.kind == Kind::Rmux && path.parent() == self.executable.parent())
        };
        pids.retain(|pid| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| is_its_own(&path)));
        if self.kind == Kind::Ptykeep {
            pids.extend(self.daemons()?);
            pids.extend(self.json(&["status"])?.1["hosts"][0]["standby"]["pid"].as_u64().map(|pid| pid as u32));
            pids.sort_unstable();
            pids.dedup();
        }
        Ok(pids)
    }
}
