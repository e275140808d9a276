//! Builds the page with npm, for a release build to have inside it. Without npm, and in other builds, there is none.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

const SOURCES: [&str; 4] = ["package.json", "package-lock.json", "vite.config.js", "page"];

fn files_in(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let inside: io::Result<Vec<Vec<PathBuf>>> = fs::read_dir(path)?.map(|entry| files_in(&entry?.path())).collect();
    Ok(inside?.concat())
}

fn npm(work: &Path, args: &[&str]) -> io::Result<()> {
    let status = Command::new("npm").args(args).current_dir(work).stdin(Stdio::null()).stdout(io::stderr()).status();
    match status.map_err(|error| io::Error::other(format!("npm cannot be run: {error}")))? {
        status if status.success() => Ok(()),
        status => Err(io::Error::other(format!("`npm {}` has failed, with {status}", args.join(" ")))),
    }
}

/// A build may not write among its sources, so it works on a copy.
fn build_page(work: &Path) -> io::Result<Vec<PathBuf>> {
    let _ = fs::remove_dir_all(work);
    for source in SOURCES {
        for file in files_in(Path::new(source))? {
            let copy: PathBuf = work.join(&file);
            fs::create_dir_all(copy.parent().unwrap_or(work))?;
            fs::copy(file, copy)?;
        }
    }
    npm(work, &["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"])?;
    npm(work, &["run", "build"])?;
    files_in(&work.join("dist"))
}

fn main() -> io::Result<()> {
    let out: PathBuf = env::var_os("OUT_DIR").expect("cargo sets it").into();
    let mut files: Vec<PathBuf> = Vec::new();
    println!("cargo::rerun-if-changed=server/build.rs");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        SOURCES.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
        match build_page(&out.join("web")) {
            Ok(built) => files = built,
            // A file that is never there makes the next build try again.
            Err(error) => {
                println!("cargo::warning=the dashboard's page is left out: {error}\ncargo::rerun-if-changed=absent")
            }
        }
    }
    files.sort();
    let entry = |file: &PathBuf| {
        format!("({:?}, include_bytes!({file:?})),", file.strip_prefix(out.join("web/dist")).unwrap_or(file))
    };
    fs::write(out.join("page.rs"), format!("&[{}]", files.iter().map(entry).collect::<String>()))
}
