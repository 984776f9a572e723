//! Keys and values for reports.

use super::status::{self, OUTWARDS_ERROR_ARGUMENT};
use core::ffi::{CStr, c_char, c_int};
use outwards::internals::report::annotations;

/// Adds a key and its value, such as a version, to this process's reports of signals. Both are
/// copied. A later call replaces the value, and NULL takes it away. A process may use 256 different
/// keys of up to 256 bytes, with values of up to 4096; beyond that the error is
/// `OUTWARDS_ERROR_ARGUMENT`. Returns 0 or an error. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_annotate(key: *const c_char, value: *const c_char) -> c_int {
    // SAFETY: the client gives terminated strings or NULL.
    let text =
        |it: *const c_char| (!it.is_null()).then(|| unsafe { CStr::from_ptr(it) }.to_bytes());
    text(key).map_or(OUTWARDS_ERROR_ARGUMENT, |key| {
        status::of_result(annotations::set(key, text(value)))
    })
}
