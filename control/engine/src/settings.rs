//! What the rules go by: mostly a part of config.toml.

use std::collections::BTreeMap;
use std::time::Duration;

use ptykeep_api::limits;
use ptykeep_shared::size::Size;

use crate::agents::kind::AgentKind;

/// docs/config.md describes each field.
#[derive(Clone, Debug)]
pub struct Settings {
    pub undo_window: Duration,
    pub reap_grace: Duration,
    pub keep_exited: Duration,
    pub sleep_after: Option<Duration>,
    pub disk_size: usize,
    pub min_pane: Size,
    pub restore_concurrency: usize,
    /// Control's own, which the hosts that it starts have too. It is no setting.
    pub context: String,
    pub agents: BTreeMap<String, AgentKind>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            undo_window: Duration::from_secs(3600),
            reap_grace: Duration::from_secs(300),
            keep_exited: Duration::from_secs(24 * 3600),
            sleep_after: None,
            disk_size: limits::DISK_SIZE.most,
            min_pane: Size::clamped(40, 10),
            restore_concurrency: 4,
            context: String::new(),
            agents: BTreeMap::new(),
        }
    }
}
