//! Files that cannot be read: config.toml, the store and its backup.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ptykeep_migration::store::{Manifest, Unusable};

use super::phrases::quoted;
use super::{Fault, Installation, Report, Severity};
use crate::config::Config;
use crate::file::temporary_path;
use crate::installation::{Generation, first_line, is_running, stop_child};
use crate::store::{self, Verdict};

const STORE_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

pub fn check_config(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    if let Err(error) = Config::read(&installation.dir) {
        let message =
            format!("restarts and upgrades are refused, and a crash brings back older settings, because of {error}");
        report.warning(Fault::ConfigBroken, message, "correct or remove that, and run `ptykeep control restart`");
    }
    Ok(())
}

pub fn check_store(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let entries = fs::read_dir(installation.dir.path()).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(store::SET_ASIDE)) {
        let message = "a damaged store was set aside, and its backup took its place: the last changes may be missing";
        let remedy =
            format!("see that `ptykeep ls --all` has your sessions, and run `rm -r {}`", quoted(&entry.path()));
        report.warning(Fault::StoreSetAside, message, remedy);
    }
    let is_down = installation.settled_status()?.control.is_none();
    let Some(folder) = Generation::current(&installation.dir).map(|current| current.store()) else { return Ok(()) };
    let stamp = installation.stamp();
    let backup_damage = match installation.backup() {
        Some(Ok(_)) => None,
        Some(Err(Unusable::Damaged(why))) => Some(why.as_str()),
        Some(Err(newer)) => bail!("only a newer ptykeep can read it: {newer}"),
        // No control has got as far as its first commit.
        None if stamp.is_none() => return Ok(()),
        None if !is_down && !installation.control_answers() => {
            bail!("control, which does not answer, may be writing its first backup")
        }
        None => Some("it is missing"),
    };
    if let Some(why) = backup_damage {
        let message = format!("damage to the store could not be mended, since store.backup is unusable: {why}");
        report.warning(Fault::StoreBackupDamaged, message, "any change writes it anew, such as `ptykeep new -- true`");
    }
    // A running control has checked every record, and has them in memory.
    if is_down && let Some(why) = damage_in(&folder, stamp.and_then(Result::ok))? {
        if is_running(&installation.dir) {
            bail!("control was started while the store was being read: try again");
        }
        let remedy = match backup_damage {
            None => "run `ptykeep control start`, which sets it aside and goes on from its backup",
            Some(_) => {
                "run `ptykeep control start`, which sets it aside and finds the live sessions; the others are lost"
            }
        };
        let message = format!("the store {} is damaged: {why}", folder.display());
        report.find(Severity::danger_if(backup_damage.is_some()), Fault::StoreDamaged, message, remedy);
    }
    Ok(())
}

/// The database writes when it is opened, and damage can abort its reader. So another process reads a private copy.
fn damage_in(folder: &Path, stamp: Option<Manifest>) -> anyhow::Result<Option<String>> {
    // A rebuild may have been cut short just before its last step, which the next control takes.
    let Some(database) = [folder.join("db"), temporary_path(&folder.join("db"))].into_iter().find(|path| path.exists())
    else {
        return Ok(Some("it is missing".to_owned()));
    };
    let scratch = tempfile::tempdir().context("cannot make a temporary directory for a copy")?;
    let copy = scratch.path().join("db");
    fs::DirBuilder::new().mode(0o700).create(&copy)?;
    store::copy(&database, &copy).context("cannot copy it to a temporary directory")?;
    let mut command = Command::new(crate::sys::own_executable());
    command.args(["control", "check-store"]).arg(&copy);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = ptykeep_shared::sys::isolate(&mut command).spawn().context("cannot start its reader")?;
    let line = first_line(&mut child, Instant::now() + STORE_CHECK_TIMEOUT);
    let ending = stop_child(child, line.is_some());
    Ok(match serde_json::from_str(&line.context("reading it took too long")?) {
        Ok(Verdict::Sound { commits }) => {
            stamp.is_some_and(|stamp| stamp.commits > commits).then(|| "its last changes are missing".to_owned())
        }
        Ok(Verdict::Damaged(why)) => Some(why),
        Ok(Verdict::Unread(why)) => bail!(why),
        Err(_) => Some(format!("opening it crashes ({ending})")),
    })
}
