//! The identities that must never be confused, and the offset that orders output.

use std::fmt;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Text that is not an id of the wanted kind.
#[derive(Debug, thiserror::Error)]
#[error("bad {kind} {text:?}: expected {prefix} and 16 hexadecimal digits")]
pub struct BadId {
    kind: &'static str,
    prefix: &'static str,
    text: String,
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $kind:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(#[doc(hidden)] pub u64);

        impl $name {
            /// A new id. Never zero, which the ring and the wire use for "none".
            #[doc(hidden)]
            pub fn random() -> $name {
                $name(getrandom::u64().expect("the system has no source of random numbers").max(1))
            }

            /// Reads a field in which zero means "none".
            #[doc(hidden)]
            pub fn from_raw(raw: u64) -> Option<$name> {
                (raw != 0).then_some($name(raw))
            }

            /// Writes a field in which zero means "none".
            #[doc(hidden)]
            pub fn to_raw(id: Option<$name>) -> u64 {
                id.map_or(0, |id| id.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}{:016x}", $prefix, self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<$name, BadId> {
                text.strip_prefix($prefix)
                    .filter(|digits| digits.len() == 16 && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')))
                    .and_then(|digits| u64::from_str_radix(digits, 16).ok())
                    .map($name)
                    .ok_or_else(|| BadId { kind: $kind, prefix: $prefix, text: text.to_owned() })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<$name, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
                } else {
                    u64::deserialize(deserializer).map($name)
                }
            }
        }
    };
}

id!(
    /// A session, for as long as it has a record.
    SessionId, "s_", "session id"
);
id!(
    /// One PTY's lifetime. A session that is started again gets a new one.
    Incarnation, "i_", "incarnation"
);
id!(
    /// One host process. It stays the same through an upgrade in place, and not through a crash.
    HostId, "h_", "host incarnation"
);
id!(
    /// A reader and writer of one terminal. The client picks it, and keeps it when it reconnects.
    ClientId, "c_", "client id"
);

/// A count of the bytes that one incarnation has printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Offset(pub u64);

impl Offset {
    /// The number of bytes from `earlier` to here; zero if it is not earlier.
    pub fn since(self, earlier: Offset) -> usize {
        usize::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(usize::MAX)
    }

    /// So many bytes earlier, or the start.
    #[doc(hidden)]
    pub fn back(self, bytes: usize) -> Offset {
        Offset(self.0.saturating_sub(bytes as u64))
    }
}

impl Add<usize> for Offset {
    type Output = Offset;

    fn add(self, bytes: usize) -> Offset {
        Offset(self.0.saturating_add(bytes as u64))
    }
}

impl AddAssign<usize> for Offset {
    fn add_assign(&mut self, bytes: usize) {
        *self = *self + bytes;
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A hash that is the same in every release (64-bit FNV-1a), for ids that are derived from text.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_of_one_kind_does_not_parse_as_another() {
        let id = SessionId(0xabc);
        assert_eq!(id.to_string(), "s_0000000000000abc");
        assert_eq!("s_0000000000000abc".parse::<SessionId>().unwrap(), id);
        assert!("s_0000000000000abc".parse::<Incarnation>().is_err());
        assert!("s_+000000000000abc".parse::<SessionId>().is_err());
    }

    #[test]
    fn the_stable_hash_never_changes() {
        assert_eq!(stable_hash(b"a"), 0xaf63_dc4c_8601_ec8c);
    }
}
