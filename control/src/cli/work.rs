//! `attach` and `switch`: one terminal's way from session to session, and to the list and back.

use std::io::IsTerminal;

use ptykeep_api::name::Target;
use ptykeep_client::api::{self, Code, Destination, Error, Launch, Session, Which};
use ptykeep_shared::ids::SessionId;

use super::args::{AttachArgs, LaunchArgs, inside, resolved};
use super::attach::{Ending, Visited, Visitor};
use super::context::{Context, warn};
use super::picker::{Choice, Picker};
use super::tty;

/// A session on one of the list's machines. The first of those is the one that the command was given for.
#[derive(Clone)]
struct Place {
    machine: usize,
    which: Which,
}

enum Next {
    List,
    Visit(Place, Box<LaunchArgs>),
}

fn visit_of(place: Place) -> Next {
    Next::Visit(place, Box::default())
}

fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

pub fn switch(context: &mut Context, session: Option<Target>) -> anyhow::Result<()> {
    let outside = || Code::BadInput.error("this is not inside a session: use `ptykeep attach`");
    let to: Destination = match session {
        Some(Target::Name(name)) if name.as_str() == "-" => Destination::Previous,
        Some(target) => Destination::Session(resolved(target)),
        None => Destination::List,
    };
    super::sessions::silently(context, &api::Switch::new(inside().ok_or_else(outside)?, to))
}

/// Moves the terminal that drives the session which this runs in. Gives whether it has: an app's terminal cannot be moved, and
/// another terminal that was started from the session only has its variables.
fn switch_instead(context: &mut Context, args: &AttachArgs, own: SessionId) -> Result<bool, Error> {
    let to: Destination = match &args.session {
        None => Destination::List,
        Some(session) => {
            let which: Which = Which { session: resolved(session.clone()), incarnation: args.incarnation };
            let found: Result<Session, Error> = context.client.call(&api::Get::new(which.clone()));
            let names_program: bool = !args.launch.command.is_empty() || args.launch.agent.is_some();
            let session: Session = match found {
                Ok(session) if session.exit.is_none() || !names_program || args.no_create => session,
                Err(error) if error.code != Code::NotFound || args.no_create => return Err(error),
                found => {
                    let launch: Launch = args.launch.clone().resolve()?;
                    let opened: Session = context
                        .client
                        .call(&api::Open::new(which, Launch { size: launch.size.or(tty::size()), ..launch }))?;
                    if let Err(Error { similar: Some(similar), .. }) = found {
                        warn(format!("{} is a new session. Did you mean {similar:?}?", opened.name));
                    }
                    opened
                }
            };
            Destination::Session(session.id.into())
        }
    };
    match context.client.call(&api::Switch { which: own.into(), to, tty: tty::path() }) {
        Err(error) if matches!(error.code, Code::Conflict | Code::NotFound | Code::Unsupported) => Ok(false),
        result => result.map(|_| true),
    }
}

pub fn attach(context: &mut Context, mut args: AttachArgs) -> anyhow::Result<u8> {
    args.launch.opens = args.session.clone().map(resolved);
    if args.session.is_none()
        && (!has_terminal() || context.json || !args.launch.command.is_empty() || args.launch.agent.is_some())
    {
        return Err(Code::BadInput
            .error("give a session's name: the list needs a terminal, and starts no command")
            .into());
    }
    tty::await_foreground();
    let own: Option<SessionId> =
        inside().filter(|_| !args.nest && !args.read_only && context.ssh.is_none() && !context.json && has_terminal());
    if let Some(own) = own
        && switch_instead(context, &args, own)?
    {
        return Ok(0);
    }
    let mut visitor: Visitor = Visitor::new(context, args.read_only);
    (visitor.is_quiet, visitor.wants_all_history) = (args.quiet, args.all_history);
    let mut next: Next = match args.session {
        Some(session) => Next::Visit(
            Place { machine: 0, which: Which { session: resolved(session), incarnation: args.incarnation } },
            Box::new(args.launch),
        ),
        None => Next::List,
    };
    let (mut picker, mut remark): (Option<Picker>, Option<String>) = (None, None);
    let (mut current, mut previous): (Option<Place>, Option<Place>) = (None, None);
    // The session from which `switch` has opened the list.
    let mut origin: Option<Place> = None;
    loop {
        let (place, launch): (Place, LaunchArgs) = match next {
            Next::Visit(place, launch) => (place, *launch),
            Next::List => {
                let list: &mut Picker = picker.get_or_insert_with(|| Picker::new(context));
                if let Some(Place { machine, which: Which { session: Target::Id(id), .. } }) = origin {
                    list.select(machine, id);
                }
                match (list.choose(visitor.signals()?, remark.take())?, origin.take()) {
                    (Choice::Session(machine, id), _) => (Place { machine, which: id.into() }, LaunchArgs::default()),
                    (Choice::Quit(0), Some(back)) => (back, LaunchArgs::default()),
                    (Choice::Quit(status), _) => return Ok(status),
                }
            }
        };
        let mut there: Context = picker.as_ref().map_or(&*context, |picker| picker.machine(place.machine)).clone();
        let launch: Launch = if there.ssh.is_some() { launch.resolve_there() } else { launch.resolve() }?;
        let open: Option<Launch> =
            (!args.read_only && (!args.no_create || current.is_some() || picker.is_some())).then_some(launch);
        let is_elsewhere = |other: &Place| other.machine != place.machine || other.which.session != place.which.session;
        let before: Option<Place> = current.clone().filter(is_elsewhere).or(previous.clone());
        visitor.has_previous = before.is_some();
        let Visited { session, ending, words, is_restarted } =
            match visitor.visit(&mut there, place.which.clone(), open, remark.take().as_deref()) {
                Ok(visited) => visited,
                Err(error) => {
                    remark = Some(format!("{error:#}"));
                    next = match current.take().filter(is_elsewhere) {
                        _ if picker.is_some() => Next::List,
                        Some(back) => visit_of(back),
                        None => return Err(error),
                    };
                    continue;
                }
            };
        let here: Place = Place { which: session.id.into(), ..place };
        (current, previous) = (Some(here.clone()), before);
        next = match &ending {
            _ if is_restarted => visit_of(here),
            Ending::Switched(Destination::Session(target)) => visit_of(Place { which: target.clone().into(), ..here }),
            Ending::Switched(Destination::Previous) => visit_of(previous.clone().unwrap_or(here)),
            Ending::Switched(Destination::List) => {
                origin = Some(here);
                Next::List
            }
            Ending::Detached | Ending::Exited(_) if picker.is_some() => {
                remark = Some(words);
                Next::List
            }
            Ending::Exited(_)
                if session.exit.is_some()
                    && let Some(back) = previous.take() =>
            {
                (remark, current) = (Some(words), None);
                visit_of(back)
            }
            _ => return leave(context, &session, &ending, &words),
        };
    }
}

/// Says what has become of the session, and gives the exit status.
fn leave(context: &Context, session: &Session, ending: &Ending, words: &str) -> anyhow::Result<u8> {
    let (status, exit): (u8, Option<&api::Exit>) = match ending {
        Ending::Detached | Ending::Switched(_) => (0, None),
        Ending::Signalled(signal) => (128 + signal, None),
        Ending::HungUp => return Ok(128 + libc::SIGHUP as u8),
        Ending::Exited(exit) => (exit.shell_status().unwrap_or(Code::OutcomeUnknown.exit_status()), Some(exit)),
    };
    if context.json {
        context.print(&serde_json::json!({"session": session.id, "exit": exit}), |_| String::new())?;
    } else if has_terminal() || exit.is_none_or(|exit| exit.code != Some(0)) {
        warn(words);
    }
    Ok(status)
}
