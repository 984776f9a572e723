//! Fast, signal-safe stack traces for Linux, behind the C interfaces that programs already call.
//!
//! The public interface is the C headers in `include/`. Each module below imports only those
//! listed after it, and `unwind` and `symbols` do not know each other.
#![cfg_attr(not(test), no_std)]
// Some of the engine serves only interfaces that other processors lack.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
#![cfg_attr(not(feature = "libgcc"), allow(dead_code, unused_imports))]

extern crate alloc;

mod capi;

mod report;

mod unwind;

mod symbols;

mod space;

mod elf;

mod arch;

mod sys;
