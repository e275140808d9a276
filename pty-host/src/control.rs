//! Serving control: its requests, and the notices for it.

use std::process::{Command, Stdio};

use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::wire::control::{LIMIT, Notice, Request, Spawn};
use ptykeep_shared::wire::{Channel, Descriptors, Received, WireError};
use ptykeep_shared::{step, sys};

use crate::connection::ControlConnection;
use crate::host::Host;
use crate::session::Session;
use crate::source::{Key, Source, unwatch};
use crate::{log, spare, spawn};

/// Notices answer requests or come once a session, so only a peer that asks and never reads has this many waiting.
const MAX_NOTICES: usize = 1 << 18;

impl Host {
    /// Whatever the last control sent and we have not read is never acted on, so what the new one is told is final.
    pub fn connect_control(&mut self, key: Key, channel: Channel) {
        // Controls that died while the host was stopped are still in the backlog, before the living one.
        if self.control.as_ref().is_some_and(|control| control.key > key) {
            return;
        }
        self.drop_control();
        if Source::Control.watch(&self.context.registry, &channel).is_ok() {
            self.revive_at = None;
            self.context.notices = self.keys.keys().copied().map(Notice::Held).collect();
            self.sessions.values_mut().for_each(Session::forget_control);
            self.control =
                Some(ControlConnection { key, channel, awaits_room: false, has_all: false, is_leaving: false });
            self.read_control();
        }
    }

    fn drop_control(&mut self) {
        if let Some(control) = self.control.take() {
            unwatch(&self.context.registry, control.channel);
            self.revive_at = Some(self.context.now);
        }
    }

    /// A spare stands in until it is back, which it may never be.
    pub fn revive_control(&mut self) {
        spare::start(self.id, self.handover());
        let Some((program, arguments)) = self.revive.split_first() else { return };
        log::info("control has gone, and is wanted back");
        let mut command = Command::new(program.as_os_str());
        command.args(arguments.iter().map(|argument| argument.as_os_str())).stdin(Stdio::null());
        if let Err(error) = sys::spawn_orphan(sys::isolate(&mut command)) {
            log::error(&format!("cannot start control: {error}"));
        }
    }

    pub fn read_control(&mut self) {
        while let Some(control) = &mut self.control {
            let request: Result<Option<Request>, WireError> =
                control.channel.inbox.next(LIMIT).and_then(|frame| frame.map(Request::decode).transpose());
            match request {
                Ok(Some(request)) if self.context.notices.len() < MAX_NOTICES => {
                    let carried = matches!(request, Request::Adopt(_)).then(|| control.channel.take_descriptors());
                    self.obey(request, carried.flatten());
                }
                Ok(Some(_)) => self.drop_control(),
                Ok(None) => match control.channel.receive_with_descriptors() {
                    Received::More | Received::All => {}
                    Received::Nothing => return,
                    Received::End => self.drop_control(),
                },
                Err(error) => {
                    log::warn(&format!("dropped control: {error}"));
                    self.drop_control();
                }
            }
        }
    }

    pub fn write_control(&mut self) {
        let Some(control) = &mut self.control else { return self.context.notices.clear() };
        let mut frame: Vec<u8> = Vec::new();
        while let Some(notice) = self.context.notices.front() {
            frame.clear();
            notice.encode(&mut frame);
            match notice {
                Notice::Held(incarnation) => {
                    if let Some(session) = self.keys.get(incarnation).and_then(|key| self.sessions.get(key)) {
                        if !control.channel.send_with_descriptors(&frame, session.descriptors()).unwrap_or(false) {
                            break;
                        }
                        step!("host-spawn-before-gate");
                        session.open_gate();
                        step!("host-spawn-after-gate");
                    }
                }
                _ if control.channel.outbox.len() > LIMIT => break,
                _ => control.channel.outbox.extend(&frame),
            }
            self.context.notices.pop_front();
        }
        // A broken connection shows itself to the reading side.
        let full = !control.channel.flush().unwrap_or(true) || !self.context.notices.is_empty();
        if !full && !std::mem::replace(&mut control.has_all, true) && !control.is_leaving {
            spare::dismiss(&self.lifeline);
        }
        Source::Control.await_room(&self.context.registry, &control.channel, &mut control.awaits_room, full);
    }

    fn spawn(&mut self, request: &Spawn, erase: Option<u8>) {
        self.admit(request.incarnation, |host| {
            let spawned = spawn::spawn(request, erase)?;
            step!("host-spawn-forked");
            host.insert(|key, context| Session::start(key, spawned, context)).map_err(|error| error.to_string())
        });
    }

    fn obey(&mut self, request: Request, descriptors: Option<Descriptors>) {
        match request {
            Request::Spawn(request) => self.spawn(&request, None),
            Request::SpawnWithErase((request, erase)) => self.spawn(&request, Some(erase)),
            Request::Adopt(incarnation) => self.admit(incarnation, |host| {
                let descriptors = descriptors.ok_or("the host is out of descriptors")?;
                step!("host-adopt-received");
                host.insert(|key, context| Session::adopt(key, descriptors, context)).map_err(|error| error.to_string())
            }),
            Request::Sync(token) => self.context.notices.push_back(Notice::Synced(token)),
            Request::Write(write) => self.with(write.incarnation, |session, _| session.write_for_control(&write)),
            Request::Reply((incarnation, sequence, bytes)) => {
                self.with(incarnation, |session, _| session.reply(sequence, &bytes.0));
            }
            Request::Resize((incarnation, size)) => self.with(incarnation, |session, _| session.resize(size)),
            Request::Signal((incarnation, signal)) => self.with(incarnation, |session, _| session.signal(signal)),
            Request::Detach(incarnation) => self.with(incarnation, |session, context| session.detach_all(context)),
            Request::Trim((incarnation, offset)) => {
                self.with(incarnation, |session, context| session.trim(offset, context.now))
            }
            Request::Release(incarnation) => {
                if self.session(incarnation).is_some_and(|(session, _)| session.has_ended())
                    && let Some(session) = self.keys.remove(&incarnation).and_then(|key| self.sessions.remove(&key))
                {
                    session.close(&self.context);
                    self.tell_standby(Request::Release(incarnation));
                }
            }
            Request::Revive(command) => {
                self.revive.clone_from(&command);
                self.tell_standby(Request::Revive(command));
            }
            Request::Retire(()) => self.retiring = true,
            Request::Upgrade(ref path) | Request::UpgradeWithStandby(ref path) => {
                let error: String = self.upgrade(path, matches!(request, Request::UpgradeWithStandby(_))).to_string();
                self.context.notices.push_back(Notice::NotUpgraded(error));
            }
            Request::UpgradeStandby(()) => {
                self.tell_standby(Request::Upgrade(std::env::args_os().next().unwrap_or_default().into()))
            }
            Request::Leaving(()) => {
                if let Some(control) = &mut self.control {
                    control.is_leaving = true;
                }
                spare::start(self.id, self.handover());
            }
        }
    }

    /// Takes on a session, once, if there is room for it.
    fn admit(&mut self, incarnation: Incarnation, make: impl FnOnce(&mut Host) -> Result<(), String>) {
        let result: Result<(), String> = if self.keys.contains_key(&incarnation) {
            return self.context.notices.push_back(Notice::Held(incarnation));
        } else if self.retiring {
            Err("the host is retiring".to_owned())
        } else if self.sessions.len() >= self.capacity {
            Err(format!("the host's limit of open files allows only {} sessions: raise `ulimit -Hn`", self.capacity))
        } else {
            // Control has stayed after all, and a spare would lack this session.
            if self.control.as_mut().is_some_and(|control| std::mem::take(&mut control.is_leaving)) {
                spare::dismiss(&self.lifeline);
            }
            make(self)
        };
        if let Err(why) = result {
            log::warn(&format!("refused: {why} incarnation={incarnation}"));
            self.context.notices.push_back(Notice::Refused((incarnation, why)));
        }
    }
}
