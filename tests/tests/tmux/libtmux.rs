//! libtmux drives it unchanged.

use crate::rig::{Tmux, tool};

#[test]
#[ignore = "needs libtmux and tmux 3.6a"]
fn libtmux_finds_what_it_finds_with_tmux() {
    let line = format!(
        "{} {}/tests/tmux/scripts/with_libtmux.py",
        tool("python/bin/python").display(),
        env!("CARGO_MANIFEST_DIR")
    );
    let printed = Tmux::ours().ok(&line);
    assert!(printed.ends_with("alive False\n"), "{printed}");
    assert_eq!(printed, Tmux::real().ok(&line));
}
