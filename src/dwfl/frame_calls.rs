//! What a client may ask of a frame.

use super::beside;
use super::elfutils::call;
use super::error::Error;
use super::export::export;
use super::frames::{Frame, Unwound};
use super::handle::{Handle, Kind, Pointer, give};
use core::ffi::{CStr, c_char, c_int, c_uint};
use core::ptr::null_mut;

impl Kind for Frame {
    #[inline]
    fn stand_in(real: Pointer) -> Option<*const Handle<Self>> {
        beside::walk::frame_behind(real)
    }
}

export!(fn dwfl_frame_pc(frame: Frame, address: *mut u64, is_activation: *mut bool) -> bool, or false, {
    // SAFETY: the client gives a place for each result, or null.
    unsafe {
        give(address, || frame.position().ip);
        give(is_activation, || frame.is_activation());
    }
    true
});

export!(fn dwfl_frame_reg(frame: Frame, number: c_uint, value: *mut u64) -> c_int, or -1, {
    match frame.register(number) {
        Ok(known) => {
            // SAFETY: the client gives a place for the value, or null.
            unsafe { give(value, || known) };
            0
        }
        Err(error @ Error::UnknownRegister) => error.set().unwrap_or(1),
        Err(error) => error.set().unwrap_or(-1),
    }
});

export!(fn dwfl_frame_thread(frame: Frame) -> Pointer, or null_mut(), {
    frame.thread
});

export!(fn dwfl_frame_unwound_source(frame: Frame) -> c_int, or Unwound::Unknown as c_int, {
    frame.unwound() as c_int
});

#[unsafe(no_mangle)]
pub extern "C" fn dwfl_unwound_source_str(source: c_int) -> *const c_char {
    const NAMES: [&CStr; 5] = [c"none", c"initial", c"eh_frame", c"dwarf", c"ebl"];
    let theirs = beside::libdw(null_mut)
        .and_then(|libdw| call!(libdw, dwfl_unwound_source_str(source) -> *const c_char));
    theirs.unwrap_or(NAMES.get(source as usize).unwrap_or(&c"unknown").as_ptr())
}
