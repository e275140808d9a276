//! Keys: a seed for the cuts, a key's name, a line feed, then what a terminal sends.
#![no_main]

use ptykeep_api::keys::{Key, KeyModes};
use ptykeep_client::fuzzing::{Input, Relay};
use ptykeep_fuzz::{OUTPUTS, Script, pieces, plant};
use ptykeep_shared::ids::Offset;

libfuzzer_sys::fuzz_target!(init: plant(seeds()), |input: &[u8]| {
    let mut script = Script(input);
    let seed = script.byte();
    let mut parts = script.0.splitn(2, |&byte| byte == b'\n');
    let key: Option<Key> = String::from_utf8_lossy(parts.next().unwrap_or_default()).parse().ok();
    key.inspect(|&key| check_key(key, seed));
    let sent = parts.next().unwrap_or_default();
    assert_eq!(split(key, pieces(sent, seed), false), split(key, [sent], false));
    // Without a detach key nothing is taken out, even when the wait for a sequence's end runs out.
    for flushes in [false, true] {
        let given: Vec<u8> = split(None, pieces(sent, seed), flushes).into_iter().flat_map(|(_, bytes)| bytes).collect();
        assert_eq!(given, sent);
    }
});

fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        "C-\\\nls\r\x1c\x1b[92;5u\x1b[92:124;5:3u\x1b[27;5;92~\x1b[200~\x1c\x1b[201~",
        "C-^\n\x1b[54;6u\x1b[I\x1b[<35;1;2M\x1b[<0;1;2m\x1b[M !!\x1b[35;1;2M\x1b[48;1;2t\x1b[57441u",
        "m-c-PgUp\n\x1b[?62;22c\x1b[>1;10;0c\x1b[0n\x1b[1;2R\x1b[?1;2R\x1b[?25;1$y\x1b[?1u\x1b[>4;2m\x1b[8;1;2t",
        "S-F3\n\x1b]11;rgb:1/2/3\x07\x1b]4;1;red\x1b\\\x1b]52;c;aGk=\x07\x1bP>|x\x1b\\\x1bP!|0\x1b\\",
        "BTab\n\x1bP1$r0m\x1b\\\x1bP0+r54\x1b\\\x1b_Gi=1;OK\x1b\\\x1b]a\x1bOA",
        "^C\n",
        "M-é\n",
        "C-Space\n\0",
    ];
    seeds.map(|seed| [&[0], seed.as_bytes()].concat()).into()
}

/// A key's name comes back. In all modes it is typing, or the detach key if it was made that.
fn check_key(key: Key, seed: u8) {
    assert_eq!(key.to_string().parse::<Key>().ok(), Some(key));
    let sent = key.encode(KeyModes { application_cursor: seed & 32 != 0, kitty_flags: seed & 31 });
    assert!(!sent.is_empty() && sent.len() < 32);
    if key.can_detach() {
        assert_eq!(split(Some(key), [&sent[..]], true), [("detach".to_owned(), Vec::new())]);
    }
}

/// What a relay that awaits every kind of reply makes of the input, with neighbouring typing joined.
fn split<'a>(key: Option<Key>, pieces: impl IntoIterator<Item = &'a [u8]>, flushes: bool) -> Vec<(String, Vec<u8>)> {
    let (mut relay, mut found) = (Relay::new(key), Vec::<(String, Vec<u8>)>::new());
    relay.output(Some(Offset(0)), OUTPUTS[7..].concat().as_bytes(), true, &mut Vec::new());
    let mut note = |input: Input<'_>| match (input, found.last_mut()) {
        (Input::Typed(bytes), Some((kind, typed))) if kind == "typed" => typed.extend(bytes),
        (Input::Typed(bytes), _) => found.push(("typed".to_owned(), bytes.into())),
        (Input::Passive(bytes), _) => found.push(("passive".to_owned(), bytes.into())),
        (Input::Reply { sequence, bytes, .. }, _) => found.push((format!("reply {sequence}"), bytes.into())),
        (Input::Color { slot, value }, _) => found.push((format!("{slot:?} {value}"), Vec::new())),
        (Input::Detach, _) => found.push(("detach".to_owned(), Vec::new())),
        (other, _) => panic!("{other:?} is new to this target"),
    };
    for piece in pieces {
        relay.input(piece, &mut note);
        if flushes {
            relay.flush_input(&mut note);
        }
    }
    relay.flush_input(&mut note);
    assert!(!relay.holds_input());
    found
}
