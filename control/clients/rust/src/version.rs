//! The version that the library gives to the daemons.

/// This library's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
