//! Sessions and their pool. All caches belong to the process, so a session is only a token, and
//! one is as cheap to make as to keep idle.

use alloc::boxed::Box;
use core::ptr::null_mut;
use outwards::internals::space::local;
use outwards::internals::sys::heap::try_box;

/// A handle for taking and naming traces. It sees every library, also those loaded after it, and
/// any number of threads may use it at once.
pub struct LibdwSession {
    _token: u8,
}

/// Returns a new session, or NULL if memory is exhausted. Takes the loader's lock, so a signal
/// handler uses an existing session or `libdwPoolTake`.
#[unsafe(no_mangle)]
pub extern "C" fn libdwInit() -> *mut LibdwSession {
    local::set_up();
    local::refresh();
    libdwPoolTake()
}

/// Frees a session. NULL is allowed. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn libdwFree(session: *mut LibdwSession) {
    if !session.is_null() {
        // SAFETY: the client gives up a session that `libdwPoolTake` made.
        drop(unsafe { Box::from_raw(session) });
    }
}

/// Prepares the pool. Calling it is optional.
#[unsafe(no_mangle)]
pub extern "C" fn libdwPoolInit() {
    local::set_up();
}

/// Takes a session from the pool, which has no limit. Returns NULL if memory is exhausted.
/// Async-signal-safe.
#[unsafe(no_mangle)]
pub extern "C" fn libdwPoolTake() -> *mut LibdwSession {
    try_box(LibdwSession { _token: 0 }).map_or(null_mut(), Box::into_raw)
}

/// Gives a session back, from any thread. NULL is allowed. Async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn libdwPoolRelease(session: *mut LibdwSession) {
    // SAFETY: the contracts are the same.
    unsafe { libdwFree(session) }
}

/// On return the pool holds no idle session, and those that are taken stay valid until they are
/// released. Releasing frees a session at once, so both are always so.
#[unsafe(no_mangle)]
pub extern "C" fn libdwPoolClear() {}
