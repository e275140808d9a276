//! The user's systemd, where there is one: scopes that take the daemons out of their starter's cgroup, and the service.

mod bus;
mod manager;
pub(super) mod scope;
pub(super) mod service;
pub(super) mod start;
pub(super) mod units;

pub use manager::{Manager, is_lingering, is_machine_stopping, notify_ready};
pub use scope::Scope;
pub use service::Service;
