//! The library's sources as a Rust library, and one function for each fuzz target.
//!
//! Inputs go in through the C interface. libgcc's and libunwind's names are left out.
#![allow(dead_code, unused_imports, unused_macros, unexpected_cfgs)]

extern crate alloc;

#[path = "../../src/arch/mod.rs"]
mod arch;
#[path = "../../src/capi/mod.rs"]
mod capi;
#[path = "../../src/elf/mod.rs"]
mod elf;
#[path = "../../src/report/mod.rs"]
mod report;
#[path = "../../src/space/mod.rs"]
mod space;
#[path = "../../src/symbols/mod.rs"]
mod symbols;
#[path = "../../src/sys/mod.rs"]
mod sys;
#[path = "../../src/unwind/mod.rs"]
mod unwind;

mod client;
mod code;
mod files;
mod header;
mod text;

pub use code::{haskell, instructions};
pub use files::{core_file, elf, mutate_in_place, tables};
pub use text::{demangle, settings};
