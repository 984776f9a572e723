//! Rules from DWARF call-frame information.

mod brief;
pub mod expression;
mod index;
mod row;
mod tables;
pub mod vector_length;

pub use brief::brief_at;
pub use index::has_read_all_tables;
pub use tables::{FoundFde, index_tables, with_entry};
