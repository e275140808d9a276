//! What methods and notifications are.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a method does, and so how it is repeated after a lost connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Kind {
    /// It only looks, and may simply be repeated.
    Reads,
    /// A repeat with the same `idempotency_key` does nothing twice.
    Changes,
    /// `ptykeep api` does it by itself, so there is no connection to lose. Control's socket does not have it.
    Stdio,
}

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// The parameters of one method. Only this crate implements it.
pub trait Method: sealed::Sealed + Serialize + DeserializeOwned {
    /// Its name on the wire.
    const NAME: &'static str;
    /// What it does.
    #[doc(hidden)]
    const KIND: Kind;
    /// Its result.
    type Reply: Serialize + DeserializeOwned;
}

/// What `ptykeep api` sends without being asked.
#[doc(hidden)]
pub trait Notification: Serialize {
    /// Its name on the wire.
    const NAME: &'static str;
}
