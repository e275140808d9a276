//! Connections to the host, and its frames. What is past a limit costs that connection.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use ptykeep_api::limits::{self, Limit};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, Incarnation, Offset};
use ptykeep_shared::wire::control::{Notice, Request};
use ptykeep_shared::wire::handshake::{Hello, Role, Welcome};
use ptykeep_shared::wire::stream::{Attach, FromClient, FromHost};
use ptykeep_shared::wire::{Frame, HEADER, Inbox};

use crate::rig::{Rig, USUAL, capped, connect};

fn dial(rig: &Rig<'_>) -> UnixStream {
    connect(&rig.dir.host_socket(rig.dir.hosts()[0]))
}

fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut frame = Vec::new();
    encode(&mut frame);
    frame
}

fn hello(role: Role) -> Vec<u8> {
    encoded(|out| Hello::new(role).encode(out))
}

/// A later version may add fields to a frame, so the host passes over what follows those that it knows.
fn padded(mut frame: Vec<u8>, length: usize) -> Vec<u8> {
    frame.resize(HEADER + length, 0);
    frame[..4].copy_from_slice(&(length as u32).to_le_bytes());
    frame
}

/// Whether the awaited frame comes before the host hangs up.
fn is_answered(stream: &mut UnixStream, frames: &[u8], is_awaited: impl Fn(Frame<'_>) -> bool) -> bool {
    let (mut inbox, mut buffer) = (Inbox::default(), [0; 4096]);
    let _ = stream.write_all(frames);
    while let Ok(count @ 1..) = stream.read(&mut buffer) {
        inbox.push(&buffer[..count]);
        while let Some(frame) = inbox.next(usize::MAX).unwrap() {
            if is_awaited(frame) {
                return true;
            }
        }
    }
    false
}

fn is_welcome(frame: Frame<'_>) -> bool {
    Welcome::decode(frame).is_ok()
}

#[track_caller]
fn assert_frames_end_at(limit: Limit, rig: &Rig<'_>, is_taken: impl Fn(usize) -> bool) {
    assert_eq!([limit.most, limit.most + 1].map(is_taken), [true, false]);
    let logged = format!("a frame of {} bytes is over the limit", limit.most + 1);
    crate::support::until("it is logged", || rig.sandbox.text(&["logs"]).contains(&logged));
}

#[test]
pub fn connections_that_have_not_said_what_they_are_for() {
    capped(USUAL, |rig| {
        let greeted =
            || Some(dial(rig)).and_then(|mut it| is_answered(&mut it, &hello(Role::Client), is_welcome).then_some(it));
        let mut crowd = vec![dial(rig), dial(rig)];
        crowd.extend((2..limits::HANDSHAKES.most).map(|_| greeted().unwrap()));
        assert!(is_answered(&mut crowd[0], &hello(Role::Client), is_welcome));
        crowd.push(greeted().unwrap());
        crowd[0].set_nonblocking(true).unwrap();
        assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0, "the oldest is hung up on");
        assert!(is_answered(&mut crowd[1], &hello(Role::Client), is_welcome));
        rig.type_into_bystander();
    });
}

#[test]
pub fn a_frame_of_the_handshake() {
    capped(USUAL, |rig| {
        assert_frames_end_at(limits::HANDSHAKE_FRAME, rig, |length| {
            is_answered(&mut dial(rig), &padded(hello(Role::Client), length), is_welcome)
        });
    });
}

#[test]
pub fn a_frame_of_the_terminal_stream() {
    capped(USUAL, |rig| {
        let incarnation = rig.sleeper("a").unwrap()["incarnation"].as_str().unwrap().parse().unwrap();
        let (client, offset, inside, size) = (ClientId::random(), Offset(0), None, None);
        let attach =
            Attach { incarnation, client, offset, inside, size, interactive: false, resume: false, hold: false };
        let attach = encoded(|out| FromClient::Attach(attach).encode(out));
        let is_attached = |frame: Frame<'_>| matches!(FromHost::decode(frame), Ok(FromHost::Attached(_)));
        assert_frames_end_at(limits::STREAM_FRAME, rig, |length| {
            let mut stream = dial(rig);
            assert!(is_answered(&mut stream, &[hello(Role::Client), attach.clone()].concat(), |it| {
                matches!(FromHost::decode(it), Ok(FromHost::State { .. }))
            }));
            is_answered(&mut stream, &padded(attach.clone(), length), is_attached)
        });
    });
}

#[test]
pub fn a_frame_from_control() {
    let reply = |length| encoded(|out| Request::Reply((Incarnation(1), Offset(1), Bytes(vec![0; length]))).encode(out));
    capped(USUAL, |rig| {
        rig.without_control(|rig| {
            assert_frames_end_at(limits::CONTROL_FRAME, rig, |length| {
                let large = reply(length - (reply(length).len() - HEADER - length));
                let frames = [hello(Role::Control), large, encoded(|out| Request::Sync(7).encode(out))].concat();
                is_answered(&mut dial(rig), &frames, |frame| Notice::decode(frame) == Ok(Notice::Synced(7)))
            });
        });
    });
}
