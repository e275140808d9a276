//! The note: what control needs to know a session again if its store is gone. The host does not read it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Ring;

/// The longest note.
pub const NOTE_LIMIT: usize = 96 << 10;

impl Ring {
    /// Replaces the note. One that is too long, or whose writer dies, leaves none.
    pub fn set_note(&self, note: &[u8]) {
        let header = self.header();
        for (stored, &byte) in header.note.iter().zip(note) {
            stored.store(byte, Relaxed);
        }
        header.note_seal.store(u64::from(crc32fast::hash(note)) << 32 | note.len() as u64, Release);
    }

    /// The note, if it is whole.
    pub fn note(&self) -> Option<Vec<u8>> {
        let seal = self.header().note_seal.load(Acquire);
        let note: Vec<u8> = self.header().note.get(..seal as u32 as usize)?.iter().map(|b| b.load(Relaxed)).collect();
        (u64::from(crc32fast::hash(&note)) == seal >> 32).then_some(note)
    }
}
