//! Deleted and damaged files.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::player::{Played, Player, Trouble};
use crate::checks::Check;
use crate::wait;

fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, fs::FileType)> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|it| Some((it.path(), it.file_type().ok()?)))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    entries(folder).flat_map(|(path, kind)| if kind.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl Player {
    pub(super) fn delete_sockets(&mut self) -> Played {
        let sockets = entries(&self.stage.root().state()).filter(|(_, kind)| kind.is_socket());
        let deleted: Vec<PathBuf> =
            sockets.map(|(path, _)| path).filter(|path| fs::remove_file(path).is_ok()).collect();
        let missing = || deleted.iter().find(|path| !path.exists()).map_or(Ok(None), Err);
        wait::until(self.stage.judge.patience(), missing)
            .map_err(|path| Trouble::Broken(Check::Recovery, format!("{} was not made again", path.display())))
    }

    /// An app's update removes what was installed, and then each daemon has to bring the other back.
    pub(super) fn delete_executables(&mut self) -> Played {
        fs::remove_dir_all(self.stage.root().join("installed"))?;
        let killed: Played = self.kill_control().and_then(|_| self.recover()).and_then(|()| self.kill_host());
        self.releases.running().install(&self.stage.root().join("installed"))?;
        killed
    }

    pub(super) fn damage_store(&mut self) -> Played {
        let folder: PathBuf = self.stage.root().state().join("store");
        if !folder.is_dir() {
            return Err(Trouble::Skipped("this build keeps its store where the drill does not look".to_owned()));
        }
        let judge = &mut self.stage.judge;
        judge.keeper.tell(&["control", "stop"])?;
        let how: &str = ["emptied", "truncated", "garbled"][self.random.below(3) as usize];
        for path in files_under(&folder) {
            let mut bytes: Vec<u8> = fs::read(&path)?;
            match how {
                "emptied" => bytes.clear(),
                "truncated" => bytes.truncate(self.random.below(bytes.len() as u64 + 1) as usize / 2),
                _ => bytes.iter_mut().step_by(61).for_each(|byte| *byte ^= self.random.next() as u8),
            }
            fs::write(path, bytes)?;
        }
        // Only live sessions can be found again without the store.
        judge.forgotten.extend(judge.ended.drain(..).map(|subject| subject.session.id));
        judge.keeper.tell(&["control", "start"])?;
        Ok(Some(how.to_owned()))
    }

    pub(super) fn delete_directories(&mut self, count: usize) -> Played {
        let directories = (1..=self.stage.workspaces).map(|workspace| self.stage.directory(workspace));
        let deleted: usize = directories.filter(|path| fs::remove_dir_all(path).is_ok()).take(count).count();
        Ok(Some(format!("of {deleted} workspaces")))
    }
}
