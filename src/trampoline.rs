//! A name for the code to which signal handlers return. Only the C library's debug file has its
//! symbol, and some kernels and emulators put it outside every module.

use crate::loader::c_libraries;
use core::ffi::CStr;
use outwards::internals::arch::{Arch, Host};
use outwards::internals::space::{Local, Space};
use outwards::internals::symbols::SIGNAL_TRAMPOLINE;
use outwards::internals::unwind::{Cursor, Frame};

/// The name, if `address` is the start of a trampoline in this process's C library.
#[inline(never)]
pub fn name(address: u64) -> Option<&'static CStr> {
    let space = &mut Local::new();
    let is_in_library = (c_libraries().into_iter())
        .any(|part| (space.loaded_module(part)).is_some_and(|it| it.owns(address)));
    let frame = || Frame::<Host>::new([(Host::IP, address)].into_iter().collect(), false);
    (is_in_library && Cursor::new(frame()).is_at_signal_trampoline(space))
        .then_some(SIGNAL_TRAMPOLINE)
}
