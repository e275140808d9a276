//! Each relative link in the Markdown files leads to a file, and to a heading that it has.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn pages(folder: &Path) -> Vec<PathBuf> {
    let inside = |entry: fs::DirEntry| match entry.file_name().to_string_lossy().as_ref() {
        name if name.starts_with('.') || ["target", "node_modules", "dist"].contains(&name) => Vec::new(),
        name if name.ends_with(".md") => vec![entry.path()],
        _ if entry.file_type().unwrap().is_dir() => pages(&entry.path()),
        _ => Vec::new(),
    };
    fs::read_dir(folder).unwrap().map(Result::unwrap).flat_map(inside).collect()
}

/// The lines outside fenced code.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    text.lines().filter(move |line| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    })
}

/// As GitHub makes them: a heading that repeats another gets a number.
fn anchors(text: &str) -> Vec<String> {
    let mut seen: BTreeMap<String, usize> = BTreeMap::new();
    let headings = prose(text).filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        let plain = kept.collect::<String>().to_lowercase().replace(' ', "-");
        match *seen.entry(plain.clone()).and_modify(|count| *count += 1).or_default() {
            0 => plain,
            count => format!("{plain}-{count}"),
        }
    };
    headings.map(anchor).collect()
}

fn broken_links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let words: String = prose(&text).flat_map(|line| line.split('`').step_by(2)).collect();
    let links = words.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let is_broken = |link: &&str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
        let lacks = |text: String| !anchors(&text).iter().any(|it| it == anchor);
        !target.exists() || (!anchor.is_empty() && fs::read_to_string(target).map_or(true, lacks))
    };
    links.filter(|link| !link.contains("://")).filter(is_broken).map(str::to_owned).collect()
}

#[test]
fn every_link_in_the_manual_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let pages = pages(root);
    assert!(pages.contains(&root.join("docs/api.md")));
    let named =
        |page: &PathBuf| Vec::from_iter(broken_links(page).iter().map(|it| format!("{}: {it}", page.display())));
    let broken: Vec<String> = pages.iter().flat_map(named).collect();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let text = "# A `b.c`\n# A bc\n```\n# code\n[x](in-code)\n```\n[`x`](#a-bc) [x](a.md#a-bc-1) [x](b.md) [x](#code)";
    fs::write(folder.path().join("a.md"), text).unwrap();
    assert_eq!(broken_links(&folder.path().join("a.md")), ["b.md", "#code"]);
}
