//! Holding signals back.

use super::syscall::syscall;
use core::ffi::{c_int, c_ulong, c_void};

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

/// Blocks one signal until something sets the mask again, as the return from a handler does.
pub fn block(number: c_int) {
    change(libc::SIG_BLOCK, &only(number));
}

pub fn unblock(number: c_int) {
    change(libc::SIG_UNBLOCK, &only(number));
}

/// Takes a signal out of the mask that comes back when a handler returns.
///
/// # Safety
/// `context` must be that of a handler which is running on this thread.
pub unsafe fn unblock_on_return(context: *mut c_void, number: c_int) {
    unsafe extern "C" {
        #[link_name = crate::sys::support_symbol!("16remove_from_mask")]
        fn remove_from_mask(context: *mut c_void, number: c_int);
    }
    // SAFETY: the caller's promise.
    unsafe { remove_from_mask(context, number) }
}

/// Takes a pending signal away. The thread's own goes before the process's.
pub fn discard(number: c_int) {
    let (set, no_time) = (only(number), [0 as core::ffi::c_long; 2]);
    let (set, no_time) = (set.as_ptr() as usize, no_time.as_ptr() as usize);
    // SAFETY: the set has the size that is passed, and the time is a `timespec`.
    let _ = unsafe {
        syscall(
            libc::SYS_rt_sigtimedwait,
            [set, 0, no_time, size_of::<Mask>()],
        )
    };
}

fn only(number: c_int) -> Mask {
    let bit = (number as u32).wrapping_sub(1);
    core::array::from_fn(|word| {
        c_ulong::from(word as u32 == bit / c_ulong::BITS) << (bit % c_ulong::BITS)
    })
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

/// The calling thread's signal stack, if it is running on it.
pub fn stack_in_use() -> Option<libc::stack_t> {
    let mut stack = NO_STACK;
    // SAFETY: the call only fills `stack`.
    let _ = unsafe { syscall(libc::SYS_sigaltstack, [0, &raw mut stack as usize]) };
    (stack.ss_flags & libc::SS_ONSTACK != 0).then_some(stack)
}

const NO_STACK: libc::stack_t = libc::stack_t {
    ss_sp: core::ptr::null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: 0,
};

/// Runs `job` with no signal stack, and then sets `stack` again. The thread must have left it.
pub fn without_stack(stack: libc::stack_t, job: impl FnOnce()) {
    // SAFETY: the call only reads the description, of no stack or of the thread's own.
    let set = |stack: libc::stack_t| unsafe {
        syscall(libc::SYS_sigaltstack, [&raw const stack as usize, 0])
    };
    let _ = set(NO_STACK);
    job();
    let _ = set(libc::stack_t {
        ss_flags: 0,
        ..stack
    });
}
