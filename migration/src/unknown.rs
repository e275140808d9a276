//! What a later release has added to a record.

/// The fields that a later release has added.
pub type Unknown = serde_json::Map<String, serde_json::Value>;
