//! Streams members into a temporary file, which takes the backup's name once it is whole and on the disk.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use ptykeep_migration::backup::{MEMBER_LIMIT, Member};
use ptykeep_shared::ids::{Incarnation, stable_hash};
use ptykeep_shared::step;
use tempfile::NamedTempFile;

/// A file of a history as it was when it was opened, however it is added to or pruned afterwards.
pub struct Piece {
    member: Member,
    file: File,
    length: u64,
}

/// Opens a history's files. This one is for control's own thread, which is then not in the middle of a write.
pub fn pieces_in(folder: &Path, incarnation: Incarnation) -> io::Result<Vec<Piece>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut pieces: Vec<Piece> = Vec::new();
    for entry in entries {
        let entry = entry?;
        if let Some(member) = Member::of_history(incarnation, &entry.file_name().to_string_lossy()) {
            let file = File::open(entry.path())?;
            pieces.push(Piece { member, length: file.metadata()?.len(), file });
        }
    }
    pieces.sort_by_key(|piece| piece.member.name());
    Ok(pieces)
}

/// Dropping it removes the temporary file.
pub struct Writer {
    archive: tar::Builder<GzEncoder<BufWriter<NamedTempFile>>>,
    path: PathBuf,
    /// The members' time, in seconds since 1970.
    time: u64,
}

impl Writer {
    /// An installation has one temporary file for a path, so the next attempt removes what a crash has left.
    pub fn begin(path: PathBuf, installation: &Path, time: u64) -> io::Result<Writer> {
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        let both = [installation, &path].map(|path| path.as_os_str().as_encoded_bytes()).concat();
        let name = format!("ptykeep-{:016x}.draft", stable_hash(&both));
        let _ = fs::remove_file(folder.join(&name));
        let open = |temporary: &Path| crate::file::create_private(temporary);
        let temporary = tempfile::Builder::new().prefix(&name).rand_bytes(0).make_in(folder, open)?;
        let archive = tar::Builder::new(GzEncoder::new(BufWriter::new(temporary), Compression::fast()));
        Ok(Writer { archive, path, time })
    }

    pub fn add(&mut self, member: Member, length: u64, content: impl Read) -> io::Result<()> {
        if length > MEMBER_LIMIT {
            return Err(io::Error::other(format!("{} would be over {} MiB", member.name(), MEMBER_LIMIT >> 20)));
        }
        let mut header = tar::Header::new_ustar();
        header.set_size(length);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.time);
        // A segment that was torn may have been begun again since. Zeros read as a gap.
        self.archive.append_data(&mut header, member.name(), content.chain(io::repeat(0)).take(length))
    }

    pub fn add_pieces(&mut self, pieces: Vec<Piece>) -> io::Result<()> {
        pieces.into_iter().try_for_each(|piece| self.add(piece.member, piece.length, piece.file))
    }

    pub fn finish(self, may_replace: bool) -> io::Result<()> {
        let temporary = self.archive.into_inner()?.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        temporary.as_file().sync_all()?;
        step!("backup-written");
        if may_replace { temporary.persist(&self.path) } else { temporary.persist_noclobber(&self.path) }?;
        // Not every file system can sync a folder.
        let _ = self.path.parent().map(|folder| File::open(folder)?.sync_all());
        step!("backup-named");
        Ok(())
    }
}
