//! This test also makes `cargo test` build both executables, which the end-to-end tests run.

use std::process::Command;

#[test]
fn one_package_gives_both_executables() {
    for (path, name) in
        [(env!("CARGO_BIN_EXE_ptykeep"), "ptykeep "), (env!("CARGO_BIN_EXE_ptykeep-host"), "ptykeep-host ")]
    {
        let output = Command::new(path).arg("--version").output().unwrap();
        assert!(output.status.success() && output.stdout.starts_with(name.as_bytes()), "{output:?}");
    }
}
