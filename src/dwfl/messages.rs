//! `dwfl_errno` and `dwfl_errmsg`, for our errors and for those of the real libdw.

use super::beside::libdw;
use super::elfutils::call;
use super::error::{FIRST_OWN, FIRST_SYSTEM, MESSAGES, take};
use core::ffi::{c_char, c_int};
use core::ptr::null_mut;

#[unsafe(no_mangle)]
pub extern "C" fn dwfl_errno() -> c_int {
    let ours = take();
    let theirs = libdw(null_mut).and_then(|libdw| call!(libdw, dwfl_errno() -> c_int));
    if ours != 0 { ours } else { theirs.unwrap_or(0) }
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
        // SAFETY: any number may be asked for.
        FIRST_SYSTEM.. => Some(unsafe { libc::strerror(code - FIRST_SYSTEM) }.cast_const()),
        FIRST_OWN.. => (MESSAGES.get((code - FIRST_OWN) as usize)).map(|text| text.as_ptr()),
        _ => libdw(null_mut)
            // To libdw too, 0 stands for the last error, and -1 is the one to give a text for none.
            .and_then(|libdw| call!(libdw, dwfl_errmsg(if code == 0 { -1 } else { code }) -> *const c_char))
            .or((code == 0).then_some(c"no error".as_ptr())),
    };
    message.unwrap_or(c"unknown error".as_ptr())
}
