//! What the kernel does with each signal, whatever the program is shown.

use super::syscall::keeping_errno;
use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use libc::{sigaction, sighandler_t};

pub type Sigaction = unsafe extern "C" fn(c_int, *const sigaction, *mut sigaction) -> c_int;

static DIRECT: AtomicUsize = AtomicUsize::new(0);

/// Gives the C library's own `sigaction`, for a process in which that name leads elsewhere.
pub fn go_through(function: Sigaction) {
    DIRECT.store(function as usize, SeqCst);
}

/// Returns the earlier action.
///
/// # Safety
/// `new` must be null, or as for [`set`].
unsafe fn call(number: c_int, new: *const sigaction) -> Option<sigaction> {
    // SAFETY: `go_through` stored such a function, and zeros are a valid `sigaction`.
    unsafe {
        let direct = core::mem::transmute::<usize, Option<Sigaction>>(DIRECT.load(SeqCst));
        let mut old = core::mem::zeroed();
        (keeping_errno(|| direct.unwrap_or(sigaction)(number, new, &mut old)) == 0).then_some(old)
    }
}

/// The current action, or `None` if there is no such signal.
pub fn get(number: c_int) -> Option<sigaction> {
    // SAFETY: nothing is set.
    unsafe { call(number, core::ptr::null()) }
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
    unsafe { call(number, action) }.is_some()
}

/// Like [`set`], but returns the earlier action.
///
/// # Safety
/// As for [`set`].
pub unsafe fn exchange(number: c_int, action: &sigaction) -> Option<sigaction> {
    // SAFETY: the caller's promise.
    unsafe { call(number, action) }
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
