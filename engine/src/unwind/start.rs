//! The places at which a trace of this process can start.

use crate::arch::host::{self, Caller};
use crate::arch::{Arch, Host, Registers};
use crate::unwind::{Frame, Position, Trace};
use core::ffi::c_void;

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
