//! What the compiler must refuse outside the workspace, since a later release would break it. One error a line.
#![allow(unused)]

use ptykeep_client::{Event, Need, api};

fn literal() -> api::List { api::List { all: true, ..Default::default() } } // E0639
fn pattern(api::Sent { offset, incarnation, queued, message_id }: api::Sent) {} // E0638
fn variant(event: Event) { if let Event::Output { offset, bytes, driver } = event {} } // E0638
fn every_need(need: Need) { match need { Need::Command | Need::Reconnect => {} } } // E0004
fn every_cause(cause: api::Cause) { use api::Cause::*; match cause { Reported | HostLost | Rebooted | Other => {} } } // E0004
#[derive(serde::Serialize, serde::Deserialize)]
struct Own;
impl api::Method for Own { const NAME: &str = ""; const KIND: api::Kind = api::Kind::Reads; type Reply = (); } // E0277

fn every_liveness(it: api::Liveness) { use api::Liveness::*; match it { Live | Exited | Unverifiable => {} } }

fn main() {}
