//! What control has of each incarnation: its duplicates of the descriptors, and its history. The engine looks at them through
//! [`observer`].

pub mod capacity;
pub mod flood;
pub mod observer;
pub mod spelling;
pub mod table;
pub mod terminal;
