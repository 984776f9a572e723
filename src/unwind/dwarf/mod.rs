//! Rules from DWARF call-frame information.

pub mod expression;
mod index;
mod row;
mod tables;

pub use index::has_read_all_tables;
pub use tables::{Entry, with_entry};
