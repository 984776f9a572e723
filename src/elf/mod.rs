//! One ELF file: its segments, sections and build id.

mod image;
mod layout;

pub use image::{Image, Origin};
pub use layout::{Extent, Layout, Segment};
