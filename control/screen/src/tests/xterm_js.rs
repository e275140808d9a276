//! Generated output leaves our screen and xterm.js alike: directly, from a snapshot, and going on from a snapshot.
//!
//! `PROPTEST_CASES` sets the number of streams, and `PROPTEST_RNG_SEED` picks others.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::description::{Description, padded_rows};
use super::streams::sizes;
use super::*;

/// A Node process that runs output through xterm.js. It ends when its input does.
struct XtermJs {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl XtermJs {
    fn start() -> XtermJs {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../clients/node/test/xterm/main.mjs");
        let command = Command::new("node").arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child: Child = command.expect("this test needs node");
        writeln!(child.stdin.as_ref().unwrap(), "{}", c_library::widths()).expect("run `npm ci` in clients/node");
        XtermJs { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// With `corrected`, the cases that `docs/screen.md` lists are put right. Otherwise only its widths are replaced.
    fn run(&mut self, size: Size, output: &[u8], corrected: bool) -> Description {
        let request = json!({ "cols": size.cols(), "rows": size.rows(), "corrected": corrected, "output": output });
        self.child.stdin.as_ref().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        Description::from_json(serde_json::from_str(&answer).expect("xterm.js has failed"))
    }
}

impl Drop for XtermJs {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

/// Without what xterm.js tracks in its own way while it edits: soft wraps, and which blank rows a clearing keeps.
fn without_wraps(mut description: Description) -> Description {
    description.rows_mut().for_each(|row| row.continues = false);
    description.history.retain(|row| row.cells.iter().any(|cell| !cell.starts_with(" |")));
    description
}

fn assert_alike(ours: &Description, theirs: &Description, when: &str) -> Result<(), TestCaseError> {
    prop_assert_eq!(&ours.state, &theirs.state, "{}", when);
    let parts =
        [(&ours.primary, &theirs.primary), (&ours.alternate, &theirs.alternate), (&ours.history, &theirs.history)];
    for (name, (ours, theirs)) in ["primary", "alternate", "history"].into_iter().zip(parts) {
        for y in 0..ours.len().max(theirs.len()) {
            prop_assert_eq!(ours.get(y), theirs.get(y), "{}, in row {} of the {}", when, y, name);
        }
    }
    Ok(())
}

fn check(xterm: &mut XtermJs, size: Size, output: &str, cut: Index, resize: Option<Size>) -> Result<(), TestCaseError> {
    let (before, after) = output.as_bytes().split_at(cut.index(output.len() + 1));
    let mut screen = Screen::new(size, usize::MAX);
    feed(&mut screen, before);
    let attached: Vec<u8> = [&screen.snapshot(true), after].concat();
    feed(&mut screen, after);
    let ours: Description = without_wraps(Description::of(&screen));
    assert_alike(&ours, &without_wraps(xterm.run(size, output.as_bytes(), true)), "directly")?;
    assert_alike(&ours, &without_wraps(xterm.run(size, &attached, true)), "going on from a snapshot")?;

    // A snapshot has to work in the xterm.js that users have.
    screen.terminal.resize(resize.unwrap_or(size));
    let (ours, mut theirs) = (Description::of(&screen), xterm.run(screen.size(), &screen.snapshot(true), false));
    for (row, _) in theirs.rows_mut().zip(padded_rows(&screen)).filter(|(_, is_padded)| *is_padded) {
        // xterm.js colours the padding with the pen.
        if let Some(padding) = row.cells.last_mut().filter(|cell| cell.starts_with(" |")) {
            *padding = " |0".to_owned();
        }
    }
    assert_alike(&ours, &theirs, "from a snapshot")
}

fn outputs() -> impl Strategy<Value = String> {
    (any::<bool>(), vec(controls::for_xterm_js(), 0..60)).prop_map(|(clusters, pieces)| match clusters {
        // xterm.js inserts no column for a cluster that grows, so a stream has insert mode or clusters.
        true => format!("\x1b[?2027h{}", pieces.concat().replace("\x1b[4h", "")),
        false => pieces.concat().replace("\x1b[?2027h", ""),
    })
}

#[test]
#[ignore = "needs glibc, python3, node, and `npm ci` in control/clients/node"]
fn generated_output_leaves_xterm_js_and_the_screen_alike() {
    let xterm = RefCell::new(XtermJs::start());
    let cases = (sizes(), outputs(), any::<Index>(), proptest::option::weighted(0.3, sizes()));
    let outcome = TestRunner::new(config(3_000))
        .run(&cases, |(size, output, cut, resize)| check(&mut xterm.borrow_mut(), size, &output, cut, resize));
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
