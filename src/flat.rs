//! Traces as arrays of addresses: glibc's `backtrace` and libunwind's `unw_backtrace`.

use core::ffi::{c_int, c_void};
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::internals::space::{Local, Space};
use outwards::internals::unwind::start;
use outwards::internals::unwind::touch_first_page;

type Address = *mut c_void;

/// libunwind's `UNW_INIT_SIGNAL_FRAME`: the context is that of an interrupted instruction.
const SIGNAL_FRAME: c_int = 1;

naked! {
    #[unsafe(no_mangle)]
    #[cfg_attr(not(target_abi = "elfv1"), unsafe(link_section = ".text.outwards_trace"))]
    pub unsafe extern "C" fn backtrace(buffer: *mut Address, size: c_int) -> c_int {
        with_caller!(trace_caller)
    }
}

naked! {
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn __backtrace(buffer: *mut Address, size: c_int) -> c_int {
        with_caller!(trace_caller)
    }
}

naked! {
    #[unsafe(no_mangle)]
    #[cfg_attr(not(target_abi = "elfv1"), unsafe(link_section = ".text.outwards_trace"))]
    pub unsafe extern "C" fn unw_backtrace(buffer: *mut Address, size: c_int) -> c_int {
        with_caller!(trace_caller)
    }
}

naked! {
    /// The trace of a context starts with the context's own address. Without one, as `unw_backtrace`.
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn unw_backtrace2(
        buffer: *mut Address,
        size: c_int,
        context: *const c_void,
        flag: c_int,
    ) -> c_int {
        with_caller!(trace_context)
    }
}

#[unsafe(link_section = ".text.outwards_trace")]
unsafe extern "C" fn trace_caller(caller: &Caller, buffer: *mut Address, size: c_int) -> c_int {
    // SAFETY: the client gives an array of that size.
    let buffer = unsafe { crate::buffer::buffer(buffer, size.try_into().unwrap_or(0)) };
    start::from_caller(caller).fill(&mut Local::new(), buffer) as c_int
}

unsafe extern "C" fn trace_context(
    caller: &Caller,
    buffer: *mut Address,
    size: c_int,
    context: *const c_void,
    flag: c_int,
) -> c_int {
    // SAFETY: the client gives an array of that size, and a context or NULL.
    unsafe {
        match flag {
            _ if context.is_null() => trace_caller(caller, buffer, size),
            0 | SIGNAL_FRAME => trace_registers(
                crate::buffer::buffer(buffer, size.try_into().unwrap_or(0)),
                context,
                flag == SIGNAL_FRAME,
            ),
            _ => 0,
        }
    }
}

/// Apart, so that the two kinds of trace never take stack together.
#[inline(never)]
unsafe fn trace_registers(
    buffer: &mut [core::mem::MaybeUninit<Address>],
    context: *const c_void,
    is_exact: bool,
) -> c_int {
    // There a `unw_context_t` is only the registers.
    #[cfg(target_arch = "arm")]
    let context = outwards::internals::arch::host::context_around(context);
    // SAFETY: the client gives a context.
    unsafe { start::from_context(context, is_exact) }.fill(&mut Local::new(), buffer) as c_int
}

/// Takes a trace of one frame, so that a program's first trace finds the walker's code and the
/// first pages of its caches in memory, and the loading thread's stack known.
pub(super) fn warm_up() {
    naked! {
        unsafe extern "C" fn own_backtrace(buffer: *mut Address, size: c_int) -> c_int {
            with_caller!(trace_caller)
        }
    }

    // Without the header, even one frame would take an index of all of a static program's tables.
    let own = Local::new().module(warm_up as *const () as u64);
    if own.is_some_and(|module| module.layout().eh_frame_hdr.is_some()) {
        touch_first_page();
        let mut frame = [core::ptr::null_mut()];
        // SAFETY: the buffer has room for one address.
        unsafe { own_backtrace(frame.as_mut_ptr(), 1) };
    }
}
