//! Each line of a file in `scripts` has to give the same output, error text and status as with real tmux.

use crate::rig::differences;

fn compare(name: &str) {
    let script =
        std::fs::read_to_string(format!("{}/tests/tmux/scripts/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let lines = script.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let found: String = differences(lines).map(|(_, difference)| difference).collect();
    assert!(found.is_empty(), "{found}");
}

macro_rules! scripts {
    ($($name:ident)+) => {$(
        #[test]
        #[ignore = "needs tmux 3.6a"]
        fn $name() {
            compare(stringify!($name));
        }
    )+};
}

scripts!(agent_code termcanvas claude_squad claude_teams arguments buffers capture formats keys names settings targets);
