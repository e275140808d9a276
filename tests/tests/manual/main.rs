//! The README and the guides are true. The guide to agents is followed in their rig, and that to embedding by the Node package's tests.

mod page;
#[path = "../support/mod.rs"]
mod support;

use support::Sandbox;

#[test]
fn each_page_can_be_followed() {
    for path in ["README.md", "docs/guides/daily.md", "docs/guides/operating.md", "docs/tmux.md"] {
        assert!(page::follow(&Sandbox::new(), path) >= 3, "{path}");
    }
}

#[test]
fn other_output_is_noticed() {
    assert!(page::is_as_shown("a  b …\n…", "a b c\nd\ne\n"));
    for (shown, printed) in [("a", "a\nb\n"), ("", "a\n"), ("a…", "b\n"), ("a…", "a\nb\n")] {
        assert!(!page::is_as_shown(shown, printed), "{shown:?} {printed:?}");
    }
}
