//! One ELF file: its segments, sections and build id.

mod decompress;
mod fault;
mod file;
pub mod frames;
mod image;
mod layout;
mod problems;
pub mod search;
mod section;
mod symbol_table;

pub use decompress::unxz;
pub use fault::{Fault, Lazy, Optional};
pub use file::{Contents, ElfFile, Format};
pub use image::{Image, Origin};
pub use layout::{Extent, Layout, Segment};
pub use problems::{Problem, Problems};
pub use section::Section;
pub use symbol_table::{RawSymbol, SymbolTable};
