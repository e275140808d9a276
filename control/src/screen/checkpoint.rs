//! A screen's stored form: a header, then its snapshot. Any emulator can load that, whatever its internals.
//!
//! The header is `PKSC`, then in little-endian order the version, columns and rows (16 bits each) and the
//! snapshot's length (64 bits).

use ptykeep_shared::size::Size;

use super::Screen;

const MAGIC: &[u8] = b"PKSC";
const VERSION: u16 = 1;

/// Why stored bytes could not be made into a screen.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCheckpoint {
    /// It is cut short, or is no checkpoint at all.
    #[error("the screen's checkpoint is damaged")]
    Damaged,
    /// Another release wrote it.
    #[error("the screen's checkpoint has format {0}, and this build reads format {VERSION}")]
    UnknownVersion(u16),
}

impl Screen {
    /// The whole state, for [`Screen::from_checkpoint`].
    pub fn checkpoint(&self) -> Vec<u8> {
        let snapshot = self.snapshot(true);
        let fields = [VERSION, self.size().cols(), self.size().rows()].map(u16::to_le_bytes);
        [MAGIC, fields.as_flattened(), &(snapshot.len() as u64).to_le_bytes(), &snapshot].concat()
    }

    /// The screen that made a checkpoint, ready for the byte that came next.
    pub fn from_checkpoint(bytes: &[u8], scrollback_lines: usize) -> Result<Screen, BadCheckpoint> {
        let mut rest = bytes.strip_prefix(MAGIC).ok_or(BadCheckpoint::Damaged)?;
        let version = u16::from_le_bytes(take(&mut rest)?);
        if version != VERSION {
            return Err(BadCheckpoint::UnknownVersion(version));
        }
        let (cols, rows) = (u16::from_le_bytes(take(&mut rest)?), u16::from_le_bytes(take(&mut rest)?));
        let size = Size::new(cols, rows).map_err(|_| BadCheckpoint::Damaged)?;
        if u64::from_le_bytes(take(&mut rest)?) != rest.len() as u64 {
            return Err(BadCheckpoint::Damaged);
        }
        let mut screen = Screen::new(size, scrollback_lines);
        screen.feed(rest);
        Ok(screen)
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], BadCheckpoint> {
    let (field, rest) = bytes.split_first_chunk().ok_or(BadCheckpoint::Damaged)?;
    *bytes = rest;
    Ok(*field)
}
