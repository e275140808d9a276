//! Escape sequences in a terminal's output: where they begin and end, and which of them ask for a reply.
//!
//! Control and every attached client read the stream through this module, so they agree on what a query is.

mod csi;
mod query;
mod scanner;
mod string;
mod styled;

pub use csi::Csi;
pub use query::{ColorSlot, Query};
pub use scanner::{Scanner, Token};
pub use string::osc_body;
pub use styled::Skimmed;

const BEL: u8 = 0x07;
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
const ESC: u8 = 0x1b;
/// The string terminator as one byte. It is also part of many UTF-8 characters, so it ends nothing but a DCS.
const ST_8BIT: u8 = 0x9c;
