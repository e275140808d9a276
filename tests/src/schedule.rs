//! The steps of a drill, and the order that a seed gives them.

use std::time::Duration;

use clap::ValueEnum;
use serde::Deserialize;

use crate::rig::Random;

/// What runs in a session that the drill starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    Flood,
    Lines,
    Screen,
    Shell,
    /// Prints lines until it is told to end, in the middle of a fault. Another then takes its place.
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    KillHost,
    KillControl,
    KillStandby,
    KillClient,
    KillPair,
    KillPairAfterStop,
    KillPairInRestart,
    KillPairInUpgrade,
    KillPairInRollback,
    FreezeHost,
    FreezeControl,
    StopControl,
    RestartControl,
    Upgrade,
    Rollback,
    CrashingHost,
    HangingHost,
    CrashingControl,
    HangingControl,
    DeleteSockets,
    DeleteExecutables,
    DamageStore,
}

impl Fault {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Its share in a thousand faults. Those that take seconds are rare.
    fn weight(self) -> u64 {
        match self {
            Fault::KillHost => 400,
            Fault::KillControl => 120,
            Fault::RestartControl | Fault::Upgrade => 70,
            Fault::KillPair => 40,
            Fault::KillPairAfterStop
            | Fault::KillPairInRestart
            | Fault::KillPairInUpgrade
            | Fault::KillPairInRollback => 15,
            Fault::KillStandby | Fault::KillClient => 10,
            Fault::Rollback | Fault::StopControl => 35,
            Fault::FreezeHost | Fault::FreezeControl | Fault::DamageStore => 25,
            Fault::CrashingHost | Fault::CrashingControl | Fault::DeleteExecutables => 18,
            Fault::DeleteSockets => 13,
            Fault::HangingHost => 5,
            Fault::HangingControl => 3,
        }
    }

    /// Whether it lasts for a time that can be chosen.
    pub fn lasts(self) -> bool {
        matches!(self, Fault::FreezeHost | Fault::FreezeControl | Fault::StopControl)
    }

    pub fn replaces_control(self) -> bool {
        !matches!(
            self,
            Fault::KillHost | Fault::KillStandby | Fault::FreezeHost | Fault::FreezeControl | Fault::DeleteSockets
        )
    }

    pub fn kills_host(self) -> bool {
        matches!(
            self,
            Fault::KillHost
                | Fault::CrashingHost
                | Fault::HangingHost
                | Fault::DeleteExecutables
                | Fault::KillStandby
                | Fault::KillClient
                | Fault::KillPair
                | Fault::KillPairAfterStop
                | Fault::KillPairInRestart
                | Fault::KillPairInUpgrade
                | Fault::KillPairInRollback
        )
    }
}

/// One step of a drill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A `freeze-host` without a time lasts until [`Action::ThawHost`].
    Inject(Fault, Option<Duration>),
    ThawHost,
    StartSessions(Program, usize),
    /// Deletes the directories of so many workspaces.
    DeleteDirectories(usize),
    Wait(Duration),
    Churn(Duration),
}

impl Action {
    pub const UPGRADE: Action = Action::Inject(Fault::Upgrade, None);

    pub fn name(self) -> String {
        match self {
            Action::Inject(fault, _) => fault.name(),
            Action::ThawHost => "thaw-host".to_owned(),
            Action::StartSessions(..) => "start-sessions".to_owned(),
            Action::DeleteDirectories(_) => "delete-directories".to_owned(),
            Action::Wait(_) => "wait".to_owned(),
            Action::Churn(_) => "churn".to_owned(),
        }
    }
}

/// So many faults, of which the last is an upgrade. A shorter drill with the same seed begins the same.
pub fn draw(seed: u64, count: usize, only: &[Fault]) -> Vec<Action> {
    let faults: &[Fault] = if only.is_empty() { Fault::value_variants() } else { only };
    let urn: Vec<Fault> =
        faults.iter().flat_map(|&fault| std::iter::repeat_n(fault, fault.weight() as usize)).collect();
    let mut random: Random = Random(seed);
    let one = |_| {
        let fault: Fault = urn[random.below(urn.len() as u64) as usize];
        // One in four outlasts the two seconds for which control waits for a host.
        let millis: u64 = if random.below(4) == 0 { 2500 } else { 20 + random.below(400) };
        Action::Inject(fault, fault.lasts().then_some(Duration::from_millis(millis)))
    };
    (1..count).map(one).chain([Action::UPGRADE]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_long_drill_has_every_fault_and_300_host_kills() {
        let actions = draw(1, 1000, &[]);
        let count = |fault: Fault| actions.iter().filter(|action| action.name() == fault.name()).count();
        assert!(count(Fault::KillHost) >= 300 && Fault::value_variants().iter().all(|&fault| count(fault) > 0));
        assert_eq!(draw(1, 100, &[])[..99], actions[..99]);
    }
}
