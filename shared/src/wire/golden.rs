//! Every frame's bytes, as `shared/golden/frames.txt` records them for all clients. A line there never changes.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::control::{self, Notice, Request, Spawn, Write};
use super::handshake::{Hello, Role, Welcome};
use super::stream::{Attach, Closed, FromClient, FromHost, Taken};
use super::{Frame, Inbox, WireError};
use crate::ids::{ClientId, HostId, Incarnation, Offset};
use crate::size::Size;
use crate::status::Status;
use crate::version::Range;

#[test]
fn every_frame_has_its_golden_bytes() {
    let mut golden: BTreeMap<&str, &str> = include_str!("../../golden/frames.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.split_once(' ').unwrap())
        .collect();
    let mut wrong = Vec::new();
    macro_rules! check {
        ($name:literal, $kind:ident, $message:expr) => {{
            let (message, mut bytes, mut inbox) = ($message, Vec::new(), Inbox::default());
            let rest = Rest::rest(message.encode(&mut bytes));
            bytes.extend(rest);
            inbox.push(&bytes);
            assert_eq!($kind::decode(inbox.next(1000).unwrap().unwrap()).unwrap(), message);
            let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            if golden.remove($name) != Some(&hex) {
                wrong.push(format!("{} {hex}", $name));
            }
        }};
    }
    let (incarnation, client, offset) = (Incarnation(0x11), ClientId(0x22), Offset(0x0102));
    let (size, range) = (Size::new(120, 40).unwrap(), Range { min: 1, max: 2 });
    let taken = Taken { position: 5, doubtful: 1 };
    let version = "0.1.0".to_owned();
    check!("hello", Hello, Hello { range, capabilities: 0, role: Role::Client });
    check!("welcome", Welcome, Welcome { range, capabilities: 3, host: HostId(0x33), pid: 7, sessions: 2, version });
    let (inside, interactive, resume, hold) = (Some(Incarnation(0x44)), true, false, true);
    let attach = Attach { incarnation, client, offset, inside, size: Some(size), interactive, resume, hold };
    check!("attach", FromClient, FromClient::Attach(attach));
    check!("input", FromClient, FromClient::Input { position: 5, typed: true, confirm: false, bytes: b"ls\r" });
    check!("reply", FromClient, FromClient::Reply { sequence: offset, bytes: b"\x1b[0n" });
    check!("resize", FromClient, FromClient::Resize(Some(size)));
    check!("pause", FromClient, FromClient::Pause(true));
    check!("attached", FromHost, FromHost::Attached(taken));
    check!("output", FromHost, FromHost::Output { offset, bytes: b"hi" });
    check!("state", FromHost, FromHost::State { size, driver: Some(client) });
    check!("taken", FromHost, FromHost::Taken(taken));
    check!("gap", FromHost, FromHost::Gap(offset));
    check!("exit-code", FromHost, FromHost::Exit(Status::Code(7)));
    check!("exit-signal", FromHost, FromHost::Exit(Status::Signal(9)));
    check!("exit-unknown", FromHost, FromHost::Exit(Status::Unknown));
    check!("closed", FromHost, FromHost::Closed(Closed::Detached));
    let spawn = Spawn {
        incarnation,
        program: "sh".into(),
        argv: vec!["-sh".into()],
        cwd: "/".into(),
        env: vec![("A".into(), "b".into())],
        umask: 0o22,
        limits: vec![(7, 1024)],
        size,
        ring_size: 1 << 20,
        driver: Some(client),
        note: "{}".into(),
    };
    check!("request-spawn", Request, Request::Spawn(Box::new(spawn.clone())));
    check!("request-leaving", Request, Request::Leaving(()));
    check!("request-upgrade-with-standby", Request, Request::UpgradeWithStandby("/h".into()));
    check!("request-upgrade-standby", Request, Request::UpgradeStandby(()));
    check!("request-spawn-with-erase", Request, Request::SpawnWithErase((Box::new(spawn), 8)));
    check!("request-adopt", Request, Request::Adopt(incarnation));
    check!("request-sync", Request, Request::Sync(3));
    check!(
        "request-write",
        Request,
        Request::Write(Write { incarnation, writer: client, position: 5, bytes: "x".into() })
    );
    check!("request-reply", Request, Request::Reply((incarnation, offset, "x".into())));
    check!("request-resize", Request, Request::Resize((incarnation, size)));
    check!("request-signal", Request, Request::Signal((incarnation, 15)));
    check!("request-detach", Request, Request::Detach(incarnation));
    check!("request-trim", Request, Request::Trim((incarnation, offset)));
    check!("request-release", Request, Request::Release(incarnation));
    check!("request-revive", Request, Request::Revive(vec!["a".into()]));
    check!("request-retire", Request, Request::Retire(()));
    check!("request-upgrade", Request, Request::Upgrade("/a".into()));
    check!("notice-held", Notice, Notice::Held(incarnation));
    check!("notice-launched", Notice, Notice::Launched(incarnation));
    check!("notice-refused", Notice, Notice::Refused((incarnation, "no".into())));
    check!("notice-synced", Notice, Notice::Synced(3));
    check!("notice-changed", Notice, Notice::Changed(incarnation));
    check!("notice-written", Notice, Notice::Written(incarnation));
    check!("notice-not-upgraded", Notice, Notice::NotUpgraded("no".into()));
    assert!(wrong.is_empty() && golden.is_empty(), "differ:\n{}\nunused: {golden:?}", wrong.join("\n"));
}

/// What an `encode` leaves for its caller to send.
trait Rest {
    fn rest(self) -> Vec<u8>;
}

impl Rest for () {
    fn rest(self) -> Vec<u8> {
        Vec::new()
    }
}

impl Rest for &[u8] {
    fn rest(self) -> Vec<u8> {
        self.to_vec()
    }
}

#[test]
fn a_huge_length_is_refused_before_anything_is_allocated() {
    let mut inbox = Inbox::default();
    inbox.push(&[0xff, 0xff, 0xff, 0xff, 1, 0]);
    assert_eq!(inbox.next(control::LIMIT).unwrap_err(), WireError::TooLong(u32::MAX as usize));
    assert_eq!(Request::decode(Frame { kind: 76, payload: &[0xff; 9] }), Err(WireError::Malformed(76)));
}

#[test]
fn a_position_that_could_overflow_is_refused_in_both_directions() {
    for (position, is_taken) in [(i64::MAX as u64, true), (1 << 63, false)] {
        let payload = &[position.to_le_bytes(), [0; 8]].concat();
        assert_eq!(FromClient::decode(Frame { kind: 17, payload }).is_ok(), is_taken);
        for kind in [32, 35] {
            assert_eq!(FromHost::decode(Frame { kind, payload }).is_ok(), is_taken);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn a_request_that_decodes_encodes_to_the_same_bytes(kind in 64u16..78, payload in prop::collection::vec(0u8..3, 0..30)) {
        if let Ok(request) = Request::decode(Frame { kind, payload: &payload }) {
            let mut bytes = Vec::new();
            request.encode(&mut bytes);
            prop_assert_eq!(&bytes[super::HEADER..], payload);
        }
    }
}
