//! The host's version: the release that built it, then `+` and a hash of its sources and those of `ptykeep-shared`.
//!
//! `ptykeep upgrade` replaces a host whose hash differs. Other people's crates are not in the hash, so a release that
//! needs a fix in one of them must change a file here, if only a comment.

use std::sync::LazyLock;

use ptykeep_shared::ids::stable_hash;
use ptykeep_shared::version::{SOURCE_HASH, of_build};

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let both = [env!("PTYKEEP_SOURCE_HASH"), SOURCE_HASH].concat();
    format!("{}+{:016x}", env!("CARGO_PKG_VERSION"), stable_hash(both.as_bytes()))
});

/// The host's version, such as `0.2.0+5d1c9e0b7a3f4c62`.
pub fn version() -> &'static str {
    of_build(&VERSION)
}
