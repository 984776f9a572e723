//! Rules from DWARF call-frame information.

pub mod expression;
mod index;
mod minimal;
mod row;
mod tables;
pub mod vector_length;

pub use index::has_read_all_tables;
pub use minimal::minimal_rule_at;
pub use tables::{FoundFde, index_tables, with_entry};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use tables::{offer_loaded, search_in_place};
