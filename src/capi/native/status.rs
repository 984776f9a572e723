//! What the native calls return.

use crate::unwind::End;
use core::ffi::{c_char, c_int};

/// Success. Errors are negative, and the reasons for which a walk ends are positive.
pub const OUTWARDS_OK: c_int = 0;
/// A pointer that must be given is NULL, or a value is out of range.
pub const OUTWARDS_ERROR_ARGUMENT: c_int = -1;
/// A struct's `size` is too small, or it sets a field or a flag that this version does not know.
pub const OUTWARDS_ERROR_UNSUPPORTED: c_int = -2;
/// Memory is exhausted.
pub const OUTWARDS_ERROR_NO_MEMORY: c_int = -3;
/// The instruction pointer or the stack pointer is not among the given registers.
pub const OUTWARDS_ERROR_MISSING_REGISTER: c_int = -4;
/// An unwind table is unreadable or malformed.
pub const OUTWARDS_ERROR_BAD_TABLE: c_int = -5;

/// The last frame has no caller: the trace is whole.
pub const OUTWARDS_END_OUTERMOST: c_int = 1;
/// There are more frames than there was room for.
pub const OUTWARDS_END_BUFFER_FULL: c_int = 2;
/// Nothing tells how to reach the last frame's caller.
pub const OUTWARDS_END_NO_RULE: c_int = 3;
/// The last frame leads to memory that is unreadable or outside the given bounds.
pub const OUTWARDS_END_UNREADABLE: c_int = 4;
/// The frames lead round in a circle.
pub const OUTWARDS_END_NO_PROGRESS: c_int = 5;
/// Reaching the last frame's caller takes a register that was not given or not saved.
pub const OUTWARDS_END_UNKNOWN_REGISTER: c_int = 6;

/// Describes an error or the end of a walk, in a static string. Async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn outwards_strerror(status: c_int) -> *const c_char {
    let text = match status {
        OUTWARDS_OK => c"success",
        OUTWARDS_ERROR_ARGUMENT => c"an argument is NULL or out of range",
        OUTWARDS_ERROR_UNSUPPORTED => {
            c"a struct has a size, field or flag that this version does not support"
        }
        OUTWARDS_ERROR_NO_MEMORY => c"memory is exhausted",
        OUTWARDS_ERROR_MISSING_REGISTER => {
            c"the instruction pointer or the stack pointer is missing"
        }
        OUTWARDS_ERROR_BAD_TABLE => c"the unwind table is unreadable or malformed",
        OUTWARDS_END_OUTERMOST => c"reached the outermost frame",
        OUTWARDS_END_BUFFER_FULL => c"the buffer is full",
        OUTWARDS_END_NO_RULE => c"no rule leads to the next frame",
        OUTWARDS_END_UNREADABLE => c"the next frame is in unreadable memory",
        OUTWARDS_END_NO_PROGRESS => c"the frames lead round in a circle",
        OUTWARDS_END_UNKNOWN_REGISTER => c"the next frame depends on an unknown register",
        _ => c"unknown status",
    };
    text.as_ptr()
}

#[inline]
pub(super) fn of_end(end: End) -> c_int {
    match end {
        End::Outermost => OUTWARDS_END_OUTERMOST,
        End::BufferFull => OUTWARDS_END_BUFFER_FULL,
        End::NoRule => OUTWARDS_END_NO_RULE,
        End::Unreadable => OUTWARDS_END_UNREADABLE,
        End::NoProgress => OUTWARDS_END_NO_PROGRESS,
        End::UnknownRegister => OUTWARDS_END_UNKNOWN_REGISTER,
    }
}

/// Runs the body of a call, whose early returns are statuses too.
#[inline(always)]
pub(super) fn of(body: impl FnOnce() -> Result<c_int, c_int>) -> c_int {
    body().unwrap_or_else(|status| status)
}
