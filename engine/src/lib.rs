//! Fast, signal-safe stack traces for Linux.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

// Each module imports only those listed after it, and `unwind` and `symbols` do not know each other.
#[doc(hidden)]
pub mod internals;

mod report;

mod unwind;

mod symbols;

mod space;

mod elf;

mod arch;

mod sys;
