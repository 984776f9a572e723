//! Every exported symbol, one module for each interface. These check and convert arguments, and
//! hold no algorithm.

mod allocator;
#[cfg(feature = "dwfl")]
mod dwfl;
mod execinfo;
mod flat;
mod libdw;
#[cfg(feature = "libgcc")]
mod libgcc;
#[cfg(has_libunwind)]
mod libunwind;
mod load;
mod loader;
mod native;
#[cfg(panic = "abort")]
mod panics;
mod start;
mod trampoline;
