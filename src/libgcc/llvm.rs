//! Contexts that pass between this library and part of LLVM's libunwind.
//!
//! Its archive has `_Unwind_GetIP` and the calls for exceptions in one member, and
//! `_Unwind_Backtrace`, `_Unwind_GetIPInfo` and `_Unwind_GetCFA` in another. A program that links
//! this library first gets the one from there and the other from here, so each side is given the
//! other's contexts. To LLVM a context is a C++ object. Ours have its methods, and we call theirs.

use super::definitions::{Definitions, Name};
use core::ffi::{c_int, c_void};
use outwards::internals::space::{Local, Space};

pub const INSTRUCTION_POINTER: c_int = -1;
pub const STACK_POINTER: c_int = -2;

/// The virtual functions of `AbstractUnwindCursor`, as far as accessors call them.
#[repr(C)]
pub struct Methods {
    pub destructors: [usize; 2],
    pub has_register: extern "C" fn(*mut c_void, c_int) -> bool,
    pub register: unsafe extern "C" fn(*mut c_void, c_int) -> usize,
    pub set_register: unsafe extern "C" fn(*mut c_void, c_int, usize),
    pub floats_and_step: [usize; 4],
    pub describe: unsafe extern "C" fn(*mut c_void, *mut Procedure),
    pub jump: usize,
    pub is_signal_frame: unsafe extern "C" fn(*mut c_void) -> bool,
    pub name: usize,
    pub follow_address: extern "C" fn(*mut c_void, bool),
}

/// The start of LLVM's `unw_proc_info_t`.
#[repr(C)]
#[derive(Default)]
pub struct Procedure {
    pub start: usize,
    /// 0 if there is no procedure.
    pub end: usize,
    pub lsda: usize,
    pub personality: usize,
    pub arguments_size: usize,
}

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
