//! What the process does with each signal. This goes through the C library, so that tools which
//! keep a chain of handlers see it.

use super::syscall::keeping_errno;
use core::ffi::c_int;
use libc::{sigaction, sighandler_t};

/// The current action, or `None` if there is no such signal.
pub fn get(number: c_int) -> Option<sigaction> {
    let mut action = plain(libc::SIG_DFL, 0);
    // SAFETY: the call only fills `action`.
    let status = keeping_errno(|| unsafe { sigaction(number, core::ptr::null(), &mut action) });
    (status == 0).then_some(action)
}

/// The current handler, `SIG_DFL` or `SIG_IGN`.
#[inline(never)]
pub fn handler(number: c_int) -> sighandler_t {
    get(number).map_or(libc::SIG_ERR, |action| action.sa_sigaction)
}

/// # Safety
/// A handler must take the arguments that the flags say.
pub unsafe fn set(number: c_int, action: &sigaction) -> bool {
    // SAFETY: the caller's promise.
    keeping_errno(|| unsafe { sigaction(number, action, core::ptr::null_mut()) }) == 0
}

#[inline(never)]
pub fn reset(number: c_int) {
    // SAFETY: there is no handler.
    unsafe { set(number, &plain(libc::SIG_DFL, 0)) };
}

/// An action that blocks every signal while its handler runs.
pub fn plain(handler: sighandler_t, flags: c_int) -> sigaction {
    // SAFETY: zeros are a valid `sigaction`, and its mask may be filled.
    unsafe {
        let mut action: sigaction = core::mem::zeroed();
        libc::sigfillset(&mut action.sa_mask);
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        action
    }
}
