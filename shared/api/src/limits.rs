//! Every limit on what a caller or a program can make ptykeep hold. docs/limits.md has a row for each.
//!
//! A release may raise one, and never lowers one.

use std::fmt;

use ptykeep_shared::size::Size;
use ptykeep_shared::{log, ring, wire};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Count,
    Bytes,
}

/// The most that there may be of something. A refusal shows it as ``(limit `labels`: 64)``.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    constant: &'static str,
    unit: Unit,
    /// This much is still allowed.
    pub most: usize,
}

impl Limit {
    /// As the docs and config.toml call it.
    pub fn name(self) -> String {
        self.constant.to_lowercase()
    }

    /// The same limit, where config.toml or the system gives it another value.
    pub fn at(self, most: usize) -> Limit {
        Limit { most, ..self }
    }

    /// Such as `10,000`, `255 bytes` or `16 MiB`.
    pub fn value(self) -> String {
        let units = [(GIB, " GiB"), (MIB, " MiB"), (KIB, " KiB"), (1, " bytes")];
        let whole = units.into_iter().find(|(size, _)| self.most.is_multiple_of(*size));
        let (size, unit) = match whole {
            Some(whole) if self.unit == Unit::Bytes => whole,
            _ => (1, ""),
        };
        let mut digits: String = (self.most / size).to_string();
        (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
        digits + unit
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(limit `{}`: {})", self.name(), self.value())
    }
}

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident: $unit:ident = $most:expr;)*) => {
        $($(#[$doc])* pub const $name: Limit = Limit { constant: stringify!($name), unit: Unit::$unit, most: $most };)*

        /// In the order of the docs.
        pub const ALL: &[Limit] = &[$($name),*];
    };
}

limits! {
    /// Sessions that run. This is what the usual hard limit of open files allows.
    LIVE_SESSIONS: Count = ptykeep_shared::sys::session_capacity(512 * KIB);
    /// Records of sessions: live, exited, closed and imported.
    SESSIONS: Count = 50_000;
    /// The records of sessions, workspaces, apps and queued input together; less under a small `disk_size`.
    RECORDS_SIZE: Bytes = 128 * MIB;
    /// That callers have started, each for another context, with control's own.
    HOSTS: Count = 64;
    /// Of one session. The ring's layout has a slot for each.
    CLIENTS: Count = ring::SLOTS - 1;
    /// The incarnations before the present one whose history a session keeps.
    EARLIER_RUNS: Count = 16;
    /// A command, its directory, a prompt and the environment. A frame to the host must hold them.
    COMMAND_SIZE: Bytes = 2 * MIB;
    /// With the rows, this bounds the memory of one screen.
    COLUMNS: Count = Size::MAX.cols() as usize;
    /// Of a terminal.
    ROWS: Count = Size::MAX.rows() as usize;

    /// A session's name.
    NAME: Bytes = 255;
    /// The name of an app, a workspace, a project, a view or an agent.
    TAG: Bytes = KIB;
    /// A workspace's root folder.
    ROOT: Bytes = 4 * KIB;
    /// The characters of a conversation's id.
    CONVERSATION: Count = 512;
    /// Of one session.
    LABELS: Count = 64;
    /// A label's key.
    LABEL_KEY: Bytes = 255;
    /// A label's value.
    LABEL_VALUE: Bytes = KIB;
    /// The apps that have a view of one session, or have had one.
    VIEWS: Count = 256;
    /// An app's own data in a view, as JSON.
    VIEW_DATA: Bytes = 64 * KIB;
    /// Of all apps.
    WORKSPACES: Count = 50_000;

    /// The pieces of input in one session's queue.
    QUEUED_INPUTS: Count = 1000;
    /// Their text and keys.
    QUEUED_SIZE: Bytes = 16 * MIB;
    /// What the CLI sends in one request. Even as JSON escapes, it fits one.
    SEND_PIECE: Bytes = 2 * MIB;
    /// The id that a caller gives to input.
    INPUT_ID: Bytes = 255;
    /// Those ids are their callers' to repeat much later.
    INPUT_IDS_KEPT: Count = 20_000;
    /// A text or a regular expression to wait for.
    PATTERN: Bytes = 16 * KIB;
    /// What that compiles to.
    COMPILED_PATTERN: Bytes = 10 * MIB;
    /// The output that one `run` or `read --since` gives as text. The latest is given.
    TEXT_SIZE: Bytes = 32 * MIB;

    /// To control; fewer if it lacks the descriptors.
    CONNECTIONS: Count = 16_384;
    /// A line of the API.
    REQUEST_SIZE: Bytes = 16 * MIB;
    /// The requests in a batch, whose answers are held until the last is there.
    BATCH: Count = 1000;
    /// On one connection to control. Further ones wait in its socket.
    REQUESTS: Count = 4096;
    /// All connections' requests, and the answers that their callers have yet to read.
    REQUEST_MEMORY: Bytes = 256 * MIB;
    /// In one `ptykeep api`. Further ones wait in its pipe.
    API_REQUESTS: Count = 2048;
    /// Its terminals and subscriptions together.
    API_STREAMS: Count = 1024;
    /// An idempotency key.
    KEY: Bytes = 255;
    /// They serve retries, which come within seconds.
    KEYS_KEPT: Count = 2048;
    /// One answer can list ten thousand views, so those that are kept for a repeat are bounded by size too.
    ANSWERS_KEPT: Bytes = 2 * MIB;

    /// Connections to a host that have not said what they are for.
    HANDSHAKES: Count = wire::handshake::MOST_PENDING;
    /// The frames before they have.
    HANDSHAKE_FRAME: Bytes = wire::handshake::LIMIT;
    /// A frame of the terminal stream.
    STREAM_FRAME: Bytes = wire::stream::LIMIT;
    /// A frame between control and a host.
    CONTROL_FRAME: Bytes = wire::control::LIMIT;

    /// By default: all that an installation keeps on disk.
    DISK_SIZE: Bytes = 16 * GIB;
    /// By default: a session's journal.
    HISTORY_SIZE: Bytes = 32 * MIB;
    /// By default: a session's ring.
    RING_SIZE: Bytes = 8 * MIB;
    /// By default: the lines above a screen.
    SCROLLBACK_LINES: Count = 10_000;
    /// The longest escape sequence that is acted on, and so the most that a scanner holds.
    ESCAPE_SEQUENCE: Bytes = 8 * KIB;
    /// The characters of a title.
    TITLE: Count = 512;
    /// The characters of a notification's body.
    NOTIFICATION: Count = 1024;
    /// An OSC 7501 report, as the protocol has it.
    STATUS_REPORT: Bytes = 4 * KIB;
    /// The OSC 7501 records of one session.
    STATUS_RECORDS: Count = 64;
    /// The event log.
    EVENTS: Count = 10_000;
    /// The event log, as JSON.
    EVENTS_SIZE: Bytes = 16 * MIB;
    /// A daemon's log file.
    LOG_SIZE: Bytes = log::MAX_BYTES as usize;

    /// A file to import.
    IMPORT_SIZE: Bytes = 256 * MIB;
    /// The terminals in a file to import. Its workspaces have the same limit.
    IMPORT_ENTRIES: Count = 50_000;
    /// The nesting of its JSON.
    IMPORT_DEPTH: Count = 128;
    /// The members of the objects and arrays in it that are read.
    IMPORT_VALUES: Count = 4_000_000;
}

/// The store is on disk several times over: sled's spare room, the backup, and the copy for a rollback.
pub fn records_size(disk_size: usize) -> Limit {
    RECORDS_SIZE.at(RECORDS_SIZE.most.min(disk_size / 16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_its_largest_whole_unit_and_commas() {
        assert_eq!([999, 1024, 4_000_000].map(|most| EVENTS.at(most).value()), ["999", "1,024", "4,000,000"]);
        assert_eq!([255, 65_600, 3 << 20].map(|most| NAME.at(most).value()), ["255 bytes", "65,600 bytes", "3 MiB"]);
        assert_eq!(LABEL_VALUE.to_string(), "(limit `label_value`: 1 KiB)");
    }
}
