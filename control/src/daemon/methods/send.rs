//! `session.send`: input from control, exactly once.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ptykeep_api::keys::{Key as NamedKey, KeyModes};
use ptykeep_api::limits::INPUT_ID;
use ptykeep_api::{Code, Error, Send, Sent, Which};
use ptykeep_migration::record::SendRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, HostId};
use ptykeep_shared::ring::{SUSPEND, control_key};
use ptykeep_shared::wire::control::{Request, Write};
use ptykeep_shared::wire::stream::CHUNK;
use ptykeep_shared::{planted, step};
use rustix::termios::{InputModes, LocalModes, SpecialCodeIndex, Termios};

use super::{Found, Key, message};
use crate::core::{Core, Encoding, writer_of};
use crate::daemon::{Daemon, Handle};
use crate::sys::CANONICAL_LINE;
use crate::time::Now;

const PASTE: (&[u8], &[u8]) = (b"\x1b[200~", b"\x1b[201~");

/// Asked at the last moment before the first byte is written, and again if that has to go to another host.
pub type IsWanted = Rc<dyn Fn(&mut Daemon) -> bool>;

/// How much of the rest of some input is to be written now.
pub enum Piece {
    Bytes(usize),
    /// Nothing yet.
    Later,
    /// Nothing, and no more at all.
    Never,
}

/// Asked before each write, with what is left.
pub type Pace = Rc<dyn Fn(&Daemon, &[u8]) -> Piece>;

/// Between two questions to a [`Pace`] that has said [`Piece::Later`].
const PACE_POLL: Duration = Duration::from_millis(1);

const BS: u8 = 0x08;
const DEL: u8 = 0x7f;

pub fn always() -> IsWanted {
    Rc::new(|_| true)
}

fn encode(params: &Send, keys: &[NamedKey], encoding: Encoding, backspace: u8) -> Result<Vec<u8>, Error> {
    let mut bytes = params.text.0.clone();
    if params.paste && encoding.bracketed_paste {
        if memchr::memmem::find(&bytes, PASTE.1).is_some() {
            return Err(Code::BadInput
                .error("the text has the sequence that ends a paste, so the rest would be taken for typing"));
        }
        bytes = [PASTE.0, &bytes, PASTE.1].concat();
    }
    let modes = KeyModes { application_cursor: encoding.application_cursor, kitty_flags: encoding.kitty_flags };
    bytes.extend(keys.iter().flat_map(|key| key.encode(modes)).map(|byte| if byte == DEL { backspace } else { byte }));
    Ok(bytes)
}

/// A terminal in canonical mode silently drops the end of a long line. Gives the length of the line left unfinished.
fn check_lines(settings: &Termios, bytes: &[u8], mut line: usize) -> Result<usize, Error> {
    if !settings.local_modes.contains(LocalModes::ICANON) {
        return Ok(0);
    }
    let special = [SpecialCodeIndex::VEOF, SpecialCodeIndex::VEOL, SpecialCodeIndex::VKILL, SpecialCodeIndex::VINTR];
    let special = special.map(|index| settings.special_codes[index]);
    let ends_line = |byte: u8| {
        byte == b'\n'
            || (byte == b'\r' && settings.input_modes.contains(InputModes::ICRNL))
            || (byte != 0 && special.contains(&byte))
    };
    for &byte in bytes {
        line = if ends_line(byte) { 0 } else { line + 1 };
        if line > CANONICAL_LINE {
            return Err(Code::BadInput.error(format!(
                "a line is too long: the terminal is in canonical mode, and would cut it at {CANONICAL_LINE} bytes. Nothing was sent"
            )));
        }
    }
    Ok(line)
}

fn outcome(send: &SendRecord) -> Result<Sent, Error> {
    let (taken, length, doubtful) = (send.taken, send.length, send.doubtful);
    if taken < length {
        let message = format!("the session ended after taking {taken} of {length} bytes");
        return Err(Error { count: Some(taken), ..Code::Ended.error(message) });
    }
    if doubtful > 0 {
        let message =
            format!("the host was killed while it wrote {doubtful} of the {length} bytes: those arrived at most once");
        return Err(Error { count: Some(length - doubtful), ..Code::OutcomeUnknown.error(message) });
    }
    Ok(Sent { offset: send.offset, incarnation: send.incarnation, queued: false, message_id: None })
}

impl Daemon {
    /// Records new input, or finds the record of a repeat. Gives the bytes.
    fn begin_send(
        &mut self,
        found: Found,
        key: &String,
        (params, keys): (&Send, &[NamedKey]),
        line: &mut usize,
    ) -> Result<Vec<u8>, Error> {
        let held = self.terminal(found.incarnation).held.as_ref();
        let settings: Option<Termios> = held.and_then(|held| rustix::termios::tcgetattr(&held.master).ok());
        let erases_with_bs = settings.as_ref().is_some_and(|it| it.special_codes[SpecialCodeIndex::VERASE] == BS);
        let backspace: u8 = if erases_with_bs { BS } else { DEL };
        if let Some(&SendRecord { bracketed_paste, application_cursor, kitty_flags, length, .. }) = self.core.send(key)
        {
            let bytes = encode(params, keys, Encoding { bracketed_paste, application_cursor, kitty_flags }, backspace)?;
            let differs = || Code::Conflict.error("other input with this id is still unfinished");
            return Some(bytes).filter(|bytes| bytes.len() as u64 == length).ok_or_else(differs);
        }
        let is_live = self.core.check_live(self.core.find(&found.pinned())?);
        is_live.map_err(|error| Error { count: (error.code == Code::Ended).then_some(0), ..error })?;
        let mut encoding = Encoding::default();
        if params.paste || !keys.is_empty() {
            let modes = self.screen(found.incarnation).0.modes();
            encoding = Encoding {
                bracketed_paste: modes.bracketed_paste,
                application_cursor: modes.application_cursor,
                kitty_flags: modes.kitty_flags,
            };
        }
        let bytes = encode(params, keys, encoding, backspace)?;
        let held =
            self.terminal(found.incarnation).held.as_ref().ok_or_else(|| Code::Ended.error("the session has ended"))?;
        if let Some(settings) = settings {
            // What somebody else has typed meanwhile cannot be seen.
            let is_alone = held.ring.slots()[1..].iter().all(|slot| slot.client().is_none());
            *line = check_lines(&settings, &bytes, if is_alone { *line } else { 0 })?;
        }
        let offset = held.ring.head();
        if control_key(&bytes) == Some(SUSPEND) {
            self.terminal(found.incarnation).suspension.key_at = Some(Now::read().awake);
            self.wake(found.incarnation);
        }
        self.core.begin_send(key, (found.id, found.incarnation), offset, encoding, bytes.len() as u64);
        Ok(bytes)
    }

    /// The connection on which input for a session can be sent now. The error says that it never can.
    fn route(&self, found: Found) -> Result<Option<(HostId, u64)>, ()> {
        let record = self.core.session_of(found.incarnation).filter(|record| record.run.ended.is_none()).ok_or(())?;
        let host = record.run.host().ok_or(())?;
        Ok(self.links.get(&host).filter(|link| link.is_ready()).map(|link| (host, link.epoch)))
    }
}

pub fn check_input(params: &Send) -> Result<(), Error> {
    // The CLI marks the later pieces of long input with a NUL and their position.
    let given = |id: &str| id.split_once('\0').filter(|(_, at)| at.len() <= 20).map_or(id, |(given, _)| given).len();
    match params.id.as_deref().map(given) {
        Some(0) => Err(Code::BadInput.error("the id is empty")),
        Some(length) if length > INPUT_ID.most => Err(Code::BadInput.error(format!("the id is too long {INPUT_ID}"))),
        _ => named_keys(params).map(drop),
    }
}

fn named_keys(params: &Send) -> Result<Vec<NamedKey>, Error> {
    params.keys.iter().map(|name| name.parse().map_err(|error| Code::BadInput.error(error))).collect()
}

pub async fn send(handle: &Handle, params: Send, request: Key<'_>) -> Result<Sent, Error> {
    check_input(&params)?;
    loop {
        if let Some(sent) = message::send(handle, &params, request).await? {
            return Ok(sent);
        }
        step!("send-unaddressed");
        // Who has the terminal is not known while a host is still being reached, and may change while this waits.
        let is_for_agent: Rc<Cell<bool>> = Rc::default();
        let (which, verdict) = (params.which.clone(), Rc::clone(&is_for_agent));
        let may_be_message = Cell::new(message::may_be_message(&handle.get(), &params, request));
        let typed: IsWanted = Rc::new(move |daemon| {
            let Some(record) = daemon.core.lookup(&which.session) else { return true };
            let id = record.id;
            verdict.set(may_be_message.take() && daemon.recipient(record.run.incarnation).is_some());
            if !verdict.get() {
                daemon.core.handle_input(id, Now::read());
            }
            !verdict.get()
        });
        let result = send_input(handle, &params, request, typed).await;
        if !is_for_agent.get() {
            return result;
        }
    }
}

pub async fn send_input(handle: &Handle, params: &Send, request: Key<'_>, is_wanted: IsWanted) -> Result<Sent, Error> {
    send_in_pieces(handle, params, request, is_wanted, Rc::new(|_, rest| Piece::Bytes(rest.len()))).await
}

pub async fn send_in_pieces(
    handle: &Handle,
    params: &Send,
    request: Key<'_>,
    is_wanted: IsWanted,
    pace: Pace,
) -> Result<Sent, Error> {
    let keys = named_keys(params)?;
    let by_request = Core::key_of_request(&request.cloned().unwrap_or_else(|| ClientId::random().to_string()));
    let earlier =
        handle.get().core.send(&by_request).map(|send| Which::from(ptykeep_api::name::Target::Id(send.session)));
    let found = handle.find(earlier.as_ref().unwrap_or(&params.which)).await?;
    let key = params
        .id
        .as_ref()
        .filter(|_| !planted!("forget-send-id"))
        .map_or(by_request, |id| Core::key_of_id(found.id, id));
    let is_over = |daemon: &Daemon| {
        daemon
            .core
            .send(&key)
            .filter(|send| send.taken >= send.length || send.incarnation != found.incarnation)
            .map(outcome)
    };
    if let Some(outcome) = is_over(&handle.get()) {
        return outcome;
    }
    // Before anything else that waits, so that input goes in the order in which it came.
    let typing = Arc::clone(&handle.get().terminal(found.incarnation).typing);
    let mut line = typing.lock_owned().await;
    handle.find_verified(&found.pinned()).await?;
    let bytes = {
        let mut daemon = handle.get();
        daemon.record_input(found.incarnation);
        if let Some(outcome) = is_over(&daemon) {
            return outcome;
        }
        if daemon.core.send(&key).is_none_or(|send| send.taken == 0) && !is_wanted(&mut daemon) {
            return Err(Code::Conflict.error("the input has been cancelled"));
        }
        let bytes = daemon.begin_send(found, &key, (params, &keys), &mut line)?;
        // A full disk keeps nobody from typing.
        daemon.commit_quietly();
        bytes
    };
    step!("send-recorded");
    // Once it is recorded, input goes on without its caller.
    let (writer, written) = (handle.clone(), key.clone());
    let delivery = tokio::task::spawn_local(async move {
        writer.deliver(found, &written, &bytes, is_wanted, pace).await;
        step!("send-written");
        writer.get().commit_quietly();
        drop(line);
    });
    delivery.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    handle
        .get()
        .core
        .send(&key)
        .map_or_else(|| Err(Code::OutcomeUnknown.error("the session has been deleted")), outcome)
}

impl Handle {
    /// Writes a chunk at a time, through any number of hosts, until all is taken, none is wanted, or the session has ended.
    async fn deliver(&self, found: Found, key: &String, bytes: &[u8], is_wanted: IsWanted, pace: Pace) {
        let incarnation = found.incarnation;
        while let Some(Ok(route)) = self.until(None, |daemon| daemon.route(found).transpose()).await {
            let written = {
                let mut daemon = self.get();
                daemon.record_input(incarnation);
                let position = daemon.core.send(key).map_or(u64::MAX, |send| send.taken);
                let Some(rest) = bytes.get(position as usize..).filter(|rest| !rest.is_empty()) else { return };
                if position == 0 && !is_wanted(&mut daemon) {
                    return;
                }
                match pace(&daemon, rest) {
                    Piece::Bytes(length) => {
                        let bytes = Bytes(rest[..length.min(CHUNK)].to_vec());
                        let write = Write { incarnation, writer: writer_of(key), position, bytes };
                        daemon.ask(route.0, Request::Write(write));
                        Some(daemon.terminal(incarnation).written)
                    }
                    Piece::Later => None,
                    Piece::Never => return,
                }
            };
            let Some(written) = written else {
                tokio::time::sleep(PACE_POLL).await;
                continue;
            };
            let has_moved = |daemon: &mut Daemon| {
                daemon.route(found) != Ok(Some(route)) || daemon.terminal(incarnation).written != written
            };
            self.until(None, |daemon| has_moved(daemon).then_some(())).await;
            // An ended terminal drops input at once; its end has to be seen, or this would ask for ever.
            self.get().catch_up(incarnation);
        }
    }
}
