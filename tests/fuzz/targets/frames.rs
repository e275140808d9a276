//! Frames: a seed for the cuts, then what arrives on a socket.
#![no_main]

use ptykeep_client::fuzzing::{Step, Stream};
use ptykeep_fuzz::{Script, pieces, plant};
use ptykeep_shared::ids::{ClientId, Incarnation, Offset};
use ptykeep_shared::wire::control::{self, Notice, Request};
use ptykeep_shared::wire::handshake::{Hello, Welcome};
use ptykeep_shared::wire::stream::{self, Attach, FromClient, FromHost};
use ptykeep_shared::wire::{Frame, HEADER, Inbox, WireError};

libfuzzer_sys::fuzz_target!(init: plant(seeds()), |input: &[u8]| {
    let mut script = Script(input);
    let seed = script.byte();
    let whole = frames([script.0]);
    assert_eq!(frames(pieces(script.0, seed)), whole);
    let frames: Vec<Frame<'_>> = whole.0.iter().map(|(kind, payload)| Frame { kind: *kind, payload }).collect();
    frames.iter().copied().for_each(round_trip);
    attach(&frames);
});

/// Each golden frame, and a host's side of an attachment.
fn seeds() -> Vec<Vec<u8>> {
    let lines = include_str!("../../../shared/golden/frames.txt").lines().filter(|line| !line.starts_with('#'));
    let bytes = |hex: &str| -> Vec<u8> {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    };
    let golden: Vec<(&str, Vec<u8>)> =
        lines.filter_map(|line| line.split_once(' ')).map(|(name, hex)| (name, bytes(hex))).collect();
    let named = |wanted: &str| golden.iter().find(|(name, _)| *name == wanted).unwrap().1.clone();
    let attachment = ["welcome", "attached", "state", "output", "taken", "gap", "attached", "exit-code"].map(named);
    let streams = golden.iter().map(|(_, frame)| frame.clone()).chain([attachment.concat()]);
    streams.map(|stream| [&[0], &stream[..]].concat()).collect()
}

/// The kinds and payloads, up to an error.
fn frames<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<(u16, Vec<u8>)>, Option<WireError>) {
    let (mut inbox, mut found) = (Inbox::default(), Vec::new());
    for piece in pieces {
        inbox.push(piece);
        loop {
            match inbox.next(control::LIMIT) {
                Ok(Some(frame)) => found.push((frame.kind, frame.payload.to_vec())),
                Ok(None) => break,
                Err(error) => return (found, Some(error)),
            }
        }
    }
    (found, None)
}

/// What a frame decodes to comes back from its own encoding. A control message has only one encoding.
fn round_trip(frame: Frame<'_>) {
    macro_rules! check {
        ($message:ident, $encode:expr, $is_canonical:literal) => {
            if let Ok(message) = $message::decode(frame) {
                let mut bytes: Vec<u8> = Vec::new();
                $encode(&message, &mut bytes);
                assert_eq!(frames([&bytes[..]]), (vec![(frame.kind, bytes[HEADER..].to_vec())], None));
                assert!(!$is_canonical || bytes[HEADER..] == *frame.payload);
                assert_eq!($message::decode(Frame { payload: &bytes[HEADER..], ..frame }), Ok(message));
            }
        };
    }
    fn with_output(message: &FromHost<'_>, out: &mut Vec<u8>) {
        let output = message.encode(out);
        out.extend(output);
    }
    check!(Hello, Hello::encode, false);
    check!(Welcome, Welcome::encode, false);
    check!(FromClient, FromClient::encode, false);
    check!(FromHost, with_output, false);
    check!(Request, Request::encode, true);
    check!(Notice, Notice::encode, true);
}

/// Whatever a host sends, a client's output has no unannounced gap, and what it sends back is well formed.
fn attach(from_host: &[Frame<'_>]) {
    let (incarnation, client, mut next) = (Incarnation(0x11), ClientId(0x22), Offset(0x0102));
    let (inside, size, interactive, resume, hold) = (None, None, true, false, false);
    let mut stream = Stream::new(Attach { incarnation, client, offset: next, inside, size, interactive, resume, hold });
    let mut sent: Vec<u8> = Vec::new();
    stream.handle_connected(&mut Vec::new());
    for &frame in from_host {
        stream.write(b"key", true);
        match stream.handle_frame(frame) {
            Ok(Some(Step::Output { offset, bytes, .. })) => {
                assert_eq!(offset, next);
                next += bytes.len();
            }
            Ok(Some(Step::Gap(tail))) => {
                next = tail;
                stream.skip_to(tail);
                stream.seek(&mut sent);
            }
            Ok(_) => {}
            Err(_) => stream.handle_connected(&mut Vec::new()),
        }
        stream.poll_transmit(&mut sent);
        assert!(stream.unsent() <= stream.unconfirmed());
    }
    for (kind, payload) in frames([&sent[..]]).0 {
        // The host refuses a position beyond what anybody could have typed.
        let is_absurd = payload.get(7).is_some_and(|&highest| highest >= 0x80);
        assert!(payload.len() <= stream::LIMIT);
        assert!(FromClient::decode(Frame { kind, payload: &payload }).is_ok() || is_absurd);
    }
}
