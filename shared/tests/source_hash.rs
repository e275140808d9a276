//! The hash from which the host's version is made.

#[allow(dead_code, reason = "its `main` is for cargo")]
#[path = "../build.rs"]
mod build;

use std::fs;

/// Of a crate that has these files in its `src` folder, in a new place each time.
fn hash_of(files: &[(&str, &str)]) -> u64 {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("src/ring")).unwrap();
    for (path, text) in files {
        fs::write(root.path().join("src").join(path), text).unwrap();
    }
    build::source_hash(root.path()).unwrap()
}

const LIB: (&str, &str) = ("lib.rs", "mod ring;\n");
const RING: (&str, &str) = ("ring/mod.rs", "const A: u8 = 1;\n");

#[test]
fn one_changed_byte_or_name_changes_the_hash() {
    let before = hash_of(&[LIB, RING]);
    assert_ne!(hash_of(&[LIB, ("ring/mod.rs", "const A: u8 = 2;\n")]), before);
    assert_ne!(hash_of(&[LIB, ("ring.rs", RING.1)]), before);
}

#[test]
fn place_order_line_ends_and_stray_files_leave_the_hash_as_it_is() {
    let elsewhere = [RING, ("lib.rs", "mod ring;\r\n"), ("._lib.rs", "x"), ("lib.rs.orig", "x")];
    assert_eq!(hash_of(&elsewhere), hash_of(&[LIB, RING]));
}
