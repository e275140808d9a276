//! Writes and reads the backup file. All of this blocks, and is for another thread than control's own.

mod read;
mod write;

pub use read::{Unpacked, header_of, unpack};
pub use write::{Piece, Writer, pieces_in};
