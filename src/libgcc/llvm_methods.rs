//! The methods that LLVM's accessors call on our contexts.

use super::context::Context;
use super::llvm::{INSTRUCTION_POINTER, Methods, Procedure, STACK_POINTER};
use core::ffi::{c_int, c_void};
use outwards::internals::arch::{Arch, Host, Slot};

pub static METHODS: Methods = Methods {
    destructors: [0; _],
    has_register,
    register,
    set_register,
    floats_and_step: [0; _],
    describe,
    jump: 0,
    is_signal_frame,
    name: 0,
    follow_address,
};

fn slot(number: c_int) -> Option<Slot> {
    match number {
        INSTRUCTION_POINTER => Some(Host::IP),
        STACK_POINTER => Some(Host::SP),
        _ => Host::slot(number.try_into().ok()?),
    }
}

extern "C" fn has_register(_: *mut c_void, number: c_int) -> bool {
    slot(number).is_some()
}

unsafe extern "C" fn register(context: *mut c_void, number: c_int) -> usize {
    // SAFETY: a method is called on its own object.
    let context = unsafe { &mut *context.cast::<Context>() };
    slot(number)
        .and_then(|slot| context.register(slot))
        .unwrap_or(0) as usize
}

unsafe extern "C" fn set_register(context: *mut c_void, number: c_int, value: usize) {
    // SAFETY: a method is called on its own object.
    let context = unsafe { &mut *context.cast::<Context>() };
    match slot(number) {
        Some(Host::IP) => context.ip = value as u64,
        Some(slot) => context.set_register(slot, value as u64),
        None => {}
    }
}

unsafe extern "C" fn describe(context: *mut c_void, into: *mut Procedure) {
    // SAFETY: a method is called on its own object.
    let context = unsafe { &mut *context.cast::<Context>() };
    let procedure = context.procedure().map(|procedure| Procedure {
        start: procedure.code.address as usize,
        end: procedure.code.end() as usize,
        lsda: procedure.lsda.unwrap_or(0) as usize,
        personality: procedure.personality.unwrap_or(0) as usize,
        arguments_size: 0,
    });
    // SAFETY: LLVM gives a place for it.
    unsafe { into.write(procedure.unwrap_or_default()) }
}

unsafe extern "C" fn is_signal_frame(context: *mut c_void) -> bool {
    // SAFETY: a method is called on its own object.
    unsafe { &*context.cast::<Context>() }.is_exact()
}

/// As after our own `_Unwind_SetIP`, the context goes on describing the same frame.
extern "C" fn follow_address(_: *mut c_void, _is_return_address: bool) {}
