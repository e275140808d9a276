//! Removes the drill's installation when the drill ends, even if it is killed.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, io};

use anyhow::{Context, ensure};
use ptykeep_shared::sys::isolate;

use crate::config;
use crate::rig::{Installation, command};

const PREFIX: &str = "ptykeep-drill-";

/// Where an installation has its copy of the drill's executable, which a rebuild does not replace.
pub fn own_copy(installation: &Installation) -> PathBuf {
    installation.root().join("ptykeep-drill")
}

/// Owns an installation, and a second process that removes it if this one dies first.
pub struct Janitor {
    pub installation: Installation,
    process: Child,
}

fn start_process(installation: &Installation) -> io::Result<Child> {
    config::write(installation, config::HISTORY_SIZE, None)?;
    fs::copy(std::env::current_exe()?, own_copy(installation))?;
    let mut janitor: Command = Command::new(own_copy(installation));
    janitor.arg("janitor").arg(installation.root()).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command::spawn(isolate(&mut janitor))
}

impl Janitor {
    /// Makes a new installation in the temporary folder.
    pub fn new() -> anyhow::Result<Janitor> {
        let mut installation: Installation = Installation::create(&std::env::temp_dir(), PREFIX)
            .context("cannot make a private directory: set TMPDIR")?;
        installation.cwd = PathBuf::from("/");
        installation.inherit_path();
        let process: Child = start_process(&installation)
            .inspect_err(|_| installation.remove())
            .with_context(|| format!("cannot work in {}: set TMPDIR", installation.root().display()))?;
        Ok(Janitor { installation, process })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.installation.remove();
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// The second process. It waits for the end of standard input, which comes when the drill dies.
pub fn serve(root: &Path) -> anyhow::Result<()> {
    let installation: Installation = Installation::at(root.to_owned());
    let has_prefix: bool = root.file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()));
    let runs_from_there: bool = std::env::current_exe()? == own_copy(&installation);
    ensure!(
        has_prefix && runs_from_there && installation.dir.join("config.toml").exists(),
        "only the drill starts its janitor"
    );
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    installation.remove();
    Ok(())
}
