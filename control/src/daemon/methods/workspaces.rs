//! The methods about workspaces, and those that are one command of the engine's.

use ptykeep_api as api;
use ptykeep_api::{Applied, Error, Inventory, Workspace};
use ptykeep_engine::hosts::verify::{Scope, Verify};
use ptykeep_engine::policy::{export, routing};
use ptykeep_engine::requests::commands::{Command, RunCommand};
use ptykeep_engine::state::State;

use crate::daemon::call::Call;

pub async fn command<C: Command>(call: &Call, command: C) -> Result<C::Reply, Error> {
    call.run(RunCommand::new(command, call.key.clone())).await
}

pub async fn list(call: &Call, _: api::ListWorkspaces) -> Result<Vec<Workspace>, Error> {
    let list =
        |state: &State| routing::workspace_names(state).iter().map(|name| routing::workspace(state, name)).collect();
    call.with(move |daemon| list(daemon.state())).await
}

pub async fn get(call: &Call, params: api::GetWorkspace) -> Result<Workspace, Error> {
    call.with(move |daemon| routing::workspace(daemon.state(), &params.workspace)).await
}

pub async fn export(call: &Call, params: api::Export) -> Result<Inventory, Error> {
    call.with(move |daemon| export::export(daemon.state(), &params.app)).await
}

pub async fn apply(call: &Call, params: api::Apply) -> Result<Applied, Error> {
    // Which sessions are held decides what dedup may take, and which have clients what a drop closes.
    call.run(Verify::new(Scope::AllHosts)).await;
    let key: Option<String> = if params.dry_run { None } else { call.key.clone() };
    call.run(RunCommand::new(params, key)).await
}
