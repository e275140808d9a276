//! Every row and every figure that is taken, with its targets.

use clap::ValueEnum;
use serde::Serialize;

pub const PTYKEEP: &str = "ptykeep";
/// The subject that is ptykeep with a tenth of the load.
pub const TENTH: &str = "a tenth";
/// The subject that is ptykeep before the runaway, the hang, the waits or the search began.
pub const ALONE: &str = "alone";

/// A measurement that the command line can ask for. It gives one or more figures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Row {
    /// A key's round trip, idle and while another session floods
    Echo,
    /// Throughput to an attached client
    Attached,
    /// Throughput with no client
    Detached,
    /// Creating a session
    Create,
    /// Attaching to a session with 1,000 lines
    Repaint,
    /// Twenty detached programs that redraw as coding agents do
    Agents,
    /// Pasting 1 MB
    Paste,
    /// Listing 500 sessions
    List,
    /// The memory of idle sessions
    Idle,
    /// Wake-ups while idle
    Wakeups,
    /// Restarting control with 500 sessions
    Restart,
    /// Upgrading the host with 500 sessions
    Upgrade,
    /// Searching 200 sessions of 10,000 lines
    Grep,
    /// `run` against `send`
    Run,
    /// The first paint of the list against `ls`, with 500 sessions
    Picker,
    /// `ptykeep tmux` against tmux, with 100 panes
    Tmux,
    /// The memory of 10,000 lines
    History,
    /// Memory while a client is stalled
    Stall,
    /// 2,000 sessions against 200
    Sessions,
    /// Ten times the history and events
    Records,
    /// 10,000 views against 1,000
    Inventory,
    /// Importing 10,000 sessions against 1,000
    Import,
    /// Listing and attaching beside a program that redraws without pause
    Runaway,
    /// Listing and attaching beside a shell in a FUSE mount that hangs
    Mount,
    /// Control's CPU time with 500 waits on silent sessions
    Waits,
}

/// The rows as the command line names them.
pub fn row_names(rows: &[Row]) -> String {
    rows.iter().map(|row| format!("{row:?}").to_lowercase()).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

/// What ptykeep's median is divided by, before it is held against a bound.
#[derive(Clone, Copy)]
pub enum Base {
    /// Nothing: the bound is in the figure's unit.
    Unit,
    /// Another subject's median.
    Subject(&'static str),
    /// A subject's median of another figure.
    Other(Id, &'static str),
}

pub struct Figure {
    pub id: Id,
    pub row: Row,
    pub title: &'static str,
    pub unit: &'static str,
    pub targets: &'static [(Bound, Base)],
}

macro_rules! figures {
    ($($id:ident $row:ident $title:literal $unit:literal [$($target:expr),*];)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Id { $($id),* }

        pub const FIGURES: &[Figure] = {
            use {Base::*, Bound::*};
            &[$(Figure { id: Id::$id, row: Row::$row, title: $title, unit: $unit, targets: &[$($target),*] }),*]
        };
    };
}

const WITH_THE_WORK: (Bound, Base) = (Bound::AtMost(10.0), Base::Subject(TENTH));
/// For work that is the same under both loads. The half is room for noise.
const FLAT: (Bound, Base) = (Bound::AtMost(1.5), Base::Subject(TENTH));
const THE_SAME: (Bound, Base) = (Bound::AtMost(1.15), Base::Subject(TENTH));
const UNHARMED: (Bound, Base) = (Bound::AtMost(2.0), Base::Subject(ALONE));
const LIKE_DTACH: (Bound, Base) = (Bound::AtLeast(1.0), Base::Subject("dtach"));
const LIKE_TMUX: (Bound, Base) = (Bound::AtMost(1.0), Base::Subject("tmux"));
const NEAR_TMUX: (Bound, Base) = (Bound::AtMost(1.2), Base::Subject("tmux"));

figures! {
    EchoIdle Echo "echo, idle" "µs" [(AtMost(1.0), Subject("dtach"))];
    EchoIdleP99 Echo "echo, idle, 99th percentile" "µs" [];
    EchoFlood Echo "echo beside a flood" "µs" [(AtMost(0.3), Subject("tmux"))];
    EchoFloodP99 Echo "echo beside a flood, 99th percentile" "µs" [];
    AttachedPlain Attached "attached, plain" "MB/s" [LIKE_DTACH, (AtLeast(1.4), Subject("tmux"))];
    AttachedPlainCpu Attached "attached, plain, the keeper's CPU time" "ms/MB" [];
    AttachedColoured Attached "attached, coloured" "MB/s" [LIKE_DTACH, (AtLeast(3.0), Subject("tmux"))];
    AttachedColouredCpu Attached "attached, coloured, the keeper's CPU time" "ms/MB" [];
    AttachedIntact Attached "attached, floods that arrived byte for byte" "%" [(AtLeast(100.0), Unit)];
    DetachedPlain Detached "detached, plain" "MB/s" [(AtLeast(0.9), Subject("bare"))];
    DetachedPlainCpu Detached "detached, plain, the keeper's CPU time" "ms/MB" [];
    DetachedColoured Detached "detached, coloured" "MB/s" [(AtLeast(0.9), Subject("bare"))];
    DetachedColouredCpu Detached "detached, coloured, the keeper's CPU time" "ms/MB" [];
    Create Create "create a session" "ms" [(AtMost(0.8), Subject("tmux"))];
    Repaint Repaint "attach and repaint 1,000 lines" "ms" [(AtMost(0.9), Subject("tmux"))];
    AgentsCpu Agents "twenty redrawing agents: the keeper's CPU time" "% of a core" [(AtMost(0.25), Subject("tmux"))];
    AgentsDisk Agents "twenty redrawing agents: bytes to disk for 100 of output" "bytes" [(AtMost(10.0), Unit)];
    AgentsList Agents "twenty redrawing agents: list" "ms" [LIKE_TMUX];
    AgentsRead Agents "twenty redrawing agents: read a screen" "ms" [(AtMost(0.9), Subject("tmux"))];
    Paste Paste "paste 1 MB into a program that echoes" "ms" [(AtMost(1.0), Subject("shpool"))];
    List List "list 500 sessions" "ms" [LIKE_TMUX];
    IdleEach Idle "memory of each further idle session" "KiB" [(AtMost(16.0), Unit)];
    IdleAll Idle "memory with 500 idle sessions" "MiB" [(AtMost(2.0), Subject("tmux"))];
    WakeupsAlone Wakeups "wake-ups with one idle session" "a second" [];
    Wakeups Wakeups "wake-ups with 500 idle sessions" "a second" [(AtMost(1.5), Other(Id::WakeupsAlone, PTYKEEP))];
    HostWakeups Wakeups "those in the host" "a second" [(AtMost(0.0), Unit)];
    ControlWakeups Wakeups "those in control, without sled's threads" "a second" [(AtMost(0.0), Unit)];
    Restart Restart "restart control until it serves, 500 sessions" "ms" [(AtMost(10.0), Other(Id::List, "tmux"))];
    UpgradePause Upgrade "pause in echo at a host upgrade, 500 sessions" "ms" [(AtMost(5.0), Other(Id::List, "tmux"))];
    Grep Grep "search 200 sessions of 10,000 lines" "ms" [(AtMost(0.333), Subject("tmux"))];
    GrepMemory Grep "the most memory that control has meanwhile" "MiB" [(AtMost(100.0), Unit)];
    GrepEcho Grep "echo meanwhile" "µs" [UNHARMED];
    GrepEchoP99 Grep "echo meanwhile, 99th percentile" "µs" [];
    Send Run "send a line" "ms" [];
    Run Run "run `true` in bash" "ms" [(AtMost(3.0), Other(Id::Send, PTYKEEP))];
    PickerLs Picker "`ls` of 500 sessions, in a terminal" "ms" [];
    Picker Picker "first paint of the list of those" "ms" [(AtMost(2.0), Other(Id::PickerLs, PTYKEEP))];
    TmuxSend Tmux "100 panes: `tmux send-keys`" "ms" [NEAR_TMUX];
    TmuxCapture Tmux "100 panes: `tmux capture-pane`" "ms" [NEAR_TMUX];
    TmuxHas Tmux "100 panes: `tmux has-session`" "ms" [NEAR_TMUX];
    TmuxList Tmux "100 panes: `tmux list-panes -a`" "ms" [NEAR_TMUX];
    History History "memory of an idle session with 10,000 lines" "MiB" [(AtMost(0.25), Unit)];
    Stall Stall "growth under a flood with a stalled client, once the ring is full" "MiB" [(AtMost(1.0), Unit)];
    SessionsCreate Sessions "2,000 sessions: create one more" "ms" [THE_SAME];
    SessionsList Sessions "2,000 sessions: list" "ms" [WITH_THE_WORK];
    SessionsRestart Sessions "2,000 sessions: restart control" "ms" [WITH_THE_WORK];
    SessionsMemory Sessions "2,000 sessions: memory" "MiB" [WITH_THE_WORK];
    RecordsOutput Records "20 MB of history: print it" "ms" [WITH_THE_WORK];
    RecordsEvents Records "5,000 events: print them" "ms" [WITH_THE_WORK];
    RecordsRestart Records "that history and those events: restart control" "ms" [WITH_THE_WORK];
    RecordsMemory Records "that history and those events: memory" "MiB" [WITH_THE_WORK];
    Apply Inventory "apply an inventory of 10,000 views" "ms" [(AtMost(15.0), Subject(TENTH))];
    ShowWorkspace Inventory "show one workspace, with 10,000 views in the others" "ms" [FLAT];
    ImportTime Import "import 10,000 sessions" "ms" [(AtMost(15.0), Subject(TENTH))];
    ImportMemory Import "what that adds to the daemons' peak memory" "MiB" [(AtMost(15.0), Subject(TENTH))];
    ImportAgain Import "import them again" "ms" [(AtMost(15.0), Subject(TENTH))];
    RunawayList Runaway "beside a runaway program: list" "ms" [UNHARMED];
    RunawayAttach Runaway "beside a runaway program: attach until painted" "ms" [UNHARMED];
    RunawayOwnAttach Runaway "attach to the runaway itself until painted" "ms" [(AtMost(500.0), Unit)];
    RunawayOwnRead Runaway "read the runaway's screen" "ms" [(AtMost(500.0), Unit)];
    MountList Mount "beside a shell in a hung mount: list" "ms" [UNHARMED];
    MountSlowestList Mount "beside a shell in a hung mount: the slowest of those lists" "ms" [];
    MountAttach Mount "beside a shell in a hung mount: attach until painted" "ms" [UNHARMED];
    WaitsCpu Waits "control's CPU time with 500 waits, while one session prints" "ms/s" [(AtMost(1.5), Subject(ALONE))];
}

/// The value below which this share of the samples lies. It interpolates between neighbours. There must be a sample.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_lie_between_the_sorted_samples() {
        assert_eq!([0.0, 0.5, 1.0].map(|share| quantile(&[9.0, 1.0, 4.0, 2.0], share)), [1.0, 3.0, 9.0]);
        assert_eq!(quantile(&[7.0], 0.99), 7.0);
    }
}
