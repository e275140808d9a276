//! The commands that make one request about sessions.

use std::io::IsTerminal;

use ptykeep_api::name::Target;
use ptykeep_client::Need;
use ptykeep_client::api::{self, Method, Session, Which};
use ptykeep_engine::shell::shell_line;
use ptykeep_shared::bytes::Bytes;

use super::args::{inside, resolved};
use super::context::{Context, warn};
use super::display;

pub fn briefly(context: &mut Context, request: &impl Method<Reply = Session>) -> anyhow::Result<()> {
    let session = context.client.call(request)?;
    context.print(&session, display::brief)
}

pub fn silently(context: &mut Context, request: &impl Method) -> anyhow::Result<()> {
    let reply = context.client.call(request)?;
    context.print(&reply, |_| String::new())
}

pub fn show(context: &mut Context, which: Which) -> anyhow::Result<()> {
    let session = context.client.call(&api::Get { which })?;
    context.print(&session, display::session)
}

/// For a request that has to wait for processes to end.
pub fn patiently(context: &mut Context, request: &impl Method<Reply = Session>) -> anyhow::Result<()> {
    let session: Session = context.client.call_until(request, Need::Command, None)?;
    context.print(&session, display::brief)
}

/// Tells a person if the name is new and looks like a slip.
pub fn open(context: &mut Context, request: &api::Open) -> anyhow::Result<()> {
    let asks: bool = !context.json && std::io::stderr().is_terminal();
    let similar: Option<String> = if asks {
        context.client.call(&api::Get::new(request.which.clone())).err().and_then(|it| it.similar)
    } else {
        None
    };
    let session: Session = context.client.call(request)?;
    // The message that follows would be a command for that program.
    if let (Some(kind), None, false) = (&request.launch.agent, &session.agent, session.takes_messages) {
        let why: String =
            format!("{} runs already, and is not {kind}: choose another name, or kill it first", session.name);
        return Err(api::Code::Conflict.error(why).into());
    }
    context.print(&session, display::brief)?;
    if let Some(similar) = similar {
        warn(format!("{} is a new session. Did you mean {similar:?}?", request.which.session));
    }
    Ok(())
}

/// Ends with 1 at a gap.
pub fn read(context: &mut Context, request: &api::Read) -> anyhow::Result<u8> {
    let screen: api::Text = context.client.call(request)?;
    context.print(&screen, |screen| screen.text.clone())?;
    let Some(omitted @ 1..) = screen.omitted else { return Ok(0) };
    warn(format!("gap: {omitted} bytes of output were too many, or are no longer kept"));
    Ok(1)
}

pub fn driver_env(context: &mut Context, session: Option<Target>, fish: bool) -> anyhow::Result<()> {
    let outside = || api::Code::BadInput.error("this is not inside a session, so give a name");
    let session: Target = session.map(resolved).or(inside().map(Target::from)).ok_or_else(outside)?;
    let env: api::DriverEnv = context.client.call(&api::GetDriverEnv::new(session))?;
    let line = |name: &&str| {
        let value: Option<Bytes> = env.get(*name)?.as_ref().and_then(|value| shell_line(&[value.as_str().into()]));
        Some(match (value.map(|value| value.lossy()), fish) {
            (Some(value), false) => format!("export {name}={value};"),
            (Some(value), true) => format!("set -gx {name} {value};"),
            (None, false) => format!("unset {name};"),
            (None, true) => format!("set -q {name}; and set -e {name}; or true;"),
        })
    };
    context.print(&env, |_| api::DRIVER_VARIABLES.iter().filter_map(line).collect::<Vec<String>>().join("\n"))
}

pub fn keys(context: &mut Context, which: Which, keys: Vec<String>) -> anyhow::Result<()> {
    silently(context, &api::Send::new(which).keys(keys).now(true))
}
