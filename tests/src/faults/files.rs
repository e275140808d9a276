//! Deleted and damaged files.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::daemons;
use super::injector::{Injector, StepError, StepResult};
use crate::promise::Check;
use crate::rig::wait;

fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, fs::FileType)> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|it| Some((it.path(), it.file_type().ok()?)))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    entries(folder).flat_map(|(path, kind)| if kind.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn delete_sockets(injector: &mut Injector) -> StepResult {
    let sockets = entries(&injector.testbed.installation().dir).filter(|(_, kind)| kind.is_socket());
    let deleted: Vec<PathBuf> = sockets.map(|(path, _)| path).filter(|path| fs::remove_file(path).is_ok()).collect();
    let missing = || deleted.iter().find(|path| !path.exists()).map_or(Ok(None), Err);
    wait::until(injector.testbed.checker.timeout(), missing)
        .map_err(|path| StepError::Broken(Check::Recovery, format!("{} was not made again", path.display())))
}

/// An app's update removes what was installed, and then each daemon has to bring the other back.
pub fn delete_executables(injector: &mut Injector) -> StepResult {
    fs::remove_dir_all(injector.testbed.installation().root().join("installed"))?;
    let killed: StepResult =
        daemons::kill_control(injector).and_then(|_| injector.recover()).and_then(|()| daemons::kill_host(injector));
    injector.releases.running().install(&injector.testbed.installation().root().join("installed"))?;
    killed
}

pub fn damage_store(injector: &mut Injector) -> StepResult {
    let folder: PathBuf = injector.testbed.installation().dir.join("store");
    if !folder.is_dir() {
        return Err(StepError::Skipped("this build keeps its store where the drill does not look".to_owned()));
    }
    let checker = &mut injector.testbed.checker;
    checker.cli.tell(&["control", "stop"])?;
    let how: &str = ["emptied", "truncated", "garbled"][injector.random.below(3) as usize];
    for path in files_under(&folder) {
        let mut bytes: Vec<u8> = fs::read(&path)?;
        match how {
            "emptied" => bytes.clear(),
            "truncated" => bytes.truncate(injector.random.below(bytes.len() as u64 + 1) as usize / 2),
            _ => bytes.iter_mut().step_by(61).for_each(|byte| *byte ^= injector.random.next_u64() as u8),
        }
        fs::write(path, bytes)?;
    }
    // Only live sessions can be found again without the store.
    checker.forgotten.extend(checker.ended.drain(..).map(|subject| subject.session.id));
    checker.cli.tell(&["control", "start"])?;
    Ok(Some(how.to_owned()))
}

pub fn delete_directories(injector: &mut Injector, count: usize) -> StepResult {
    let directories = (1..=injector.testbed.workspaces).map(|workspace| injector.testbed.directory(workspace));
    let deleted: usize = directories.filter(|path| fs::remove_dir_all(path).is_ok()).take(count).count();
    Ok(Some(format!("of {deleted} workspaces")))
}
