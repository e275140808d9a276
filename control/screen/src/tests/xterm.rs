//! Generated output leaves our screen and xterm itself alike in text and cursor. This covers what xterm.js lacks, and
//! checks the corrections that it is given.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use ptykeep_api::escape::Csi;

use super::*;

const COLS: u16 = 10;
const ROWS: u16 = 5;
/// RIS leaves the alternate screen's saved cursor and the saved modes, so those are reset by hand.
const RESET: &str = "\x1bc\x1b[?47h\x1b7\x1b[?47l\x1b[?7s";

/// An xterm on an X server of its own. Two FIFOs lead to its terminal.
struct Xterm {
    output: File,
    replies: BufReader<File>,
    processes: [Child; 2],
    _folder: tempfile::TempDir,
}

#[derive(Debug, PartialEq)]
struct Shown {
    rows: Vec<String>,
    cursor_report: String,
}

impl Xterm {
    fn start() -> Xterm {
        let folder = tempfile::tempdir().unwrap();
        assert!(Command::new("mkfifo").args(["output", "replies"]).current_dir(&folder).status().unwrap().success());
        let mut server = Command::new("Xvfb");
        server.args(["-displayfd", "1", "-nolisten", "tcp", "-terminate"]).stdout(Stdio::piped());
        let mut server: Child = server.spawn().expect("this test needs Xvfb");
        let mut display = String::new();
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut display).unwrap();

        let mut xterm = Command::new("xterm");
        xterm.args(["-display", &format!(":{}", display.trim()), "-geometry", &format!("{COLS}x{ROWS}")]);
        // Checksums are a window operation. The extension makes that of one cell its character, before any mapping.
        xterm.args(["-xrm", "*allowWindowOps: true", "-xrm", "*checksumExtension: 23"]);
        xterm.args(["-e", "sh", "-c", "stty raw -echo; cat output & exec cat > replies"]);
        xterm.current_dir(&folder).env("HOME", folder.path()).env("LC_ALL", "C.UTF-8");
        let xterm: Child = xterm.spawn().expect("this test needs xterm");
        let output = File::options().write(true).open(folder.path().join("output")).unwrap();
        let replies = BufReader::new(File::open(folder.path().join("replies")).unwrap());
        Xterm { output, replies, processes: [xterm, server], _folder: folder }
    }

    fn run(&mut self, output: &[u8]) -> Shown {
        let cells = (1..=ROWS).flat_map(|y| (1..=COLS).map(move |x| format!("\x1b[1;1;{y};{x};{y};{x}*y")));
        let queries: String = format!("\x1b[6n\x1b[?6l{}", cells.collect::<String>());
        self.output.write_all(&[RESET.as_bytes(), output, queries.as_bytes()].concat()).unwrap();
        let cursor_report: String = self.reply(b'R');
        let mut character = |_| {
            let reply: String = self.reply(b'\\');
            let digits: &str = reply.trim_start_matches("\x1bP1!~").trim_end_matches("\x1b\\");
            // A copy of a cell that was never written gives zero.
            char::from_u32(u32::from_str_radix(digits, 16).unwrap()).unwrap().max(' ')
        };
        Shown { rows: (0..ROWS).map(|_| (0..COLS).map(&mut character).collect()).collect(), cursor_report }
    }

    fn reply(&mut self, last: u8) -> String {
        let mut reply: Vec<u8> = Vec::new();
        assert!(self.replies.read_until(last, &mut reply).unwrap() > 0, "xterm has ended");
        String::from_utf8(reply).unwrap()
    }
}

impl Drop for Xterm {
    /// The X server ends with its last client.
    fn drop(&mut self) {
        self.processes[0].kill().unwrap();
        for process in &mut self.processes {
            process.wait().unwrap();
        }
    }
}

fn shown(screen: &Screen) -> Shown {
    let query = ptykeep_api::escape::Query::CursorPosition { private: false };
    Shown {
        rows: screen.terminal.buffer.page.rows().map(|row| row.iter().map(|cell| cell.character).collect()).collect(),
        cursor_report: String::from_utf8(screen.answer(&query, &Default::default()).unwrap()).unwrap(),
    }
}

/// Whether this piece of output meets a case in which `docs/screen.md` says that the screen does not follow xterm.
fn is_exception(terminal: &Terminal, piece: &str) -> bool {
    let csi: Option<(u8, u16)> = Csi::parse(piece.as_bytes()).map(|csi| (csi.final_byte, csi.param(0)));
    let (cursor, has_margins) = (terminal.buffer.cursor, terminal.buffer.margins.has_sides());
    let saves: bool = piece == "\x1b7" || matches!(csi, Some((b's', 0) | (b'h', 1048 | 1049)));
    let restores: bool = piece == "\x1b8" || matches!(csi, Some((b'u', _) | (b'l', 1048 | 1049)));
    let ends_margins: bool = matches!(csi, Some((b'p', _) | (b'l', 69)));
    let mut saved = [Some(&terminal.buffer.page), terminal.buffer.covered.as_ref()]
        .into_iter()
        .flatten()
        .map(|page| page.saved_cursor);
    [
        cursor.pending_wrap && matches!(csi, Some((b'J' | b'K' | b'Z', _))),
        cursor.pending_wrap && has_margins && (saves || ends_margins || piece == "\t" || piece.ends_with('I')),
        cursor.pending_wrap && terminal.buffer.covered.is_some() && saves,
        restores && has_margins && saved.any(|cursor| cursor.origin),
        terminal.settings.insert && cursor.x < terminal.buffer.margins.columns.start,
        cursor.origin && piece.contains('$'),
        matches!(piece, "\x1b[0T" | "\x1b[1\"q") || piece.ends_with('\x1a'),
    ]
    .contains(&true)
}

fn check(xterm: &mut Xterm, pieces: &[String], cut: Index) -> Result<(), TestCaseError> {
    let mut screen = Screen::new(size(COLS, ROWS), 100);
    let (mut direct, mut attached): (Vec<u8>, Vec<u8>) = Default::default();
    for (index, piece) in pieces.iter().enumerate() {
        if index == cut.index(pieces.len()) {
            attached = screen.snapshot(true);
        }
        if !is_exception(&screen.terminal, piece) {
            feed(&mut screen, piece.as_bytes());
            direct.extend(piece.as_bytes());
            attached.extend(piece.as_bytes());
        }
    }
    prop_assert_eq!(shown(&screen), xterm.run(&direct), "directly");
    prop_assert_eq!(shown(&screen), xterm.run(&attached), "going on from a snapshot");
    Ok(())
}

#[test]
#[ignore = "needs xterm and Xvfb"]
fn generated_output_leaves_xterm_and_the_screen_alike() {
    let xterm = RefCell::new(Xterm::start());
    let cases = (vec(controls::for_xterm(), 0..40), any::<Index>());
    let outcome =
        TestRunner::new(config(1_000)).run(&cases, |(pieces, cut)| check(&mut xterm.borrow_mut(), &pieces, cut));
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
