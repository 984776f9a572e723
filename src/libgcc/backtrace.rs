//! `_Unwind_Backtrace` and `_Unwind_FindEnclosingFunction`.

use super::context::{self, Callback, Context};
use super::llvm::Methods;
use super::llvm_methods::methods;
use core::ffi::{c_int, c_void};
use outwards::internals::arch::host::{Caller, with_caller};
use outwards::internals::arch::naked;
use outwards::internals::arch::{Arch, Host};
use outwards::internals::space::Local;
use outwards::internals::unwind::procedure;

/// Arm's exception handling ABI has only `_URC_FAILURE`.
const FATAL_PHASE1_ERROR: c_int = if Host::HAS_EXIDX { 9 } else { 3 };

static METHODS: Methods = methods::<Context>();

naked! {
    #[unsafe(no_mangle)]
    pub unsafe extern "C" fn _Unwind_Backtrace(callback: Callback, argument: *mut c_void) -> c_int {
        with_caller!(walk)
    }
}

unsafe extern "C" fn walk(
    caller: &Caller,
    callback: Option<Callback>,
    argument: *mut c_void,
) -> c_int {
    let Some(callback) = callback else {
        return FATAL_PHASE1_ERROR;
    };
    // SAFETY: the client gives a function that takes this argument.
    let reason = unsafe { context::report_frames(caller, &METHODS, callback, argument) };
    reason.unwrap_or(FATAL_PHASE1_ERROR)
}

/// Takes a return address.
#[unsafe(no_mangle)]
pub extern "C" fn _Unwind_FindEnclosingFunction(address: *mut c_void) -> *mut c_void {
    let start = (address as usize as u64)
        .checked_sub(1)
        .and_then(|call| procedure::start::<Host>(&mut Local::new(), call));
    start.unwrap_or(0) as *mut c_void
}
