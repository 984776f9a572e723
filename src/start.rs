//! The places at which a trace of this process can start, and the buffers that it fills.

use crate::arch::host::{self, Caller};
use crate::arch::{Arch, Host, Registers};
use crate::unwind::{Frame, Position, Trace};
use core::ffi::c_void;
use core::mem::MaybeUninit;

/// From the function that called the library.
#[inline]
pub fn from_caller(caller: &Caller) -> Trace<Host, impl Fn() -> Registers<Host>> {
    let start = Position {
        ip: caller.ip(),
        sp: caller.sp(),
        fp: caller.fp(),
        is_exact: false,
    };
    Trace::new(start, || caller.registers())
}

/// From the registers in a `ucontext_t`.
///
/// # Safety
/// `context` must point to one for as long as the trace is in use.
#[inline]
pub unsafe fn from_context(
    context: *const c_void,
    is_exact: bool,
) -> Trace<Host, impl Fn() -> Registers<Host>> {
    let registers = move || {
        // SAFETY: the caller's promise.
        let mut registers = unsafe { host::context_registers(context) };
        // There `getcontext` leaves its return address in the link register alone.
        if cfg!(target_arch = "s390x") && !is_exact {
            registers.set(Host::IP, Host::LINK.and_then(|link| registers.get(link)));
        }
        registers
    };
    Trace::new(Frame::new(registers(), is_exact).position(), registers)
}

/// A client's array. A null pointer is an empty one.
///
/// # Safety
/// Any other pointer must be to `capacity` writable items.
#[inline]
pub unsafe fn buffer<'a, T>(start: *mut T, capacity: usize) -> &'a mut [MaybeUninit<T>] {
    if start.is_null() {
        return &mut [];
    }
    // SAFETY: the caller's promise. No array is larger than the bound.
    unsafe {
        core::slice::from_raw_parts_mut(
            start.cast(),
            capacity.min(isize::MAX as usize / size_of::<T>()),
        )
    }
}
