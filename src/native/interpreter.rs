//! An interpreter's own frames.

use super::arguments::output;
use super::status::{self, OUTWARDS_ERROR_ARGUMENT, OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK};
use super::trace::HERE;
use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use outwards::internals::sys::heap::try_box;
use outwards::{Interpreter, InterpreterQuery};

/// What an interpreter is asked: which of its calls does this native frame run? Later versions may
/// add fields at the end.
#[repr(C)]
pub struct outwards_interpreter_query {
    /// An address within the instruction that the native frame is at.
    pub native_address: u64,
    /// The native frame's local variables lie from here up to `stack_end`.
    pub stack_start: u64,
    pub stack_end: u64,
    /// The interpreter's own place in its calls. It is NULL at first, and stays as it was left
    /// throughout a walk.
    pub position: *const c_void,
    /// The kernel's id of the thread whose stack is walked, or 0 for the calling thread.
    pub thread: i32,
}

// Pointers to one are cast to the other.
const _: () = assert!(size_of::<outwards_interpreter_query>() == size_of::<InterpreterQuery>());

/// Returns where the next call stands that the native frame runs, innermost first, or 0 if it runs no
/// more. That is an address in code that was given to `outwards_register_code`, such as bytecode.
/// It must be async-signal-safe and take no trace. A crash report calls it on a stack of its own, for
/// any thread, and survives a fault in it.
pub type outwards_interpreter_callback =
    Option<unsafe extern "C" fn(data: *mut c_void, query: *mut outwards_interpreter_query) -> u64>;

/// An interpreter, to be removed with `outwards_unregister_interpreter`.
pub struct outwards_interpreter {
    _registered: Interpreter,
}

/// Adds an interpreter's frames to this process's crash reports, and to what `outwards_trace` and its
/// siblings store: before each native frame come those that `callback` gives for it. Stores a handle
/// in `*interpreter`. Returns 0 or an error, which is `OUTWARDS_ERROR_NO_MEMORY` for a fifth one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_register_interpreter(
    callback: outwards_interpreter_callback,
    data: *mut c_void,
    interpreter: *mut *mut outwards_interpreter,
) -> c_int {
    type Callback<Query> = unsafe extern "C" fn(*mut c_void, *mut Query) -> u64;
    status::of(|| {
        // SAFETY: the client's promises; the two kinds of query have one layout.
        let (handle, registered) = unsafe {
            let handle = output(interpreter)?.write(core::ptr::null_mut());
            let callback = core::mem::transmute::<
                Callback<outwards_interpreter_query>,
                Callback<InterpreterQuery>,
            >(callback.ok_or(OUTWARDS_ERROR_ARGUMENT)?);
            (handle, HERE.register_callback(callback, data))
        };
        let new = outwards_interpreter {
            _registered: registered.map_err(status::of_error)?,
        };
        *handle = Box::into_raw(try_box(new).ok_or(OUTWARDS_ERROR_NO_MEMORY)?);
        Ok(OUTWARDS_OK)
    })
}

/// Removes an interpreter, and waits up to two seconds for the calls of its callback that are under
/// way. NULL is allowed. Not async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_unregister_interpreter(interpreter: *mut outwards_interpreter) {
    if !interpreter.is_null() {
        // SAFETY: it came from `outwards_register_interpreter`, and the client is done with it.
        drop(unsafe { Box::from_raw(interpreter) });
    }
}
