//! How many columns text takes, as programs count them.

use unicode_properties::{GeneralCategory, UnicodeEmoji, UnicodeGeneralCategory};
use unicode_segmentation::GraphemeCursor;
use unicode_width::UnicodeWidthChar;

const EMOJI_PRESENTATION: char = '\u{fe0f}';

/// The columns that a character takes according to glibc's `wcwidth`, or `None` for a control.
///
/// `unicode-width` has the newer tables, but departs from glibc in the cases below.
#[inline]
pub(super) fn width(character: char) -> Option<usize> {
    let listed: usize = character.width()?;
    Some(match u32::from(character) {
        // The soft hyphen, signs that span the digits after them, and two Khmer signs.
        0xad | 0x605 | 0x70f | 0x890 | 0x891 | 0x8e2 | 0x17a4 | 0x17d8 => 1,
        // Hangul vowels and final consonants, which join the initial one.
        0x1160..=0x11ff | 0xd7b0..=0xd7ff => 0,
        // Joiners and format characters.
        0x2d7f | 0xfff9..=0xfffb | 0x1171e | 0x13430..=0x13438 => 0,
        // Tone marks, a filler and circled numbers in East Asian blocks.
        0x302e | 0x302f | 0x3164 | 0x3248..=0x324f | 0x16ff0 | 0x16ff1 => 2,
        // Trigrams and counting rods, which only Unicode 16 made wide.
        0x2630..=0x2637 | 0x268a..=0x268f | 0x1d300..=0x1d376 => 1,
        _ if listed == 0 && takes_room(character) => 1,
        _ => listed,
    })
}

/// Whether it is a letter, or a vowel sign that stands beside its consonant, as in Bengali and Tamil.
#[cold]
fn takes_room(character: char) -> bool {
    use GeneralCategory::{ModifierLetter, OtherLetter, OtherPunctuation, SpacingMark};
    matches!(character.general_category(), SpacingMark | OtherLetter | ModifierLetter | OtherPunctuation)
}

/// The columns of a grapheme cluster: two for a flag or an emoji presentation, else those of its widest character.
pub(super) fn cluster_width(cluster: &str) -> usize {
    let is_flag_half = |character: char| ('\u{1f1e6}'..='\u{1f1ff}').contains(&character);
    let mut characters = cluster.chars();
    match (characters.next(), characters.next()) {
        (Some(first), Some(EMOJI_PRESENTATION)) if first.is_emoji_char() => 2,
        (Some(first), Some(second)) if is_flag_half(first) && is_flag_half(second) => 2,
        _ => cluster.chars().filter_map(width).max().unwrap_or(0),
    }
}

/// Whether the character at byte `index` belongs to the same grapheme cluster as the one before it.
pub(super) fn continues_cluster(text: &str, index: usize) -> bool {
    GraphemeCursor::new(index, text.len(), true).is_boundary(text, 0) == Ok(false)
}
