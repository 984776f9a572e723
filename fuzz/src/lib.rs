//! The library's sources as a Rust library, and one function for each fuzz target.
//!
//! Inputs go in through the C interface. libgcc's and libunwind's names are left out.
#![allow(dead_code, unused_imports, unused_macros, unexpected_cfgs)]

use outwards::internals::{elf, report, symbols};

mod client;
mod code;
mod files;
mod header;
mod text;

pub use code::{haskell, instructions};
pub use files::{core_file, elf, mutate_in_place, tables};
pub use text::{demangle, settings};
