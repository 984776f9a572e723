//! Sessions, which own what has been learnt of other processes' files.

use super::arguments::output;
use super::status::{self, OUTWARDS_ERROR_NO_MEMORY, OUTWARDS_OK};
use alloc::boxed::Box;
use core::ffi::c_int;
use core::ptr::null_mut;
use outwards::Session;
use outwards::internals::sys::heap::try_box;

/// Owns the files of the spaces that are made in it, with their symbols, rules and the strings that
/// lookups give. A file is read once, whichever spaces map it and under whatever paths. Spaces that
/// are made without a session share one that lasts as long as the process. Any number of threads
/// may use a session at once.
pub struct outwards_session(pub(super) Session);

/// Makes an empty session, for `outwards_space_options`. Returns 0 or an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_session_create(session: *mut *mut outwards_session) -> c_int {
    status::of(|| {
        // SAFETY: the client's promise.
        let place = unsafe { output(session) }?.write(null_mut());
        let new = Session::new().ok().map(outwards_session).and_then(try_box);
        *place = Box::into_raw(new.ok_or(OUTWARDS_ERROR_NO_MEMORY)?);
        Ok(OUTWARDS_OK)
    })
}

/// Gives up a session; NULL is ignored. Its spaces go on working. When the last of them has been
/// destroyed too, all that the session owns is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn outwards_session_release(session: *mut outwards_session) {
    if !session.is_null() {
        // SAFETY: it came from `outwards_session_create`, and the client is done with it.
        drop(unsafe { Box::from_raw(session) });
    }
}
