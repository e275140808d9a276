//! How a stored thing says which format it has, and the refusal of one that is too new.

/// Something that a later release has written, and that this one must leave as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it has {what} format {found}, and this release reads up to format {known}")]
pub struct Newer {
    /// The kind of thing, such as `journal`.
    pub what: &'static str,
    /// Its format.
    pub found: u32,
    /// The newest that this build reads.
    pub known: u32,
}

/// The first eight bytes of a binary file: four that give its kind, its version, and the complement of that.
///
/// The complement keeps a damaged file from passing for a newer one, which would never be replaced.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub(crate) what: &'static str,
    pub(crate) magic: [u8; 4],
    /// The version that this build writes.
    pub version: u16,
}

impl Tag {
    /// Its length.
    pub const LENGTH: usize = 8;

    /// As it is stored.
    pub const fn bytes(self) -> [u8; Tag::LENGTH] {
        let ([a, b, c, d], [low, high]) = (self.magic, self.version.to_le_bytes());
        [a, b, c, d, low, high, !low, !high]
    }

    /// Whether a file that begins so is a later version of this kind.
    pub fn newer(self, start: &[u8]) -> Option<Newer> {
        let version = u16::from_le_bytes([*start.get(4)?, *start.get(5)?]);
        let newer = Newer { what: self.what, found: version.into(), known: self.version.into() };
        (version > self.version && start.starts_with(&Tag { version, ..self }.bytes())).then_some(newer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_later_version_is_newer_and_no_damaged_byte_makes_one() {
        let tag = Tag { what: "test", magic: *b"test", version: 2 };
        let found = |version| tag.newer(&Tag { version, ..tag }.bytes()).map(|newer| newer.found);
        assert_eq!([1, 2, 3, 700].map(found), [None, None, Some(3), Some(700)]);
        for (at, byte) in (0..Tag::LENGTH).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut bytes = tag.bytes();
            bytes[at] = byte;
            assert_eq!(tag.newer(&bytes), None);
        }
    }
}
