//! The requests that change records, and control's own start and stop. A change is answered only once it is stored, and a repeat
//! with the same key does nothing twice.

pub mod attach;
pub mod change;
pub mod commands;
pub mod inventories;
pub mod list;
pub mod power_off;
pub mod resize;
pub mod shutdown;
pub mod startup;
pub mod transfer;
pub mod waiting;
