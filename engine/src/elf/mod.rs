//! ELF files: their segments, sections and build ids, and the sessions that own them.

mod attachments;
mod augmentation;
mod checkpoints;
mod decompress;
mod fault;
mod file;
pub mod frames;
mod image;
pub mod inflate;
mod layout;
mod lazy;
mod mapped;
pub mod pclntab;
mod prefix;
mod problems;
pub mod search;
mod section;
mod session;
mod symbol_table;

pub use attachments::Attachments;
pub use decompress::unxz;
pub use fault::{Fault, Optional};
pub use file::{ElfFile, Format};
pub use image::Image;
pub use layout::{Extent, Layout, Segment};
pub use lazy::{Lazy, Renewable};
pub use mapped::WatchedMapping;
pub use problems::{Problem, Problems};
pub use section::Section;
pub use session::{FoundFile, Session};
pub use symbol_table::{RawSymbol, SymbolTable};
