//! A relay between the user's terminal and the host. Scrollback, selection and every key but one stay the terminal's.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use ptykeep_api::escape::ColorSlot;
use ptykeep_api::keys::{Key, KeyModes};
use ptykeep_client::api::{self, Colors, Destination, Error, Exit, Which};
use ptykeep_client::relay::{Input, Relay};
use ptykeep_client::{Event, Need, Terminal};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::size::Size;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::stdio::stdin;

use super::crop::Crop;
use super::notice::Notice;
use super::outage::Outage;
use super::prefix::Prefix;
use super::switches::Switches;
use crate::cli::context::Context;
use crate::cli::tty::{self, Raw, Signals};

/// At the end: for the host to take the last input, and for the terminal's last reply, which would go to the shell.
const PARTING: Duration = Duration::from_millis(200);
const REMOTE_PARTING: Duration = Duration::from_secs(2);
/// With more input waiting than this, the keyboard is no longer read.
const MOST_INPUT: usize = 32 << 20;

pub enum Ending {
    Detached,
    Switched(Destination),
    Exited(Exit),
    Signalled(u8),
    /// The user's terminal has gone.
    HungUp,
}

pub struct Attached<'a> {
    pub terminal: Terminal,
    relay: Relay,
    signals: &'a mut Signals,
    /// The detach key with Alt, and what that sends on, in each encoding.
    passed_keys: Vec<[Vec<u8>; 2]>,
    pub prefix: Option<Prefix>,
    pub notice: Option<Notice>,
    /// While the session is larger than the terminal.
    crop: Option<Crop>,
    /// The session's.
    size: Size,
    switches: Option<Switches>,
    /// `None` if standard input is no terminal.
    raw: Option<Raw>,
    /// Input from a pipe goes through control, since a pipe can neither set a size nor answer a query.
    piped: Option<ptykeep_client::Client>,
    reads_input: bool,
    flush_at: Option<Instant>,
    colors: Colors,
    pub doubtful: u64,
    /// Bytes of output that were not shown.
    pub missed: usize,
    painted: bool,
    ending: Option<Ending>,
    buffer: Vec<u8>,
    /// Only for another machine.
    pub outage: Option<Outage>,
}

pub fn unverifiable(why: &str) -> Error {
    api::Code::Unverifiable
        .error(format!("{why}. The session is unverifiable: attach again when the machine is in reach"))
}

fn color_name(slot: ColorSlot) -> String {
    match slot {
        ColorSlot::Foreground => "foreground".to_owned(),
        ColorSlot::Background => "background".to_owned(),
        ColorSlot::Cursor => "cursor".to_owned(),
        ColorSlot::Palette(index) => index.to_string(),
    }
}

fn rows() -> u16 {
    tty::size().unwrap_or(Size::DEFAULT).rows()
}

fn exceeds_terminal(size: Size) -> bool {
    std::io::stdout().is_terminal()
        && tty::size().is_some_and(|own| size.cols() > own.cols() || size.rows() > own.rows())
}

/// Appends what makes room for a snapshot, and the snapshot. What is on the screen scrolls into the terminal's own history.
fn paint(relay: &mut Relay, has_painted: &mut bool, snapshot: &[u8], out: &mut Vec<u8>) {
    if std::mem::replace(has_painted, true) {
        out.extend(relay.restore(rows()));
    }
    if std::io::stdout().is_terminal() {
        out.extend([b"\r", "\n".repeat(usize::from(rows()) - 1).as_bytes(), b"\x1b[H\x1b[J"].concat());
    }
    relay.output(None, snapshot, false, out);
}

impl<'a> Attached<'a> {
    /// `is_piped` says that standard input is to be sent through control.
    pub fn new(
        context: &Context,
        terminal: Terminal,
        signals: &'a mut Signals,
        detach_key: Option<Key>,
        is_piped: bool,
    ) -> Attached<'a> {
        let encodings = [0, 1].map(|kitty_flags| KeyModes { kitty_flags, ..KeyModes::default() });
        Attached {
            size: Size::clamped(terminal.session().cols, terminal.session().rows),
            terminal,
            relay: Relay::new(detach_key),
            signals,
            passed_keys: detach_key
                .iter()
                .flat_map(|key| encodings.map(|it| [key.and_alt().encode(it), key.encode(it)]))
                .collect(),
            prefix: None,
            notice: None,
            crop: None,
            switches: None,
            raw: Raw::enter(),
            piped: is_piped.then(|| context.client.clone()),
            reads_input: true,
            flush_at: None,
            colors: Colors::new(),
            doubtful: 0,
            missed: 0,
            painted: false,
            ending: None,
            buffer: Vec::new(),
            outage: context.ssh.is_some().then(|| Outage::new(std::io::stdin().is_terminal())),
        }
    }

    /// `listen` is called once the screen has been painted.
    pub fn run(&mut self, listen: impl FnOnce() -> Option<Switches>) -> Result<Ending, Error> {
        // The window may have changed before its signal was caught.
        if let Some(size) = tty::size() {
            self.terminal.resize(size);
        }
        self.show()?;
        self.switches = listen();
        loop {
            if let Some(ending) = self.ending.take() {
                return Ok(ending);
            }
            self.turn(None)?;
        }
    }

    fn turn(&mut self, deadline: Option<Instant>) -> Result<(), Error> {
        let (socket, retry_at) = self.terminal.interest();
        let until = deadline
            .into_iter()
            .chain(retry_at)
            .chain(self.flush_at)
            .chain(self.notice.as_ref().map(Notice::due))
            .min();
        let timeout = until.and_then(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())).ok());
        let wants_input = self.reads_input && self.terminal.unconfirmed() < MOST_INPUT;
        // What is not waited for is stood in for by the signals' pipe, with no events.
        let idle = || PollFd::new(&*self.signals, PollFlags::empty());
        let mut waited = [
            PollFd::new(&*self.signals, PollFlags::IN),
            self.switches.as_ref().map_or_else(idle, |switches| PollFd::new(switches, PollFlags::IN)),
            if wants_input { PollFd::from_borrowed_fd(stdin(), PollFlags::IN) } else { idle() },
            socket.map_or_else(idle, |(socket, writable)| {
                PollFd::from_borrowed_fd(socket, if writable { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN })
            }),
        ];
        let _ = rustix::event::poll(&mut waited, timeout.as_ref());
        let [signalled, switched, typed, heard] = waited.map(|file| !file.revents().is_empty());
        if switched && let Some(to) = self.switches.take().and_then(Switches::destination) {
            self.ending.get_or_insert(Ending::Switched(to));
        }
        // A signal that is handled as the poll returns came before these keys, and its new size has to as well.
        let signalled: bool = signalled || self.signals.have_come();
        if signalled {
            self.notice.iter_mut().for_each(Notice::end);
            self.ending = self.signals.take().map(Ending::Signalled).or(self.ending.take());
            if let Some(raw) = &self.raw {
                raw.apply();
            }
            if let Some(size) = tty::size() {
                self.terminal.resize(size);
            }
        }
        if typed {
            self.read_input()?;
        } else if self.flush_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.pass_input(None)?;
        }
        self.terminal.flush();
        if heard || signalled || retry_at.is_some() || self.notice.is_some() { self.show() } else { Ok(()) }
    }

    fn read_input(&mut self) -> Result<(), Error> {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
        match rustix::io::read(stdin(), &mut buffer) {
            Err(Errno::AGAIN | Errno::INTR) => Ok(()),
            Ok(([], _)) | Err(_) => {
                self.reads_input = false;
                self.ending = self.ending.take().or(self.raw.as_ref().map(|_| Ending::HungUp));
                self.pass_input(None)
            }
            Ok((bytes, _)) => match self.passed_keys.iter().find(|[with_alt, _]| with_alt == bytes) {
                Some([_, key]) if self.ending.is_none() && self.piped.is_none() => {
                    self.terminal.write(key, true);
                    Ok(())
                }
                _ => self.pass_input(Some(bytes)),
            },
        }
    }

    /// Without `bytes`, gives up waiting for the rest of an escape sequence.
    fn pass_input(&mut self, bytes: Option<&[u8]>) -> Result<(), Error> {
        let (mut piped, mut learnt) = (Vec::new(), Colors::new());
        let each = |input: Input<'_>| match input {
            Input::Reply { sequence, bytes, .. } => self.terminal.reply(sequence, bytes),
            Input::Color { slot, value } => drop(learnt.insert(color_name(slot), value.to_owned())),
            // Whatever is typed after the detach key is not for the session.
            _ if self.ending.is_some() => {}
            Input::Typed(bytes) | Input::Passive(bytes) if self.piped.is_some() => piped.extend(bytes),
            Input::Typed(bytes) if let Some(prefix) = &mut self.prefix => {
                let (passed, detaches): (Vec<u8>, bool) = prefix.filter(bytes);
                if !passed.is_empty() {
                    self.terminal.write(&passed, true);
                }
                self.ending = detaches.then_some(Ending::Detached);
            }
            Input::Typed(bytes) => {
                self.notice.iter_mut().for_each(Notice::end);
                self.terminal.write(bytes, true);
            }
            Input::Passive(bytes)
                if bytes.starts_with(b"\x1b[48;") && bytes.ends_with(b"t") && self.terminal.control_reports_size() => {}
            Input::Passive(bytes) => self.terminal.write(bytes, false),
            Input::Detach => self.ending = Some(Ending::Detached),
            _ => {}
        };
        match bytes {
            Some(bytes) => self.relay.input(bytes, each),
            None => self.relay.flush_input(each),
        }
        self.flush_at = self.relay.holds_input().then(|| Instant::now() + self.relay.patience());
        let which = || Which::from(self.terminal.session());
        learnt.retain(|name, value| self.colors.insert(name.clone(), value.clone()).as_ref() != Some(value));
        if !learnt.is_empty() {
            self.terminal.client().post(&api::SetColors { which: which(), colors: learnt });
        }
        if piped.is_empty() {
            return Ok(());
        }
        let Some(client) = self.piped.as_mut() else { return Ok(()) };
        let send = api::Send::new(which()).text(Bytes(piped));
        // As with any pipe, the program may take as long as it likes to read.
        loop {
            let Err(error) = client.call_until(&send, Need::Command, None) else { return Ok(()) };
            // Nothing was sent, so it can be sent again.
            let why = if error.code == api::Code::Unverifiable { client.outage() } else { None };
            match &mut self.outage {
                Some(outage) if why.is_some() => outage.note(why).map_err(|why| unverifiable(&why))?,
                _ => return if error.code == api::Code::Ended { Ok(()) } else { Err(error) },
            }
            std::thread::sleep(PARTING);
        }
    }

    fn show(&mut self) -> Result<(), Error> {
        let (out, is_parting) = (&mut self.buffer, self.ending.is_some());
        out.clear();
        let result = self.terminal.step(|event| match event {
            Event::Doubt(count) => self.doubtful += count,
            _ if is_parting => {}
            Event::Size(size) => {
                self.size = size;
                self.crop.iter_mut().for_each(|crop| crop.resize(size));
            }
            Event::Output { offset, bytes, driver, .. } => {
                if driver && let Some(crop) = self.crop.take() {
                    paint(&mut self.relay, &mut self.painted, &crop.snapshot(), out);
                } else if !driver && self.crop.is_none() && exceeds_terminal(self.size) {
                    self.crop = Some(Crop::blank(self.size));
                }
                match &mut self.crop {
                    Some(crop) => crop.feed(offset, &bytes),
                    None => self.relay.output(Some(offset), &bytes, driver, out),
                }
            }
            Event::Gap(gap) => {
                self.missed += gap.end.since(gap.start);
                // Without control no snapshot follows, and a sequence that was cut would swallow what does.
                self.relay.output(None, &[], false, out);
            }
            Event::Snapshot(snapshot) => {
                self.size = snapshot.size;
                self.crop = exceeds_terminal(snapshot.size).then(|| Crop::of(&snapshot));
                if self.crop.is_none() {
                    paint(&mut self.relay, &mut self.painted, &snapshot.bytes.0, out);
                }
            }
            Event::Exit(exit) => self.ending = Some(Ending::Exited(exit)),
            Event::Detached => self.ending = Some(Ending::Detached),
            _ => {}
        });
        if let Some(crop) = self.crop.as_mut().filter(|_| !is_parting) {
            crop.complete(&self.terminal);
            let has_ended: bool = matches!(self.ending, Some(Ending::Exited(_)));
            match tty::size().filter(|_| exceeds_terminal(self.size)) {
                // The last screen stays in view after the program's end.
                Some(size) if has_ended => paint(&mut self.relay, &mut self.painted, &crop.cropped(size), out),
                Some(size) => {
                    if crop.is_unpainted() && std::mem::replace(&mut self.painted, true) {
                        out.extend(self.relay.restore(rows()));
                    }
                    self.relay.output(None, &crop.next_frame(size), false, out);
                }
                None => {
                    paint(&mut self.relay, &mut self.painted, &crop.snapshot(), out);
                    self.crop = None;
                }
            }
        }
        if self.notice.as_mut().is_some_and(|notice| !notice.amend(out, self.ending.is_some())) {
            self.notice = None;
        }
        self.relay.own_replies(|sequence, bytes| self.terminal.reply(sequence, bytes));
        self.terminal.flush();
        let mut given_up = Ok(());
        if let Some(outage) = self.outage.as_mut()
            && !is_parting
        {
            let is_through = self.terminal.is_connected() || self.ending.is_some();
            let why = if is_through { None } else { self.terminal.client().outage() };
            given_up = outage.note(why).map_err(|why| unverifiable(&why));
            outage.draw(out);
        }
        if tty::write(out).is_err() {
            self.ending = Some(Ending::HungUp);
        }
        result.and(given_up)
    }

    /// Leaves the user's terminal as it was found. Gives how much input never reached the host.
    pub fn part(&mut self) -> usize {
        (self.ending, self.switches) = (Some(Ending::Detached), None);
        if let Some(mut notice) = self.notice.take() {
            let _ = tty::write(&notice.erase());
        }
        self.terminal.confirm();
        self.terminal.flush();
        let is_far =
            self.outage.as_ref().is_some_and(|outage| outage.why().is_none()) && self.terminal.unconfirmed() > 0;
        let parting_timeout = if is_far { REMOTE_PARTING } else { PARTING };
        let mut deadline = Instant::now() + parting_timeout;
        loop {
            let waiting = self.terminal.unconfirmed();
            let awaits_host = waiting > 0 && self.terminal.interest().0.is_some();
            self.reads_input &= self.relay.awaits_reply();
            if !(awaits_host || self.reads_input) || Instant::now() >= deadline || self.turn(Some(deadline)).is_err() {
                break;
            }
            if self.terminal.unconfirmed() < waiting {
                deadline = Instant::now() + if self.terminal.unconfirmed() > 0 { parting_timeout } else { PARTING };
            }
        }
        if std::io::stdout().is_terminal() {
            let erased = self.outage.as_mut().map(Outage::finish).unwrap_or_default();
            let _ = tty::write(&[erased, self.relay.restore(rows())].concat());
        }
        self.raw = None;
        self.terminal.unsent()
    }
}
