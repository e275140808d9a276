//! A folder with both executables, and how to tell that a process runs one of them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use crate::bad_usage::BadUsage;
use crate::rig::command::{capture, quoted};

pub const CONTROL: &str = "ptykeep";
pub const HOST: &str = "ptykeep-host";

#[derive(Clone, Debug)]
pub struct Executable {
    pub path: PathBuf,
    pub version: String,
    /// `None` for a script, which only stands for the executable that will run.
    fingerprint: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub folder: PathBuf,
    pub control: Executable,
    pub host: Executable,
    /// Its host says so when it is probed.
    pub has_standby: bool,
}

pub fn fingerprint(path: &Path) -> Option<u32> {
    fs::read(path).ok().filter(|bytes| !bytes.starts_with(b"#!")).map(|bytes| crc32fast::hash(&bytes))
}

/// Writes a shell script in which `$real` is the executable that it stands for.
pub fn write_script(path: &Path, real: &Path, body: &str) -> io::Result<()> {
    let _ = fs::remove_file(path);
    fs::write(path, format!("#!/bin/sh\nreal={}\n{body}\n", quoted(real)))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))
}

impl Executable {
    fn at(path: PathBuf, timeout: Duration) -> Result<Executable, BadUsage> {
        let bad = |why: String| BadUsage(format!("{} {why}", path.display()));
        if !path.is_file() {
            return Err(bad(format!("is missing: give a folder with both {CONTROL} and {HOST}")));
        }
        let said = capture(Command::new(&path).arg("--version"), timeout);
        let said = said.map_err(|error| bad(format!("cannot be run: {error}")))?;
        let banner: String = said.stdout_text();
        let version: Option<&str> = if said.status.success() { banner.split_whitespace().nth(1) } else { None };
        let version: String = version.ok_or_else(|| bad(format!("gives no version ({})", said.status)))?.to_owned();
        Ok(Executable { fingerprint: fingerprint(&path), path, version })
    }

    /// Whether this is the file with that fingerprint. Only for a script is the version that it claims believed.
    pub fn is(&self, fingerprint: Option<u32>, claimed: Option<&str>) -> bool {
        if self.fingerprint.is_some() { self.fingerprint == fingerprint } else { claimed == Some(&self.version) }
    }

    /// Replaces a file with this one, as an installer would.
    pub fn install(&self, path: &Path) -> io::Result<()> {
        if self.fingerprint.is_none() {
            return write_script(path, &self.path, r#"exec "$real" "$@""#);
        }
        let _ = fs::remove_file(path);
        fs::copy(&self.path, path).map(drop)
    }
}

impl Build {
    /// The build in a folder, or else the installed one.
    pub fn at(folder: Option<&Path>, timeout: Duration) -> Result<Build, BadUsage> {
        let folder: PathBuf = match folder {
            Some(folder) => {
                folder.canonicalize().map_err(|error| BadUsage(format!("cannot use {}: {error}", folder.display())))?
            }
            None => installed().ok_or_else(|| {
                BadUsage(format!("there is no {CONTROL} beside ptykeep-drill or on the PATH: give --from and --to"))
            })?,
        };
        if !folder.is_dir() {
            return Err(BadUsage(format!("{} is not a folder: give the one that it is in", folder.display())));
        }
        let control: Executable = Executable::at(folder.join(CONTROL), timeout)?;
        let host: Executable = Executable::at(folder.join(HOST), timeout)?;
        let probe = capture(Command::new(&host.path).arg("probe"), timeout).ok();
        let probe: Option<serde_json::Value> = probe.and_then(|said| serde_json::from_str(&said.stdout_text()).ok());
        Ok(Build { has_standby: probe.is_some_and(|said| said["standby"] == true), host, control, folder })
    }

    pub fn install(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        self.control.install(&folder.join(CONTROL))?;
        self.host.install(&folder.join(HOST))
    }

    pub fn describe(&self) -> String {
        format!("{} (control {}, host {})", self.folder.display(), self.control.version, self.host.version)
    }
}

/// The folder of the `ptykeep` beside this executable, or else of the one on the PATH.
pub fn installed() -> Option<PathBuf> {
    let beside: Option<PathBuf> = std::env::current_exe().ok().and_then(|own| Some(own.parent()?.to_owned()));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut files = beside.into_iter().chain(std::env::split_paths(&path)).map(|folder| folder.join(CONTROL));
    Some(files.find(|file| file.is_file())?.canonicalize().ok()?.parent()?.to_owned())
}
