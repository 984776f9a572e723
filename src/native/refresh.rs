//! Telling the library of modules that were loaded or unloaded.

use super::status::{OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK};
use core::ffi::c_int;
use outwards::internals::space::local;

/// Lists this process's modules again. Only a statically linked program needs it, after its first
/// `dlopen`: in others, traces notice loads and unloads by themselves.
/// Returns 0 or an error. Takes the loader's lock, so it is not async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn outwards_refresh_modules() -> c_int {
    local::set_up();
    local::refresh().map_or(OUTWARDS_ERROR_NO_MEMORY, |()| OUTWARDS_OK)
}
