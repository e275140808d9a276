//! The docs, the code and this suite have the same limits.

use std::fs;
use std::path::Path;

use ptykeep_api::limits::ALL;

#[test]
fn the_table_has_each_limit_with_its_value() {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/limits.md")).unwrap();
    let row = |line: &str| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        Some((name.to_owned(), rest.split_once(" | ")?.0.to_owned()))
    };
    let rows: Vec<_> = page.lines().filter_map(row).collect();
    assert_eq!(rows, ALL.iter().map(|limit| (limit.name(), limit.value())).collect::<Vec<_>>());
}

#[test]
fn each_limit_is_named_by_a_test() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/limits")).unwrap();
    let source: String = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let after = source.split("limits::").skip(1);
    let named: Vec<_> =
        after.filter_map(|rest| rest.split(|c: char| !c.is_ascii_uppercase() && c != '_').next()).collect();
    let untested: Vec<_> = ALL.iter().filter(|limit| !named.contains(&&*limit.name().to_uppercase())).collect();
    assert!(untested.is_empty(), "{untested:?}");
}
