//! The space that a call works in.

use super::status::OUTWARDS_ERROR_ARGUMENT;
use core::ffi::c_int;

/// An address space. Wherever one is taken, NULL means this process.
pub struct outwards_space {
    _opaque: (),
}

pub(super) fn require_this_process(space: *const outwards_space) -> Result<(), c_int> {
    if space.is_null() {
        Ok(())
    } else {
        Err(OUTWARDS_ERROR_ARGUMENT)
    }
}
