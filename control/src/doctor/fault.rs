//! All that `doctor` can find. A released id keeps its meaning; a test wants each one documented.

use super::report::{Finding, Report, Severity};

macro_rules! faults {
    ($($fault:ident $id:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($fault,)*
        }

        impl Fault {
            #[cfg(test)]
            const ALL: &[Fault] = &[$(Fault::$fault,)*];

            fn id(self) -> &'static str {
                match self {
                    $(Fault::$fault => $id,)*
                }
            }
        }
    };
}

faults! {
    InOtherUnit "in-other-unit",
    KilledAtLogout "killed-at-logout",
    NotLingering "not-lingering",
    DescriptorLimit "descriptor-limit",
    PtyLimit "pty-limit",
    KernelFeature "kernel-feature",
    DirectoryNotPrivate "directory-not-private",
    DirectoryUnusable "directory-unusable",
    DirectoryVolatile "directory-volatile",
    DirectoryRemote "directory-remote",
    DirectoryHangs "directory-hangs",
    DiskSpace "disk-space",
    WritesFail "writes-fail",
    Unprotected "unprotected",
    ControlSilent "control-silent",
    ControlCannotStart "control-cannot-start",
    ControlWarning "control-warning",
    HostSilent "host-silent",
    HostCannotStart "host-cannot-start",
    NoStandby "no-standby",
    CopyMissing "copy-missing",
    MixedVersions "mixed-versions",
    IncompatibleVersions "incompatible-versions",
    UpgradeUnfinished "upgrade-unfinished",
    RolledBack "rolled-back",
    ConfigBroken "config-broken",
    StoreDamaged "store-damaged",
    StoreSetAside "store-set-aside",
    StoreBackupDamaged "store-backup-damaged",
    OwnerUnverifiable "owner-unverifiable",
    OrphanedProcess "orphaned-process",
    DuplicateConversation "duplicate-conversation",
    DuplicateAgentName "duplicate-agent-name",
    DuplicateInstallation "duplicate-installation",
}

impl Report {
    pub(super) fn find(&mut self, severity: Severity, fault: Fault, message: impl ToString, remedy: impl ToString) {
        let (message, remedy) = (message.to_string(), remedy.to_string());
        self.findings.push(Finding { id: fault.id().to_owned(), severity, message, remedy });
    }

    pub(super) fn danger(&mut self, fault: Fault, message: impl ToString, remedy: impl ToString) {
        self.find(Severity::Danger, fault, message, remedy);
    }

    pub(super) fn warning(&mut self, fault: Fault, message: impl ToString, remedy: impl ToString) {
        self.find(Severity::Warning, fault, message, remedy);
    }
}

impl Severity {
    pub(super) fn danger_if(threatens: bool) -> Severity {
        if threatens { Severity::Danger } else { Severity::Warning }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Fault;

    #[test]
    fn the_manual_has_a_row_for_each_finding() {
        let rows = include_str!("../../../docs/diagnosis.md").lines();
        let documented: BTreeSet<&str> = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
        let missing = Vec::from_iter(Fault::ALL.iter().map(|fault| fault.id()).filter(|id| !documented.contains(id)));
        assert_eq!(missing, [""; 0]);
    }
}
