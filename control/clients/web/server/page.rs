//! The page's files.

use std::borrow::Cow;
use std::path::PathBuf;

static BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/page.rs"));

pub enum Page {
    BuiltIn,
    /// What `npm run build` has made.
    Folder(PathBuf),
}

impl Page {
    pub const INDEX: &str = "index.html";
    /// The notices of the packages that are in it.
    pub const LICENCES: &str = "licences.txt";

    pub fn file(&self, path: &str) -> Option<Cow<'static, [u8]>> {
        let is_plain = |name: &str| name.starts_with(|first: char| first.is_ascii_alphanumeric());
        match self {
            Page::BuiltIn => BUILT_IN.iter().find(|(name, _)| *name == path).map(|(_, bytes)| (*bytes).into()),
            Page::Folder(folder) if path.split('/').all(is_plain) => {
                std::fs::read(folder.join(path)).ok().map(Cow::from)
            }
            Page::Folder(_) => None,
        }
    }
}

pub fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        Some("woff") => "font/woff",
        Some("woff2") => "font/woff2",
        _ => "text/plain; charset=utf-8",
    }
}
