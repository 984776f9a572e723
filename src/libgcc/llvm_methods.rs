//! The methods that LLVM's accessors call on our contexts.

use super::accessible::Accessible;
use super::llvm::{INSTRUCTION_POINTER, Methods, Procedure, STACK_POINTER};
use core::ffi::{c_int, c_void};
use outwards::internals::arch::{Arch, Host, Slot};

pub const fn methods<C: Accessible>() -> Methods {
    Methods {
        destructors: [0; _],
        has_register,
        register: register::<C>,
        set_register: set_register::<C>,
        floats_and_step: [0; _],
        describe: describe::<C>,
        jump: 0,
        is_signal_frame: is_signal_frame::<C>,
        name: 0,
        follow_address,
    }
}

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

unsafe extern "C" fn register<C: Accessible>(context: *mut c_void, number: c_int) -> usize {
    // SAFETY: a method is called on its own object.
    let context = unsafe { &mut *context.cast::<C>() };
    slot(number)
        .and_then(|slot| context.register(slot))
        .unwrap_or(0) as usize
}

unsafe extern "C" fn set_register<C: Accessible>(
    context: *mut c_void,
    number: c_int,
    value: usize,
) {
    // SAFETY: a method is called on its own object.
    let context = unsafe { &mut *context.cast::<C>() };
    match slot(number) {
        Some(Host::IP) => context.set_ip(value as u64),
        Some(slot) => context.set_register(slot, value as u64),
        None => {}
    }
}

unsafe extern "C" fn describe<C: Accessible>(context: *mut c_void, into: *mut Procedure) {
    // SAFETY: a method is called on its own object.
    let context = unsafe { &mut *context.cast::<C>() };
    let procedure = context.procedure_start().map(|start| Procedure {
        start: start as usize,
        // The accessors only ask whether it is 0.
        end: usize::MAX,
        lsda: context.lsda().unwrap_or(0) as usize,
        ..Procedure::default()
    });
    // SAFETY: LLVM gives a place for it.
    unsafe { into.write(procedure.unwrap_or_default()) }
}

unsafe extern "C" fn is_signal_frame<C: Accessible>(context: *mut c_void) -> bool {
    // SAFETY: a method is called on its own object.
    unsafe { &*context.cast::<C>() }.is_exact()
}

/// As after our own `_Unwind_SetIP`, the context goes on describing the same frame.
extern "C" fn follow_address(_: *mut c_void, _is_return_address: bool) {}
