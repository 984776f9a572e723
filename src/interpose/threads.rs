//! Signal stacks for the program's threads, which the program does not see.

use super::{hooks, is_on};
use crate::loader::first_definition;
use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use libc::stack_t;
use outwards::internals::sys::signal_stack;

type Any = *mut c_void;

static PROVIDES_STACKS: AtomicBool = AtomicBool::new(false);

hooks! {
    exported fn pthread_create(thread: Any, options: Any, routine: Any, argument: Any) -> c_int = real {
        match wants_stack() {
            true => create(routine, argument, move |routine, it| real(thread, options, routine, it)),
            false => real(thread, options, routine, argument),
        }
    }
    exported fn thrd_create(thread: Any, routine: Any, argument: Any) -> c_int = real {
        match wants_stack() {
            true => create(routine, argument, move |routine, it| real(thread, routine, it)),
            false => real(thread, routine, argument),
        }
    }
    exported fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int = real {
        if !is_on() {
            return real(new, old);
        }
        let status = real(new, old);
        if status == 0 {
            old.as_mut().map(signal_stack::hide);
            if !new.is_null() {
                signal_stack::restore();
            }
        }
        status
    }
}

/// AddressSanitizer gives threads such stacks itself, and prints who has started them.
pub fn provide_stacks() {
    PROVIDES_STACKS.store(first_definition(c"__asan_init").is_none(), Relaxed);
}

/// Another library's constructor may start threads before ours has run.
fn wants_stack() -> bool {
    super::setting::obey();
    PROVIDES_STACKS.load(Relaxed)
}

/// # Safety
/// `call` must start a thread with a routine and its argument, and return 0 if it has.
#[inline(never)]
unsafe fn create(routine: Any, argument: Any, call: impl Fn(Any, Any) -> c_int) -> c_int {
    unsafe extern "C" {
        fn outwards_start_thread();
    }
    let Some(lease) = signal_stack::lease() else {
        return call(routine, argument);
    };
    let adopt = signal_stack::adopt as *const () as usize;
    // SAFETY: the lease is ours until a thread starts with it.
    unsafe {
        (*lease).message = [adopt, routine as usize, argument as usize];
        let status = call(outwards_start_thread as Any, lease.cast());
        if status != 0 {
            signal_stack::give_back(lease);
        }
        status
    }
}
