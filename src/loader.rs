//! Asks the loader for other libraries' definitions of our names. None of this is signal-safe.

use core::ffi::{CStr, c_int, c_void};
use outwards::internals::space::{Local, Module, Space};
use outwards::internals::sys::syscall::keeping_errno;

pub fn is_ours(module: &Module) -> bool {
    module.owns(is_ours as *const () as u64)
}

/// Whether the module is this library, or the throw library, whose functions jump to ours.
pub fn leads_here(module: &Module) -> bool {
    is_ours(module) || module.soname() == Some(c"liboutwards-throw.so.0")
}

/// An address in the C library, and one in its library of threads, which was apart before glibc 2.34.
/// Sanitizers and other interposers define most of their names, but not these.
pub fn c_libraries() -> [u64; 2] {
    unsafe extern "C" {
        fn __ctype_get_mb_cur_max() -> usize;
        fn pthread_getconcurrency() -> c_int;
    }
    [
        __ctype_get_mb_cur_max as *const () as u64,
        pthread_getconcurrency as *const () as u64,
    ]
}

/// The definition that the process uses, unless that is ours.
pub fn first_definition(symbol: &CStr) -> Option<usize> {
    lookup(libc::RTLD_DEFAULT, symbol)
}

pub fn lookup(scope: *mut c_void, symbol: &CStr) -> Option<usize> {
    // SAFETY: the scope is a handle or a constant that stands for one, and the name is terminated.
    let address = quietly(|| unsafe { libc::dlsym(scope, symbol.as_ptr()) })? as usize;
    let module = Local::new().loaded_module(address as u64);
    (!module.as_ref().is_some_and(leads_here)).then_some(address)
}

/// Takes the message of a failure, so that the host never sees it.
pub fn quietly(call: impl FnOnce() -> *mut c_void) -> Option<*mut c_void> {
    keeping_errno(|| {
        let result = call();
        if result.is_null() {
            // SAFETY: it has no precondition.
            unsafe { libc::dlerror() };
        }
        (!result.is_null()).then_some(result)
    })
}
