//! One function for each fuzz target. Inputs go in through the public interface, where it has a way.

mod client;
mod code;
mod files;
mod generated;
mod go;
mod text;
mod zlib;

pub use code::{haskell, instructions};
pub use files::{core_file, elf, mutate_in_place, tables};
pub use generated::{jit_object, jitdump, perf_map};
pub use go::go;
pub use text::{demangle, settings};
pub use zlib::inflate;
