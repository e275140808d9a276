//! The commands that make one request about sessions.

use ptykeep_client::api::{self, Method, Session, Which};

use super::context::Context;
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

pub fn read(context: &mut Context, request: &api::Read) -> anyhow::Result<()> {
    let screen = context.client.call(request)?;
    context.print(&screen, |screen| screen.text.clone())
}

pub fn keys(context: &mut Context, which: Which, keys: Vec<String>) -> anyhow::Result<()> {
    silently(context, &api::Send::new(which).keys(keys).now(true))
}
