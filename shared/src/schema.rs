//! The JSON schemas of the types here that the API uses.

use crate::bytes::Bytes;
use crate::ids::{ClientId, HostId, Incarnation, Offset, SessionId};
use crate::size::Size;
use crate::version::Range;

/// Gives each type the schema that follows its name.
#[macro_export]
macro_rules! schemas {
    ($($name:ident $schema:tt)*) => {
        $(impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        })*
    };
}

schemas! {
    SessionId {"description": "A session, for as long as it has a record.", "type": "string", "pattern": "^s_[0-9a-f]{16}$"}
    Incarnation {"description": "One terminal's lifetime.", "type": "string", "pattern": "^i_[0-9a-f]{16}$"}
    HostId {"description": "One host process.", "type": "string", "pattern": "^h_[0-9a-f]{16}$"}
    ClientId {"description": "A random id that a client picks.", "type": "string", "pattern": "^c_[0-9a-f]{16}$"}
    Offset {"description": "A count of the bytes that one incarnation has printed.", "type": "integer", "minimum": 0}
    Bytes {
        "description": "Any bytes: a string if they are UTF-8, and otherwise base64.",
        "anyOf": [
            {"type": "string"},
            {"type": "object", "properties": {"base64": {"type": "string"}}, "required": ["base64"]}
        ]
    }
    Size {
        "description": "A terminal's size in cells.",
        "type": "object",
        "properties": {
            "cols": {"type": "integer", "minimum": Size::MIN.cols(), "maximum": Size::MAX.cols()},
            "rows": {"type": "integer", "minimum": Size::MIN.rows(), "maximum": Size::MAX.rows()}
        },
        "required": ["cols", "rows"]
    }
    Range {
        "description": "Versions of a protocol, both ends included.",
        "type": "object",
        "properties": {"min": {"type": "integer", "minimum": 0}, "max": {"type": "integer", "minimum": 0}},
        "required": ["min", "max"]
    }
}
