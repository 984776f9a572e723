//! Contexts that pass between this library and part of LLVM's libunwind.
//!
//! Its archive has `_Unwind_GetIP` and the calls for exceptions in one member, and
//! `_Unwind_Backtrace`, `_Unwind_GetIPInfo` and `_Unwind_GetCFA` in another. A program that links
//! this library first gets the one from there and the other from here, so each side is given the
//! other's contexts. To LLVM a context is a C++ object. Ours have its methods, and we call theirs.

use super::backtrace::Context;
use super::definitions::{Definitions, Name};
use crate::arch::{Arch, Host, Slot};
use crate::space::{Local, Space};
use core::ffi::{c_int, c_void};

const INSTRUCTION_POINTER: c_int = -1;
const STACK_POINTER: c_int = -2;

/// The virtual functions of `AbstractUnwindCursor`, as far as accessors call them.
#[repr(C)]
pub struct Methods {
    destructors: [usize; 2],
    has_register: extern "C" fn(*mut c_void, c_int) -> bool,
    register: unsafe extern "C" fn(*mut c_void, c_int) -> usize,
    set_register: unsafe extern "C" fn(*mut c_void, c_int, usize),
    floats_and_step: [usize; 4],
    describe: unsafe extern "C" fn(*mut c_void, *mut Procedure),
    jump: usize,
    is_signal_frame: unsafe extern "C" fn(*mut c_void) -> bool,
    name: usize,
    follow_address: extern "C" fn(*mut c_void, bool),
}

/// The start of LLVM's `unw_proc_info_t`.
#[repr(C)]
#[derive(Default)]
struct Procedure {
    start: usize,
    /// 0 if there is no procedure.
    end: usize,
    lsda: usize,
    personality: usize,
    arguments_size: usize,
}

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

/// A function to serve as `name`, if `context` is from a copy of LLVM's libunwind that lacks it.
///
/// # Safety
/// `context` must be some unwinder's.
pub unsafe fn missing_accessor(context: *mut c_void, name: Name) -> Option<usize> {
    let accessor = match name {
        Name::GetIpInfo => get_ip_info as *const (),
        Name::GetCfa => get_cfa as *const (),
        Name::GetDataRelBase | Name::GetTextRelBase => get_base as *const (),
        _ => return None,
    };
    // SAFETY: every context starts with a word.
    let methods = unsafe { context.cast::<usize>().read() } as u64;
    // The others' is a number, or points into the stack.
    let module = Local::new().loaded_module(methods)?;
    let mut words = [[0; size_of::<usize>()]; size_of::<Methods>() / size_of::<usize>()];
    module.read(methods, words.as_flattened_mut());
    let is_code = |word: &[u8; _]| module.has_code_at(usize::from_ne_bytes(*word) as u64);
    let is_missing =
        words[2..].iter().all(is_code) && Definitions::exported_by(&module).get(name).is_none();
    is_missing.then(|| accessor.expose_provenance())
}

/// # Safety
/// `context` must be LLVM's.
unsafe fn methods<'a>(context: *mut c_void) -> &'a Methods {
    // SAFETY: the caller's promise.
    unsafe { *context.cast::<&Methods>() }
}

unsafe extern "C" fn get_ip_info(context: *mut c_void, is_exact: *mut c_int) -> usize {
    // SAFETY: the context is LLVM's, and the client gives a place for the flag.
    unsafe {
        is_exact.write((methods(context).is_signal_frame)(context).into());
        (methods(context).register)(context, INSTRUCTION_POINTER)
    }
}

unsafe extern "C" fn get_cfa(context: *mut c_void) -> usize {
    // SAFETY: the context is LLVM's.
    unsafe { (methods(context).register)(context, STACK_POINTER) }
}

/// LLVM has no bases.
extern "C" fn get_base(_: *mut c_void) -> usize {
    0
}
