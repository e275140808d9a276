//! The list of sessions that `attach` opens when it is given no name.

mod draw;
mod feed;
mod keys;
mod rows;
mod view;

use std::io::{self, BufWriter, Read};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use feed::{Action, News, Order, Teller};
use keys::Key;
use ptykeep_api::name::Name;
use ptykeep_client::api::{Code, Error, Launch, Process};
use ptykeep_client::{Client, Ssh};
use ptykeep_shared::ids::{Incarnation, SessionId};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use rows::{Item, MachineView};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::stdio::stdin;
use tokio::sync::mpsc::UnboundedSender;
use view::{View, Wish};

use super::args::LaunchArgs;
use super::context::Context;
use super::tty::{self, Raw, Signals};
use crate::config::{Config, Machine};

/// The ages are drawn again this often. Nothing is asked for that.
const TICK: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };
/// The first paint waits so long for the first machine's sessions.
const FIRST_PAINT: Timespec = Timespec { tv_sec: 0, tv_nsec: 150_000_000 };

/// No event tells of a shell's new job or last line. A key has rows that are this old listed again.
const STALE_AFTER: Duration = Duration::from_secs(2);

pub enum Choice {
    Session(usize, SessionId),
    Quit(u8),
}

/// The alternate screen with bracketed paste, until this is dropped.
struct FullScreen(Option<Raw>);

impl FullScreen {
    fn enter() -> FullScreen {
        let screen: FullScreen = FullScreen(Raw::enter());
        let _ = tty::write(b"\x1b[?1049h");
        screen.apply();
        screen
    }

    fn apply(&self) {
        self.0.iter().for_each(Raw::apply);
        let _ = tty::write(b"\x1b[?2004h\x1b[H\x1b[J");
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = tty::write(b"\x1b[m\x1b[?2004l\x1b[?1049l\x1b[?25h");
    }
}

/// It keeps its place, and its logins, while a session is visited.
pub struct Picker {
    machines: Vec<Context>,
    kinds: Vec<String>,
    view: View,
}

fn context_for(machine: &Machine, here: &Context) -> Context {
    let ssh: Ssh = machine.remote_bin.iter().fold(Ssh::new(&machine.ssh).batch(true), Ssh::remote_bin);
    let ssh: Ssh = machine.remote_dir.iter().fold(ssh, Ssh::remote_dir);
    Context { client: Client::ssh(ssh.clone(), crate::sys::own_executable()), ssh: Some(ssh), ..here.clone() }
}

impl Picker {
    /// With `--ssh` it shows that machine alone.
    pub fn new(context: &Context) -> Picker {
        let (config, warning) = Config::read_or_last_good(&context.dir);
        let others: &[Machine] = if context.ssh.is_none() { &config.machines } else { &[] };
        let names = [None].into_iter().chain(others.iter().map(|machine| Some(machine.ssh.clone())));
        let mut view: View = View::default();
        (view.machines, view.remark) =
            (names.map(|name| MachineView { name, ..MachineView::default() }).collect(), warning);
        let machines: Vec<Context> =
            [context.clone()].into_iter().chain(others.iter().map(|it| context_for(it, context))).collect();
        Picker { machines, kinds: config.agents.into_keys().collect(), view }
    }

    pub fn select(&mut self, machine: usize, id: SessionId) {
        self.view.selected = Some((machine, id));
    }

    pub fn machine(&self, index: usize) -> &Context {
        &self.machines[index]
    }

    fn launch(&self, machine: usize, args: LaunchArgs) -> Result<Launch, Error> {
        let launch: Launch = if self.machines[machine].ssh.is_some() { args.resolve_there() } else { args.resolve() }?;
        Ok(Launch { size: tty::size(), ..launch })
    }

    /// A name alone starts a shell. What follows it is a kind of agent, or else a command for `sh`.
    fn new_session(&self, machine: usize, line: &str) -> Result<Action, Error> {
        let (name, rest): (&str, &str) =
            line.trim().split_once(' ').map_or((line.trim(), ""), |(name, rest)| (name, rest.trim()));
        let name: Option<Name> =
            (!name.is_empty()).then(|| name.parse()).transpose().map_err(|error| Code::BadInput.error(error))?;
        let args: LaunchArgs = match rest {
            "" => LaunchArgs::default(),
            kind if self.kinds.iter().any(|known| known == kind) => {
                LaunchArgs { agent: Some(kind.to_owned()), ..LaunchArgs::default() }
            }
            command => LaunchArgs { command: ["sh", "-c", command].map(Into::into).into(), ..LaunchArgs::default() },
        };
        Ok(Action::New(name, Box::new(self.launch(machine, args)?)))
    }

    /// Gives a choice, or else has a machine do what is wished.
    fn grant(&mut self, wish: Wish, feeds: &[UnboundedSender<Order>]) -> Result<Option<Choice>, Error> {
        let process =
            |machine: usize| -> Result<Process, Error> { Ok(self.launch(machine, LaunchArgs::default())?.process) };
        let (machine, action): (usize, Action) = match wish {
            Wish::Quit => return Ok(Some(Choice::Quit(0))),
            Wish::Attach((machine, _)) if let Some(why) = &self.view.machines[machine].down => {
                return Err(Code::Unverifiable.error(why));
            }
            Wish::Attach((machine, id)) => return Ok(Some(Choice::Session(machine, id))),
            Wish::New(machine, line) => (machine, self.new_session(machine, &line)?),
            Wish::Close((machine, id)) => (machine, Action::Close(id)),
            Wish::Undo(machine, id) => (machine, Action::Undo(id)),
            Wish::Rename((machine, id), name) => (machine, Action::Rename(id, name)),
            Wish::Restart((machine, id)) => (machine, Action::Restart(id, process(machine)?)),
            Wish::Restore((machine, id)) => (machine, Action::Restore(id, process(machine)?)),
            Wish::Sleep((machine, id)) => (machine, Action::Sleep(id)),
        };
        let _ = feeds[machine].send(Order::Do(action));
        Ok(None)
    }

    /// Shows the list until the user has chosen.
    pub fn choose(&mut self, signals: &mut Signals, remark: Option<String>) -> anyhow::Result<Choice> {
        let ((mut pipe, far_end), (sender, news)) = (UnixStream::pair()?, mpsc::channel());
        pipe.set_nonblocking(true).and(far_end.set_nonblocking(true))?;
        let teller: Teller = Teller { machine: 0, news: sender, pipe: Arc::new(far_end) };
        let start = |(machine, context): (usize, &Context)| feed::start(context, Teller { machine, ..teller.clone() });
        let feeds: Vec<UnboundedSender<Order>> = self.machines.iter().enumerate().map(start).collect();
        // ssh may ask for a password, so the terminal is left alone until that machine has answered.
        let asks: bool = self.machines[0].ssh.is_some() && self.view.machines[0].sessions.is_none();
        let _ = rustix::event::poll(
            &mut [PollFd::new(&pipe, PollFlags::IN), PollFd::new(&*signals, PollFlags::IN)],
            (!asks).then_some(&FIRST_PAINT),
        );
        let has_colour: bool = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let new_terminal = || Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout())));
        let (mut screen, mut terminal) = (FullScreen::enter(), new_terminal()?);
        let mut previewed: Option<(Item, Incarnation)> = None;
        let mut listed_at: Instant = Instant::now();
        self.view.remark = remark.or(self.view.remark.take());
        loop {
            while pipe.read(&mut [0; 256]).is_ok_and(|count| count > 0) {}
            for (machine, news) in news.try_iter() {
                if let News::Started(id) = news {
                    self.view.selected = Some((machine, id));
                    return Ok(Choice::Session(machine, id));
                }
                self.view.handle_news(machine, news);
            }
            self.view.settle();
            terminal.draw(|frame| draw::draw(frame, &mut self.view, has_colour))?;
            let wanted: Option<(Item, Incarnation)> =
                self.view.selected.and_then(|it| Some((it, self.view.session(it)?.incarnation)));
            if std::mem::replace(&mut previewed, wanted) != wanted {
                for (index, feed) in feeds.iter().enumerate() {
                    let _ = feed.send(Order::Preview(
                        wanted.filter(|((machine, _), _)| *machine == index).map(|((_, id), _)| id),
                    ));
                }
            }
            let mut waited = [
                PollFd::from_borrowed_fd(stdin(), PollFlags::IN),
                PollFd::new(&pipe, PollFlags::IN),
                PollFd::new(&*signals, PollFlags::IN),
            ];
            let _ = rustix::event::poll(&mut waited, Some(&TICK));
            let [typed, _, signalled] = waited.map(|file| !file.revents().is_empty());
            let key: Option<Key> = if typed { keys::read() } else { Some(Key::Other) };
            let Some(key) = key else { return Ok(Choice::Quit(128 + libc::SIGHUP as u8)) };
            if typed && listed_at.elapsed() > STALE_AFTER {
                listed_at = Instant::now();
                feeds.iter().for_each(|feed| drop(feed.send(Order::Refresh)));
            }
            match signals.take() {
                Some(signal) if i32::from(signal) == libc::SIGTSTP => {
                    drop(screen);
                    tty::stop_until_foreground();
                    (screen, terminal) = (FullScreen::enter(), new_terminal()?);
                }
                Some(signal) => return Ok(Choice::Quit(128 + signal)),
                None if signalled || key == Key::Redraw => {
                    screen.apply();
                    terminal = new_terminal()?;
                }
                None => {}
            }
            match self.view.handle_key(key).map(|wish| self.grant(wish, &feeds)) {
                Some(Ok(Some(choice))) => return Ok(choice),
                Some(Err(error)) => self.view.remark = Some(error.message),
                _ => {}
            }
        }
    }
}
