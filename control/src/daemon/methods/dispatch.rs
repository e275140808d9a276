//! Which function serves each method.

use std::time::Duration;

use ptykeep_api::{self as api, Kind, Method};
use ptykeep_api::{Code, Error, limits};
use ptykeep_engine::hosts::verify::ANSWER_TIMEOUT_MS;
use ptykeep_shared::ids::stable_hash;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::daemon::call::Call;
use crate::daemon::methods::{attach, backup, hooks, import, operating, run, sessions, sleep, switch, workspaces};
use crate::daemon::reads::{events, grep, output, wait};
use crate::rpc;

/// The app of an inventory in either of its forms, without building the rest.
fn app_of(inventory: &RawValue) -> Option<String> {
    #[derive(Deserialize)]
    struct Owned {
        app: String,
    }
    let text: Option<String> = serde_json::from_str(inventory.get()).ok();
    let text = text.as_deref().map_or(inventory.get(), |text| text.trim_start_matches('\u{feff}'));
    serde_json::from_str(text).ok().map(|Owned { app }| app)
}

/// A request's idempotency key. It counts for one method, app, workspace and session, so that two callers who happen on the
/// same one do not get each other's answers.
fn key_of(method: &str, kind: Kind, params: &str) -> Result<Option<String>, Error> {
    #[derive(Deserialize)]
    struct Keyed {
        idempotency_key: Option<String>,
        app: Option<Value>,
        session: Option<Value>,
        name: Option<Value>,
        workspace: Option<Value>,
        open: Option<Value>,
        inventory: Option<Box<RawValue>>,
    }
    if kind != Kind::Changes {
        return Ok(None);
    }
    let Keyed { idempotency_key, app, session, name, workspace, open, inventory } = rpc::params::read(method, params)?;
    let Some(key) = idempotency_key else { return Ok(None) };
    if key.len() > limits::KEY.most {
        return Err(rpc::params::bad(method, Some("idempotency_key"), &format!("it is too long {}", limits::KEY)));
    }
    let app = app.or(open.map(|open| open["app"].clone())).or(inventory.map(|inventory| json!(app_of(&inventory))));
    let scope = stable_hash(json!([method, app, session, name, workspace]).to_string().as_bytes());
    Ok(Some(format!("{scope:016x}/{key}")))
}

fn encode<M: Method>(reply: &M::Reply) -> Result<String, Error> {
    serde_json::to_string(reply).map_err(|error| Code::Failed.error(error))
}

macro_rules! methods {
    ($($params:ident => $function:path,)*) => {

        /// Gives the result as JSON, or `None` if there is no such method.
        pub async fn serve(mut call: Call, method: &str, params: &str) -> Option<Result<String, Error>> {
            match method {
                // Boxed, or each request would be as large as the largest.
                $(api::$params::NAME => Some(Box::pin(async {
                    let parsed: api::$params = rpc::params::read(method, params)?;
                    call.key = key_of(method, api::$params::KIND, params)?;
                    let reply = $function(&call, parsed).await;
                    encode::<api::$params>(&reply?)
                }).await),)*
                _ => None,
            }
        }
    };
}

methods! {
    Hello => operating::hello,
    GetStatus => operating::status,
    Stop => operating::stop,
    Shutdown => operating::shutdown,
    AddHost => operating::add_host,
    UpgradeHost => operating::upgrade_host,
    SaveBackup => backup::save,
    LoadBackup => backup::load,
    ListEvents => events::list,
    New => sessions::new,
    Open => sessions::open,
    Attach => attach::attach,
    List => sessions::list,
    Get => sessions::get,
    Resize => sessions::resize,
    Rename => sessions::rename,
    Label => sessions::label,
    SetColors => workspaces::command,
    Detach => sessions::detach,
    Signal => sessions::signal,
    Kill => sessions::kill,
    Send => sleep::send,
    Run => run::run,
    GetRows => output::rows,
    Grep => grep::grep,
    RestartSession => sleep::restart,
    Sleep => sleep::sleep,
    Switch => switch::switch,
    AwaitSwitch => switch::await_switch,
    GetDriverEnv => sessions::driver_env,
    Read => output::read,
    GetSnapshot => output::snapshot,
    GetOutput => output::output,
    Wait => wait::wait,
    WaitMany => wait::wait_many,
    Seen => sessions::seen,
    Queue => sleep::queue,
    ListPending => sessions::pending,
    Close => sessions::close,
    Undo => sessions::undo,
    Focus => sessions::focus,
    Reparent => sessions::reparent,
    ListWorkspaces => workspaces::list,
    GetWorkspace => workspaces::get,
    ResizeWorkspace => workspaces::command,
    Resync => workspaces::command,
    Apply => workspaces::apply,
    Export => workspaces::export,
    BeginBarrier => workspaces::command,
    EndBarrier => workspaces::command,
    SyncAgents => workspaces::command,
    Report => hooks::report,
    ReportState => hooks::report_state,
    FindConversations => hooks::find,
    Restore => sessions::restore,
    Import => import::import,
}

/// For a method that may take for ever and is safe to interrupt: how long it goes on after its caller has gone.
pub fn outlives_caller_by(method: &str) -> Option<Duration> {
    match method {
        api::Wait::NAME | api::WaitMany::NAME | api::GetOutput::NAME | api::ListEvents::NAME | api::Restore::NAME => {
            Some(Duration::ZERO)
        }
        api::Run::NAME | api::AwaitSwitch::NAME | api::Grep::NAME => Some(Duration::ZERO),
        // Only input that is stuck behind other input is still waiting by then.
        api::Send::NAME => Some(Duration::from_millis(2 * ANSWER_TIMEOUT_MS)),
        _ => None,
    }
}
