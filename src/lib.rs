//! The C libraries: every exported symbol, one module for each interface. These check and convert
//! arguments, and hold no algorithm. The headers are in `include/`.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod allocator;
mod buffer;
#[cfg(feature = "dwfl")]
mod dwfl;
mod execinfo;
mod flat;
mod interpose;
mod libdw;
#[cfg(feature = "libgcc")]
mod libgcc;
#[cfg(any(feature = "dwfl", feature = "libc"))]
mod library;
mod libunwind;
mod load;
mod loader;
mod native;
#[cfg(panic = "abort")]
mod panics;
mod trampoline;
