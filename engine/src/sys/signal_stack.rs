//! Alternate signal stacks, on which a handler can run when the thread's own stack is full.

use super::Mapping;
use super::syscall::{keeping_errno, syscall};
use core::ffi::c_void;
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use libc::stack_t;

/// The program's own handlers come to run here too. It counts against the limit of `mlockall`.
const SIZE: usize = 512 << 10;
const GUARD: usize = Mapping::STACK_GUARD;

const NONE: stack_t = stack_t {
    ss_sp: null_mut(),
    ss_flags: libc::SS_DISABLE,
    ss_size: 0,
};

/// Returns the earlier stack, if the kernel agrees.
fn exchange(new: Option<&stack_t>) -> Option<stack_t> {
    let (new, mut old) = (new.map_or(null(), core::ptr::from_ref), NONE);
    // SAFETY: both are `stack_t`, and this module gives only stacks that are or were in use.
    unsafe { syscall(libc::SYS_sigaltstack, [new as usize, &raw mut old as usize]) }.ok()?;
    Some(old)
}

/// Gives the calling thread a signal stack until it ends, unless it has one. Not signal-safe.
pub fn provide() -> Option<()> {
    if exchange(None)?.ss_flags & libc::SS_DISABLE == 0 {
        return Some(());
    }
    let key = key()?;
    // SAFETY: the key is ours, and its value is null or a mapping that only this thread uses.
    let start = keeping_errno(|| unsafe {
        let mut start = libc::pthread_getspecific(key);
        if start.is_null() {
            let mapping = Mapping::stack(SIZE).ok()?;
            start = mapping.start().cast();
            (libc::pthread_setspecific(key, start) == 0).then(|| mapping.into_raw())?;
        }
        Some(start)
    })?;
    let stack = stack_t {
        ss_sp: start.wrapping_byte_add(GUARD),
        ss_flags: 0,
        ss_size: SIZE,
    };
    exchange(Some(&stack)).map(drop)
}

fn key() -> Option<libc::pthread_key_t> {
    const UNMADE: usize = usize::MAX;
    static KEY: AtomicUsize = AtomicUsize::new(UNMADE);
    if KEY.load(Acquire) == UNMADE {
        let mut key = 0;
        // SAFETY: the library never unloads, so the destructor stays. A loser's key is unused.
        unsafe {
            if libc::pthread_key_create(&mut key, Some(release)) != 0 {
                return None;
            }
            if KEY
                .compare_exchange(UNMADE, key as usize, AcqRel, Acquire)
                .is_err()
            {
                libc::pthread_key_delete(key);
            }
        }
    }
    Some(KEY.load(Acquire) as libc::pthread_key_t)
}

unsafe extern "C" fn release(start: *mut c_void) {
    let is_set = exchange(None).is_none_or(|stack| stack.ss_sp == start.wrapping_byte_add(GUARD));
    if !is_set || exchange(Some(&NONE)).is_some() {
        // SAFETY: `provide` made the mapping, and the kernel no longer knows of it.
        drop(unsafe { Mapping::from_raw(start.cast(), GUARD + SIZE) });
    }
}

/// Runs `job` while handlers start on the current stack, which must not be the signal stack.
/// False, without running it, if that cannot be arranged.
pub fn while_off(job: impl FnOnce()) -> bool {
    let Some(earlier) = exchange(Some(&NONE)) else {
        return false;
    };
    job();
    exchange(Some(&earlier));
    true
}
