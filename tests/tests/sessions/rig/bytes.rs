//! Searching and comparing long streams.

pub fn count(bytes: &[u8], part: impl AsRef<[u8]>) -> usize {
    bytes.windows(part.as_ref().len()).filter(|window| *window == part.as_ref()).count()
}

/// Like `assert_eq!`, but shows only the place where two long streams part.
#[track_caller]
pub fn assert_same(got: &[u8], wanted: &[u8], what: &str) {
    let at = got.iter().zip(wanted).take_while(|(one, other)| one == other).count();
    let near = |bytes: &[u8]| bytes[at.saturating_sub(20)..bytes.len().min(at + 40)].escape_ascii().to_string();
    assert!(
        got == wanted,
        "{what}: {} bytes for {}; at {at}, {} for {}",
        got.len(),
        wanted.len(),
        near(got),
        near(wanted)
    );
}
