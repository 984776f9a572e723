//! System calls that bypass the C library's wrappers, which hosts hook, and keep `errno`.

use core::ffi::{c_int, c_long};

/// Why a system call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

/// Runs `job`, then gives `errno` its earlier value again.
pub fn keeping_errno<R>(job: impl FnOnce() -> R) -> R {
    // SAFETY: the C library gives each thread an `errno` that lives as long as it does.
    let saved = unsafe { libc::__errno_location().read() };
    let result = job();
    // SAFETY: as above.
    unsafe { libc::__errno_location().write(saved) };
    result
}

/// Makes a system call with up to six arguments.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize, Errno> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&given);
    let [a, b, c, d, e, f] = all;
    // SAFETY: the caller vouches for the arguments, and `errno` is this thread's.
    keeping_errno(|| unsafe {
        match libc::syscall(number, a, b, c, d, e, f) {
            -1 => Err(Errno(libc::__errno_location().read())),
            result => Ok(result as usize),
        }
    })
}

/// The value of an entry of the auxiliary vector, or 0.
pub fn auxiliary(entry: core::ffi::c_ulong) -> usize {
    // SAFETY: any entry may be asked for.
    keeping_errno(|| unsafe { libc::getauxval(entry) }) as usize
}
