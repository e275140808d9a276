//! One visit of a terminal to one session, and what is said at its beginning and its end.

mod attached;
mod crop;
mod notice;
mod outage;
mod prefix;
mod shown;
mod switches;

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use self::prefix::Prefix;
pub use attached::Ending;
use attached::{Attached, unverifiable};
use notice::Notice;
use outage::Outage;
use ptykeep_api::event_data::EventType;
use ptykeep_api::keys::Key;
use ptykeep_client::api::{self, Code, Error, Exit, Launch, Method, Session, Shown, Which};
use ptykeep_client::{Need, Terminal};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::ClientId;
use ptykeep_shared::version::Range;
use shown::ShownHere;
use switches::Switches;

use super::context::{Context, warn};
use super::tty::{self, Signals};
use super::{args, display};
use crate::config::Config;
use crate::quoting::command_line;

/// For what is only asked in order to word a message.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(1);
/// For the program that follows a restart.
const RESTART_TIMEOUT: Duration = Duration::from_secs(15);

/// What stays the same from one visit to the next.
pub struct Visitor {
    /// From the first visit on. Before that, Ctrl-C has to end a wait for control.
    pub signals: Option<Signals>,
    pub read_only: bool,
    pub is_quiet: bool,
    pub wants_all_history: bool,
    pub has_previous: bool,
    /// tmux's prefix key, for its callers.
    pub prefix: Option<u8>,
    detach_key: Option<Key>,
    shown: ShownHere,
}

pub struct Visited {
    pub session: Session,
    pub ending: Ending,
    /// What has become of the session.
    pub words: String,
    /// Its program has ended only to be started again.
    pub is_restarted: bool,
}

fn ask<M: Method>(context: &mut Context, request: &M) -> Option<M::Reply> {
    context.client.call_until(request, Need::Reconnect, Some(Instant::now() + QUESTION_TIMEOUT)).ok()
}

/// A login may take as long as its password does.
fn await_login(context: &mut Context) -> Result<(), Error> {
    while let Err(error) =
        context.client.call_until(&api::Hello::new(Range::API, crate::version()), Need::Command, None)
    {
        if error.code != Code::Unverifiable || context.client.outage().is_some() {
            return Err(error);
        }
    }
    Ok(())
}

/// Whether a restart has ended this incarnation, and the next one runs.
fn await_restart(context: &mut Context, ended: &Session) -> bool {
    let request = api::ListEvents::default().session(ended.id).types(vec![EventType::Restarting.name().to_owned()]);
    let since: u64 = ask(context, &api::ListEvents::from_now()).map_or(0, |end| end.next.saturating_sub(900));
    let events: Vec<api::Event> = ask(context, &request.since(since)).map(|piece| piece.events).unwrap_or_default();
    let has_moved_on = || ask(context, &api::Get::new(ended.id)).filter(|now| now.incarnation != ended.incarnation);
    events.iter().any(|event| event.incarnation == Some(ended.incarnation))
        && crate::installation::poll_until(RESTART_TIMEOUT, has_moved_on).is_some()
}

fn command_to(verb: &str, context: &Context, session: &Session) -> String {
    let flags = context.ssh.iter().flat_map(|ssh| ssh.flags()).map(|flag| flag.to_string_lossy().into_owned());
    let words = ["ptykeep".to_owned()].into_iter().chain(flags.filter(|flag| flag != "--batch"));
    command_line(&Vec::from_iter(words.chain([verb.to_owned(), session.name.to_string()])))
}

/// `now` is the session as control has it after the visit, if that is known.
fn last_words(context: &Context, session: &Session, now: Option<&Session>, exit: Option<&Exit>) -> String {
    let session: &Session = now.unwrap_or(session);
    let (name, attach) = (&session.name, command_to("attach", context, session));
    match exit {
        _ if now.is_some_and(|now| now.asleep) => format!("{name} is asleep: `{attach}` wakes it"),
        Some(exit) if now.is_some_and(|now| now.killed) => format!("{name}: {}, as it was killed", display::exit(exit)),
        Some(exit) if now.is_some_and(|now| now.lost) => {
            format!("{name}: {}. `{attach}` brings it back", display::exit(exit))
        }
        Some(exit) => format!("{name}: {}", display::exit(exit)),
        None if now.is_some_and(|now| now.closed) => {
            format!("detached from {name}, which is closed: `{}` reopens it", command_to("undo", context, session))
        }
        None => format!("detached from {name}, which goes on: `{attach}` comes back"),
    }
}

impl Visitor {
    pub fn new(context: &Context, read_only: bool) -> Visitor {
        let (detach_key, shown) = (Config::read_or_last_good(&context.dir).0.detach_key, ShownHere::load(&context.dir));
        Visitor {
            signals: None,
            read_only,
            is_quiet: false,
            wants_all_history: false,
            has_previous: false,
            prefix: None,
            detach_key,
            shown,
        }
    }

    pub fn signals(&mut self) -> std::io::Result<&mut Signals> {
        let signals: Signals = self.signals.take().map_or_else(Signals::catch, Ok)?;
        Ok(self.signals.insert(signals))
    }

    /// `before` is the session as it was before the attach.
    fn greeting(&self, session: &Session, before: &Result<Session, Error>, remark: Option<&str>) -> Option<String> {
        let (name, is_first) = (&session.name, self.shown.get(session.incarnation).is_none());
        let place: String = match (before, remark) {
            _ if self.is_quiet || session.exit.is_some() => return None,
            (_, Some(remark)) => format!("{name}: {remark}"),
            (Err(Error { similar: Some(similar), .. }), _) => {
                format!("{name} is a new session. Did you mean {similar}?")
            }
            (Err(error), _) if error.code == Code::NotFound => format!("{name} is a new session."),
            _ if self.read_only => format!("watching {name}."),
            _ if is_first || self.has_previous => format!("in {name}."),
            _ => return None,
        };
        let key: Option<String> =
            self.detach_key.map(|key| format!(" {} detaches.", key.to_string().replace("C-", "Ctrl-")));
        Some(format!("ptykeep: {place}{}", key.unwrap_or_default()))
    }

    /// Attaches, and gives how that has ended. `remark` is shown at the start.
    pub fn visit(
        &mut self,
        context: &mut Context,
        which: Which,
        open: Option<Launch>,
        remark: Option<&str>,
    ) -> anyhow::Result<Visited> {
        let (has_keyboard, has_screen) = (std::io::stdin().is_terminal(), std::io::stdout().is_terminal());
        let (is_remote, drives) = (context.ssh.is_some(), has_keyboard && !self.read_only);
        if is_remote {
            await_login(context)?;
        }
        let before: Result<Session, Error> = match has_screen && (open.is_some() || !self.shown.is_empty()) {
            true => context.client.call(&api::Get::new(which.session.clone())),
            false => Err(Code::Failed.error("it has not been asked for")),
        };
        let mut request = api::Attach {
            which,
            open,
            client: ClientId::random(),
            read_only: !drives,
            size: tty::size(),
            tty: tty::path(),
            inside: args::inside(),
            ssh_auth_sock: std::env::var_os("SSH_AUTH_SOCK").map(Bytes::from),
            driver_env: drives.then(crate::caller::driver_env),
            shown_to: before
                .as_ref()
                .ok()
                .filter(|_| !self.wants_all_history)
                .and_then(|it| self.shown.get(it.incarnation)),
        };
        let (mut doubtful, mut missed, mut unsent): (u64, usize, usize) = (0, 0, 0);
        let mut is_first: bool = true;
        let (session, ending, outage) = loop {
            // When output goes to a file or a pipe, all of it is wanted.
            let terminal: Terminal = Terminal::attach(context.client.clone(), &request, !has_screen)?;
            let greeting: Option<String> =
                self.greeting(terminal.session(), &before, remark).filter(|_| has_keyboard && has_screen && is_first);
            let listening = api::AwaitSwitch::new(request.client).has_previous(self.has_previous);
            let (detach_key, is_piped) = (self.detach_key, !has_keyboard && !self.read_only);
            let prefix: Option<Prefix> = self.prefix.map(Prefix::new);
            let mut attached: Attached<'_> = Attached::new(context, terminal, self.signals()?, detach_key, is_piped);
            attached.prefix = prefix;
            attached.notice = greeting.zip(tty::size()).map(|(words, size)| Notice::new(&words, size));
            let ending: Result<Ending, Error> =
                attached.run(|| drives.then(|| Switches::listen(context, listening)).flatten());
            let shown: Shown = Shown::new(attached.terminal.session().incarnation, attached.terminal.offset());
            (unsent, doubtful, missed) =
                (unsent + attached.part(), doubtful + attached.doubtful, missed + attached.missed);
            let (session, outage) = (
                attached.terminal.session().clone(),
                attached.outage.as_ref().and_then(Outage::why).map(str::to_owned),
            );
            drop(attached);
            if has_screen {
                self.shown.set(shown);
            }
            // While it is stopped it is detached, so that it holds up no program.
            if !matches!(ending, Ok(Ending::Signalled(signal)) if i32::from(signal) == libc::SIGTSTP) {
                break (session, ending, outage);
            }
            tty::stop_until_foreground();
            let (which, client) = (Which::from(&session), ClientId::random());
            (request, is_first) =
                (api::Attach { which, open: None, size: tty::size(), client, shown_to: Some(shown), ..request }, false);
        };
        if doubtful > 0 {
            warn(format!("the host was killed while it wrote {doubtful} bytes of input: those arrived at most once"));
        }
        if missed > 0 && !has_screen {
            warn(format!("gap: {missed} bytes of output were not kept"));
        } else if missed > 0 && is_remote {
            warn(format!("a repaint stood in for {missed} bytes of output: `ptykeep output` has what is kept"));
        }
        match (&ending, unsent) {
            (Ok(Ending::Exited(_) | Ending::HungUp), _) | (_, 0) => {}
            _ if is_remote => warn(format!("{} may not have got the last {unsent} bytes of input", session.name)),
            _ => warn(format!("{} had not taken the last {unsent} bytes of input, which were dropped", session.name)),
        }
        let ending: Ending = ending?;
        if let (Ending::Detached, Some(why)) = (&ending, outage) {
            return Err(unverifiable(&why).into());
        }
        let exit: Option<&Exit> = if let Ending::Exited(exit) = &ending { Some(exit) } else { None };
        let may_have_changed: bool = has_screen && matches!(ending, Ending::Exited(_) | Ending::Detached);
        let now: Option<Session> = if may_have_changed { ask(context, &api::Get::new(session.id)) } else { None };
        let may_be_restarted = |now: &Session| now.lost || now.incarnation != session.incarnation;
        let is_restarted: bool = exit.is_some()
            && session.exit.is_none()
            && now.as_ref().is_some_and(may_be_restarted)
            && await_restart(context, &session);
        Ok(Visited { words: last_words(context, &session, now.as_ref(), exit), session, ending, is_restarted })
    }
}
