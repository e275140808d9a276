//! Escape sequences: a seed for the cuts, a size, then a program's output. In that, the byte 0xff begins a command.
#![no_main]

use std::collections::BTreeMap;

use ptykeep::fuzzing::{Notice, Screen, Sign, Skimmer, assert_same};
use ptykeep_api::escape::{Query, Scanner, Token};
use ptykeep_client::fuzzing::Relay;
use ptykeep_fuzz::{OUTPUTS, SCROLLBACK, Script, pieces, plant, restored};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;

const COMMAND: u8 = 0xff;
/// Is followed by a size.
const RESIZE: u8 = 1;
/// Is followed by a length. So many of the last bytes come again and again, for long sequences and for shortcuts.
const FLOOD: u8 = 2;
const FLOOD_BYTES: usize = 9000;
/// Aborts any sequence, so that nothing is held at the end.
const CAN: u8 = 0x18;

libfuzzer_sys::fuzz_target!(init: plant(seeds()), |input: &[u8]| {
    let mut script = Script(input);
    let seed = script.byte();
    let stretches = stretches(script);
    let stream: Vec<u8> = stretches.iter().flat_map(|(_, output)| output).copied().chain([CAN]).collect();
    let whole = tokens([&stream[..]]);
    assert_eq!(tokens(pieces(&stream, seed)), whole);
    assert_eq!(whole.iter().flat_map(|(_, bytes)| bytes).copied().collect::<Vec<u8>>(), stream);
    check_relay(&stream, seed);
    let screen = check_screens(&stretches, &queries(&stream), seed);
    check_exports(&screen, &stream);
});

fn seeds() -> Vec<Vec<u8>> {
    let floods = ["a\r\n", "\x1b[1ma\x1b[m\r\n", "\x1b]2;a", "\x1b[1"].into_iter().zip([3, 10, 1, 1]);
    let floods = floods.map(|(text, length)| [text.as_bytes(), &[COMMAND, FLOOD, length], b"m\x07z"].concat());
    let resized = OUTPUTS.map(|output| [output.as_bytes(), &[COMMAND, RESIZE, 0x43], b"z"].concat());
    floods.chain(resized).map(|output| [&[3, 0x6a], &output[..]].concat()).collect()
}

/// Each size, with the output that came while the terminal had it.
fn stretches(mut script: Script<'_>) -> Vec<(Size, Vec<u8>)> {
    let (mut stretches, mut has_flooded) = (vec![(script.size(), Vec::new())], false);
    while !script.is_over() {
        let output: &mut Vec<u8> = &mut stretches.last_mut().unwrap().1;
        match script.byte() {
            COMMAND => match script.byte() {
                RESIZE => stretches.push((script.size(), Vec::new())),
                FLOOD if !std::mem::replace(&mut has_flooded, true) => {
                    let last = &output[output.len().saturating_sub(script.byte().into())..];
                    output.extend(last.repeat(FLOOD_BYTES / last.len().max(1)));
                }
                _ => output.push(COMMAND),
            },
            byte => output.push(byte),
        }
    }
    stretches
}

/// Each token's kind and bytes, with neighbouring text and fragments joined.
fn tokens<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<(char, Vec<u8>)> {
    let (mut scanner, mut found) = (Scanner::default(), Vec::<(char, Vec<u8>)>::new());
    for piece in pieces {
        scanner.scan(piece, |token, _| match (token, found.last_mut()) {
            (Token::Text(more), Some(('T', bytes))) | (Token::Fragment(more), Some(('F', bytes))) => bytes.extend(more),
            (Token::Text(bytes), _) => found.push(('T', bytes.into())),
            (Token::Fragment(bytes), _) => found.push(('F', bytes.into())),
            (Token::Sequence(bytes), _) => found.push(('S', bytes.into())),
        });
        assert!(scanner.held().len() <= 8 << 10);
    }
    found
}

/// Each query, and where it ends.
fn queries(stream: &[u8]) -> Vec<(Query, u64)> {
    let mut found: Vec<(Query, u64)> = Vec::new();
    Scanner::default().scan(stream, |token, end| {
        if let Token::Sequence(sequence) = token {
            found.extend(Query::parse(sequence).map(|query| (query, end as u64)));
        }
    });
    found
}

/// Cuts change nothing that a terminal is given. No query reaches a viewer's, and a detach asks nothing.
fn check_relay(stream: &[u8], seed: u8) {
    let driver = seed & 8 != 0;
    let relayed = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let (mut relay, mut out, mut offset) = (Relay::new(None), Vec::new(), 0);
        for piece in pieces {
            relay.output(Some(Offset(offset)), piece, driver, &mut out);
            offset += piece.len() as u64;
        }
        (out, relay.restore(24))
    };
    let ((shown, undone), (shown_cut, undone_cut)) =
        (relayed(&mut [stream].into_iter()), relayed(&mut pieces(stream, seed)));
    assert_eq!(shown_cut, shown);
    assert_eq!(queries(&shown).len(), if driver { queries(stream).len() } else { 0 });
    assert!(queries(&undone).is_empty() && queries(&undone_cut).is_empty());
}

/// Three screens end alike: one that is fed whole stretches, one that is restored from its snapshot at cuts, and one
/// that takes the skimmer's shortcuts. The skimmer finds every query.
fn check_screens(stretches: &[(Size, Vec<u8>)], queries: &[(Query, u64)], seed: u8) -> Screen {
    let [mut whole, mut cut, mut lazy] = [(); 3].map(|()| Screen::new(stretches[0].0, SCROLLBACK));
    let (mut skimmer, mut notices, mut start) = (Skimmer::new(0, SCROLLBACK), Vec::new(), 0);
    for (size, output) in stretches {
        for screen in [&mut whole, &mut cut, &mut lazy] {
            screen.resize(*size);
        }
        skimmer.barrier();
        whole.feed(output);
        for (number, piece) in pieces(output, seed).enumerate() {
            skimmer.skim(piece, &mut notices);
            cut.feed(piece);
            if number % 16 == usize::from(seed >> 4) {
                cut = restored(&cut);
            }
        }
        let mut fed: usize = 0;
        while let Some(shortcut) = skimmer.shortcut((start + fed) as u64) {
            let (from, to) = (shortcut.from as usize - start, shortcut.to as usize - start);
            lazy.feed(&output[fed..from]);
            if !lazy.skip(&shortcut) {
                lazy.feed(&output[from..to]);
            }
            fed = to;
        }
        lazy.feed(&output[fed..]);
        start += output.len();
        assert_same(&whole, &cut);
        assert_same(&whole, &lazy);
    }
    let skimmed = notices.into_iter().filter_map(|notice| match notice {
        Notice::Query { query, end } => Some((query, end)),
        Notice::Sign(Sign::Notification(it), _) => {
            assert!(!(it.title + &it.body).contains(char::is_control));
            None
        }
        Notice::Sign(Sign::Status(report), _) => {
            let mut texts = report.status.into_iter().flat_map(|status| [status.title, status.message]).flatten();
            assert!(!texts.any(|text| text.contains(char::is_control)));
            None
        }
        Notice::Sign(..) | Notice::FocusReports(_) | Notice::SizeReports(_) | Notice::Directory(_) => None,
    });
    assert_eq!(skimmed.collect::<Vec<(Query, u64)>>(), queries);
    whole
}

/// What leaves a screen cannot act on a terminal in ways that it should not, and is bounded by the screen's size.
fn check_exports(screen: &Screen, stream: &[u8]) {
    let mut screen = restored(screen);
    for text in [screen.text(true, false), screen.unwrapped_text(), screen.last_line(), screen.title().to_owned()] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    }
    for (kind, bytes) in tokens([screen.text(true, true).as_bytes()]) {
        assert!(kind == 'T' || bytes.starts_with(b"\x1b[") && bytes.ends_with(b"m"));
    }
    for reply in queries(stream).iter().take(8).filter_map(|(query, _)| screen.answer(query, &BTreeMap::new())) {
        // It is typed into the program, so nothing in it may end a line.
        assert!(!reply.contains(&b'\r') && !reply.contains(&b'\n'));
    }
    screen.gap();
    let snapshot = screen.snapshot(true);
    assert!(snapshot.len() < 4 << 20 && queries(&snapshot).is_empty());
    screen.restart();
    restored(&screen);
}
