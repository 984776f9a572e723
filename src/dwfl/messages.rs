//! `dwfl_errno` and `dwfl_errmsg`, for our errors and for those of the real libdw.

use super::elfutils::{self, forward};
use super::error::{FIRST_OWN, FIRST_SYSTEM, MESSAGES, take};
use core::ffi::{c_char, c_int};

#[unsafe(no_mangle)]
pub extern "C" fn dwfl_errno() -> c_int {
    let ours = take();
    let theirs = elfutils::is_in_use().then(|| forward!(dwfl_errno() -> c_int));
    if ours != 0 {
        ours
    } else {
        theirs.flatten().unwrap_or(0)
    }
}

/// Both 0 and -1 stand for the last error, which is then forgotten. If there is none, 0 gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn dwfl_errmsg(given: c_int) -> *const c_char {
    let code = match given {
        0 | -1 => dwfl_errno(),
        code => code,
    };
    let message = match code {
        0 if given == 0 => return core::ptr::null(),
        0 => Some(c"no error".as_ptr()),
        // SAFETY: any number may be asked for.
        FIRST_SYSTEM.. => Some(unsafe { libc::strerror(code - FIRST_SYSTEM) }.cast_const()),
        FIRST_OWN.. => (MESSAGES.get((code - FIRST_OWN) as usize)).map(|text| text.as_ptr()),
        _ if elfutils::is_in_use() => forward!(dwfl_errmsg(code: c_int) -> *const c_char),
        _ => None,
    };
    message.unwrap_or(c"unknown error".as_ptr())
}
