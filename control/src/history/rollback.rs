//! Leaves the histories as release 0.1.0 can use them, and takes them back from it.

use std::fs;
use std::path::{Path, PathBuf};

use ptykeep_migration::blocks;
use ptykeep_shared::ids::Incarnation;

use super::{Archive, Journal, Usage};

/// Has a folder of compressed segments for each history, if they would have filled `disk_size`. That release counts them, cannot drop
/// them, and would drop scrollback instead. Otherwise they stay with their history, and so are deleted with it.
const ASIDE: &str = "history.aside";

fn compressed_segments(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(blocks::ENDING))
}

fn move_segments(from: &Path, to: &Path) -> std::io::Result<()> {
    compressed_segments(from).try_for_each(|entry| fs::rename(entry.path(), to.join(entry.file_name())))
}

fn size_of_segments(folder: &Path) -> u64 {
    compressed_segments(folder).filter_map(|entry| Some(entry.metadata().ok()?.len())).sum()
}

/// Gives each history plain copies of its latest output, as far as `disk_size` and half of the disk's free space allow.
pub fn leave_for_earlier_release(archive: &Archive) {
    let mut histories: Vec<(u64, Incarnation, Journal)> = Vec::new();
    for incarnation in archive.incarnations().into_iter().filter(|&it| archive.refusal(it).is_none()) {
        let journal: Journal = Journal::open(&archive.folder(incarnation), archive.history_size);
        let length: usize = journal.start().map_or(0, |start| journal.end().since(start));
        histories.push((length.min(archive.history_size) as u64, incarnation, journal));
    }
    histories.sort_by_key(|(wanted, ..)| *wanted);
    let compressed: u64 = histories.iter().map(|(_, it, _)| size_of_segments(&archive.folder(*it))).sum();
    let (used, wanted): (u64, u64) = (Usage::measure(&archive.root).total, histories.iter().map(|(it, ..)| it).sum());
    let must_move: bool = archive.quota.room_beside(used) < wanted + compressed;
    let free: u64 = rustix::fs::statvfs(&archive.root).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
    let mut room: u64 =
        archive.quota.room_beside(used.saturating_sub(if must_move { compressed } else { 0 })).min(free / 2);
    for (left, (wanted, incarnation, mut journal)) in (1..=histories.len() as u64).rev().zip(histories) {
        let (share, aside): (u64, PathBuf) =
            (wanted.min(room / left), archive.root.join(ASIDE).join(incarnation.to_string()));
        room -= share;
        if let Err(error) = journal.copy_latest(share as usize) {
            tracing::warn!("cannot copy the journal of {incarnation} for the earlier release: {error}");
        }
        if must_move && fs::create_dir_all(&aside).is_ok() {
            let _ = move_segments(&archive.folder(incarnation), &aside);
        }
    }
}

/// Before any history is opened. What was set aside of one that has been deleted meanwhile goes too.
pub fn take_back(archive: &Archive) {
    for entry in fs::read_dir(archive.root.join(ASIDE)).into_iter().flatten().flatten() {
        let folder: PathBuf = archive.root.join("history").join(entry.file_name());
        if !folder.exists() || move_segments(&entry.path(), &folder).is_ok() {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    let _ = fs::remove_dir(archive.root.join(ASIDE));
}
