//! What each reader is given.

use std::path::Path;

use ptykeep_api::ImportFormat as Format;

use super::json::Object;
use super::refusal::Refusal;
use super::text;

/// A file's content, and the means to get what belongs with it.
pub struct Source<'a> {
    /// Where it is, without links. Formats whose ids repeat from file to file add this to them.
    pub path: &'a Path,
    /// All of it.
    pub bytes: &'a [u8],
    /// The rows of the table `sessions` in the `agentmux/agentmux.db` beside it, as a JSON array of objects, if there is
    /// such a file; or why they cannot be read. Only TermCanvas asks.
    pub agentmux: &'a dyn Fn() -> Option<Result<Vec<u8>, String>>,
}

/// Refuses a document whose `version` is later than `newest`.
pub(super) fn check_version(root: &Object<'_>, format: Format, newest: u32) -> Result<(), Refusal> {
    let is_known = |version: &String| version.parse::<f64>().is_ok_and(|number| number <= f64::from(newest));
    match root.text("version").filter(|version| !is_known(version)) {
        Some(found) => Err(Refusal::Newer { format, found: text::excerpt(&found), newest }),
        None => Ok(()),
    }
}
