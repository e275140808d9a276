//! Sets `PTYKEEP_SOURCE_HASH` to a hash of the crate's `src` folder, from which the host's version is made.
//! `pty-host/build.rs` is a link to this file.
//!
//! Only the `.rs` files' contents and their paths within the crate count. So a checkout and a packed crate give the same
//! hash, on any machine.

use std::path::Path;
use std::{fs, io};

/// FNV-1a. The standard library's hasher may change between releases of Rust.
fn mix(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Adds the Rust files below `folder`, with their paths from `root`.
fn find_sources(root: &Path, folder: &str, found: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = format!("{folder}/{name}");
        // Editors and archivers leave hidden files behind.
        if name.starts_with('.') {
            continue;
        } else if root.join(&path).is_dir() {
            find_sources(root, &path, found)?;
        } else if name.ends_with(".rs") {
            found.push(path);
        }
    }
    Ok(())
}

pub fn source_hash(root: &Path) -> io::Result<u64> {
    let mut paths: Vec<String> = Vec::new();
    find_sources(root, "src", &mut paths)?;
    paths.sort();
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for path in paths {
        // Git may have changed the line ends at the checkout.
        let text = fs::read_to_string(root.join(&path))?.replace("\r\n", "\n");
        hash = mix(hash, format!("{path}\0{text}\0").as_bytes());
    }
    Ok(hash)
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=PTYKEEP_SOURCE_HASH={:016x}", source_hash(Path::new("."))?);
    Ok(())
}
