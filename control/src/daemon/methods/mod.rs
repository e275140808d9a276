//! The API's methods. Each reads its parameters, has the engine or a history do the work, and shapes the answer.

mod attach;
mod backup;
mod dispatch;
mod hooks;
mod import;
mod operating;
mod pids;
mod run;
pub mod server;
mod sessions;
mod sleep;
mod switch;
mod workspaces;
