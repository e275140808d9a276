//! Why a source is refused.

use ptykeep_api::ImportFormat as Format;

/// Why nothing of a source is taken. The text goes on from the source's name and a colon.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It has no content.
    #[error("it is empty")]
    Empty,
    /// It ends too early.
    #[error("it is truncated: {0}")]
    Truncated(String),
    /// It begins as JSON, and is not.
    #[error("it is not valid JSON: {0}")]
    Syntax(String),
    /// It is beyond a limit.
    #[error("{0}")]
    TooLarge(String),
    /// A later release of its tool wrote it.
    #[error("it has version {found} of the format {format}, and the newest that this ptykeep reads is {newest}")]
    Newer {
        /// Its format.
        format: Format,
        /// Its version.
        found: String,
        /// The last version that is understood.
        newest: u32,
    },
    /// It fits several formats.
    #[error("it is ambiguous, and could be {0}: say which with `--from`")]
    Ambiguous(String),
    /// It fits none.
    #[error("it is in no format that ptykeep knows: {0}")]
    Unknown(&'static str),
    /// It lacks what its format must have.
    #[error("it is not in the format {0}: {1}")]
    NotThat(Format, &'static str),
    /// No terminal could be read, and this is the first reason.
    #[error("no terminal in it can be read: {0}")]
    Unreadable(String),
}
