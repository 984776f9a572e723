//! Holding signals back.

use super::syscall::syscall;
use core::ffi::{c_int, c_ulong};

/// The kernel's signal set, which is smaller than the C library's.
type Mask = [c_ulong; 64 / c_ulong::BITS as usize];

/// Keeps the calling thread's signals blocked until dropped.
pub struct Blocked(Option<Mask>);

impl Blocked {
    /// Blocks all but the signals with which single-stepping and seccomp answer an instruction:
    /// the kernel would kill the process rather than hold those.
    pub fn new() -> Self {
        let mut mask: Mask = [!0; _];
        mask[0] &= !(1 << (libc::SIGTRAP - 1) | 1 << (libc::SIGSYS - 1));
        Self(change(libc::SIG_BLOCK, &mask))
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        if let Some(before) = &self.0 {
            change(libc::SIG_SETMASK, before);
        }
    }
}

/// Returns the earlier mask.
fn change(how: c_int, mask: &Mask) -> Option<Mask> {
    let mut before: Mask = [0; _];
    let (new, old) = (mask.as_ptr() as usize, before.as_mut_ptr() as usize);
    // SAFETY: both sets have the size that is passed.
    unsafe {
        syscall(
            libc::SYS_rt_sigprocmask,
            [how as usize, new, old, size_of::<Mask>()],
        )
    }
    .ok()?;
    Some(before)
}
