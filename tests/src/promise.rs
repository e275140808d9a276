//! The promises that the drill checks, with the words that the reports use for them.

macro_rules! checks {
    ($($check:ident: $promise:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Check { $($check,)* }

        impl Check {
            pub const ALL: &[Check] = &[$(Check::$check,)*];

            pub fn name(self) -> String {
                format!("{self:?}").to_lowercase()
            }

            pub fn promise(self) -> &'static str {
                match self { $(Check::$check => $promise,)* }
            }
        }
    };
}

checks! {
    Processes: "each session keeps its process, and no replacement starts",
    Output: "the history has each byte of output once, in order",
    Attached: "attached clients get each byte of output once, in order",
    Input: "input arrives once; at a host's crash at most once, and its sender is told",
    Screens: "each screen is the one that its output leaves",
    Statuses: "exit statuses are true",
    Liveness: "no session is `exited` without evidence, or `live` without an answer",
    Records: "no record is lost, doubled or changed",
    Recovery: "the daemons serve again after each fault, and only a fault ends one",
    Update: "an update ends on the new build, and a failed one on the old",
    Leaks: "no process or descriptor is leaked",
    Growth: "under a steady load, memory, descriptors and disk use stay flat",
    Retention: "a closed session can be undone until its deadline, and is then reaped; one with a view never is",
    Resumes: "concurrent resumes of a conversation launch one process",
    Queue: "queued input arrives once, in order",
    Activity: "an agent's state and turns are true, and each message reaches it once and never its dialog",
    Views: "an app's inventory stays as it was declared",
    Restore: "after both daemons die, each shell and agent comes back once",
}
