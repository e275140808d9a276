//! `attach`: a relay between the user's terminal and the host. It draws nothing of its own, so scrollback, selection
//! and every key but one stay the terminal's.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use ptykeep_api::escape::ColorSlot;
use ptykeep_client::api::{self, Colors, Error, Exit, Which};
use ptykeep_client::relay::{Input, Relay};
use ptykeep_client::{Event, Need, Terminal};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::ClientId;
use ptykeep_shared::size::Size;
use ptykeep_shared::version::Range;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};

use super::args::AttachArgs;
use super::context::{Context, warn};
use super::display;
use super::outage::Outage;
use super::tty::{self, Raw, Signals};
use crate::config::Config;

/// At the end: for the host to take the last input, and for the terminal's last reply, which would go to the shell.
const PARTING: Duration = Duration::from_millis(200);
const REMOTE_PARTING: Duration = Duration::from_secs(2);
/// With more input waiting than this, the keyboard is no longer read.
const MOST_INPUT: usize = 32 << 20;

enum Ending {
    Detached,
    Exited(Exit),
    Signalled(u8),
    /// The user's terminal has gone.
    HungUp,
}

struct Attached {
    terminal: Terminal,
    relay: Relay,
    signals: Signals,
    /// `None` if standard input is no terminal.
    raw: Option<Raw>,
    /// Input from a pipe goes through control, since a pipe can neither set a size nor answer a query.
    piped: Option<ptykeep_client::Client>,
    reads_input: bool,
    flush_at: Option<Instant>,
    colors: Colors,
    doubtful: u64,
    /// Bytes of output that were not shown.
    missed: usize,
    painted: bool,
    ending: Option<Ending>,
    buffer: Vec<u8>,
    /// Only for another machine.
    outage: Option<Outage>,
}

pub fn attach(context: &mut Context, args: AttachArgs) -> anyhow::Result<u8> {
    let (config, _) = Config::read_or_last_good(&context.dir);
    let has_keyboard = std::io::stdin().is_terminal();
    tty::await_foreground();
    let is_remote = context.ssh.is_some();
    let launch = if is_remote { args.launch.resolve_there() } else { args.launch.resolve() }?;
    if is_remote {
        // A login may take as long as its password does.
        while let Err(error) =
            context.client.call_until(&api::Hello::new(Range::API, crate::version()), Need::Command, None)
        {
            if error.code != api::Code::Unverifiable || context.client.outage().is_some() {
                return Err(error.into());
            }
        }
    }
    let request = api::Attach {
        which: args.which.into(),
        open: if args.no_create || args.read_only { None } else { Some(launch) },
        client: ClientId::random(),
        read_only: args.read_only || !has_keyboard,
        size: tty::size(),
        tty: rustix::termios::ttyname(stdout(), []).ok().map(|name| Bytes(name.into_bytes())),
        inside: super::args::inside(),
        ssh_auth_sock: std::env::var_os("SSH_AUTH_SOCK").map(Bytes::from),
    };
    let begin = |request: &api::Attach, signals: Option<Signals>| -> anyhow::Result<Attached> {
        Ok(Attached {
            // When output goes to a file or a pipe, all of it is wanted.
            terminal: Terminal::attach(context.client.clone(), request, !std::io::stdout().is_terminal())?,
            relay: Relay::new(config.detach_key),
            signals: signals.map_or_else(Signals::catch, Ok)?,
            raw: Raw::enter(),
            piped: (!has_keyboard && !args.read_only).then(|| context.client.clone()),
            reads_input: true,
            flush_at: None,
            colors: Colors::new(),
            doubtful: 0,
            missed: 0,
            painted: false,
            ending: None,
            buffer: Vec::new(),
            outage: is_remote.then(|| Outage::new(has_keyboard)),
        })
    };
    let mut attached = begin(&request, None)?;
    let (mut ending, mut unsent) = (attached.run(), attached.part());
    // While it is stopped it is detached, so that it holds up no program.
    while matches!(ending, Ok(Ending::Signalled(signal)) if i32::from(signal) == libc::SIGTSTP) {
        let Attached { terminal, signals, doubtful, .. } = attached;
        let which = Which::from(terminal.session());
        drop(terminal);
        tty::stop_until_foreground();
        let again = api::Attach { which, open: None, size: tty::size(), client: ClientId::random(), ..request.clone() };
        attached = Attached { doubtful, ..begin(&again, Some(signals))? };
        ending = attached.run();
        unsent += attached.part();
    }
    let session = attached.terminal.session().clone();
    if attached.doubtful > 0 {
        warn(format!(
            "the host was killed while it wrote {} bytes of input: those arrived at most once",
            attached.doubtful
        ));
    }
    if attached.missed > 0 && !std::io::stdout().is_terminal() {
        warn(format!("gap: {} bytes of output were not kept", attached.missed));
    } else if attached.missed > 0 && is_remote {
        warn(format!("a repaint stood in for {} bytes of output: `ptykeep output` has what is kept", attached.missed));
    }
    if unsent > 0 && is_remote && !matches!(ending, Ok(Ending::Exited(_) | Ending::HungUp)) {
        warn(format!("{} may not have got the last {unsent} bytes of input", session.name));
    }
    let (status, exit) = match ending? {
        Ending::Detached if let Some(why) = attached.outage.as_ref().and_then(Outage::why) => {
            return Err(unverifiable(why).into());
        }
        Ending::Detached => (0, None),
        Ending::Signalled(signal) => (128 + signal, None),
        Ending::HungUp => return Ok(128 + libc::SIGHUP as u8),
        Ending::Exited(exit) => (exit.shell_status().unwrap_or(api::Code::OutcomeUnknown.exit_status()), Some(exit)),
    };
    if unsent > 0 && !is_remote && exit.is_none() {
        warn(format!("{} had not taken the last {unsent} bytes of input, which were dropped", session.name));
    }
    match &exit {
        _ if context.json => {
            context.print(&serde_json::json!({"session": session.id, "exit": exit}), |_| String::new())?
        }
        None => warn(format!("detached from {}", session.name)),
        Some(exit) if exit.code != Some(0) => warn(format!("{}: {}", session.name, display::exit(exit))),
        Some(_) => {}
    }
    Ok(status)
}

fn unverifiable(why: &str) -> Error {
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

impl Attached {
    fn run(&mut self) -> Result<Ending, Error> {
        // The window may have changed before its signal was caught.
        if let Some(size) = tty::size() {
            self.terminal.resize(size);
        }
        self.show()?;
        loop {
            if let Some(ending) = self.ending.take() {
                return Ok(ending);
            }
            self.turn(None)?;
        }
    }

    fn turn(&mut self, deadline: Option<Instant>) -> Result<(), Error> {
        let (socket, retry_at) = self.terminal.interest();
        let until = deadline.into_iter().chain(retry_at).chain(self.flush_at).min();
        let timeout = until.and_then(|until| Timespec::try_from(until.saturating_duration_since(Instant::now())).ok());
        let wants_input = self.reads_input && self.terminal.unconfirmed() < MOST_INPUT;
        // What is not waited for is stood in for by the signals' pipe, with no events.
        let idle = || PollFd::new(&self.signals, PollFlags::empty());
        let mut waited = [
            PollFd::new(&self.signals, PollFlags::IN),
            if wants_input { PollFd::from_borrowed_fd(stdin(), PollFlags::IN) } else { idle() },
            socket.map_or_else(idle, |(socket, writable)| {
                PollFd::from_borrowed_fd(socket, if writable { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN })
            }),
        ];
        let _ = rustix::event::poll(&mut waited, timeout.as_ref());
        let [signalled, typed, heard] = waited.map(|file| !file.revents().is_empty());
        // A signal that is handled as the poll returns came before these keys, and its new size has to as well.
        if signalled || self.signals.have_come() {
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
        if heard || retry_at.is_some() { self.show() } else { Ok(()) }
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
            Ok((bytes, _)) => self.pass_input(Some(bytes)),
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
            Input::Typed(bytes) => self.terminal.write(bytes, true),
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
            Event::Output { offset, bytes, driver, .. } => self.relay.output(Some(offset), &bytes, driver, out),
            Event::Gap(gap) => {
                self.missed += gap.end.since(gap.start);
                // Without control no snapshot follows, and a sequence that was cut would swallow what does.
                self.relay.output(None, &[], false, out);
            }
            Event::Snapshot(snapshot) => {
                if std::mem::replace(&mut self.painted, true) {
                    out.extend(self.relay.restore(rows()));
                }
                // What the user has on the screen scrolls into the terminal's own history.
                if std::io::stdout().is_terminal() {
                    out.extend([b"\r", "\n".repeat(usize::from(rows()) - 1).as_bytes(), b"\x1b[H\x1b[J"].concat());
                }
                self.relay.output(None, &snapshot.bytes.0, false, out);
            }
            Event::Exit(exit) => self.ending = Some(Ending::Exited(exit)),
            Event::Detached => self.ending = Some(Ending::Detached),
            _ => {}
        });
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
    fn part(&mut self) -> usize {
        self.ending = Some(Ending::Detached);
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
